"""The top-level keys of a configuration, and what follows from them."""

import math
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from hwwbell.analysis.config.parts import (
    Bootstrap,
    Observable,
    Regions,
    ScoreBinning,
    Separable,
    Test,
    Yields,
)
from hwwbell.analysis.config.samples import Period, Sample, SharedReading
from hwwbell.analysis.plot_settings import Plots, TemplateCleaning
from hwwbell.models.settings import Reconstruction, Training
from hwwbell.models.store import BUNDLED_MODELS
from hwwbell.physics.cuts import Cuts, Preselection, overlap
from hwwbell.physics.expressions import Expression
from hwwbell.physics.features import FEATURES
from hwwbell.processors.regions import Region
from hwwbell.samples.corrections import AnyCorrection
from hwwbell.samples.corrections.lookup import Correction
from hwwbell.samples.datasets import Dataset, Files, PeriodName
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.response import Response
from hwwbell.samples.user_code import AllowedCode, Code
from hwwbell.samples.variations import Variation, Variations, one_per_parameter
from hwwbell.settings import Luminosity, Name, Positive, Seconds, Settings

STATE = "state"
"""The name of the fit that measures the density matrix."""


class Keys(Settings):
    """The keys of a configuration, each checked alone. `Config` checks them together."""

    periods: Annotated[dict[PeriodName, Period], pydantic.Field(max_length=50)] = {}
    """Periods of data taking. With them, each dataset names its `period`."""
    luminosity: Luminosity = pydantic.Field(None, validate_default=True)
    """The integrated luminosity, per fb. It is required, unless it is the sum of the `periods`."""
    samples: dict[Name, Sample]
    """One or more signals, any backgrounds, and at most one sample of data. All signals are in one
    spin state. The first one's rate scales them all, and each further one has its own on top."""
    models: Path = BUNDLED_MODELS
    """A folder that `hwwbell train` wrote, `bundled` for Delphes' ATLAS card, or
    `bundled_with_pile_up` for that card with the `detector` of `default`."""
    fit_model: Path
    """A cabinetry configuration with the rates and priors, or `default`, `realistic` or `paper`."""
    regions: Annotated[dict[Name, Region], pydantic.Field(max_length=60)]
    """Signal, control and validation regions, by name."""
    tests: Annotated[tuple[Test, ...], pydantic.Field(min_length=1, max_length=50)]
    """The tests to make. The first is the headline."""
    features: Annotated[dict[Name, Expression], pydantic.Field(max_length=200)] = {}
    """Your own variables, for cuts and as observables: formulas over the built-in features, each
    other and the files' columns."""
    observables: dict[Name, Observable] = {}
    """Binnings, under `i3`, `o_hw`, `o_cp`, `o_odd` or the name of a feature."""
    variations: Variations = pydantic.Field({}, validate_default=True)
    """Systematic variations. Each becomes one nuisance parameter, or one for each eigenvector and
    period."""
    corrections: dict[Name, AnyCorrection] = {}
    """Corrections from correctionlib files. A period may have its own."""
    calibrate: AllowedCode | None = None
    """`FILE.py:FUNCTION`, your own code that corrects each chunk's NanoEvents and returns
    `hwwbell.Calibrated`. It needs `--allow-code`. A period or a dataset may have its own."""
    yields: Yields | None = None
    """Expected events that the samples are scaled to, in place of their cross sections."""
    equal_yields: bool = False
    """Rescale each null to the entangled yield in each region, as the paper does."""
    reading: SharedReading = Reading()
    """For all files. Each takes the keys that suit its format, and some file must take each."""
    skip_bad_files: bool = False
    """Leave out unreadable files of simulation, with their share of the sum of weights, and list
    them. A file of data is never left out."""
    detector: Response | None = None
    """Pile-up, efficiencies and b-tagging, added to every simulated dataset that has no `detector`
    of its own. It is for events from Delphes."""
    preselection: Preselection = Preselection()
    """The requirements on the two leptons, which come before the cuts of every region."""
    reconstruction: Reconstruction = Reconstruction()
    """The method that estimates the leptons' decay angles, which I3 needs."""
    score: ScoreBinning = ScoreBinning()
    """The binning of the learned score."""
    separable: Separable = Separable()
    """The bins of the true W masses in which a separable state may have any populations."""
    bootstrap: Bootstrap = Bootstrap()
    """How the `bootstrap` systematic of the paper's fit model is computed."""
    plots: Plots = Plots()
    """The distributions that are compared with data, and the style of the figures."""
    templates: TemplateCleaning = TemplateCleaning()
    """The smoothing and pruning of the variations' templates."""
    state: Regions | None = None
    """The regions in which to measure the density matrix."""
    tomography: Files | None = None
    """Uncut signal events for the report's Gell-Mann matrix; the signal sample by default."""
    other_signal: Files | None = None
    """A differently modelled Standard Model signal, as pseudo-data for the study of OmniFold."""
    min_effective_events: Positive = 10
    """A hypothesis with fewer effective simulated events in a bin that matters stops the run."""
    validation_toys: Annotated[int, pydantic.Field(ge=0, le=100_000)] = 200
    """Toys per state in the checks of the null and of the intervals; 0 skips those."""
    unblind: bool = False
    """Look at the data in the signal regions."""
    inject: dict[str, pydantic.FiniteFloat] = {}
    """Fit each test to pseudo-data in which `alpha` and any nuisance parameters have these values,
    to check that the fit recovers them. The names are those of the first test's pulls."""
    wait_for_gpus: Seconds = 0
    """Seconds to wait for a worker with a GPU, and then fail. With 0, GPUs are used if present."""
    work_folder: str | None = None
    """For event tables, if workers do not see the output folder: a path, or a URL for fsspec."""
    training: Training = Training()
    """The sizes of the networks and trees that `hwwbell train` builds, and their training."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _with_the_signals_defaults(cls, given: Any) -> Any:
        """Fill in missing top-level keys from the signals' `defaults`. An earlier signal wins."""
        samples = given.get("samples") if isinstance(given, dict) else None
        for sample in samples.values() if isinstance(samples, dict) else ():
            is_given = isinstance(sample, dict | Sample)
            if is_given and isinstance(own := dict(sample).get("defaults"), dict | Settings):
                given = {key: x for key, x in dict(own).items() if x is not None} | given
        return given

    @pydantic.field_validator("luminosity", mode="wrap")
    @classmethod
    def _sum_of_the_periods(cls, given: Any, check: Any, info: pydantic.ValidationInfo) -> float:
        total = sum(period.luminosity for period in info.data.get("periods", {}).values())
        if given is None and not total:
            raise ValueError("is required")
        luminosity = check(total if given is None else given)
        if total and not math.isclose(luminosity, total, rel_tol=1e-6):
            raise ValueError(f"is {luminosity:g}, but the 'periods' add up to {total:g}; remove it")
        return luminosity

    @pydantic.field_validator("variations")
    @classmethod
    def _with_the_samples_own(
        cls, given: dict[str, Variation], info: pydantic.ValidationInfo
    ) -> dict[str, Variation]:
        """Add each sample's own variations, and split all into single nuisance parameters."""
        samples, joined = info.data.get("samples", {}), dict(given)
        for sample, settings in samples.items():
            for name, variation in settings.variations.items():
                own = variation.model_copy(update={"samples": (sample,)})
                names_other_samples = variation.samples not in (None, (sample,))
                if names_other_samples or joined.setdefault(name, own) != own:
                    raise ValueError(
                        f"'{name}' of the sample '{sample}' must be of that sample alone, and have "
                        "a name of its own"
                    )
        nominal = {name: sample.datasets for name, sample in samples.items()}
        return one_per_parameter(joined, list(info.data.get("periods", {})), nominal)

    def luminosity_of(self, period: str | None) -> float:
        """Return a period's share of the luminosity, per fb; all of it for None."""
        if period is None:
            return self.luminosity
        total = sum(each.luminosity for each in self.periods.values())
        return self.luminosity * self.periods[period].luminosity / total

    def reading_of(self, period: str | None) -> Reading:
        """Return the `reading` that the files of a period share."""
        return self.periods[period].reading.over(self.reading) if period else self.reading

    def corrections_of(
        self, sample: str, period: str | None, data: bool = False
    ) -> dict[str, Correction]:
        """Return a sample's corrections in a period; with `data`, those for observed events."""
        is_data = data or sample in self.with_role("data")
        in_force = self.corrections | (self.periods[period].corrections if period else {})
        return {
            name: correction
            for name, correction in in_force.items()
            if sample in (correction.samples or [sample]) and correction.corrects(is_data)
        }

    def code_of(self, dataset: Dataset) -> Code | None:
        """Return a dataset's `calibrate` if it states one, or else its period's, or the top's."""
        holders = (dataset, self.periods.get(dataset.period or ""), self)
        stated = (x.calibrate for x in holders if x and "calibrate" in x.model_fields_set)
        return next(stated, None)

    def detector_of(self, dataset: Dataset) -> Response | None:
        """Return the response of a simulated dataset: its own if stated, or else the top's."""
        return dataset.detector if "detector" in dataset.model_fields_set else self.detector

    @property
    def detectors(self) -> list[Response | None]:
        """The response of each simulated dataset of the signals and the backgrounds."""
        datasets = (each for name in self.predicted for each in self.samples[name].datasets)
        return [self.detector_of(each) for each in datasets if not each.data]

    def with_detectors(self, **changes: object) -> Self:
        """Return the configuration with some settings changed in each detector response."""

        def changed(holder: Any) -> Any:
            if not holder.detector:
                return holder
            detector = holder.detector.model_copy(update=changes)
            return holder.model_copy(update={"detector": detector})

        samples = {
            name: sample.model_copy(update={"datasets": tuple(map(changed, sample.datasets))})
            for name, sample in self.samples.items()
        }
        return changed(self).model_copy(update={"samples": samples})

    def with_role(self, role: str) -> list[str]:
        """Return the names of the samples in one role."""
        return [name for name, sample in self.samples.items() if sample.role == role]

    @property
    def signal(self) -> str:
        """The name of the first signal."""
        return self.signals[0]

    @property
    def signals(self) -> list[str]:
        """The names of all signals."""
        return self.with_role("signal")

    @property
    def predicted(self) -> list[str]:
        """The names of the signals, and then those of the backgrounds."""
        return [*self.signals, *self.with_role("background")]

    @property
    def feature_names(self) -> list[str]:
        """The built-in features and the user's own."""
        return [*FEATURES, *self.features]

    @property
    def fitted_regions(self) -> dict[str, tuple[str, ...]]:
        """The regions of each test and of the state measurement, by the key that lists them."""
        of_tests = {
            f"tests.{number}.regions": test.regions for number, test in enumerate(self.tests)
        }
        return of_tests | ({"state": self.state} if self.state else {})

    @property
    def tested_regions(self) -> list[str]:
        """The names of the signal regions that any fit uses."""
        fitted = {name for regions in self.fitted_regions.values() for name in regions}
        signal = [name for name, region in self.regions.items() if region.role == "signal"]
        return [name for name in signal if name in fitted]

    @property
    def blind_regions(self) -> list[str]:
        """The names of the regions whose data events are hidden; none with `unblind`."""
        return [] if self.unblind else self.tested_regions

    def keeps_all_data(self, cuts: Cuts) -> bool:
        """Say whether blinding removes none of the preselected data events that pass `cuts`.

        A region or a step of the cutflow that has lost some would mislead, so it is not shown.
        """
        return not any(overlap(cuts, self.regions[name].cuts) for name in self.blind_regions)

    @property
    def shown_regions(self) -> list[str]:
        """The names of the regions whose data may be shown, and compared with simulation.

        Until `unblind`, these are the control and validation regions that overlap no tested signal
        region. The configuration is valid only if every fitted control region is among them.
        """
        return [
            name
            for name, region in self.regions.items()
            if self.unblind or (region.role != "signal" and self.keeps_all_data(region.cuts))
        ]
