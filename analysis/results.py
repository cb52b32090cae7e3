"""The results of a run, as a notebook uses them."""

import json
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwwbell.analysis.report import wording
from hwwbell.analysis.report.contents import figure_plan
from hwwbell.errors import HwwbellError, naming
from hwwbell.files import FORMAT_VERSION
from hwwbell.settings import suggestion

if TYPE_CHECKING:
    import hist
    import pyhf
    from matplotlib.figure import Figure

__all__ = ["Results", "StudyTables", "read_results"]


def _figure(results: dict[str, Any], name: str) -> "Figure":
    from hwwbell.analysis.report.figures import displayable

    return displayable(results, name)


class Results(dict[str, Any]):
    """The content of `results.json`, and the way to the rest of its folder."""

    def __init__(self, content: dict[str, Any], folder: Path) -> None:
        super().__init__(content)
        self.folder = folder

    def test(self, name: str | None = None) -> dict[str, Any]:
        """The entry of one test, by default the headline."""
        tests = {test["name"]: test for test in self["tests"]}
        if name is not None and name not in tests:
            raise HwwbellError(f"no test '{name}'; {suggestion(name, tests)}")
        return tests[name] if name else self["tests"][0]

    def workspace(self, test: str | None = None) -> "pyhf.Workspace":
        """The likelihood of one test, by default the headline."""
        import pyhf

        return pyhf.Workspace(self.read_workspace(test))

    def read_workspace(self, test: str | None = None) -> dict[str, Any]:
        """The same as plain JSON, which needs no pyhf."""
        return json.loads((self.folder / self.test(test)["workspace"]).read_bytes())

    def histograms(self) -> dict[str, "hist.Hist"]:
        """Every histogram, under 'channel/sample/label'."""
        from hwwbell.analysis.storage.histogram_file import HISTOGRAMS, read_histograms

        return read_histograms(self.folder / HISTOGRAMS)

    @property
    def figure_names(self) -> list[str]:
        """What `figure` can draw."""
        return list(figure_plan(self))

    def figure(self, name: str = "luminosity_scan") -> "Figure":
        """One of the report's figures, to show, change or save."""
        return _figure(self, name)

    def _repr_html_(self) -> str:
        answer, limits = (escape(" ".join(x(self))) for x in (wording.headline, wording.limits))
        table = wording.as_html(*wording.significance_table(self))
        return f"<p><b>{answer}</b></p><p>{limits}</p>{table}"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text("\n".join([*wording.headline(self), *wording.limits(self)]))


class StudyTables(dict[str, dict[str, Any]]):
    """Each table's `description` and `rows`, by the name of its CSV file."""

    def figure(self, name: str) -> "Figure":
        """The figure of one table."""
        if name not in self:
            raise HwwbellError(f"no table '{name}'; {suggestion(name, self)}")
        nothing: dict[str, Any] = {"closure": None, "tomography": None, "tests": []}
        return _figure(nothing | {"studies": self}, f"study_{name}")

    def _repr_html_(self) -> str:
        return "".join(
            f"<details{' open' * (len(entry['rows']) <= 20)}><summary><b>{escape(name)}</b>: "
            f"{escape(entry['description'])}</summary>"
            f"{wording.as_html(*wording.study_table(entry['rows']))}</details>"
            for name, entry in self.items()
        )


def read_results(folder: Path | str) -> Results:
    """What a finished run left in `folder`."""
    path = Path(folder) / "results.json"
    with naming(path):
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise HwwbellError("written by a newer hwwbell; upgrade to read it")
    return Results(content, path.parent.resolve())
