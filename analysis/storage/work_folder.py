"""The work folder, which holds all that the driver and the workers share."""

from collections.abc import Iterable
from pathlib import Path

from hwwbell.analysis.config import Config
from hwwbell.files import digest
from hwwbell.urls import listing, remove, written

__all__ = ["remove_unused", "shared_models", "work_folder"]

STAGES = ("read", "select", "reconstruct")


def work_folder(config: Config, cache: Path) -> str:
    """The output's cache, or else a part of the configured folder that is this output's own."""
    if config.work_folder is None:
        return str(cache)
    return f"{config.work_folder.rstrip('/')}/hwwbell-{digest(cache)}"


def shared_models(config: Config, cache: Path, hashes: dict[str, str]) -> str:
    """Where workers find the models. With a configured work folder, they are copied there."""
    if config.work_folder is None:
        return str(config.models)
    folder = f"{work_folder(config, cache)}/models-{digest(hashes)}"
    for name in hashes.keys() - listing(folder):
        with written(f"{folder}/{name}") as file:
            file.write((config.models / name).read_bytes())
    return folder


def remove_unused(config: Config, cache: Path, used: Iterable[str]) -> None:
    """Delete the tables that no longer belong to any input, and those left half written."""
    kept = {url.rpartition("/")[2] for url in used}
    for stage in STAGES:
        url = f"{work_folder(config, cache)}/{stage}"
        for name in listing(url) - kept:
            if name.endswith((".parquet", ".part")):
                remove(f"{url}/{name}")
