"""The typed records of a run's results. `results.json` is their dump."""
