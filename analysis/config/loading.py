"""Read a configuration from YAML files that extend one another."""

from pathlib import Path
from typing import Any

from hwwbell.analysis.config.checks import Config
from hwwbell.analysis.config.keys import Keys
from hwwbell.errors import HwwbellError
from hwwbell.models.store import BUNDLED_NAMES
from hwwbell.samples.patterns import anchored
from hwwbell.samples.user_code import Code
from hwwbell.settings import Settings, suggestion, validate
from hwwbell.yaml_files import read_yaml

SHIPPED = Path(__file__).parents[1] / "configs"
FIT_MODELS = Path(__file__).parents[2] / "cabinetry_configs"
TOP_LEVEL_PATHS = ("tomography", "other_signal", "models", "fit_model", "work_folder")
CHANGES = ("change_samples", "change_variations")
"""The keys of a file that, like `extends`, say how it is put together. A `Config` lacks them."""

Content = dict[str, Any]
"""The keys of a file, as YAML gives them."""


def _is_path(keys: tuple[str | int, ...]) -> bool:
    """Say whether the setting under these nested keys is a path.

    Its own key alone does not tell, because a user may call a sample `files` or `models`.
    """
    match keys:
        case (top,) | (top, int()):
            return top in TOP_LEVEL_PATHS
        case (*_, int(), "files") | (*_, int(), "files", int()):
            return True
        case (*_, "reading", "luminosity_mask") | ("score", "frozen"):
            return True
        case ("samples" | "change_samples", _, "defaults", *default):
            return _is_path(tuple(default))
        case ("corrections", *_, "file") | ("periods", _, "corrections", *_, "file"):
            return "inputs" not in keys[-2:]
    return False


def _is_code(keys: tuple[str | int, ...]) -> bool:
    """Say whether the setting under these nested keys is a `calibrate`, at any level."""
    match keys:
        case ("calibrate",) | ("periods", _, "calibrate") | (*_, int(), "calibrate"):
            return True
    return False


def _with_code(content: Any, found: list[Code], keys: tuple[str | int, ...] = ()) -> Any:
    """Return `content` with each `calibrate` read from its file, and add those to `found`."""
    if isinstance(content, dict):
        return {key: _with_code(value, found, (*keys, key)) for key, value in content.items()}
    if isinstance(content, list):
        return [_with_code(value, found, (*keys, i)) for i, value in enumerate(content)]
    if isinstance(content, str) and _is_code(keys):
        found.append(content := Code(content))
    return content


def _anchored(content: Any, folder: Path, keys: tuple[str | int, ...] = ()) -> Any:
    """Return `content`, found under the nested `keys`, with its paths taken from `folder`."""
    if isinstance(content, Settings) and str(keys[0]).endswith(("samples", "variations")):
        content = content.model_dump(exclude_unset=True)  # so that it can be changed as a file's is
    if isinstance(content, dict):
        return {key: _anchored(value, folder, (*keys, key)) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_anchored(value, folder, (*keys, i)) for i, value in enumerate(content)]
    if not isinstance(content, str | Path) or not (_is_path(keys) or _is_code(keys)):
        return content
    words: dict[Any, dict[Any, Any]] = {
        "models": BUNDLED_NAMES,
        "fit_model": {path.stem: path for path in FIT_MODELS.glob("*.yaml")},
        "luminosity_mask": {"none": "none"},
    }
    return words.get(keys[-1], {}).get(content) or anchored(str(content), folder)


def layers(name: str, folder: Path, seen: tuple[Path, ...] = ()) -> list[tuple[Path, Content]]:
    """Return the path and content of a file, after those of each file that it extends."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(name, folder / name).resolve()
    if not path.exists() and not path.suffix:
        where = f"{seen[-1]}: extends: {name}" if seen else name
        raise HwwbellError(f"{where}: no such file or configuration; {suggestion(name, shipped)}")
    if path in seen:
        raise HwwbellError(f"{path}: extends itself")
    content = _anchored(read_yaml(path), path.parent)
    if "extends" not in content:
        return [(path, content)]
    return [*layers(str(content.pop("extends")), path.parent, (*seen, path)), (path, content)]


def _entries(content: Any, key: str) -> dict[str, Content]:
    """Return the samples or variations under `key`. Malformed ones are refused later."""
    entries = content.get(key) if isinstance(content, dict) else None
    found = entries.items() if isinstance(entries, dict) else ()
    return {name: entry for name, entry in found if isinstance(entry, dict)}


def _changed(holders: list[Content], key: str, changes: Any) -> list[str]:
    """Add, replace or drop single samples or variations, and return the names of those dropped.

    The entries stand under `key` in any of the `holders`, and new ones go into the first.
    """
    what = key.removesuffix("s")
    if not isinstance(changes, dict) or not isinstance(holders[0].setdefault(key, {}), dict):
        raise HwwbellError(f"change_{key}: expected names, each with a {what} or null")
    known = [name for holder in holders for name in _entries(holder, key)]
    for name, entry in changes.items():
        if entry is None and name not in known:
            hint = suggestion(str(name), known)
            raise HwwbellError(f"change_{key}: no {what} '{name}' to drop; {hint}")
        for holder in holders if entry is None else holders[1:]:
            if name in _entries(holder, key):
                del holder[key][name]
        if entry is not None:
            holders[0][key][name] = entry
    return [name for name, entry in changes.items() if entry is None]


def _forget_sample(content: Content, sample: str) -> None:
    """Take a dropped sample out of the variations. A variation of it alone goes with it."""
    for name, variation in _entries(content, "variations").items():
        named = variation.get("samples") or [variation.get("sample")]
        if named == [sample]:
            del content["variations"][name]
        elif isinstance(named, list) and sample in named:
            variation["samples"] = [other for other in named if other != sample]


def _apply(content: Content, layer: Content) -> None:
    """Change the `content` so far by the keys of one more file.

    A top-level key replaces the whole inherited value, also where inherited samples carry a part of
    it, as they do with `variations` and `detector`.
    """
    for sample in _entries(content, "samples").values():
        if "variations" in layer:
            sample.pop("variations", None)
        for dataset in sample.get("datasets", ()) if "detector" in layer else ():
            if isinstance(dataset, dict) and dataset.get("detector"):
                del dataset["detector"]
    if layer.get("periods"):  # the luminosity is their sum
        content.pop("luminosity", None)
    content.update({key: value for key, value in layer.items() if key not in CHANGES})

    for sample_name in _changed([content], "samples", layer.get("change_samples", {})):
        _forget_sample(content, sample_name)
    holders = [content, *_entries(content, "samples").values()]
    _changed(holders, "variations", layer.get("change_variations", {}))


def load_config(
    name: str | Path = "default", *, allow_code: bool = False, **settings: Any
) -> Config:
    """Read a configuration, and check it.

    Args:
        name: A YAML file, or the name of a shipped one, such as `default` or `paper`.
        allow_code: Whether the Python code that the configuration names under `calibrate` may run.
            That code is tried on the first events of each dataset, to find its variations.
        settings: Top-level keys that replace the file's, `change_samples` and
            `change_variations` too. Their paths are taken from the working
            directory, and those in a file from that file's folder.

    Examples:
        >>> config = hwwbell.load_config("paper", luminosity=300)
        >>> config.luminosity, [test.key for test in config.tests]
        (300.0, ['i3_product', 'i3_product_bdt'])
    """
    content: Content = {}
    for source, layer in [*layers(str(name), Path()), (name, _anchored(settings, Path.cwd()))]:
        try:
            _apply(content, layer)
        except HwwbellError as error:
            raise HwwbellError(f"{source}: {error}") from error
    samples = _entries(content, "samples").values()
    holders = [content, *(sample.get("defaults") for sample in samples)]
    has_models = any(isinstance(holder, dict) and holder.get("models") for holder in holders)
    if samples and not has_models and "samples" not in settings:
        raise HwwbellError(
            f"{name}: models: with your own samples, name a folder from `hwwbell train`, or write "
            "'models: bundled' if they were simulated with Delphes' ATLAS card"
        )
    codes: list[Code] = []
    content = _with_code(content, codes) if allow_code else content
    if codes or any("name" in each for each in _entries(content, "variations").values()):
        from hwwbell.analysis.config.code_variations import code_variations  # it opens files

        added = code_variations(validate(Keys, content, name))
        content["variations"] = content.get("variations", {}) | added
        for code in (code for code in codes if not code.outcomes):
            raise code.fault("calibrates no events; every dataset has a 'calibrate' of its own")
    return validate(Config, content, name)


def as_config(config: Config | Path | str) -> Config:
    """Return a configuration as it is, or read by its path or name."""
    return config if isinstance(config, Config) else load_config(config)
