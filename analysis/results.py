"""The results of a run, as a notebook uses them."""

import base64
import json
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hwwbell.analysis.records.migration import as_record, with_todays_numbers
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.records.study import StoredTable
from hwwbell.analysis.report import tables, wording
from hwwbell.errors import HwwbellError, naming
from hwwbell.files import check_format_version
from hwwbell.settings import suggestion

if TYPE_CHECKING:
    import hist
    import pyhf
    from matplotlib.figure import Figure


def _chosen(what: str, name: str, choices: dict[str, Any]) -> Any:
    if name not in choices:
        raise HwwbellError(f"no {what} '{name}'; {suggestion(name, choices)}")
    return choices[name]


class Results(dict[str, Any]):
    """The content of `results.json`, as a dict, and the way to the rest of its folder.

    `run` and `read_results` return one. As the last line of a notebook's cell, it shows the
    headline, the table of tests and the figure of the first test's result.

    Args:
        content: The content of `results.json`.
        folder: The output folder.

    Examples:
        >>> results = hwwbell.run("paper", "out")
        >>> results["luminosity"]
        139.0
        >>> results.test("i3_product")["null"]
        'product'
        >>> results.figure("ranking").savefig("ranking.pdf")
    """

    def __init__(self, content: dict[str, Any], folder: Path) -> None:
        super().__init__(with_todays_numbers(content))
        self.folder = folder

    @cached_property
    def record(self) -> RunRecord:
        """The results with typed attributes, as in `results.record.headline.projected_z`."""
        return as_record(self)

    def test(self, name: str | None = None) -> dict[str, Any]:
        """Return the entry of `results.json` for the test `name`, by default the headline.

        Examples:
            >>> hwwbell.run("paper", "out").test()["regions"]
            ['signal']
        """
        tests = {test["name"]: test for test in self["tests"]}
        return self["tests"][0] if name is None else _chosen("test", name, tests)

    def workspace(self, test: str | None = None) -> "pyhf.Workspace":
        """Return the pyhf workspace of the test so named, by default the headline.

        Examples:
            >>> hwwbell.run("paper", "out").workspace().model().config.poi_name
            'alpha'
        """
        import pyhf

        return pyhf.Workspace(self.read_workspace(test))

    def read_workspace(self, test: str | None = None) -> dict[str, Any]:
        """Return a test's likelihood as plain JSON, which needs no pyhf."""
        path = self.folder / self.test(test)["workspace"]
        with naming(path):
            return json.loads(path.read_bytes())

    def histograms(self) -> dict[str, "hist.Hist"]:
        """Return every histogram of the run, under 'channel/sample/label'.

        Examples:
            >>> hwwbell.run("paper", "out").histograms()["signal-i3/ww/nominal"].axes.name
            ('template', 'variation', 'observable')
        """
        from hwwbell.analysis.storage.histogram_file import HISTOGRAMS, read_histograms

        return read_histograms(self.folder / HISTOGRAMS)

    @property
    def figure_names(self) -> list[str]:
        """The names of the figures that `figure` can draw."""
        from hwwbell.analysis.report import figures  # matplotlib takes a second

        return list(figures.figure_plan(self.record))

    def figure(self, name: str = "luminosity_scan") -> "Figure":
        """Return the report's figure `name` as a matplotlib figure, to show, change or save.

        Examples:
            >>> figure = hwwbell.run("paper", "out").figure("result_i3_product")
            >>> figure.savefig("result.pdf")
        """
        from hwwbell.analysis.report import figures

        draw = _chosen("figure", name, figures.figure_plan(self.record))
        return figures.displayable(draw, self.record.provenance.configuration.plots.experiment)

    def _repr_html_(self) -> str:
        first = self.record.headline  # earlier releases stored no `difference`
        figure: Any = self.figure(f"result_{first.name}" if first.difference else "luminosity_scan")
        image, rates = base64.b64encode(figure._repr_png_()), tables.rate_table(self.record)
        notebook = wording.template("notebook")
        return notebook.render(results=self.record, image=image.decode(), rates=rates.as_text())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text("\n".join([*wording.headline(self.record), *wording.limits(self.record)]))


class StudyTables(dict[str, dict[str, Any]]):
    """Each table's `description` and `rows`, by the name of its CSV file."""

    def figure(self, name: str) -> "Figure":
        """Return the matplotlib figure of the study's table `name`."""
        from hwwbell.analysis.report import figures, study_figures

        table = StoredTable(**_chosen("table", name, self))
        return figures.displayable(lambda: study_figures.study(table))

    def _repr_html_(self) -> str:
        return wording.template("notebook").render(studies=self)


def read_results(folder: Path | str) -> Results:
    """Open the results of a finished run, whichever release of hwwbell made it.

    Args:
        folder: The run's output folder.

    Examples:
        >>> _ = hwwbell.run("paper", "out")
        >>> hwwbell.read_results("out").test()["observable"]
        'i3'
    """
    path = Path(folder) / "results.json"
    with naming(path):
        content = json.loads(path.read_bytes())
        check_format_version(content["format_version"])
    return Results(content, path.parent.resolve())
