"""The checks that a run makes on its headline test."""

from hwwbell.analysis.records.base import Record

__all__ = ["BestMimic", "FalseRejections", "HiggsRate", "Mismodelling", "Validation"]


class BestMimic(Record):
    """How far the separable states that imitate the Standard Model best get past the test."""

    mass_bins: int
    """The null's bins of the lighter W's mass: twice those of `separable.mass_edges`."""
    z_against_finer_null: float
    """The Asimov Z without MC statistics against that null. It is under the projected Z by the
    test's margin, since the null is fitted to the templates' noise too."""
    false_z: float
    """The larger median Z that the closest states of the signal's two halves fake in that test."""


class FalseRejections(Record):
    """How often toys from one separable state are taken for entangled."""

    state: str
    """The state that the toys are drawn from."""
    toys: int
    """The number of toys."""
    failed: int
    """The number of toys whose fit failed. They count as rejections."""
    median_z: float
    """The median Z of the toys."""
    rejected: float
    """The share beyond the 5% point."""
    rejected_at_1_percent: float | None = None
    """The share beyond the 1% point."""
    error: float
    """The binomial error of a share of 5%."""
    projected_false_z: float | None = None
    """The median Z that the state fakes in the test without MC statistics."""


class Mismodelling(Record):
    """Data from the null, with one slope off by its uncertainty."""

    variation: str
    """The name of the slope."""
    false_z: float
    """The Z that it fakes if the fit lacks it."""
    false_z_when_modelled: float
    """The Z that the slope fakes if the fit has it."""
    goodness_of_fit: float
    """The median p-value of the Standard Model, if the fit lacks it."""
    withheld: bool
    """Whether that p-value withholds the false Z."""


class HiggsRate(Record):
    """How well the model measures the Higgs rate. Better than ATLAS would be too optimistic."""

    error: float
    """The relative error, projected."""
    atlas_error: float
    """ATLAS's, for gluon fusion at 140/fb (arXiv:2504.07686)."""
    inflation: float | None
    """The factor on every systematic that matches it; null if none does."""
    inflated_z: float | None
    """The projected Z with that factor."""
    diluted_z: float
    """The projected Z if all errors, statistical ones too, grew to match it."""


class Validation(Record):
    """A check is missing where it does not apply, or where one of its fits failed."""

    higgs_rate: HiggsRate | None = None
    """The error on the Higgs rate."""
    mismodelling: list[Mismodelling] = []
    """A row for each slope."""
    best_mimic: BestMimic | None = None
    """The false Z of the best imitations, in a test against `separable`."""
    false_rejections: list[FalseRejections] = []
    """A row of toys for each of several separable states, in a test against `separable`."""
