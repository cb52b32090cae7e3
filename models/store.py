"""Model files: tensors in safetensors, with a JSON card that says what they are."""

import atexit
import functools
import hashlib
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from hwwbell.errors import HwwbellError
from hwwbell.files import atomic

__all__ = [
    "BUNDLED_MODELS",
    "check_version",
    "file_hash",
    "local_folder",
    "read_card",
    "read_tensors",
    "save",
]

FORMAT_VERSION = 1
BUNDLED_MODELS = Path(__file__).parent / "trained"


@functools.cache
def local_folder(url: str) -> Path:
    """A folder of models on this machine. One at a URL is fetched once per process."""
    if "://" not in url:
        return Path(url)
    import fsspec

    system, name = fsspec.url_to_fs(url)
    folder = Path(tempfile.mkdtemp(prefix="hwwbell-models-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for path in system.ls(name, detail=False):
        (folder / Path(path).name).write_bytes(system.cat_file(path))
    return folder


def file_hash(path: Path) -> str:
    """The SHA-256 of a model file."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise HwwbellError(f"{path}: {error.strerror}; `hwwbell train` makes it") from error


def check_version(card: dict[str, Any], path: Path) -> dict[str, Any]:
    """The card, unless it is from a later format."""
    if card["format_version"] > FORMAT_VERSION:
        raise HwwbellError(f"{path}: written by a newer hwwbell; upgrade to read it")
    return card


def save(path: Path, tensors: dict[str, Any], card: dict[str, Any]) -> None:
    """Write torch tensors and their card."""
    import safetensors.torch

    header = json.dumps({"format_version": FORMAT_VERSION, **card})
    on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(on_host, {"hwwbell": header}))


def read_card(path: Path) -> dict[str, Any]:
    """The card alone, which does not need torch."""
    try:
        with safe_open(path, "numpy") as file:
            return check_version(json.loads((file.metadata() or {})["hwwbell"]), path)
    except FileNotFoundError as error:
        raise HwwbellError(f"{path}: no such file; `hwwbell train` makes it") from error
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise HwwbellError(f"{path}: not a complete hwwbell model ({error})") from error


def read_tensors(path: Path, prefix: str = "") -> dict[str, Any]:
    """The torch tensors whose names start with `prefix`, named without it."""
    with safe_open(path, "pt") as file:
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        return {name.removeprefix(prefix): file.get_tensor(name) for name in names}
