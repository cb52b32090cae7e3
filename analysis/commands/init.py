"""A first configuration: a general one, or one that is written for the user's files."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import awkward as ak
import jinja2
import numpy as np
import yaml

from hwwbell.analysis.commands import file_names
from hwwbell.analysis.commands.file_names import DATA, SIGNAL
from hwwbell.analysis.commands.guessed_map import guess_column_map, guess_tagger, left_out
from hwwbell.analysis.commands.releases import SortedFiles, sorted_files
from hwwbell.analysis.config import FIT_MODELS, SHIPPED, load_config
from hwwbell.analysis.progress import console
from hwwbell.errors import BadFilesError, HwwbellError, naming
from hwwbell.physics.states import HIGGS_MASS
from hwwbell.samples import record
from hwwbell.samples.checks import PROBE
from hwwbell.samples.formats.columns import InputTable
from hwwbell.samples.formats.opening import open_table, recognise
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.locations import side_by_side
from hwwbell.samples.patterns import BUNDLED, anchored, list_files
from hwwbell.samples.sources import Source, open_source, require_used
from hwwbell.settings import validate
from hwwbell.urls import written
from hwwbell.yaml_files import read_yaml

EDIT, HIGGS = "EDIT", "higgs"
CONFIGURATION, FIT_MODEL = "analysis.yaml", "fit_model.yaml"
BACKGROUNDS = ("ww", "ttbar", "ztautau")
"""The backgrounds that have a free rate in the default fit model."""
BY_TRUTH = "its truth is that of the signal"
HIGGS_WINDOW = 5.0  # GeV
PT, MET, FLAVOUR = "true pT", "true MET", "true jet flavour"
NEEDS = {"pt_slope": PT, "met_resolution": MET, "b_tagging": FLAVOUR, "mistagging": FLAVOUR}
"""The truth that each of these kinds of variation needs."""

Content = dict[str, object]
"""Keys that are to be written as YAML."""


@dataclass(frozen=True)
class Found:
    """A dataset, as its first file shows it."""

    files: str
    """The dataset's `files`, as the configuration is to write them."""
    paths: list[str]
    first: Source
    events: ak.Array
    """The first events of the first file, without any selection."""
    reading: Content
    """The dataset's own `reading`, with EDIT for what the file does not tell."""
    sample: str = ""
    era: str | None = None
    doubt: str = ""
    """The reason why the dataset may belong to another sample; empty if there is no doubt."""
    known: Content = field(default_factory=dict)
    """The keys that the table of open data gives for the dataset."""

    def has(self, truth: str) -> bool:
        """Say whether the files have one of the kinds of `truth` in `NEEDS`."""
        with_pt = np.isfinite(record.flat(self.events["true_pt"])).sum()
        return {
            PT: 2 * with_pt > len(self.events) or "true_pt" in self.known,
            MET: bool(np.isfinite(record.flat(self.events["true_met_pt"])).all()),
            FLAVOUR: self.first.header.has_jet_flavour,
        }[truth]


Samples = dict[str, list[Found]]
"""The datasets of each sample."""


def _is_known(table: InputTable, reading: Reading) -> bool:
    """Say whether a table is of a known format, and has that format's leptons."""
    try:
        collections = recognise(table, reading).collections
    except HwwbellError:
        return False
    return all(name in table for name in collections.get("lepton", ()))


def _with_guessed_map(path: str, names: list[str], reading: Reading) -> tuple[Source, Content]:
    """Open a table with the columns `names` through a guessed map, and return that map too."""

    def opened_in(units: str) -> Source:
        columns = guess_column_map(names, threshold=1) | {"units": units}
        return open_source(path, validate(Reading, {"columns": columns}, path).over(reading))

    try:
        source = opened_in("GeV")
    except BadFilesError as fault:
        if "in MeV?" not in str(fault):
            raise
        source = opened_in("MeV")
    columns = {"units": source.header.units, **guess_column_map(names, threshold=EDIT)}
    if lacking := left_out(names, needs_tags=not reading.btag):
        columns[EDIT] = f"map what you need of {', '.join(lacking)}; then delete this key"
    return source, {"columns": columns}


def _look_at(files: str, paths: list[str], stated: Reading) -> Found:
    """Open a dataset's first file, and find what its `reading` needs beyond the `stated` keys."""
    path, reading = paths[0], stated.over(Reading(luminosity_mask="none")).shared()
    with naming(path), open_table(path, reading) as table:
        names, is_known = table.names, _is_known(table, reading)
    if not (is_known or stated.columns) and guess_column_map(names, threshold=1):
        source, needed = _with_guessed_map(path, names, reading)
    else:
        source, needed = open_source(path, reading), Content()
        if "'reading: btag'" in (source.header.emptied or ""):
            needed["btag"] = {"column": guess_tagger(names) or EDIT, "threshold": EDIT}
    if source.header.format == "nanoaod" and source.header.is_data and not stated.luminosity_mask:
        needed["luminosity_mask"] = EDIT
    if source.header.unusable:
        raise BadFilesError({path: source.header.unusable})
    return Found(files, paths, source, source.unselected().read(0, PROBE), needed)


def _decays_to_ww(events: ak.Array) -> bool | None:
    """Return whether the true leptons come from H → WW*, or None if the events have none.

    The leptons of H → ττ add up to the Higgs boson's mass too, but each has a pair of neutrinos,
    whose mass is not zero.
    """
    offset = np.abs(record.true_decay(events).mass - HIGGS_MASS)
    is_ww = (offset < HIGGS_WINDOW) & (record.flat(events["true_neutrino_plus_mass"]) < 1e-3)
    return bool(2 * is_ww.sum() > known) if (known := np.isfinite(offset).sum()) else None


def _sample(process: str | None, own: str, source: Source, events: ak.Array) -> tuple[str, str]:
    """Return the sample that a file's name and truth suggest, and any reason for doubt.

    `process` is what the name says, and `own` names the sample if it is none of the usual ones.
    """
    is_ww = _decays_to_ww(events)
    if source.header.is_data or (process == DATA and source.header.is_data is None):
        is_weighted = np.any(record.generator_weight(events) != 1) or source.has_truth
        return DATA, "it has weights or truth, as simulation does" if is_weighted else ""
    if process == SIGNAL:
        return SIGNAL, "its truth is not that of the signal" if is_ww is False else ""
    if process == HIGGS and is_ww:
        return SIGNAL, ""
    if is_ww:
        return own, f"{BY_TRUTH}, unlike its name" if process else BY_TRUTH
    if process == HIGGS and is_ww is None:
        return own, "its name tells no decay of the Higgs boson"
    return process if process in BACKGROUNDS else own, ""


def _guessed(found: Found, firsts: list[str], folder: Path) -> Found:
    """Return a dataset with the sample and the era that its names and its truth suggest.

    `firsts` has one path of each dataset, and `folder` is where the configuration will be.
    """
    files = anchored(found.files, Path.cwd())
    names = [files] if files.startswith(BUNDLED) else found.paths
    parts = [file_names.own_parts(name, firsts) for name in names]
    eras = set(map(file_names.era_of, parts))
    if Path(files).is_relative_to(folder.absolute()):
        files = str(Path(files).relative_to(folder.absolute()))
    process, own = file_names.process_of(parts[0]), file_names.own_name(found.files)
    sample, doubt = _sample(process, own, found.first, found.events)
    era = eras.pop() if len(eras) == 1 else None
    return replace(found, files=files, sample=sample, era=era, doubt=doubt)


def _with_periods(datasets: list[Found]) -> list[Found]:
    """Return the datasets with their eras merged into the periods that the simulation has."""
    simulated = {found.era for found in datasets if found.sample != DATA and found.era}
    periods = [file_names.period_of(found.era, simulated) for found in datasets]
    if not simulated or len(set(periods) - {None}) < 2:
        periods = [None] * len(datasets)
    return [replace(found, era=era) for found, era in zip(datasets, periods, strict=True)]


def _guessed_samples(paths: dict[str, list[str]], folder: Path, reading: Reading) -> Samples:
    """Return the samples for the `paths` of each pattern. Names, or else truth, tell the signal."""
    firsts = [x if x.startswith(BUNDLED) else own[0] for x, own in paths.items()]
    datasets = [_guessed(_look_at(*each, reading), firsts, folder) for each in paths.items()]
    has_signal, samples = any(found.sample == SIGNAL for found in datasets), Samples()
    for found in _with_periods(datasets):
        if found.doubt and found.sample != DATA and not has_signal:
            doubt = "" if found.doubt == BY_TRUTH else found.doubt
            found = replace(found, sample=SIGNAL, doubt=doubt)
        samples.setdefault(found.sample, []).append(found)
    if SIGNAL not in samples:
        raise HwwbellError(
            f"cannot tell which of {', '.join(samples)} is the signal; put 'hww' or 'signal' in "
            "the name of its files or their folder, or leave the files out for a general starter"
        )
    return samples


def _known_samples(files: SortedFiles, reading: Reading) -> Samples:
    """Return the samples of some open data. All periods of data form one dataset."""

    def look_up(name: str) -> Found:
        known = files.used[name]
        paths = files.data if known.sample == DATA else files.known[name]
        found = _look_at(_list_name(DATA if known.sample == DATA else name), paths, reading)
        keys = known.model_dump(include={"cross_section"}, exclude_none=True)
        keys |= {"true_pt": "measured"} if known.sample in files.release.measured_pt else {}
        return replace(found, sample=known.sample or "", known=keys)

    names = {DATA if x.sample == DATA else name: name for name, x in files.used.items()}
    datasets = side_by_side(look_up, names.values())
    samples = {name: [x for x in datasets if x.sample == name] for name in files.release.samples}
    return {name: own for name, own in samples.items() if own}


def _list_name(dataset: str) -> str:
    """Return the text file, beside the configuration, that lists the files of a public dataset."""
    return "files/" + re.sub(r"[^\w-]+", "_", dataset)[-200:] + ".txt"


def _changed_variations(simulated: Samples) -> dict[str, tuple[Content | None, str]]:
    """Return the new value of each default variation that some files cannot serve, and why."""
    changed = {}
    for name, variation in read_yaml(SHIPPED / "clean.yaml")["variations"].items():
        meant, need = variation.get("samples", list(simulated)), NEEDS.get(variation["kind"])
        present = [sample for sample in meant if sample in simulated]
        able = [x for x in present if not need or all(found.has(need) for found in simulated[x])]
        lack = f"some files have no {need}" if present else f"there is no sample {meant[0]}"
        if able != meant:
            changed[name] = variation | {"samples": able} if able else None, lack
    return changed


def _fit_model(free: Collection[str], luminosity_error: float | None = None) -> str:
    """Return the text of the default fit model, with only these `free` rates of backgrounds."""
    text = (FIT_MODELS / "default.yaml").read_text(encoding="utf-8")
    for name in set(BACKGROUNDS).difference(free):
        text = re.sub(rf".*(Name|Samples): {name}(,.*)?\n", "", text)
    return text.replace("0.017}", f"{luminosity_error}}}") if luminosity_error else text


def _rendered(samples: Samples, reading: Reading, simulated: Samples, **more: object) -> str:
    """Return the text of the configuration. `simulated` has the samples that the fit will have."""
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["quoted"] = partial(json.dumps, ensure_ascii=False)
    environment.filters["yaml"] = partial(yaml.safe_dump, default_flow_style=None, sort_keys=False)
    return environment.from_string((SHIPPED / "starter.jinja").read_text("utf-8")).render(
        samples=samples,
        periods=sorted({found.era for each in samples.values() for found in each if found.era}),
        changed=_changed_variations({x: own for x, own in simulated.items() if x != DATA}),
        reading=reading.anchored(Path.cwd()).model_dump(mode="json", exclude_defaults=True),
        **more,
    )


def _for_open_data(files: SortedFiles, stated: Reading) -> dict[str, str]:
    """Return the text of each file to write for some open data, and print what is amiss."""
    release, base = files.release, load_config(files.release.extends)
    reading, notes = stated.over(base.reading), list(files.notes())
    samples = simulated = _known_samples(files, reading)
    require_used(stated, [found.first for own in samples.values() for found in own])
    free = list(samples)
    if release.is_beside_bundled:  # the bundled samples have every kind of truth
        simulated = {name: [] for name in base.samples} | samples | {SIGNAL: []}
        free = [name for name, sample in base.samples.items() if not sample.priors]
    unknown = {_list_name(name): paths for name, paths in files.unknown.items()}
    lists = {found.files: found.paths for own in samples.values() for found in own} | unknown
    shown = {"release": release, "luminosity": files.luminosity, "notes": notes, "unknown": unknown}
    console.print(f"These files are {release.title}.", *notes, sep="\n")
    return {name: "\n".join(paths) + "\n" for name, paths in lists.items()} | {
        CONFIGURATION: _rendered(samples, reading if stated.given else stated, simulated, **shown),
        FIT_MODEL: _fit_model(free, release.luminosity_error),
    }


def _for_files(patterns: Sequence[str], folder: Path, reading: Reading) -> dict[str, str]:
    """Return the text of each file to write, by its name."""
    paths = {pattern: list_files([pattern]) for pattern in patterns}
    is_own = reading.columns or any(pattern.startswith(BUNDLED) for pattern in patterns)
    if not is_own and (files := sorted_files([x for own in paths.values() for x in own], reading)):
        return _for_open_data(files, reading)
    samples = _guessed_samples(paths, folder, reading)
    require_used(reading, [found.first for own in samples.values() for found in own])
    return {CONFIGURATION: _rendered(samples, reading, samples), FIT_MODEL: _fit_model(samples)}


def init(
    folder: Path | str,
    files: Sequence[str | Path] | str | Path = (),
    *,
    reading: Reading | None = None,
) -> list[Path]:
    """Write a short configuration and its fit model, as the start of your own analysis.

    Args:
        folder: The folder to write to. A file that exists there already is an error.
        files: A path, glob, URL or text file of these for each dataset. The first file of each
            dataset is opened, and the configuration has `EDIT` wherever that file does not tell
            what is needed. Samples are named after the files, and eras in their paths become
            periods. A table of no known format gets a column map that is guessed from its columns'
            names. The open data of CMS and ATLAS may come in any grouping: their datasets are
            known by name, and the files of each are listed in the subfolder `files`.
        reading: How to read the files. These settings become the configuration's `reading`, so
            each of them must apply to some file.

    Returns:
        The paths of the configuration and of the fit model.

    Examples:
        >>> [path.name for path in hwwbell.init("my_analysis")]
        ['analysis.yaml', 'fit_model.yaml']
        >>> configuration, _ = hwwbell.init("two_samples", ["bundled:hww", "bundled:ww"])
        >>> list(hwwbell.load_config(configuration).samples)
        ['hww', 'ww']
    """
    patterns = [str(files)] if isinstance(files, str | Path) else list(map(str, files))
    if reading and not patterns:
        raise HwwbellError("a 'reading' is for the files to start from; name them too")
    starter = (SHIPPED / "starter.txt").read_text("utf-8")
    texts = {CONFIGURATION: starter, FIT_MODEL: _fit_model(BACKGROUNDS)}
    if patterns:
        texts = _for_files(patterns, Path(folder), reading or Reading())
    for name in texts:
        if Path(folder, name).exists():
            raise HwwbellError(f"{Path(folder, name)}: exists already")
    for name, text in texts.items():
        with written(Path(folder, name)) as file:
            file.write(text.encode())
    return [Path(folder, CONFIGURATION), Path(folder, FIT_MODEL)]
