"""The report: figures and a page, drawn from `results.json` alone."""
