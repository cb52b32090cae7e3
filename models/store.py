"""Model files: tensors in safetensors, with a JSON card that says what they are."""

import atexit
import difflib
import functools
import json
import shutil
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from safetensors import SafetensorError, safe_open

from hwwbell.errors import HwwbellError, naming
from hwwbell.files import FORMAT_VERSION, check_format_version, checksum, write_bytes
from hwwbell.urls import listing, reading

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
Tensors = dict[str, "torch.Tensor"]
BUNDLED_MODELS = Path(__file__).parent / "trained"
"""The folder of the models that were trained for Delphes' ATLAS card as it is."""
PILE_UP_MODELS = Path(__file__).parent / "trained_with_pile_up"
"""The folder of the models for the samples and the `detector` of the configuration `default`."""
BUNDLED_NAMES = {"bundled": BUNDLED_MODELS, "bundled_with_pile_up": PILE_UP_MODELS}
"""The names that users write for the folders of the bundled models."""
BLANK_CHECKSUM = "?" * 64
"""The placeholder for a card's checksum while the checksum of the whole file is computed."""


class Card(TypedDict, total=False):
    """The JSON description in a model file. Each kind of model has only some of the keys."""

    format_version: int
    checksum: str
    settings: Any
    """The model's section of `training`, as pydantic dumps it."""
    seed: int
    training_events: dict[str, int]
    """The number of simulated events of each process that the training had."""
    collision_energies: list[float]
    """The collision energies of the training samples, in GeV."""
    detectors: list[Any]
    """Each `Response` of the training samples as pydantic dumps it, or None for no response."""
    ranges: dict[str, float]
    """The largest value of some features in the training, in GeV."""
    features: list[str]
    """The names of the networks' inputs, in order."""
    losses: Any
    """The training and validation loss in each round; in a model file, for each network."""
    shape: list[int]
    """For a reconstruction, the numbers of inputs and of targets."""
    tags: dict[str, list[float]]
    """For a reconstruction, the inputs that name each process. The name "" stands for no tag."""
    student: dict[str, int]
    """For a distilled cDDPM, the `width` and `depth` of its student."""
    processes: list[str]
    """For the score, the classes of its classifier, with the signal first."""
    log_shares: list[float]
    """For the score, the logarithm of each class's share of the training examples."""
    spin_targets: int
    """For the score, the number of outputs of its regression."""
    folds: list[Any]
    """For the BDT, each fold's classifiers, with their trees in XGBoost's own JSON."""
    identity: str
    """For a checkpoint, a digest of its job's examples and settings."""


def loaded_once(load: Callable[..., T]) -> Callable[..., T]:
    """Cache a function that loads from a path, across threads, until the file there changes."""
    lock = threading.Lock()

    @functools.lru_cache(4)
    def cached(modified: int | None, *arguments: Any) -> T:
        return load(*arguments)

    @functools.wraps(load)
    def wrapper(path: Path, *arguments: Any) -> T:
        modified = path.stat().st_mtime_ns if path.exists() else None
        with lock:
            return cached(modified, path, *arguments)

    wrapper.cache_info = cached.cache_info  # type: ignore[attr-defined]
    return wrapper


@functools.cache
def local_folder(url: str) -> Path:
    """Return a folder of models on this machine. A folder at a URL is first copied here."""
    if "://" not in url:
        return Path(url)
    folder = Path(tempfile.mkdtemp(prefix="hwwbell-models-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for name in listing(url):
        with reading(f"{url}/{name}") as file:
            (folder / name).write_bytes(file.read())
    return folder


def file_hash(path: Path) -> str:
    """Return the SHA-256 checksum of a model file, and refuse a damaged file."""
    read_card(path)
    return checksum(path.read_bytes())


def save(path: Path, tensors: Tensors, card: Card) -> None:
    """Write torch tensors and their card as a safetensors file, or a card alone as a JSON file.

    The card gains the format version, and the checksum of the whole file.
    """
    stamped = card | {"format_version": FORMAT_VERSION, "checksum": BLANK_CHECKSUM}
    text = json.dumps(stamped, separators=(",", ":"))
    if path.suffix == ".json":
        content = text.encode()
    else:
        import safetensors.torch

        on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        content = safetensors.torch.save(on_host, {"hwwbell": text})
    write_bytes(path, content.replace(BLANK_CHECKSUM.encode(), checksum(content).encode(), 1))


def _check_seal(card: Card, content: bytes) -> None:
    """Fail unless the checksum in a `card` is that of its file's `content`."""
    if card["format_version"] == 1 and "checksum" not in card:
        return  # that format had none
    stated = card["checksum"]
    unsealed = content.replace(stated.encode(), BLANK_CHECKSUM.encode(), 1)
    if checksum(unsealed) != stated:
        raise HwwbellError("is damaged: its checksum does not match; copy or train it again")


def read_card(path: Path) -> Card:
    """Return the card of a model file, and refuse a damaged file. A JSON model is all card."""
    with naming(path):
        if not path.exists():
            meant = difflib.get_close_matches(path.parent.name.lower(), BUNDLED_NAMES, 1, 0.8)
            hint = f". Or did you mean the models '{meant[0]}'?" if meant else ""
            raise HwwbellError(f"no such file; `hwwbell train` makes it{hint}")
        content = path.read_bytes()
        try:
            if path.suffix == ".json":
                card = json.loads(content)
            else:
                with safe_open(path, "numpy") as file:
                    card = json.loads(file.metadata()["hwwbell"])
            check_format_version(card["format_version"])
            _check_seal(card, content)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise HwwbellError(f"not a complete hwwbell model ({error})") from error
    return card


card_of = loaded_once(read_card)
"""Return the card of a model in use. The file is read and checked again only if it changes."""


def read_tensors(path: Path, prefix: str = "") -> Tensors:
    """Return a file's torch tensors whose names start with `prefix`, named without it."""
    with safe_open(path, "pt") as file:
        names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
        return {name.removeprefix(prefix): file.get_tensor(name) for name in names}
