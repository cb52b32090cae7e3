"""List the files that a run will read and write. This finds most mistakes without a cluster."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from hwwbell.analysis.config import Config
from hwwbell.analysis.fit.fit_model import FitModel, read_fit_model
from hwwbell.analysis.stages.channels import check_models, control_regions, fits_of, plot_channels
from hwwbell.analysis.stages.inputs import list_inputs
from hwwbell.analysis.storage.cache import key_of, refuse_cached_inputs
from hwwbell.analysis.storage.output_folder import check_writable
from hwwbell.errors import HwwbellError
from hwwbell.processors.inputs import Input
from hwwbell.samples.patterns import list_files, open_files
from hwwbell.samples.sources import fingerprint
from hwwbell.settings import Settings

FIGURES = (
    *("closure", "cutflow", "gell_mann", "luminosity_scan", "pulls", "q0", "ranking"),
    *("closest_state", "alpha_scan", "correlations", "control_fit", "control_pulls"),
)
"""The names of the figures that are not named after a region or a study."""
STAGES = ("prefit", "postfit", "result")
"""The figures that each test has."""
NOT_FOR_THE_STAGES = ("label", "priors", "variations")
"""The keys of a sample, a region or a variation that no stage is given. A sample's own variations
are among the configuration's too."""
STYLE = ("experiment", "label", "energy", "colours")
"""The keys of `plots` that change only how the figures look."""


def _figure_names(config: Config) -> list[str]:
    """Return the figures that a run may draw. Two with the same name are an error."""
    fitted = {plot for fit in fits_of(config) for plot in fit.channels(config)}
    names = [*FIGURES, *(f"{observable}_{region}" for region, observable in fitted)]
    names += [f"data_mc_{plot.region}_{plot.observable}" for plot in plot_channels(config)]
    names += [f"{stage}_{test.key}" for test in config.tests for stage in STAGES]
    names += {f"templates_{name}" for name in config.plots.drawn(config.variations)}
    validation = [name for name, region in config.regions.items() if region.role == "validation"]
    names += [f"validation_{name}" for name in validation] if control_regions(config) else []
    for name, count in Counter(names).items():
        if count > 1:
            raise HwwbellError(
                f"two figures would both be '{name}.pdf'; rename a region or feature"
            )
    return names


@dataclass(frozen=True)
class Plan:
    """The settings, files and models that a run's numbers depend on, all found and checked."""

    config: Config
    """The configuration without its labels, colours and styles, and without the samples' priors,
    which are in `fit_model`."""
    datasets: list[Input]
    uncut_files: dict[str, str]
    """The fingerprint of each file for the truth-level state, by path."""
    fit_model: FitModel
    model_hashes: dict[str, str]
    chunk_size: int
    frozen_scores: bytes
    """The scores that `score.frozen` names, as `scores.json` holds them; empty without it."""

    @property
    def key(self) -> str:
        """A hash of the whole plan, which changes whenever a number of the results might."""
        return key_of(self)

    def refuse_losses(self, output: Path) -> None:
        """Fail if the run would overwrite or delete an input, or a file that is not hwwbell's."""
        outputs = ["results.json", "report.html", "histograms.root", "scores.json"]
        outputs += [f"figures/{name}.pdf" for name in _figure_names(self.config)]
        for fit in fits_of(self.config):
            outputs += [f"fits/{fit.name}/cabinetry.yaml", f"fits/{fit.name}/workspace.json"]
        event_files = [path for dataset in self.datasets for path in dataset.files]
        event_files += self.uncut_files
        inputs = [*event_files, str(self.config.fit_model)]
        check_writable(output, outputs, inputs, unblinded=self.config.unblind)
        refuse_cached_inputs(self.config, output.resolve() / "cache", event_files)


def _without_appearance(config: Config) -> Config:
    """Return the configuration without the keys that only the report or the fit model uses."""

    def bare(settings: Settings, keys: Collection[str] = NOT_FOR_THE_STAGES) -> Settings:
        fields = type(settings).model_fields
        return settings.model_copy(update={x: fields[x].default for x in keys if x in fields})

    named = {key: getattr(config, key) for key in ("samples", "regions", "variations")}
    parts = {key: {name: bare(x) for name, x in own.items()} for key, own in named.items()}
    return config.model_copy(update=parts | {"plots": bare(config.plots, STYLE)})


def make_plan(config: Config, output: Path, chunk_size: int) -> Plan:
    """Find the files, the fit model and the networks. A first run also opens some of the files."""
    datasets, uncut_paths = list_inputs(config), list_files(config.tomography or ())
    uncut_files = {path: fingerprint(path, config.reading) for path in uncut_paths}
    if not (output / "cache").exists():
        from hwwbell.analysis.stages.selection import try_first_files  # it imports Coffea

        try_first_files(config, datasets)
        open_files(uncut_paths[:1], config.reading.shared())
    fit_model, model_hashes = read_fit_model(config), check_models(config)
    frozen = b""
    if config.score.frozen:
        from hwwbell.analysis.stages.scores_file import frozen_scores, scores_file  # imports SciPy

        frozen = scores_file(frozen_scores(config, config.score.frozen))
    config = _without_appearance(config)
    return Plan(config, datasets, uncut_files, fit_model, model_hashes, chunk_size, frozen)
