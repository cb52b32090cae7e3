"""Tables of yields and impacts, whose cells stay numbers until they are printed or exported."""

from dataclasses import dataclass
from math import floor, log10

from hwwbell.analysis.records.comparisons import Comparison, Prediction
from hwwbell.analysis.records.run import RunRecord
from hwwbell.analysis.report.labels import DATA_LABELS, Labels
from hwwbell.analysis.report.wording import TextTable

__all__ = ["Number", "NumberTable", "group_table", "impact_table", "region_table", "yield_table"]

MAX_DECIMALS = 4


@dataclass(frozen=True)
class Number:
    """A cell of a table."""

    value: float
    error: float | None = None
    decimals: int = 0
    """How it is printed if it has no error."""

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
    """Rows of numbers, each under a label. A cell is None where it is blind or unknown."""

    header: list[str]
    """The title of the labels, and then of each column."""
    rows: list[Row]

    def as_text(self) -> TextTable:
        """Return the table with its numbers rounded, as text."""
        rows = [
            [label, *(" ± ".join(cell.rounded()) if cell else "–" for cell in cells)]
            for label, cells in self.rows
        ]
        return TextTable(self.header, rows)


def _events(prediction: Prediction) -> Number:
    return Number(prediction.events, prediction.error, decimals=1)


def yield_table(
    results: RunRecord, regions: list[Comparison], *, asimov: bool = True
) -> NumberTable:
    """Return each sample's events in each region, their total, and the data that may be seen.

    Without `asimov`, only real data get a row.
    """
    labels = Labels(results.provenance.configuration)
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
    config = results.provenance.configuration
    labels, by_region = Labels(config), results.yields.values()
    rows: list[Row] = [
        (labels.samples[name], [Number(events[name], decimals=1) for events in by_region])
        for name, sample in config.samples.items()
        if sample.role != "data"
    ]
    return NumberTable(["Sample", *map(labels.region, results.yields)], rows)


def _change(value: float | None) -> Number | None:
    return None if value is None else Number(value, decimals=3)


def impact_table(results: RunRecord) -> NumberTable:
    """Return the headline's fitted parameters with their impacts on alpha, the largest first."""
    labels, test = Labels(results.provenance.configuration), results.headline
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
