"""A first configuration: a general one, or one that is written for the user's files."""

import contextlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml

from hwwbell.analysis.commands.file_names import (
    DATA,
    SIGNAL,
    USUAL_NAMES,
    own_parts,
    sample_name,
    year_of,
)
from hwwbell.analysis.config import FIT_MODELS, SHIPPED, load_config
from hwwbell.errors import BadFilesError, HwwbellError, naming
from hwwbell.physics.states import HIGGS_MASS
from hwwbell.physics.variations import BTagging
from hwwbell.samples import record
from hwwbell.samples.formats.guessed_map import guess_column_map, guess_tagger
from hwwbell.samples.formats.opening import open_table
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.patterns import BUNDLED, anchored, list_files
from hwwbell.samples.sources import PROBE, Source, open_source

__all__ = ["init"]

HIGGS_WINDOW = 5.0  # GeV


@dataclass(frozen=True)
class Found:
    """The files of one pattern, as their first one shows them."""

    files: str
    """As the configuration is to name them."""
    sample: str
    year: str | None
    count: int
    first: Source
    has_true_met: bool
    is_higgs: bool
    """Whether its four true leptons have the Higgs boson's mass."""
    tagger: str | None
    """With a guessed column map, the column that looks like the jets' b-tag."""


def _with_guessed_map(path: str, fault: BadFilesError) -> tuple[Source, str | None]:
    """A table of no known format and the column of its b-tags; or else the `fault` that it has."""
    with naming(path), open_table(path, Reading()) as table:
        columns, tagger = guess_column_map(table.names), guess_tagger(table.names)
    for units in ("GeV", "MeV") if columns else ():
        with contextlib.suppress(HwwbellError):
            return open_source(
                path, Reading.model_validate({"columns": columns | {"units": units}})
            ), tagger
    raise fault


def _look_at(
    pattern: str, paths: list[str], parts: list[str], folder: Path, reading: Reading
) -> Found:
    """`paths` are what the pattern matches, and `parts` the `own_parts` of the first."""
    try:
        source, tagger = (
            open_source(paths[0], reading.shared().over(Reading(luminosity_mask="none"))),
            None,
        )
    except BadFilesError as fault:
        source, tagger = _with_guessed_map(paths[0], fault)
    if source.header.unusable:
        raise BadFilesError({source.path: source.header.unusable})
    events = source.unselected().read(0, PROBE)
    masses = record.true_decay(events).mass
    masses = masses[np.isfinite(masses)]
    files = anchored(pattern, Path.cwd())
    if not files.startswith(BUNDLED) and Path(files).is_relative_to(folder.absolute()):
        files = str(Path(files).relative_to(folder.absolute()))
    return Found(
        files=files,
        sample=sample_name(parts, pattern, source.header.is_data),
        year=year_of(parts),
        count=len(paths),
        first=source,
        has_true_met=bool(np.isfinite(record.flat(events["true_met_pt"])).all()),
        is_higgs=len(masses) > 0 and bool(np.median(np.abs(masses - HIGGS_MASS)) < HIGGS_WINDOW),
        tagger=tagger,
    )


def _samples(patterns: Sequence[str], folder: Path, reading: Reading) -> dict[str, list[Found]]:
    """The datasets of each sample. Unless a name tells the signal, its truth does."""
    paths = [list_files([pattern]) for pattern in patterns]
    firsts = [
        x if x.startswith(BUNDLED) else own[0] for x, own in zip(patterns, paths, strict=True)
    ]
    datasets = list(
        map(partial(_look_at, folder=folder, reading=reading), patterns, paths, own_parts(firsts))
    )
    is_named = any(found.sample == SIGNAL for found in datasets)
    samples: dict[str, list[Found]] = {}
    for found in datasets:
        name = SIGNAL if found.is_higgs and not is_named else found.sample
        samples.setdefault(name, []).append(found)
    return samples


def _periods(samples: dict[str, list[Found]]) -> list[str]:
    """The years, if there are several and every dataset is of one."""
    years = {found.year for datasets in samples.values() for found in datasets}
    return sorted(filter(None, years)) if len(years) > 1 and None not in years else []


def _inherited_variations() -> dict[str, Any]:
    """What `default` hands on to a configuration that has its own samples."""
    samples = {name: {"datasets": [{"files": name}]} for name in USUAL_NAMES if name != DATA}
    return load_config(samples=samples | {SIGNAL: samples[SIGNAL] | {"role": "signal"}}).variations


def _changed_variations(samples: dict[str, list[Found]]) -> dict[str, tuple[str, str]]:
    """For each default variation that some simulation cannot serve: its new value, and why."""
    simulated = {name: found for name, found in samples.items() if name != DATA}
    changed = {}
    for name, variation in _inherited_variations().items():
        able, lack = list(simulated), ""
        if variation.samples and not set(variation.samples) <= simulated.keys():
            able, lack = [], f"there is no sample {variation.samples[0]}"
        elif variation.kind == "met_resolution":
            able = [x for x in able if all(found.has_true_met for found in simulated[x])]
            lack = "some files have no true MET"
        elif isinstance(variation, BTagging):
            able = [x for x in able if all(y.first.header.has_jet_flavour for y in simulated[x])]
            lack = "some files have no true jet flavour"
        if able != list(simulated):
            limited = variation.model_dump(exclude_unset=True) | {"samples": able}
            changed[name] = json.dumps(limited if able else None, ensure_ascii=False), lack
    return changed


def _for_files(patterns: Sequence[str], folder: Path, reading: Reading) -> tuple[str, str]:
    """The configuration and the fit model."""
    samples = _samples(patterns, folder, reading)
    if SIGNAL not in samples:
        raise HwwbellError(
            f"cannot tell which of {', '.join(samples)} is the signal; put 'hww' or 'signal' in "
            "the name of its files or their folder, or leave the files out for a general starter"
        )
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)
    template = environment.from_string((SHIPPED / "starter.jinja").read_text(encoding="utf-8"))
    configuration = template.render(
        samples=samples, periods=_periods(samples), changed=_changed_variations(samples)
    )
    if stated := reading.model_dump(mode="json", exclude_none=True):
        configuration += yaml.safe_dump({"reading": stated})

    absent = "|".join(USUAL_NAMES.keys() - samples.keys() - {DATA}) or "$^"
    lines = (FIT_MODELS / "default.yaml").read_text(encoding="utf-8").splitlines(keepends=True)
    of_absent = re.compile(rf"(Name|Samples): ({absent})[,\n]")
    return configuration, "".join(line for line in lines if not of_absent.search(line))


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
            Samples are named after the files, and years in their paths become periods. A table of
            no known format gets a column map that is guessed from its columns' names.
        reading: How to read the files. It becomes the configuration's `reading`.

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
    general = SHIPPED / "starter.txt", FIT_MODELS / "default.yaml"
    texts = (
        _for_files(patterns, Path(folder), reading or Reading())
        if patterns
        else [x.read_text("utf-8") for x in general]
    )
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    return paths
