"""A first configuration: a general one, or one that is written for the user's files."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

from hwwbell.analysis.config import FIT_MODELS, SHIPPED, load_config
from hwwbell.errors import BadFilesError, HwwbellError
from hwwbell.physics.variations import BTagging
from hwwbell.samples import record
from hwwbell.samples.formats.settings import Reading
from hwwbell.samples.patterns import BUNDLED, anchored, list_files
from hwwbell.samples.sources import PROBE, Source, open_source

__all__ = ["init"]

DATA, SIGNAL = "data", "hww"
USUAL_NAMES = {
    SIGNAL: r"hww|htoww|h_ww|higgs|ggh|vbfh|glugluh|signal",
    "ttbar": r"ttbar|ttto|(?<![a-z])(tt|top)(?![a-z])",
    "ztautau": r"tautau|(?<![a-z])dy",
    "ww": r"(?<![a-z])(qq|gg)?ww(?!\w?z)",
    DATA: r"(?<![a-z])data(?![a-z])",
}
"""What the files of the default analysis's samples tend to be called."""


@dataclass(frozen=True)
class Found:
    """The files of one pattern, as their first one shows them."""

    files: str
    """As the configuration is to name them."""
    sample: str
    count: int
    first: Source
    has_true_met: bool


def _sample_name(pattern: str, source: Source) -> str:
    """From the last part of the path that says anything."""
    if source.header.is_data:
        return DATA
    parts = [part.lower() for part in reversed(re.split(r"[/:]", pattern))]
    words = [re.sub(r"[\W_]+", "_", part.partition(".")[0]).strip("_") for part in parts]
    own = next((word for word in words if re.search(r"[a-z]{2}", word)), "sample")
    for name, usual in USUAL_NAMES.items():
        if re.search(usual, own) and (name != DATA or source.header.is_data is None):
            return name
    return f"simulated_{own}" if own == DATA else own[:40]


def _look_at(pattern: str, folder: Path) -> Found:
    paths = list_files([pattern])
    source = open_source(paths[0], Reading(luminosity_mask="none"))
    if source.header.unusable:
        raise BadFilesError({source.path: source.header.unusable})
    true_met = record.flat(source.unselected().read(0, PROBE)["true_met_pt"])
    files = anchored(pattern, Path.cwd())
    if not files.startswith(BUNDLED) and Path(files).is_relative_to(folder.absolute()):
        files = str(Path(files).relative_to(folder.absolute()))
    name = _sample_name(pattern, source)
    return Found(files, name, len(paths), source, bool(np.isfinite(true_met).all()))


def _changed_variations(samples: dict[str, list[Found]]) -> dict[str, tuple[str, str]]:
    """For each default variation that some simulation cannot serve: its new value, and why."""
    simulated = {name: found for name, found in samples.items() if name != DATA}
    changed = {}
    for name, variation in load_config().variations.items():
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


def _for_files(patterns: Sequence[str], folder: Path) -> tuple[str, str]:
    """The configuration and the fit model."""
    samples: dict[str, list[Found]] = {}
    for pattern in patterns:
        found = _look_at(pattern, folder)
        samples.setdefault(found.sample, []).append(found)
    if SIGNAL not in samples:
        raise HwwbellError(
            f"cannot tell which of {', '.join(samples)} is the signal; put 'hww' or 'signal' in "
            "the name of its files or their folder, or leave the files out for a general starter"
        )
    environment = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True)
    environment.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)
    template = environment.from_string((SHIPPED / "starter.jinja").read_text(encoding="utf-8"))
    configuration = template.render(samples=samples, changed=_changed_variations(samples))

    absent = "|".join(USUAL_NAMES.keys() - samples.keys() - {DATA}) or "$^"
    lines = (FIT_MODELS / "default.yaml").read_text(encoding="utf-8").splitlines(keepends=True)
    of_absent = re.compile(rf"(Name|Samples): ({absent})[,\n]")
    return configuration, "".join(line for line in lines if not of_absent.search(line))


def init(folder: Path | str, files: Sequence[str | Path] | str | Path = ()) -> list[Path]:
    """Write a short configuration and its fit model, for you to edit.

    Args:
        folder: Where to write them. A file that exists already is an error.
        files: A path, glob or URL for each dataset. The first file of each is looked at, and the
            configuration is written for them, with `EDIT` wherever they do not tell what it needs.
            Samples are named after the files, and the signal's have `hww` or `signal` in theirs.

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
        _for_files(patterns, Path(folder)) if patterns else [x.read_text("utf-8") for x in general]
    )
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, encoding="utf-8")
    return paths
