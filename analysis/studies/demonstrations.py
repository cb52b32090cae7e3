"""Where the paper cannot be followed, shown on the events.

This is the one place where true process tags reach a fit. Data have none, so those rows say so.
"""

from collections.abc import Iterator

from hwwbell.analysis.config import Config
from hwwbell.analysis.records.study import Plot, Rows, Table, spectra
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.studies.process_tags import TaggedI3
from hwwbell.analysis.studies.recipe import FULL_RANGE, NO_SIGNAL, Against, Window, direct_fit
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array, Columns
from hwwbell.physics.comparisons import mean_and_error

__all__ = ["demonstrations"]

ONE_TAG, TRUE_TAGS, TRUTH = "one tag", "true tags", "true I3"

Case = tuple[str, Window, Against]
"""One way to fit I3: `ONE_TAG`, `TRUE_TAGS` or `TRUTH`, the window, and the null."""
POINTS: dict[str, list[Case]] = {
    "What is tested": [
        (ONE_TAG, "nine bins", NO_SIGNAL),
        (TRUE_TAGS, "nine bins", NO_SIGNAL),
        (ONE_TAG, "nine bins", "product"),
        (TRUTH, "nine bins", "product"),
        (ONE_TAG, "full range", "separable"),
    ],
    "The process tag": [(i3, "full range", "product") for i3 in (ONE_TAG, TRUE_TAGS, TRUTH)],
    "The window": [(ONE_TAG, "nine bins", "product"), (ONE_TAG, "full range", "product")],
}


def _fitted(config: Config, data: TrainingEvents, i3: Array, case: Case) -> dict[str, object]:
    """A case's row of the table."""
    kind, window, null = case
    fit, is_applicable = direct_fit(config, data, i3, null, window), kind == ONE_TAG
    return {
        "case": f"{kind}, {window}, against {null}{'' if is_applicable else ' *'}",
        "statistics_only": fit.significance(Model.statistics_only),
        "with_normalisations": fit.significance(Model.projected),
        "use": "applicable to data" if is_applicable else "* not applicable to data",
    }


def _points(subject: Subject, data: TrainingEvents, values: Columns) -> Table:
    cases = list(dict.fromkeys(case for group in POINTS.values() for case in group))
    shared = subject.share(data)
    jobs = [(subject.config, shared, values[case[0]], case) for case in cases]
    row_of = dict(zip(cases, subject.map(_fitted, jobs), strict=True))
    label = "Significance [σ]; * is not applicable to data"
    return Table(
        "points",
        "Z at the paper's yields, without MC statistics. The paper quotes 5.97 with statistics "
        "only and 1.33 with normalisations, for nine bins against the product state.",
        [{"point": point, **row_of[case]} for point, group in POINTS.items() for case in group],
        Plot("case", ("statistics_only", "with_normalisations"), label, panel="point"),
    )


def _means(data: TrainingEvents, values: Columns) -> Table:
    own, rows = data.has_truth(), Rows()
    for state in ("entangled", "dephased", "longitudinal", "product"):
        row: dict[str, object] = {"state": state}
        for name, i3 in (("true", values[TRUTH]), ("reconstructed", values[ONE_TAG])):
            row[name], row[f"{name}_error"] = mean_and_error(i3[own], data.weight_if(state)[own])
        rows.append(row)
    return Table(
        "means",
        "The mean I3 in the signal region. All states but the first are separable. Cuts and the "
        "cDDPM's prior move their means, so a mean above 2 shows nothing.",
        rows,
        Plot("state", ("true", "reconstructed"), "Mean I₃"),
    )


def _shapes(data: TrainingEvents, values: Columns) -> Table:
    rows = []
    for index, name in enumerate(data.processes):
        if (own := data.has_truth(index)).any():
            curves = {kind: (i3[own], data.weight[own]) for kind, i3 in values.items()}
            rows += spectra(FULL_RANGE, curves, sample=name)
    return Table(
        "closure",
        "Our version of the paper's figures of true and reconstructed I3, over the whole range.",
        rows,
        Plot("i3", tuple(values), "Density", "I₃", panel="sample", kind="spectra"),
    )


def demonstrations(subject: Subject, data: TrainingEvents, i3: TaggedI3) -> Iterator[Table]:
    """The tables, from the events in the paper's signal region and their reconstructed I3."""
    values = {TRUTH: data.true_i3, TRUE_TAGS: i3.true_tags, ONE_TAG: i3.one_tag}
    yield _points(subject, data, values)
    yield _means(data, values)
    yield _shapes(data, values)
