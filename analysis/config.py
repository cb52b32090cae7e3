"""The analysis configuration."""

import itertools
import keyword
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic

from hwwbell.analysis.plot_settings import Plots, TemplateCleaning
from hwwbell.errors import HwwbellError
from hwwbell.models.settings import Reconstruction, Training
from hwwbell.models.store import BUNDLED_MODELS
from hwwbell.physics.angular import ANGULAR
from hwwbell.physics.cuts import Preselection, features_in
from hwwbell.physics.expressions import CONSTANTS, Expression
from hwwbell.physics.features import FEATURES
from hwwbell.physics.own_features import BUILT_IN, columns_in, in_order
from hwwbell.physics.separable_states import MassGrid
from hwwbell.physics.variations import BTagging, Described, LeptonEfficiency, Shift, Slope, Weights
from hwwbell.processors.regions import MAX_BINS, Edges, Region
from hwwbell.samples.datasets import Dataset, Datasets, Files, Sample
from hwwbell.samples.extras import is_truth
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.patterns import anchored
from hwwbell.samples.response import Response
from hwwbell.settings import (
    Luminosity,
    Name,
    Positive,
    Seconds,
    Settings,
    read_yaml,
    suggestion,
    validate,
)

__all__ = [
    "CHUNK_SIZE",
    "STATE",
    "Alternative",
    "Bootstrap",
    "Config",
    "Null",
    "Observable",
    "Test",
    "as_config",
    "load_config",
    "write_starter",
]

CHUNK_SIZE = 50_000
STATE = "state"
"""The name of the fit that measures the density matrix."""
SHIPPED = Path(__file__).parent / "configs"
FIT_MODELS = Path(__file__).parents[1] / "cabinetry_configs"
SIGNAL_FILES = ("tomography", "other_signal")
"""These go with the signal sample, and are dropped when the samples are replaced."""
TOP_LEVEL_PATHS = (*SIGNAL_FILES, "models", "fit_model", "work_folder")
RESERVED = (
    *("score", "count", "event_id", "entry", "weight", "regions", "shift", "factors", "ratios"),
    *("spin", "couplings", "true_i3", "tagged_i3", "true_star_mass", "true_heavy_mass"),
    *("leptons", "jets", "met_vector", "input"),
    *("weight_dephased", "weight_longitudinal", "weight_product"),
)
"""The columns that stand beside the features in the tables of events."""
Null = Literal["separable", "dephased", "longitudinal", "product"]
Regions = Annotated[tuple[Name, ...], pydantic.Field(min_length=1)]


class Observable(Settings):
    """The binning of I3 or of a feature."""

    bins: Edges
    outside: Literal["edge", "rescale"] = "edge"
    """Events beyond the edges join the outer bins; or, as in the paper, they are dropped and each
    template is scaled back up to its whole yield."""


class ScoreBinning(Settings):
    """The automatic binning of the learned score."""

    max_bins: Annotated[int, pydantic.Field(ge=2, le=MAX_BINS)] = 18
    """More bins add more noise than significance. The state measurement gets twice as many."""
    min_events: Positive = 100
    """The effective simulated events that each hypothesis and the background keep in every bin."""
    max_bin_events: Annotated[float, pydantic.Field(ge=100, le=1e12)] | None = 2000
    """A workspace has larger bins scaled down, at the same total error, so that MINUIT's errors are
    right. With null it has the plain event counts."""


class Bootstrap(Settings):
    """The principal components that a fit model's `bootstrap` systematic stands for."""

    replicas: Annotated[int, pydantic.Field(ge=10, le=1_000_000)] = 1000
    variance: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.99
    """The share of the variance that the modes keep."""
    max_modes: pydantic.PositiveInt = MAX_BINS


class Test(Settings):
    """The Standard Model's entangled state against one null."""

    observable: Name
    """`score`, or a name under `observables`."""
    against: Null
    regions: Regions
    """Fitted together; they must not overlap."""
    name: Name | None = None
    """OBSERVABLE_NULL by default."""

    @property
    def key(self) -> str:
        """The name of the test's folder."""
        return self.name or f"{self.observable}_{self.against}"


class Alternative(Described):
    """A systematic variation given by other files for one sample."""

    kind: Literal["files"]
    sample: Name
    up: Datasets
    down: tuple[Dataset, ...] = ()
    """The mirror image of `up` by default."""

    @property
    def samples(self) -> tuple[str, ...]:
        """The samples that it applies to."""
        return (self.sample,)


class Yields(Settings):
    """Stated yields in place of cross sections: one scale factor per sample."""

    region: Name
    luminosity: Luminosity
    """The luminosity, per fb, that `events` are for."""
    events: dict[Name, Positive]
    """By sample, before any BDT."""


class Separable(Settings):
    """The bins of the two W masses in which a separable state may have any populations."""

    mass_edges: Annotated[Edges, pydantic.Field(min_length=3, max_length=24)] = (
        *(12, 18, 24, 29, 33),
        *(37, 41, 43.5, 46, 50),
    )
    """The inner edges, in GeV, for the lighter W. The state's rate is free in each bin."""
    heavy_mass_edges: Annotated[Edges, pydantic.Field(max_length=5)] = (70, 80.4, 83)
    """The inner edges, in GeV, for the heavier W, which keeps its line shape."""

    @property
    def grid(self) -> MassGrid:
        """The cells that these edges make."""
        return MassGrid(self.mass_edges, self.heavy_mass_edges)


AnyVariation = Annotated[
    Shift | LeptonEfficiency | BTagging | Slope | Weights | Alternative,
    pydantic.Field(discriminator="kind"),
]


class Config(Settings):
    """An analysis: its samples, regions, tests and variations.

    The arguments are the top-level keys of a configuration file, each described below and in the
    reference. A `Config` cannot be changed; `load_config` makes one with some keys replaced. In a
    file, `extends: NAME` starts from another file and replaces whole top-level keys.

    Examples:
        >>> config = hwwbell.load_config("paper")
        >>> isinstance(config, hwwbell.Config), config.signal, config.with_role("background")
        (True, 'hww', ['ww', 'ttbar', 'ztautau'])
        >>> config.regions["signal"].cuts["mll"]
        (0.0, 55.0)
    """

    luminosity: Luminosity
    """Per fb."""
    samples: dict[Name, Sample]
    """One signal, any backgrounds, and at most one sample of data."""
    models: Path
    """A folder that `hwwbell train` wrote, or `bundled` (for Delphes' ATLAS card only)."""
    fit_model: Path
    """A cabinetry configuration with the rates and priors, or `default` or `paper`."""
    regions: Annotated[dict[Name, Region], pydantic.Field(max_length=60)]
    tests: Annotated[tuple[Test, ...], pydantic.Field(min_length=1, max_length=50)]
    """The first is the headline."""
    features: Annotated[dict[Name, Expression], pydantic.Field(max_length=200)] = {}
    """Your own variables, for cuts and as observables: formulas over the built-in features, each
    other and the files' columns."""
    observables: dict[Name, Observable] = {}
    """Binnings, under `i3`, `o_hw`, `o_cp`, `o_odd` or the name of a feature."""
    variations: Annotated[dict[Name, AnyVariation], pydantic.Field(max_length=200)] = {}
    """Each becomes one nuisance parameter."""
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

    def with_role(self, role: str) -> list[str]:
        """The names of the samples in one role."""
        return [name for name, sample in self.samples.items() if sample.role == role]

    @property
    def signal(self) -> str:
        """The name of the signal sample."""
        return self.with_role("signal")[0]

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
        self._check_variations()
        self._check_fitted_regions()
        self._check_tests()
        self._check_blinding()
        self._check_plots()
        return self

    def _check_samples(self) -> None:
        if len(self.with_role("signal")) != 1 or len(self.with_role("data")) > 1:
            raise ValueError(
                "samples: need one with 'role: signal' and at most one with 'role: data'"
            )
        if self.samples[self.signal].nulls and self.state:
            raise ValueError("state: needs a signal that can be reweighted; write 'state: null'")
        if self.yields:
            _require_known("yields.region", [self.yields.region], self.regions)
            predicted = [self.signal, *self.with_role("background")]
            _require_known("yields.events", self.yields.events, predicted)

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

    def _check_variations(self) -> None:
        """Each sample that a variation names must be one that it can change."""
        predicted = [self.signal, *self.with_role("background")]
        for name, variation in self.variations.items():
            key = f"variations.{name}.samples"
            _require_known(key, variation.samples or (), predicted)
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


def _is_path(keys: tuple[str | int, ...]) -> bool:
    """Whether the setting under these nested keys is a path. Its own key alone does not tell,
    because a user may call a sample `files` or `models`."""
    match keys:
        case (top,) | (top, int()):
            return top in TOP_LEVEL_PATHS
        case (*_, int(), "files") | (*_, int(), "files", int()):
            return True
        case (*_, "reading", "luminosity_mask"):
            return True
    return False


def _anchored(content: Any, folder: Path, keys: tuple[str | int, ...] = ()) -> Any:
    """`content`, found under the nested `keys`, with its paths taken from `folder`."""
    if isinstance(content, dict):
        return {key: _anchored(value, folder, (*keys, key)) for key, value in content.items()}
    if isinstance(content, list):
        return [_anchored(value, folder, (*keys, i)) for i, value in enumerate(content)]
    if not isinstance(content, str | Path) or not _is_path(keys):
        return content
    words: dict[Any, dict[Any, Any]] = {
        "models": {"bundled": BUNDLED_MODELS},
        "fit_model": {path.stem: path for path in FIT_MODELS.glob("*.yaml")},
        "luminosity_mask": {"none": "none"},
    }
    return words.get(keys[-1], {}).get(content) or anchored(str(content), folder)


def _read(
    name: str, folder: Path, given: dict[str, Any], seen: tuple[Path, ...] = ()
) -> dict[str, Any]:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(name, folder / name).resolve()
    if not path.exists() and not path.suffix:
        where = f"{seen[-1]}: extends: {name}" if seen else name
        raise HwwbellError(f"{where}: no such file or configuration; {suggestion(name, shipped)}")
    if path in seen:
        raise HwwbellError(f"{path}: extends itself")
    content = _anchored(read_yaml(path), path.parent) | given
    if "extends" not in content:
        return content
    base = _read(str(content.pop("extends")), path.parent, given, (*seen, path))
    if "samples" in content:
        base = {key: value for key, value in base.items() if key not in SIGNAL_FILES}
        if base.get("models") == BUNDLED_MODELS and "models" not in content:
            raise HwwbellError(
                f"{path}: models: with your own samples, name a folder from `hwwbell train`, or "
                "write 'models: bundled' if they were simulated with Delphes' ATLAS card"
            )
    return base | content


def write_starter(folder: Path | str) -> list[Path]:
    """Write a short configuration and its fit model, for you to edit.

    Args:
        folder: Where to write them. A file that exists already is an error.

    Returns:
        The paths of the two files.

    Examples:
        >>> [path.name for path in hwwbell.init("my_analysis")]
        ['analysis.yaml', 'fit_model.yaml']
    """
    folder = Path(folder)
    copies = {
        folder / "analysis.yaml": SHIPPED / "starter.txt",
        folder / "fit_model.yaml": FIT_MODELS / "default.yaml",
    }
    for path in copies:
        if path.exists():
            raise HwwbellError(f"{path}: exists already")
    folder.mkdir(parents=True, exist_ok=True)
    return [shutil.copyfile(source, path) for path, source in copies.items()]


def load_config(name: str | Path = "default", **settings: Any) -> Config:
    """Read a configuration, and check it.

    Args:
        name: A YAML file, or the name of a shipped one, such as `default` or `paper`.
        settings: Top-level keys that replace the file's. Their paths are taken from the working
            directory, and those in a file from that file's folder.

    Examples:
        >>> config = hwwbell.load_config("paper", luminosity=300)
        >>> config.luminosity, [test.key for test in config.tests]
        (300.0, ['i3_product', 'i3_product_bdt'])
    """
    if "samples" in settings:
        settings = dict.fromkeys(SIGNAL_FILES) | settings
    return validate(Config, _read(str(name), Path(), _anchored(settings, Path.cwd())), name)


def as_config(config: Config | Path | str) -> Config:
    """A configuration as it is, or read by its path or name."""
    return config if isinstance(config, Config) else load_config(config)
