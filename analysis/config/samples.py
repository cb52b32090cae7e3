"""Samples and periods of data taking, as the configuration names them."""

from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic

from hwwbell.analysis.config.parts import ScoreBinning
from hwwbell.models.settings import Training
from hwwbell.physics.states import Decays
from hwwbell.samples.corrections import AnyCorrection
from hwwbell.samples.datasets import Datasets, Files
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.user_code import AllowedCode
from hwwbell.samples.variations import Variations
from hwwbell.samples.variations.kinds import Fraction
from hwwbell.settings import Luminosity, Name, Settings

SharedReading = Annotated[Reading, pydantic.AfterValidator(Reading.shared)]
"""A `reading` for files of mixed formats, each of which takes the keys that apply to it."""


class SignalDefaults(Settings):
    """Top-level keys that go with a signal. They count where the configuration lacks the key."""

    models: Path | None = None
    """The networks that were trained on the signal."""
    tomography: Files | None = None
    """Uncut events of the same process."""
    other_signal: Files | None = None
    """Events of the signal's process from another shower or generator."""
    score: ScoreBinning | None = None
    """The binning that the size of the signal's simulation affords."""
    training: Training | None = None
    """The settings with which the `models` were trained."""


class Sample(Settings):
    """A physics process, or the data. A sample carries what is true of it wherever it is used."""

    role: Literal["signal", "background", "data"] = "background"
    """Whether the sample is a signal, a background or the observed data."""
    datasets: Datasets
    """The parts that add up to the sample."""
    decays: Decays | None = None
    """How the signal's Ws decay in the simulation. `hwwbell simulate` stores it."""
    nulls: dict[Literal["dephased", "longitudinal", "product"], Datasets] = {}
    """For a signal that is not to be reweighted: separately generated samples of each null."""
    label: str | None = None
    """The name shown in figures."""
    priors: dict[Name, Fraction] = {}
    """Relative uncertainties of the sample's rate, by the name of their nuisance parameter. The
    rate is then not free. They count unless the fit model has an entry for this sample's rate."""
    variations: Variations = {}
    """Variations of this sample alone, which join the configuration's."""
    defaults: SignalDefaults = SignalDefaults()
    """For a signal, top-level keys that go with it."""

    @pydantic.model_validator(mode="after")
    def _keys_suit_the_role(self) -> Self:
        has_signal_keys = self.decays or self.nulls or self.defaults != SignalDefaults()
        if has_signal_keys and self.role != "signal":
            raise ValueError("'decays', 'nulls' and 'defaults' apply only with 'role: signal'")
        if (self.priors or self.variations) and self.role == "data":
            raise ValueError("observed data have no 'priors' or 'variations'")
        if self.nulls and self.decays == "isotropic":
            raise ValueError("with 'nulls' nothing is reweighted, so 'decays' cannot be isotropic")
        for datasets in (self.datasets, *self.nulls.values()):
            for dataset in datasets:
                dataset.check_role(self.role)
        return self

    @property
    def has_simulation(self) -> bool:
        """Whether any of the sample's datasets is simulated."""
        return self.role != "data" and not all(dataset.data for dataset in self.datasets)


class Period(Settings):
    """A period of data taking, whose simulation is scaled to its luminosity."""

    luminosity: Luminosity
    """The period's integrated luminosity, per fb."""
    reading: SharedReading = Reading()
    """The period's mask, triggers, tagger and so on. These replace single settings of the
    configuration's `reading`, and some file of the period must take each."""
    corrections: dict[Name, AnyCorrection] = {}
    """Corrections that add to the configuration's, and replace those of the same name."""
    calibrate: AllowedCode | None = None
    """`FILE.py:FUNCTION`, your own code for the period, in place of the configuration's."""
