"""A first configuration: a general one, or one that is written for the user's files."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import awkward as ak
import jinja2
import numpy as np
import yaml

from hwwbell.analysis.commands import file_names
from hwwbell.analysis.commands.file_names import DATA, HIGGS, SIGNAL, USUAL_NAMES
from hwwbell.analysis.commands.guessed_map import guess_column_map, guess_tagger, left_out
from hwwbell.analysis.config import FIT_MODELS, SHIPPED, load_config
from hwwbell.errors import BadFilesError, HwwbellError, naming
from hwwbell.physics.states import HIGGS_MASS
from hwwbell.samples import record
from hwwbell.samples.checks import PROBE
from hwwbell.samples.formats.columns import InputTable
from hwwbell.samples.formats.opening import open_table, recognise
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.patterns import BUNDLED, anchored, list_files
from hwwbell.samples.sources import Source, open_source, require_used
from hwwbell.settings import validate

__all__ = ["init"]

EDIT = "EDIT"
BY_TRUTH = "its truth is that of the signal"
HIGGS_WINDOW = 5.0  # GeV
PT, MET, FLAVOUR = "true pT", "true MET", "true jet flavour"
NEEDS = {"pt_slope": PT, "met_resolution": MET, "b_tagging": FLAVOUR, "mistagging": FLAVOUR}
"""The truth that these kinds of variation need."""

Content = dict[str, object]
"""Keys that are to be written as YAML."""


@dataclass(frozen=True)
class Found:
    """The files of one pattern, as their first one shows them."""

    files: str
    """The pattern, as the configuration is to write it."""
    count: int
    first: Source
    reading: Content
    """The YAML of the dataset's own `reading`, with EDIT for what the file does not tell."""
    era: str | None
    has: dict[str, bool]
    """Whether the files have each kind of truth that some variation `NEEDS`."""
    sample: str
    doubt: str
    """Why the dataset may belong to another sample; empty if there is no doubt."""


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


def _opened(path: str, stated: Reading) -> tuple[Source, Content]:
    """Open a file, and return it with the keys of `reading` that it needs beyond the `stated`."""
    reading = stated.over(Reading(luminosity_mask="none")).shared()
    with naming(path), open_table(path, reading) as table:
        names, is_known = table.names, _is_known(table, reading)
    if not (is_known or stated.columns) and guess_column_map(names, threshold=1):
        return _with_guessed_map(path, names, reading)
    source, needed = open_source(path, reading), Content()
    if "'reading: btag'" in (source.header.emptied or ""):
        needed["btag"] = {"column": guess_tagger(names) or EDIT, "threshold": EDIT}
    if source.header.format == "nanoaod" and source.header.is_data and not stated.luminosity_mask:
        needed["luminosity_mask"] = EDIT
    return source, needed


def _decays_to_ww(events: ak.Array) -> bool | None:
    """Return whether the true leptons are those of H → WW*, or None without any.

    Those of H → ττ have the Higgs boson's mass too, but come with pairs of neutrinos.
    """
    offset = np.abs(record.true_decay(events).mass - HIGGS_MASS)
    is_ww = (offset < HIGGS_WINDOW) & (record.flat(events["true_neutrino_plus_mass"]) < 1e-3)
    return bool(2 * is_ww.sum() > known) if (known := np.isfinite(offset).sum()) else None


def _sample(process: str | None, own: str, source: Source, events: ak.Array) -> tuple[str, str]:
    """Return the sample that a file's name and truth put it in, and any doubt about that."""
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
    return process if process in USUAL_NAMES else own, ""


def _look_at(
    pattern: str, paths: list[str], firsts: list[str], folder: Path, reading: Reading
) -> Found:
    """Describe the `paths` that a pattern matches. `firsts` has one path of each dataset."""
    source, needed = _opened(paths[0], reading)
    if source.header.unusable:
        raise BadFilesError({source.path: source.header.unusable})
    events = source.unselected().read(0, PROBE)
    files = anchored(pattern, Path.cwd())
    names = [files] if files.startswith(BUNDLED) else paths
    parts = [file_names.own_parts(name, firsts) for name in names]
    eras = set(map(file_names.era_of, parts))
    if Path(files).is_relative_to(folder.absolute()):
        files = str(Path(files).relative_to(folder.absolute()))
    has = {
        PT: 2 * np.isfinite(record.flat(events["true_pt"])).sum() > len(events),
        MET: np.isfinite(record.flat(events["true_met_pt"])).all(),
        FLAVOUR: source.header.has_jet_flavour,
    }
    era = eras.pop() if len(eras) == 1 else None
    process = file_names.process_of(parts[0])
    sample, doubt = _sample(process, file_names.own_name(pattern), source, events)
    return Found(files, len(paths), source, needed, era, has, sample, doubt)


def _with_periods(datasets: list[Found]) -> list[Found]:
    """Leave the datasets their eras only as finely as the simulation tells them apart."""
    simulated = {found.era for found in datasets if found.sample != DATA and found.era}
    periods = [file_names.period_of(found.era, simulated) for found in datasets]
    if not simulated or len(set(periods) - {None}) < 2:
        periods = [None] * len(datasets)
    return [replace(found, era=era) for found, era in zip(datasets, periods, strict=True)]


def _samples(patterns: Sequence[str], folder: Path, reading: Reading) -> dict[str, list[Found]]:
    """Return the datasets of each sample. Unless a name tells the signal, its truth does."""
    paths = {pattern: list_files([pattern]) for pattern in patterns}
    firsts = [x if x.startswith(BUNDLED) else own[0] for x, own in paths.items()]
    datasets = [_look_at(*each, firsts, folder, reading) for each in paths.items()]
    require_used(reading, [found.first for found in datasets])
    has_signal = any(found.sample == SIGNAL for found in datasets)
    samples: dict[str, list[Found]] = {}
    for found in _with_periods(datasets):
        if found.doubt and found.sample != DATA and not has_signal:
            doubt = "" if found.doubt == BY_TRUTH else found.doubt
            found = replace(found, sample=SIGNAL, doubt=doubt)
        samples.setdefault(found.sample, []).append(found)
    return samples


def _changed_variations(samples: dict[str, list[Found]]) -> dict[str, tuple[str, str]]:
    """Return the new value of each default variation that some files cannot serve, and why."""
    simulated = {name: found for name, found in samples.items() if name != DATA}
    changed = {}
    for name, variation in load_config("clean").variations.items():
        meant, need = list(variation.samples or simulated), NEEDS.get(variation.kind)
        present = [sample for sample in meant if sample in simulated]
        able = [x for x in present if not need or all(found.has[need] for found in simulated[x])]
        lack = f"some files have no {need}" if present else f"there is no sample {meant[0]}"
        if able != meant:
            limited = variation.model_dump(exclude_unset=True) | {"samples": able}
            changed[name] = json.dumps(limited if able else None, ensure_ascii=False), lack
    return changed


def _for_files(patterns: Sequence[str], folder: Path, reading: Reading) -> list[str]:
    """Return the texts of the configuration and of the fit model."""
    samples = _samples(patterns, folder, reading)
    if SIGNAL not in samples:
        raise HwwbellError(
            f"cannot tell which of {', '.join(samples)} is the signal; put 'hww' or 'signal' in "
            "the name of its files or their folder, or leave the files out for a general starter"
        )
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)
    environment.filters["yaml"] = partial(yaml.safe_dump, default_flow_style=None, sort_keys=False)
    template = environment.from_string((SHIPPED / "starter.jinja").read_text(encoding="utf-8"))
    configuration = template.render(
        samples=samples,
        periods=sorted({found.era for each in samples.values() for found in each if found.era}),
        changed=_changed_variations(samples),
        reading=reading.anchored(Path.cwd()).model_dump(mode="json", exclude_defaults=True),
    )
    absent = "|".join(USUAL_NAMES.keys() - samples.keys()) or "$^"
    lines = (FIT_MODELS / "default.yaml").read_text(encoding="utf-8").splitlines(keepends=True)
    of_absent = re.compile(rf"(Name|Samples): ({absent})[,\n]")
    return [configuration, "".join(line for line in lines if not of_absent.search(line))]


def init(
    folder: Path | str,
    files: Sequence[str | Path] | str | Path = (),
    *,
    reading: Reading | None = None,
) -> list[Path]:
    """Write a short configuration and its fit model, for you to edit.

    Args:
        folder: Where to write them. A file that exists already is an error.
        files: A path, glob or URL for each dataset. The first file of each is looked at, and the
            configuration is written for them, with `EDIT` wherever they do not tell what it needs.
            Samples are named after the files, and eras in their paths become periods. A table of
            no known format gets a column map that is guessed from its columns' names.
        reading: How to read the files. It becomes the configuration's `reading`, so each of its
            keys must apply to some file.

    Returns:
        The paths of the two files.

    Examples:
        >>> [path.name for path in hwwbell.init("my_analysis")]
        ['analysis.yaml', 'fit_model.yaml']
        >>> configuration, _ = hwwbell.init("two_samples", ["bundled:hww", "bundled:ww"])
        >>> list(hwwbell.load_config(configuration).samples)
        ['hww', 'ww']
    """
    paths = [Path(folder) / name for name in ("analysis.yaml", "fit_model.yaml")]
    for path in paths:
        if path.exists():
            raise HwwbellError(f"{path}: exists already")
    patterns = [str(files)] if isinstance(files, str | Path) else list(map(str, files))
    if reading and not patterns:
        raise HwwbellError("a 'reading' is for the files to start from; name them too")
    texts = [x.read_text("utf-8") for x in (SHIPPED / "starter.txt", FIT_MODELS / "default.yaml")]
    if patterns:
        texts = _for_files(patterns, Path(folder), reading or Reading())
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    return paths
