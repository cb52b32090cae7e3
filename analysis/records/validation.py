"""The checks that a run makes on its headline test."""

from hwwbell.analysis.records.base import Record


class BestMimic(Record):
    """The significance that is faked by the separable states closest to the Standard Model."""

    mass_bins: int
    """The null's number of bins in the lighter W's mass: twice that of `separable.mass_edges`."""
    z_against_finer_null: float
    """The Asimov Z without MC statistics against the null with those bins. This Z is under the
    projected one, because the null is fitted to the templates' noise too."""
    false_z: float
    """The larger median Z that the closest states of the signal's two halves fake."""


class FalseRejections(Record):
    """The rate at which toys from one separable state are wrongly taken for entangled."""

    state: str
    """The state that the toys are drawn from."""
    toys: int
    """The number of toys."""
    failed: int
    """The number of toys whose fit failed, which count as rejections."""
    median_z: float
    """The median Z of the toys."""
    rejected: float
    """The share of the toys whose p-value is under 5%."""
    rejected_at_1_percent: float | None = None
    """The share of the toys whose p-value is under 1%."""
    error: float
    """The binomial error of a share of 5%."""
    projected_false_z: float | None = None
    """The median Z that the state fakes in the test without MC statistics."""


class Mismodelling(Record):
    """A test of data from the null, in which the slope of one spectrum is off by its error."""

    variation: str
    """The name of the variation that tilts the spectrum."""
    false_z: float
    """The Z that the slope fakes if the fit has no parameter for it."""
    false_z_when_modelled: float
    """The Z that the slope fakes if the fit has a parameter for it."""
    goodness_of_fit: float
    """The median p-value of the Standard Model, if the fit has no parameter for the slope."""
    withheld: bool
    """Whether `goodness_of_fit` is so low that the false Z would be withheld."""


class HiggsRate(Record):
    """The model's precision on the Higgs rate, which is too optimistic if it beats ATLAS's."""

    error: float
    """The relative error of the Higgs rate, without MC statistics."""
    atlas_error: float
    """ATLAS's relative error, for gluon fusion at 140/fb (arXiv:2504.07686)."""
    inflation: float | None
    """The factor on every systematic that gives ATLAS's error; null if no factor does."""
    inflated_z: float | None
    """The projected Z with every systematic multiplied by `inflation`."""
    diluted_z: float
    """The projected Z if all errors, statistical ones too, grew to match ATLAS's error."""


class Validation(Record):
    """The checks of the headline. A check is missing if it does not apply, or if a fit failed."""

    higgs_rate: HiggsRate | None = None
    """The error on the Higgs rate."""
    mismodelling: list[Mismodelling] = []
    """The false Z from each variation that tilts a spectrum."""
    best_mimic: BestMimic | None = None
    """The false Z of the best imitations, in a test against `separable`."""
    false_rejections: list[FalseRejections] = []
    """A row of toys for each of several separable states, in a test against `separable`."""
