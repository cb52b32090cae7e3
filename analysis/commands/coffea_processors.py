"""The two processors that users build from a configuration, to run under Coffea themselves."""

from dataclasses import replace
from pathlib import Path

from hwwbell.analysis.config import Config, as_config, load_config
from hwwbell.analysis.stages.channels import check_models
from hwwbell.analysis.stages.histograms import reconstruct_step
from hwwbell.analysis.stages.inputs import configured_inputs, resolved
from hwwbell.analysis.stages.scores_file import read_measured, read_scores, run_scores
from hwwbell.analysis.stages.selection import select_step, try_first_files
from hwwbell.processors.calibrate import with_tallies
from hwwbell.processors.for_coffea import NanoEventsToHistograms, NanoEventsToRows
from hwwbell.processors.histogram import Binned, Histogram
from hwwbell.processors.inputs import Input
from hwwbell.processors.matching import Catalogue
from hwwbell.samples.datasets import Dataset


def _unlisted(config: Config) -> list[Input]:
    """Return the datasets that stand for files which the configuration does not list.

    Simulation under any other name than a sample's has one only if nothing depends on the sample.
    """
    detector, found = config.detectors[0], []
    roles = [(name, sample.role) for name, sample in config.samples.items()]
    for period in config.periods or [None]:
        dataset = Dataset(files=("",), period=period, detector=detector)
        own = [resolved(config, name, role, dataset) for name, role in roles]
        any_name = resolved(config, "", "background", dataset)
        simulated = [each for each in own if not each.is_data]
        if all(each.corrections.keys() == any_name.corrections.keys() for each in simulated):
            own.append(any_name)
        if not config.with_role("data"):
            own.append(resolved(config, "", "data", dataset.model_copy(update={"data": True})))
        found += own
    return found


def _catalogue(config: Config, *, variations: bool, run: bytes = b"{}") -> Catalogue:
    """Return the configuration's datasets. `run` is the content of a run's `scores.json`."""
    check_models(config, angles=True)
    if not variations:
        config = config.model_copy(update={"variations": {}})
    listed = configured_inputs(config)
    if any(dataset.settings.data for dataset in listed):  # chunks are not compared with each other
        try_first_files(config, [dataset for dataset in listed if dataset.is_data])

    listed = [replace(dataset, measured=read_measured(run, dataset)) for dataset in listed]
    listed = [with_tallies(dataset, config.preselection) for dataset in listed]
    return Catalogue(listed, _unlisted(config))


class EventProcessor(NanoEventsToRows):
    """A Coffea processor that gives the rows of `hwwbell.events`, without their normalisation.

    The processor takes NanoEvents of any schema, cut or not, and treats them as a run treats their
    dataset. A file that the configuration lists belongs to that dataset, and other events to the
    sample that has their name in the fileset. These keys of the fileset's `metadata` say the rest:

    - `decays`: `sm` or `isotropic`, for a signal whose sample does not state it.
    - `is_data: True`, for recorded events whose format and name do not show that.
    - `period`, if the configuration has periods.
    - `position`: which of a sample's datasets the events are, from 0, if those differ.

    The output of each dataset has the `events`, and the `sum_of_weights` of all that it was handed.
    Data are blind as in a run.

    Args:
        config: A `Config`, a YAML file, or the name of a shipped configuration.

    Examples:
        >>> import awkward as ak
        >>> config = hwwbell.load_config(reconstruction={"method": "analytic"})
        >>> events = hwwbell.open_files("bundled:ww")[0].read(0, 100)
        >>> processor = hwwbell.EventProcessor(config)
        >>> output = processor.postprocess(processor.process(events[events.met_pt > 50]))
        >>> bool(ak.all(output["events"]["events"].met > 50))
        True
    """

    def __init__(self, config: Config | Path | str) -> None:
        config = as_config(config)
        catalogue = _catalogue(config, variations=False)
        super().__init__(catalogue, select_step(config), reconstruct_step(config, {}))


class HistogramProcessor(NanoEventsToHistograms):
    """A Coffea processor that fills the histograms of a run, without their normalisation.

    The processor takes NanoEvents and the fileset's `metadata` as `EventProcessor` does. Until
    `unblind`, data fill only the control regions that overlap no tested signal region.

    The output of each dataset has:

    - `i3`, and each other entry of `observables`: a histogram with the axes `hypothesis`, `region`
      and the observable. The hypotheses are `entangled`, which is the Standard Model, `dephased`,
      `longitudinal` and `product`. Only a signal differs between them.
    - `score_TEST`: the same with the axis `score`, for each test of the score in the `run`.
    - `sum_of_weights`: of all the events that it was handed. Multiply the histograms by cross
      section x luminosity / sum of weights before any cut.

    Args:
        config: A `Config`, a YAML file, or the name of a shipped configuration.
        run: The folder of a finished run with the same preselection, regions and models, whose
            tuned scores and bins are used. Without it there are no histograms of the score.
        variations: Add the axis `variation`, labelled as in `histograms.root`. The files or trees
            of a variation fill its label when they are in the fileset. Variations that measure a
            tagging rate or are `shape_only` take those numbers from the `run`.

    Examples:
        >>> config = hwwbell.load_config(reconstruction={"method": "analytic"})
        >>> events = hwwbell.open_files("bundled:ww")[0].read(0, 100)
        >>> output = hwwbell.HistogramProcessor(config).process(events)
        >>> output["events"]["i3"].axes.name
        ('hypothesis', 'region', 'i3')

        With your own files:

        >>> from coffea import nanoevents, processor
        >>> runner = processor.Runner(processor.FuturesExecutor(), schema=nanoevents.NanoAODSchema)
        >>> fileset = {"hww": {"files": {"hww.root": "Events"}, "metadata": {"decays": "sm"}}}
        >>> output = runner(fileset, hwwbell.HistogramProcessor(config, "out"))  # doctest: +SKIP
    """

    def __init__(
        self,
        config: Config | Path | str,
        run: Path | str | None = None,
        *,
        variations: bool = False,
    ) -> None:
        config, tuned, scores = as_config(config), b"{}", []
        if run:
            scores = read_scores(tuned := run_scores(config, Path(run)))

        binnings = {"i3": load_config().observables["i3"]} | config.observables
        channels = {
            f"{name}-{region}": Binned(region, name, binning.bins)
            for name, binning in binnings.items()
            for region in config.regions
        }
        for score in scores:
            name, edges = f"score_{score.fit}-{score.region}", tuple(range(len(score.bins) + 1))
            channels[name] = Binned(score.region, None, edges, score=score)
        outputs: dict[str, list[str]] = {}
        for channel in channels:
            outputs.setdefault(channel.partition("-")[0], []).append(channel)

        needs = dict.fromkeys(binnings, tuple(config.regions))
        needs |= {"score": tuple(score.region for score in scores)} if scores else {}
        super().__init__(
            _catalogue(config, variations=variations, run=tuned),
            select_step(config),
            reconstruct_step(config, needs),
            Histogram(tuple(config.regions), channels, config.shown_regions),
            outputs,
            [name for name, binning in binnings.items() if binning.outside != "edge"],
            variations,
        )
