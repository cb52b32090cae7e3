"""The cache of a run. Each entry is named by a hash of all that went into it, and has a checksum.

An entry that exists and is undamaged is therefore up to date. Tables of events lie in the *work
folder*, which the driver and the workers share. The tuned scores, the histograms, the fits and the
figures each lie in one archive in the output's `cache/`.
"""

import dataclasses
import json
import pickle
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import pydantic

from hwwbell import urls
from hwwbell.analysis.config import Config
from hwwbell.analysis.storage.archives import Files, unzipped, zipped
from hwwbell.errors import HwwbellError
from hwwbell.files import checksum, code_version, digest, write_bytes

STAGES = ("select", "reconstruct")
TABLE = re.compile(r"(?:[0-9a-f]{16})+(?:-\d+)?\.(?:parquet|zip)")
"""hwwbell names a table by hashes of what went into it. Files of other names are not its own."""


def work_folder(config: Config, cache: Path) -> str:
    """Return the folder for event tables.

    It is the output's cache, or else a part of the configured folder that is this output's own.
    """
    if config.work_folder is None:
        return str(cache)
    return f"{config.work_folder.rstrip('/')}/hwwbell-{digest(cache)}"


def _has_copy(url: str, expected: str) -> bool:
    """Say whether `url` has the `expected` checksum. A damaged copy is removed."""
    if not urls.exists(url):
        return False
    with urls.reading(url) as file:
        is_whole = checksum(file.read()) == expected
    if not is_whole:
        urls.remove(url)
    return is_whole


def shared_models(config: Config, cache: Path, hashes: dict[str, str]) -> str:
    """Return the folder where workers find the models.

    With a configured work folder, they are copied there.
    """
    if config.work_folder is None:
        return str(config.models)
    folder = f"{work_folder(config, cache)}/models-{digest(hashes)}"
    for name, expected in hashes.items():
        if not _has_copy(f"{folder}/{name}", expected):
            write_bytes(f"{folder}/{name}", (config.models / name).read_bytes())
    return folder


def _table_folders(config: Config, cache: Path) -> list[str]:
    """Return the folders that may hold tables.

    The cache is among them also beside a work folder, because an earlier run may have used it.
    """
    places = {str(cache), work_folder(config, cache)}
    return [f"{place}/{stage}" for place in sorted(places) for stage in STAGES]


def refuse_cached_inputs(config: Config, cache: Path, inputs: Iterable[str]) -> None:
    """Fail if an input has the place and the name of a table that `remove_unused` deletes."""

    def canonical(url: str) -> str:
        return url if "://" in url else str(Path(url).resolve())

    folders = {canonical(folder) for folder in _table_folders(config, cache)}
    for url in inputs:
        folder, _, name = url.rpartition("/")
        if TABLE.fullmatch(name) and canonical(folder) in folders:
            raise HwwbellError(
                f"{url}: is an input, and would be deleted as an old table of this run's cache; "
                "copy it elsewhere"
            )


def remove_unused(config: Config, cache: Path, used: Iterable[str]) -> None:
    """Delete the tables that no longer belong to any input, and those left half written."""
    kept = set(used)
    for folder in _table_folders(config, cache):
        for name in urls.listing(folder):
            is_ours = TABLE.fullmatch(name) or urls.HALF_WRITTEN.fullmatch(name)
            if is_ours and f"{folder}/{name}" not in kept:
                urls.remove(f"{folder}/{name}")


def _whole_content(value: object) -> object:
    """Return all that a value holds, in parts that JSON can encode.

    A `repr` would not do: NumPy's leaves out most of a large array, and pydantic's does not show
    which settings were stated. A pickle holds everything, but equal values may pickle differently,
    which only costs a recomputation.
    """
    if isinstance(value, pydantic.BaseModel):
        return type(value).__name__, dict(value), sorted(value.model_fields_set)
    if dataclasses.is_dataclass(value):
        return type(value).__name__, [getattr(value, x.name) for x in dataclasses.fields(value)]
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, checksum(value.tobytes())
    return str(value) if isinstance(value, Path) else checksum(pickle.dumps(value))


def key_of(inputs: object) -> str:
    """Return a hash of the whole content of a computation's `inputs`, and of hwwbell's source."""
    return digest(json.dumps(inputs, default=_whole_content), code_version())


def cached_each(
    cache: Path, name: str, inputs: Mapping[str, object], make: Callable[[list[str]], list[Files]]
) -> dict[str, Files]:
    """Return the files of several computations, and redo only those whose inputs have changed.

    Args:
        cache: The output's `cache/`.
        name: The start of the name of the one archive that holds the files of all computations.
            The name ends in a hash of the content, so a damaged archive is recognised.
        inputs: All that each computation depends on, by the computation's name.
        make: Given the names of the computations to redo, returns the files of each.
    """
    keys, stored = {job: f"{key_of(own)}.zip" for job, own in inputs.items()}, Files()
    for path in cache.glob(f"{name}-{'[0-9a-f]' * len(digest())}.zip"):
        if path.stem == f"{name}-{digest(checksum(content := path.read_bytes()))}":
            stored = unzipped(content)
        if stored.keys() != set(keys.values()):
            path.unlink()
    files = {job: unzipped(stored[key]) for job, key in keys.items() if key in stored}
    if stored.keys() != set(keys.values()):
        missing = [job for job in keys if job not in files]
        files |= zip(missing, make(missing), strict=True)
        content = zipped({key: stored.get(key) or zipped(files[job]) for job, key in keys.items()})
        write_bytes(cache / f"{name}-{digest(checksum(content))}.zip", content)
    return {job: files[job] for job in keys}


def cached(cache: Path, name: str, inputs: object, make: Callable[[], Files]) -> Files:
    """Return the files that `make` gives, kept in `cache` for as long as `inputs` stay the same."""
    return cached_each(cache, name, {name: inputs}, lambda missing: [make()])[name]
