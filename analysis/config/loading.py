"""Read a configuration from YAML files that extend one another."""

from pathlib import Path
from typing import Any

from hwwbell.analysis.config.whole import Config
from hwwbell.errors import HwwbellError
from hwwbell.models.store import BUNDLED_MODELS, BUNDLED_NAMES
from hwwbell.samples.patterns import anchored
from hwwbell.settings import read_yaml, suggestion, validate

__all__ = ["CHANGES", "FIT_MODELS", "SHIPPED", "as_config", "load_config"]

SHIPPED = Path(__file__).parents[1] / "configs"
FIT_MODELS = Path(__file__).parents[2] / "cabinetry_configs"
SIGNAL_FILES = ("tomography", "other_signal")
"""These go with the signal sample, and are dropped when the samples are replaced."""
TOP_LEVEL_PATHS = (*SIGNAL_FILES, "models", "fit_model", "work_folder")
CHANGES = "change_variations"
"""Like `extends`, a key of the files that a `Config` does not keep."""


def _is_path(keys: tuple[str | int, ...]) -> bool:
    """Whether the setting under these nested keys is a path. Its own key alone does not tell,
    because a user may call a sample `files` or `models`."""
    match keys:
        case (top,) | (top, int()):
            return top in TOP_LEVEL_PATHS
        case (*_, int(), "files") | (*_, int(), "files", int()):
            return True
        case (*_, "reading", "luminosity_mask"):
            return True
        case ("corrections", _, "file") | ("periods", _, "corrections", _, "file"):
            return True
    return False


def _anchored(content: Any, folder: Path, keys: tuple[str | int, ...] = ()) -> Any:
    """`content`, found under the nested `keys`, with its paths taken from `folder`."""
    if isinstance(content, dict):
        return {key: _anchored(value, folder, (*keys, key)) for key, value in content.items()}
    if isinstance(content, list):
        return [_anchored(value, folder, (*keys, i)) for i, value in enumerate(content)]
    if not isinstance(content, str | Path) or not _is_path(keys):
        return content
    words: dict[Any, dict[Any, Any]] = {
        "models": BUNDLED_NAMES,
        "fit_model": {path.stem: path for path in FIT_MODELS.glob("*.yaml")},
        "luminosity_mask": {"none": "none"},
    }
    return words.get(keys[-1], {}).get(content) or anchored(str(content), folder)


def _own_luminosity(content: dict[str, Any]) -> dict[str, Any]:
    """Where `periods` are written, no luminosity is inherited: it is their sum."""
    return {"luminosity": None} | content if content.get("periods") else content


def _with_changes(content: dict[str, Any], source: object) -> dict[str, Any]:
    """`content` with its `change_variations` made."""
    if CHANGES not in content:
        return content
    changes, variations = content.pop(CHANGES), content.get("variations", {})
    if not (isinstance(changes, dict) and isinstance(variations, dict)):
        raise HwwbellError(f"{source}: {CHANGES}: expected names, each with a variation or null")
    dropped = [name for name, variation in changes.items() if variation is None]
    for name in dropped:
        if name not in variations:
            hint = suggestion(str(name), variations) if variations else "there are none"
            raise HwwbellError(f"{source}: {CHANGES}: no variation '{name}' to drop; {hint}")
    kept = {name: each for name, each in (variations | changes).items() if name not in dropped}
    return content | {"variations": kept}


def _read(
    name: str, folder: Path, given: dict[str, Any], own_samples: bool, seen: tuple[Path, ...] = ()
) -> dict[str, Any]:
    """The content of a file and of those that it extends, with the `given` keys in their place.

    `own_samples` says whether its samples are replaced, by those keys or by a file that extends it.
    """
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    if own_samples:  # what `default` adds is right for the bundled events only
        shipped["default"] = shipped["clean"]
    path = shipped.get(name, folder / name).resolve()
    if not path.exists() and not path.suffix:
        where = f"{seen[-1]}: extends: {name}" if seen else name
        raise HwwbellError(f"{where}: no such file or configuration; {suggestion(name, shipped)}")
    if path in seen:
        raise HwwbellError(f"{path}: extends itself")
    content = _own_luminosity(_anchored(read_yaml(path), path.parent)) | given
    if "variations" in given:
        content.pop(CHANGES, None)  # they are changes to what is replaced
    if "extends" not in content:
        return _with_changes(content, path)
    own_samples |= "samples" in content
    base = _read(str(content.pop("extends")), path.parent, given, own_samples, (*seen, path))
    if "samples" in content:
        base = {key: value for key, value in base.items() if key not in SIGNAL_FILES}
        if base.get("models") == BUNDLED_MODELS and "models" not in content:
            raise HwwbellError(
                f"{path}: models: with your own samples, name a folder from `hwwbell train`, or "
                "write 'models: bundled' if they were simulated with Delphes' ATLAS card"
            )
    return _with_changes(base | content, path)


def load_config(name: str | Path = "default", **settings: Any) -> Config:
    """Read a configuration, and check it.

    Args:
        name: A YAML file, or the name of a shipped one, such as `default` or `paper`.
        settings: Top-level keys that replace the file's. Their paths are taken from the working
            directory, and those in a file from that file's folder.

    Examples:
        >>> config = hwwbell.load_config("paper", luminosity=300)
        >>> config.luminosity, [test.key for test in config.tests]
        (300.0, ['i3_product', 'i3_product_bdt'])
    """
    if "samples" in settings:
        settings = dict.fromkeys(SIGNAL_FILES) | settings
    given = _own_luminosity(_anchored(settings, Path.cwd()))
    changes = {CHANGES: given.pop(CHANGES)} if CHANGES in given else {}
    content = _read(str(name), Path(), given, own_samples="samples" in given)
    return validate(Config, _with_changes(content | changes, name), name)


def as_config(config: Config | Path | str) -> Config:
    """A configuration as it is, or read by its path or name."""
    return config if isinstance(config, Config) else load_config(config)
