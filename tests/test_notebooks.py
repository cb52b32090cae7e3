from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
SHOWN = {
    "1": ("against any separable state", "projected_z_error", "z_cumulative"),
    "2": ("negativity", "i3_mean"),
    "3": ("score_dephased", "<svg"),
    "4": ("asymptotic_p_value",),
    "5": ("mll_longitudinal", "goodness_of_fit"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One for all notebooks, as for a reader, so that the last reuses the run of the first."""
    return tmp_path_factory.mktemp("notebooks")


def checked_outputs(notebook, path):
    """Return the outputs of the notebook in `path`, which must show its results and figures."""
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output["data"] for output in outputs if "data" in output]
    text = "".join(data.get("text/html") or data["text/plain"] for data in shown)
    assert all(words in text for words in SHOWN[path.name[0]])
    assert any("image/png" in data for data in shown) or path.name[0] == "3"
    return outputs


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_its_results(path):
    assert checked_outputs(nbformat.read(path, 4), path)


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_its_results(path, folder, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(folder / "ipython"))
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, timeout=600).execute(cwd=folder)
    outputs = checked_outputs(notebook, path)
    if path.name[0] != "4":  # its run may be up to date
        assert "100%" in str(notebook.metadata["widgets"]), "progress bars run to their end"
    assert not any("\x1b[" in output.get("text", "") for output in outputs), "and are no terminal's"
