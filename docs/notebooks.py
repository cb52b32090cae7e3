"""Run the notebooks, and store their outputs in them: `make notebooks`.

They run in one temporary folder, as for a reader, so that the last reuses the run of the first.
Names of notebooks as arguments limit the work to those.
"""

import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"


def executed(path: Path, folder: Path) -> nbformat.NotebookNode:
    """Return the notebook in `path` with the outputs that it gives in the working `folder`."""
    notebook = nbformat.read(path, 4)
    return NotebookClient(notebook, timeout=1800, record_timing=False).execute(cwd=str(folder))


def is_lasting(output: nbformat.NotebookNode) -> bool:
    """Return whether an output is a result, and not a progress bar, a log or a blank."""
    if output.output_type == "stream":
        return output.name == "stdout"
    return WIDGET not in output.data and bool(output.data.get("text/plain", "figure").strip())


def results_only(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    """Return the notebook without what depends on the machine that ran it."""
    notebook.metadata.pop("widgets", None)
    notebook.metadata["language_info"] = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = list(filter(is_lasting, cell.outputs))
    return notebook


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for each in map(Path, sys.argv[1:] or NOTEBOOKS):
            nbformat.write(results_only(executed(each, Path(scratch))), each)
