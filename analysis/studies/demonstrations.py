"""Where the paper cannot be followed, shown on the events.

This is the one place where true process tags reach a fit. Data have none, so those rows say so.
"""

from collections.abc import Iterator
from typing import Any

from hwwbell.analysis.config import Config
from hwwbell.analysis.records.study import Plot, Table, spectra
from hwwbell.analysis.stats.model import Model
from hwwbell.analysis.studies.recipe import FULL_RANGE, NO_SIGNAL, direct_fit
from hwwbell.analysis.studies.subject import Subject
from hwwbell.models.training_events import TrainingEvents
from hwwbell.physics.arrays import Array
from hwwbell.physics.comparisons import mean_and_error

__all__ = ["demonstrations"]

ONE_TAG, TRUE_TAGS, TRUTH = "one tag", "true tags", "true I3"
CASES = {
    "What is tested": [
        (ONE_TAG, "nine bins", NO_SIGNAL),
        (TRUE_TAGS, "nine bins", NO_SIGNAL),
        (ONE_TAG, "nine bins", "product"),
        (TRUTH, "nine bins", "product"),
        (ONE_TAG, "full range", "separable"),
    ],
    "The process tag": [(x, "full range", "product") for x in (ONE_TAG, TRUE_TAGS, TRUTH)],
    "The window": [(ONE_TAG, x, "product") for x in ("nine bins", "full range")],
}


def _significances(config: Config, data: TrainingEvents, i3: Array, *case: Any) -> dict[str, float]:
    fit = direct_fit(config, data, i3, *case)
    return {
        "statistics_only": fit.significance(Model.statistics_only),
        "with_normalisations": fit.significance(Model.projected),
    }


def demonstrations(
    subject: Subject, data: TrainingEvents, for_all: Array, tagged: Array
) -> Iterator[Table]:
    """The tables, from the signal region's I3 with one tag for all and with true tags."""
    values, shared = {ONE_TAG: for_all, TRUE_TAGS: tagged, TRUTH: data.true_i3}, subject.share(data)
    cases = list(dict.fromkeys(case for group in CASES.values() for case in group))
    jobs = [(subject.config, shared, values[kind], null, window) for kind, window, null in cases]
    found = dict(zip(cases, subject.map(_significances, jobs), strict=True))
    yield Table(
        "points",
        "Z at the paper's yields, without MC statistics. The paper quotes 5.97 with statistics "
        "only and 1.33 with normalisations, for nine bins against the product state.",
        [
            {"point": point, "case": f"{kind}, {window}, against {null}" + " *" * (kind != ONE_TAG)}
            | found[kind, window, null]
            | {"use": "applicable to data" if kind == ONE_TAG else "* not applicable to data"}
            for point, group in CASES.items()
            for kind, window, null in group
        ],
        Plot(
            "case",
            ("statistics_only", "with_normalisations"),
            "Significance [σ]; * is not applicable to data",
            panel="point",
        ),
    )
    own, rows = data.has_truth(), []
    for state in ("entangled", "dephased", "longitudinal", "product"):
        row: dict[str, Any] = {"state": state}
        for name, i3 in (("true", data.true_i3), ("reconstructed", for_all)):
            row[name], row[f"{name}_error"] = mean_and_error(i3[own], data.weight_if(state)[own])
        rows.append(row)
    yield Table(
        "means",
        "The mean I3 in the signal region. All states but the first are separable. Cuts and the "
        "cDDPM's prior move their means, so a mean above 2 shows nothing.",
        rows,
        Plot("state", ("true", "reconstructed"), "Mean I₃"),
    )
    shapes = []
    for index, name in enumerate(data.processes):
        own = data.has_truth(index)
        if own.any():
            curves = {
                kind: (values[kind][own], data.weight[own]) for kind in (TRUTH, TRUE_TAGS, ONE_TAG)
            }
            shapes += spectra(FULL_RANGE, curves, sample=name)
    axes = "Density", "I₃"
    yield Table(
        "closure",
        "Our version of the paper's figures of true and reconstructed I3, over the whole range.",
        shapes,
        Plot("i3", (TRUTH, TRUE_TAGS, ONE_TAG), *axes, panel="sample", kind="spectra"),
    )
