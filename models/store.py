"""Model files: tensors in safetensors, with a JSON card that says what they are."""

import atexit
import functools
import hashlib
import json
import shutil
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError, safe_open

from hwwbell.errors import HwwbellError
from hwwbell.files import FORMAT_VERSION, atomic

__all__ = [
    "BUNDLED_MODELS",
    "check_version",
    "file_hash",
    "loaded_once",
    "local_folder",
    "read_card",
    "read_tensors",
    "save",
]

T = TypeVar("T")
BUNDLED_MODELS = Path(__file__).parent / "trained"


def loaded_once(load: Callable[..., T]) -> Callable[..., T]:
    """Make a process load from a path once, however many threads ask, and again if it changes."""
    cached, lock = functools.lru_cache(4)(lambda _, *given: load(*given)), threading.Lock()

    @functools.wraps(load)
    def wrapper(path: Path | str, *arguments: Any) -> T:
        with lock:
            return cached(isinstance(path, Path) and path.stat().st_mtime_ns, path, *arguments)

    wrapper.cache_info = cached.cache_info  # type: ignore[attr-defined]
    return wrapper


@loaded_once
def local_folder(url: str) -> Path:
    """A folder of models on this machine. One at a URL is fetched."""
    if "://" not in url:
        return Path(url)
    from hwwbell.urls import listing, reading

    folder = Path(tempfile.mkdtemp(prefix="hwwbell-models-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name in listing(url):
        with reading(f"{url}/{name}") as file:
            (folder / name).write_bytes(file.read())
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
