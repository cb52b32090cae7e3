"""Tables of yields and impacts, whose cells stay numbers until they are printed or exported."""

from dataclasses import dataclass
from math import floor, log10

from hwwbell.analysis.records.comparisons import Comparison, Prediction
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.records.tests import TestResult
from hwwbell.analysis.report.labels import DATA_LABELS, DATA_NAMES, Labels, plain
from hwwbell.analysis.report.wording import TextTable

MAX_DECIMALS = 4


@dataclass(frozen=True)
class Number:
    """A value with its error, as one cell of a table."""

    value: float
    error: float | None = None
    decimals: int = 0
    """The decimals that are printed of a value without an error."""

    def rounded(self) -> list[str]:
        """Return the value, and the error if it has one, to the error's first two digits."""
        if not self.error:
            return [f"{self.value:z.{self.decimals}f}"]
        decimals = min(1 - floor(log10(float(f"{self.error:.1e}"))), MAX_DECIMALS)
        return [f"{round(x, decimals):z.{max(decimals, 0)}f}" for x in (self.value, self.error)]


Row = tuple[str, list[Number | None]]
"""A label and its cells."""


@dataclass(frozen=True)
class NumberTable:
    """Rows of numbers under labels, which keep their LaTeX. A blind or unknown cell is None."""

    header: list[str]
    """The title of the labels, and then of each column."""
    rows: list[Row]

    def as_text(self) -> TextTable:
        """Return the table with its numbers rounded, as text."""
        rows = [
            [plain(label), *(" ± ".join(cell.rounded()) if cell else "–" for cell in cells)]
            for label, cells in self.rows
        ]
        return TextTable(list(map(plain, self.header)), rows)


def _events(prediction: Prediction) -> Number:
    return Number(prediction.events, prediction.error, decimals=1)


def yield_table(
    results: RunRecord, regions: list[Comparison], *, asimov: bool = True
) -> NumberTable:
    """Return each sample's events in each region, their total, and the data that may be seen.

    Without `asimov`, only real data get a row.
    """
    labels = Labels(results, str)
    rows: list[Row] = [
        (labels.samples[name], [_events(region.samples[name]) for region in regions])
        for name in regions[0].samples
    ]
    rows.append(("Total", [_events(region.total) for region in regions]))
    for kind, label in DATA_LABELS.items():
        counts = [Number(sum(x.data)) if x.data and x.data_kind == kind else None for x in regions]
        if any(counts) and (asimov or kind != "asimov"):
            rows.append((label, counts))
    return NumberTable(["Sample", *(labels.region(region.region) for region in regions)], rows)


def region_table(results: RunRecord) -> NumberTable:
    """Return the expected events of each sample in every region of the analysis, fitted or not."""
    labels, by_region = Labels(results, str), results.yields.values()
    rows: list[Row] = [
        (labels.samples[name], [Number(events[name], decimals=1) for events in by_region])
        for name, sample in labels.config.samples.items()
        if sample.role != "data"
    ]
    return NumberTable(["Sample", *map(labels.region, results.yields)], rows)


def rate_table(results: RunRecord) -> NumberTable:
    """Return the free rates of each test after its fit to data. A blind run has no rows."""
    labels, kind = Labels(results, str), results.headline.data_kind
    fitted = {test.name: test.observed.rates for test in results.tests if test.observed}
    names = list(dict.fromkeys(name for rates in fitted.values() for name in rates))
    rows: list[Row] = [
        (test, [Number(x.value, x.error) if (x := rates.get(name)) else None for name in names])
        for test, rates in fitted.items()
        if rates
    ]
    return NumberTable([f"Fit to {DATA_NAMES[kind]}", *map(labels.parameter, names)], rows)


def difference_table(test: TestResult) -> NumberTable:
    """Return the numbers of a test's figure `result_TEST`, in events."""
    rows: list[Row] = []
    for number, x in enumerate(test.difference):
        expected = (Number(events, decimals=1) for events in (x.standard_model - x.null, x.null))
        rows.append((str(number), [Number(x.data - x.null, x.error), *expected]))
    data = DATA_LABELS[test.data_kind]
    return NumberTable(["Merged bin", f"{data} − null", "Standard Model − null", "Null"], rows)


def _change(value: float | None) -> Number | None:
    return None if value is None else Number(value, decimals=3)


def impact_table(results: RunRecord) -> NumberTable:
    """Return the headline's fitted parameters with their impacts on alpha, the largest first."""
    labels, test = Labels(results, str), results.headline
    pulls, rows = {pull.name: pull for pull in test.pulls}, []
    for impact in test.ranking:
        pull = pulls.get(impact.name)
        is_free = pull is not None and not pull.constrained
        before = (None, None) if is_free else (impact.prefit_up, impact.prefit_down)
        changes = map(_change, (*before, impact.postfit_up, impact.postfit_down))
        fitted = Number(pull.value, pull.error) if pull else None
        rows.append((labels.parameter(impact.name), [fitted, *changes]))
    shifts = [f"Δα, {side} {stage}" for stage in ("pre-fit", "post-fit") for side in ("up", "down")]
    return NumberTable(["Parameter", "Best fit", *shifts], rows)


def group_table(results: RunRecord) -> NumberTable:
    """Return the table of each group's part in the error of the headline's alpha."""
    rows = [
        (entry.group[0].upper() + entry.group[1:], [_change(entry.impact)])
        for entry in results.headline.impacts_by_group
    ]
    return NumberTable(["Source", "Error of α"], rows)
