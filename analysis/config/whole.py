"""A whole configuration, and the checks that need more than one of its keys."""

import itertools
import keyword
import math
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic

from hwwbell.analysis.config.corrections import check_corrections
from hwwbell.analysis.config.pairs import check_pairs
from hwwbell.analysis.config.parts import (
    Bootstrap,
    Observable,
    Regions,
    ScoreBinning,
    Separable,
    Test,
    Yields,
)
from hwwbell.analysis.config.variations import (
    MAX_VARIATIONS,
    Alternative,
    AnyVariation,
    split_by_period,
    split_sets,
)
from hwwbell.analysis.plot_settings import Plots, TemplateCleaning
from hwwbell.models.settings import Reconstruction, Training
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.cuts import Preselection, features_in
from hwwbell.physics.expressions import CONSTANTS, Expression
from hwwbell.physics.features import FEATURES
from hwwbell.physics.own_features import BUILT_IN, columns_in, in_order
from hwwbell.physics.variations import PeriodName
from hwwbell.processors.regions import Region
from hwwbell.samples.corrections import AnyCorrection
from hwwbell.samples.corrections.lookup import Correction
from hwwbell.samples.datasets import Files, Sample
from hwwbell.samples.extras import is_truth
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.periods import Period, check_periods
from hwwbell.samples.response import Response
from hwwbell.settings import Luminosity, Name, Positive, Seconds, Settings, suggestion

__all__ = ["STATE", "Config"]

STATE = "state"
"""The name of the fit that measures the density matrix."""
RESERVED = (
    *("score", "count", "event_id", "entry", "weight", "regions", "shift", "factors", "ratios"),
    *("spin", "couplings", "true_i3", "tagged_i3", "true_star_mass", "true_heavy_mass"),
    *("is_scored", "scale_factors", "leptons", "jets", "met_vector", "input"),
    *("weight_dephased", "weight_longitudinal", "weight_product"),
)
"""The columns that stand beside the features in the tables of events."""


class Config(Settings):
    """An analysis: its samples, regions, tests and variations.

    The arguments are the top-level keys of a configuration file, each described below and in the
    reference. A `Config` cannot be changed; `load_config` makes one with some keys replaced. In a
    file, `extends: NAME` starts from another file and replaces whole top-level keys, and
    `change_variations` adds, replaces or, with null, drops single ones of its variations.

    Examples:
        >>> config = hwwbell.load_config("paper")
        >>> isinstance(config, hwwbell.Config), config.signal, config.with_role("background")
        (True, 'hww', ['ww', 'ttbar', 'ztautau'])
        >>> config.regions["signal"].cuts["mll"]
        (0.0, 55.0)
    """

    periods: Annotated[dict[PeriodName, Period], pydantic.Field(max_length=50)] = {}
    """Periods of data taking. With them, each dataset names its `period`."""
    luminosity: Luminosity = pydantic.Field(None, validate_default=True)
    """Per fb. It is required, unless there are `periods`, whose sum it is."""
    samples: dict[Name, Sample]
    """One or more signals, any backgrounds, and at most one sample of data. All signals are in one
    spin state. The first one's rate scales them all, and each further one has its own on top."""
    models: Path
    """A folder that `hwwbell train` wrote, `bundled` for Delphes' ATLAS card, or
    `bundled_with_pile_up` for that card with the `detector` of `default`."""
    fit_model: Path
    """A cabinetry configuration with the rates and priors, or `default`, `realistic` or `paper`."""
    regions: Annotated[dict[Name, Region], pydantic.Field(max_length=60)]
    tests: Annotated[tuple[Test, ...], pydantic.Field(min_length=1, max_length=50)]
    """The first is the headline."""
    features: Annotated[dict[Name, Expression], pydantic.Field(max_length=200)] = {}
    """Your own variables, for cuts and as observables: formulas over the built-in features, each
    other and the files' columns."""
    observables: dict[Name, Observable] = {}
    """Binnings, under `i3`, `o_hw`, `o_cp`, `o_odd` or the name of a feature."""
    variations: Annotated[dict[Name, AnyVariation], pydantic.Field(max_length=MAX_VARIATIONS)] = {}
    """Each becomes one nuisance parameter, or one for each eigenvector and period."""
    corrections: dict[Name, AnyCorrection] = {}
    """From correctionlib files. A period may have its own."""
    yields: Yields | None = None
    equal_yields: bool = False
    """Rescale each null to the entangled yield in each region, as the paper does."""
    reading: Annotated[Reading, pydantic.AfterValidator(Reading.shared)] = Reading()
    """For all files. Each takes the keys that suit its format, and some file must take each."""
    skip_bad_files: bool = False
    """Leave out unreadable files of simulation, with their share of the sum of weights, and list
    them. A file of data is never left out."""
    detector: Response | None = None
    """Pile-up, efficiencies and b-tagging, added to events from Delphes. Data stay as they are."""
    preselection: Preselection = Preselection()
    reconstruction: Reconstruction = Reconstruction()
    score: ScoreBinning = ScoreBinning()
    separable: Separable = Separable()
    bootstrap: Bootstrap = Bootstrap()
    plots: Plots = Plots()
    templates: TemplateCleaning = TemplateCleaning()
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
    wait_for_gpus: Seconds = 0
    """Seconds to wait for a worker with a GPU, and then fail. With 0, GPUs are used if present."""
    work_folder: str | None = None
    """For event tables, if workers do not see the output folder: a path, or a URL for fsspec."""
    training: Training = Training()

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
    def _one_for_each_period(cls, given: Any, info: pydantic.ValidationInfo) -> dict[str, Any]:
        periods, samples = list(info.data.get("periods", {})), info.data.get("samples", {})
        return split_by_period(split_sets(given), periods, samples)

    def luminosity_of(self, period: str | None) -> float:
        """A period's share of the luminosity, per fb; all of it for None."""
        if period is None:
            return self.luminosity
        total = sum(each.luminosity for each in self.periods.values())
        return self.luminosity * self.periods[period].luminosity / total

    def reading_of(self, period: str | None) -> Reading:
        """What the files of a period share."""
        return self.periods[period].reading.over(self.reading) if period else self.reading

    def corrections_of(self, sample: str, period: str | None) -> dict[str, Correction]:
        """The corrections of a sample in a period."""
        in_force = self.corrections | (self.periods[period].corrections if period else {})
        return {name: x for name, x in in_force.items() if sample in (x.samples or [sample])}

    def with_role(self, role: str) -> list[str]:
        """The names of the samples in one role."""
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
    def _fitted_regions(self) -> dict[str, tuple[str, ...]]:
        """The regions of each test and of the state measurement, by the key that lists them."""
        of_tests = {
            f"tests.{number}.regions": test.regions for number, test in enumerate(self.tests)
        }
        return of_tests | ({"state": self.state} if self.state else {})

    @property
    def blind_regions(self) -> list[str]:
        """The signal regions that a fit uses, whose data events are hidden; none with `unblind`."""
        fitted = {name for regions in self._fitted_regions.values() for name in regions}
        signal = [name for name, region in self.regions.items() if region.role == "signal"]
        return [name for name in signal if name in fitted and not self.unblind]

    @pydantic.model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_samples()
        self._check_features()
        check_pairs(self)
        self._check_periods()
        self._check_variations()
        check_corrections(self)
        self._check_fitted_regions()
        self._check_tests()
        self._check_blinding()
        self._check_plots()
        return self

    def _check_samples(self) -> None:
        if not self.signals or len(self.with_role("data")) > 1:
            raise ValueError(
                "samples: need one with 'role: signal' and at most one with 'role: data'"
            )
        if len(self.signals) > 1 and any(self.samples[name].nulls for name in self.signals):
            raise ValueError("samples: several signals are reweighted, so none can have 'nulls'")
        if self.samples[self.signal].nulls and self.state:
            raise ValueError("state: needs a signal that can be reweighted; write 'state: null'")
        if self.yields:
            _require_known("yields.region", [self.yields.region], self.regions)
            _require_known("yields.events", self.yields.events, self.predicted)

    def _check_features(self) -> None:
        taken = {*BUILT_IN, *CONSTANTS, *ANGULAR, *RESERVED, f"score_{STATE}"}
        taken |= {f"in_{name}" for name in self.regions} | {f"score_{x.key}" for x in self.tests}
        for name in self.features:
            if name in taken or keyword.iskeyword(name) or not name.isidentifier():
                raise ValueError(f"features.{name}: the name is taken or is no word; use another")
        try:
            in_order(self.features)
        except ValueError as error:
            raise ValueError(f"features: {error}") from error
        for column, name in columns_in(self.features).items():
            if is_truth(column):
                raise ValueError(
                    f"features.{name}: '{column}' is known in simulation only, and a feature must "
                    "be the same function of data"
                )
            if column in (*ANGULAR, "score"):
                raise ValueError(f"features.{name}: '{column}' is worked out after the features")
        for name, region in self.regions.items():
            for feature in features_in(region.cuts):
                _require_feature(f"regions.{name}.cuts.{feature}", feature, self.feature_names)
            if region.feature:
                _require_feature(f"regions.{name}.feature", region.feature, self.feature_names)

    def _check_periods(self) -> None:
        for name, sample in self.samples.items():
            check_periods(f"samples.{name}.datasets", sample.datasets, self.periods)
            for null, datasets in sample.nulls.items():
                check_periods(f"samples.{name}.nulls.{null}", datasets, self.periods)
        for name, variation in self.variations.items():
            if isinstance(variation, Alternative):
                check_periods(f"variations.{name}.up", variation.up, self.periods)
                check_periods(f"variations.{name}.down", variation.down, self.periods)
            elif variation.periods and not self.periods:
                raise ValueError(f"variations.{name}.periods: the analysis has no 'periods'")
            else:
                _require_known(f"variations.{name}.periods", variation.periods or (), self.periods)

    def _check_variations(self) -> None:
        """Each sample that a variation names must be one that it can change."""
        for name, variation in self.variations.items():
            key = f"variations.{name}.samples"
            _require_known(key, variation.samples or (), self.predicted)
            if isinstance(variation, Alternative):
                self._check_alternative(name, variation)
                continue
            for sample in variation.samples or ():
                if not (self.samples[sample].has_simulation or variation.changes_data):
                    raise ValueError(
                        f"{key}: '{variation.kind}' changes simulation only, and '{sample}' is all "
                        "data; vary it with weights, a slope or other files"
                    )

    def _check_alternative(self, name: str, variation: Alternative) -> None:
        sample = self.samples[variation.sample]
        if sample.nulls:
            raise ValueError(
                f"variations.{name}.sample: other files would vary the Standard Model and not the "
                f"'nulls' of '{variation.sample}'; vary it with weights"
            )
        for dataset in (*variation.up, *variation.down):
            try:
                dataset.check_role(sample.role)
            except ValueError as error:
                raise ValueError(f"variations.{name}: {error}") from error

    def _check_fitted_regions(self) -> None:
        for key, regions in self._fitted_regions.items():
            _require_known(key, regions, self.regions)
            for name in regions:
                if self.regions[name].role not in ("signal", "control"):
                    raise ValueError(f"{key}: '{name}' is a validation region, which is not fitted")
            if all(self.regions[name].role == "control" for name in regions):
                raise ValueError(f"{key}: has no signal region")
            for first, second in itertools.combinations(regions, 2):
                if self.regions[first].overlaps(self.regions[second]):
                    raise ValueError(f"{key}: '{first}' and '{second}' overlap")

    def _check_tests(self) -> None:
        _require_known("observables", self.observables, [*ANGULAR, *self.feature_names])
        taken, nulls = [STATE], self.samples[self.signal].nulls
        for number, test in enumerate(self.tests):
            key = f"tests.{number}"
            _require_known(f"{key}.observable", [test.observable], ["score", *self.observables])
            if test.key in taken:
                raise ValueError(f"{key}: the name '{test.key}' is taken; give it another 'name'")
            if test.against == "separable" and self.equal_yields:
                raise ValueError(f"{key}: 'separable' has a free rate, so no 'equal_yields'")
            if nulls and test.against not in nulls:
                raise ValueError(f"{key}.against: the signal has no '{test.against}' in 'nulls'")
            taken.append(test.key)

    def _check_plots(self) -> None:
        observables = {test.observable for test in self.tests}
        fitted = {name for regions in self._fitted_regions.values() for name in regions}
        self.plots.check(
            features=[*ANGULAR, *self.feature_names],
            binned=self.observables,
            regions=self.regions,
            variations=self.variations,
            has_score="score" in observables,
        )
        has_ordered_bins = observables != {"score"} or any(self.regions[x].feature for x in fitted)
        self.templates.check(variations=self.variations, has_ordered_bins=has_ordered_bins)

    def _check_blinding(self) -> None:
        if not self.with_role("data"):
            if self.unblind:
                raise ValueError("unblind: no sample has 'role: data'")
            return
        if self.unblind and any(own.outside == "rescale" for own in self.observables.values()):
            raise ValueError("unblind: templates with 'outside: rescale' cannot describe data")
        # A fitted control region is compared with simulation, so it must keep all of its data.
        for key, regions in self._fitted_regions.items():
            controls = [name for name in regions if self.regions[name].role == "control"]
            for control, blind in itertools.product(controls, self.blind_regions):
                if self.regions[control].overlaps(self.regions[blind]):
                    raise ValueError(
                        f"{key}: the control region '{control}' overlaps '{blind}', a signal "
                        "region of another fit, whose data are blind; keep the two apart with a cut"
                    )


def _require_known(key: str, names: Iterable[str], choices: Collection[str]) -> None:
    for name in names:
        if name not in choices:
            raise ValueError(f"{key}: unknown name '{name}'; {suggestion(name, choices)}")


def _require_feature(key: str, name: str, choices: Collection[str]) -> None:
    if name not in choices:
        raise ValueError(f"{key}: unknown feature; {suggestion(name, choices)}")
