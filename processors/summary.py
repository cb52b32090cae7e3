"""The sums that the selection makes of a chunk, and the checks that a dataset's sums must pass."""

import numpy as np
import pydantic

from hwwbell.errors import HwwbellError
from hwwbell.physics.cuts import Preselection
from hwwbell.physics.decay_check import check_decays
from hwwbell.processors.inputs import Input
from hwwbell.samples.sources import Source
from hwwbell.samples.variations.survey import Survey

PRESELECTION = ""
"""What a cutflow calls the preselection. No region can have this name."""
ENOUGH_FOR_TRUTH = 10
"""If most of so many signal events lack truth, that is no accident."""

Steps = dict[str, dict[str, tuple[float, float]]]
"""A cutflow: the sum of weights and that of their squares, by region and step."""


@pydantic.dataclasses.dataclass(frozen=True)
class Summary:
    """The metadata of a table of selected events, which also counts the events not kept."""

    rows: int
    """The number of events that were kept."""
    sum_of_weights: float
    """The sum of the generator's weights, before any cut."""
    without_truth: int
    """The number of the signal's kept events that lack the four true leptons."""
    decay_sums: list[float]
    """For a signal, the sums that tell how its Ws decayed."""
    cutflow: Steps
    survey: Survey
    marks: list[int]
    """For recorded events, a few hashes by which a background that holds observed ones is found."""
    source: Source | None = None
    """In a file's first table, what the file is."""


def total(summaries: list[Summary]) -> Summary:
    """Add up the summaries of some chunks of one dataset."""
    first, *others = summaries
    if not others:
        return first
    steps = [(region, step) for region, own in first.cutflow.items() for step in own]
    sums = np.sum([[x.cutflow[region][step] for region, step in steps] for x in summaries], axis=0)
    cutflow: Steps = {region: {} for region in first.cutflow}
    for (region, step), (events, variance) in zip(steps, sums.tolist(), strict=True):
        cutflow[region][step] = events, variance
    return Summary(
        rows=sum(each.rows for each in summaries),
        sum_of_weights=sum(each.sum_of_weights for each in summaries),
        without_truth=sum(each.without_truth for each in summaries),
        decay_sums=np.sum([each.decay_sums for each in summaries], axis=0).tolist(),
        cutflow=cutflow,
        survey=sum((each.survey for each in others), first.survey),
        marks=[mark for each in summaries for mark in each.marks],
    )


def check_summary(dataset: Input, summary: Summary, preselection: Preselection) -> None:
    """Fail if the sums over some of a dataset's events show that it is not what it is said to be.

    The message does not name a file, so call this inside `errors.naming`.
    """
    survey, pt_weights = summary.survey, dataset.settings.pt_weights
    if summary.rows >= ENOUGH_FOR_TRUTH and summary.without_truth > summary.rows / 2:
        raise HwwbellError(
            "most signal events lack the four truth leptons, without which they cannot be "
            "reweighted to another spin state"
        )
    if pt_weights and pt_weights.depends_on_pt and (fault := survey.true_pt_fault()):
        raise HwwbellError(f"{fault} (for 'pt_weights')")
    if fault := survey.factor_fault():
        raise HwwbellError(f"{fault}, so it is no scale factor")
    for name, variation in dataset.applied.items():
        if fault := variation.fault(name, survey, preselection):
            raise HwwbellError(
                f"{fault}. The variation '{name}' needs that; or list under "
                f"'variations.{name}.samples' only the other samples, or remove it"
            )
    if dataset.decays and summary.decay_sums:
        check_decays(np.array(summary.decay_sums), dataset.decays)
