"""The list of the files that hwwbell wrote into an output folder, with their checksums.

It is how hwwbell tells its own files from a user's. It lies beside the results and not in `cache/`,
which users may delete.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import pydantic

from hwwbell.errors import naming
from hwwbell.files import FORMAT_VERSION, check_format_version, checksum, write_json

__all__ = ["MANIFEST", "Manifest", "file_checksum", "read_manifest"]

MANIFEST = ".hwwbell-manifest.json"


def file_checksum(path: Path) -> str:
    """The checksum of a result. A workspace's is blind to the layout, which cabinetry changes."""
    content = path.read_bytes()
    if path.name == "workspace.json":
        with suppress(ValueError):
            content = json.dumps(json.loads(content), sort_keys=True).encode()
    return checksum(content)


def _inside(name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError("leads out of the folder")
    return name


class Manifest(pydantic.BaseModel):
    """What hwwbell wrote into a folder."""

    files: dict[Annotated[str, pydantic.AfterValidator(_inside)], list[str]]
    """The checksums by path in the folder: two while a file is being replaced, and else one."""
    key: str | None = None
    """A hash of all that went into the results; None unless they are known to be complete."""
    unblinded: bool = False
    """Whether the results show data in a signal region."""

    def vouches_for(self, folder: Path, name: str) -> bool:
        """Whether the file `name` is there, and as hwwbell wrote it."""
        path = folder / name
        return name in self.files and path.is_file() and file_checksum(path) in self.files[name]

    def write(self, folder: Path) -> None:
        """Store it in `folder`."""
        write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, **self.model_dump()})


def read_manifest(folder: Path) -> Manifest | None:
    """The folder's manifest, or None if it is missing or damaged."""
    path = folder / MANIFEST
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
        manifest = Manifest.model_validate(content)
    except (OSError, ValueError, KeyError, TypeError):
        return None
    with naming(path):
        check_format_version(version)
    return manifest
