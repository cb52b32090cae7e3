"""Export a workspace as HistFactory XML and ROOT, for RooFit."""

import tempfile
from pathlib import Path

from hwwbell.analysis.commands.histfactory import TOP, histfactory_files
from hwwbell.analysis.commands.roofit_limits import require_roofit_to_agree
from hwwbell.analysis.commands.workspace_file import opened
from hwwbell.analysis.stats.model import Workspace
from hwwbell.analysis.storage.manifest import Manifest
from hwwbell.analysis.storage.ownership import refuse_strangers
from hwwbell.errors import HwwbellError
from hwwbell.files import checksum, write_bytes

__all__ = ["export_histfactory"]

MANIFEST = ".hwwbell-export.json"
"""The files of the export, with their checksums. A run in the same folder has its own list."""


def _earlier_export(folder: Path) -> Manifest:
    try:
        return Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return Manifest(files={})


def _replace_export(folder: Path, contents: dict[str, bytes]) -> None:
    """Put the files in the place of an earlier export, and of nothing else.

    They are written aside and then moved, so a full disk leaves the earlier export whole. The top
    file goes first and comes back last, so an interrupted export cannot be taken for a whole one.
    """
    earlier = _earlier_export(folder)
    refuse_strangers(folder, earlier, contents)
    outdated = [name for name in earlier.files if earlier.vouches_for(folder, name)]
    new = {name: [checksum(content)] for name, content in contents.items()}
    either = {name: earlier.files.get(name, []) + new.get(name, []) for name in earlier.files | new}
    in_order = sorted(contents, key=lambda name: name == TOP)

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        for name, content in contents.items():
            write_bytes(Path(scratch, name), content)
        write_bytes(folder / MANIFEST, Manifest(files=either).model_dump_json().encode())
        for name in sorted(outdated, key=lambda name: name != TOP):
            (folder / name).unlink()
        for name in in_order:
            (folder / name).parent.mkdir(exist_ok=True)
            Path(scratch, name).replace(folder / name)
    write_bytes(folder / MANIFEST, Manifest(files=new).model_dump_json().encode())


def export_histfactory(
    workspace: Workspace | Path | str, folder: Path | str, *, measurement: str | None = None
) -> Path:
    """Write a pyhf workspace as the HistFactory files that ROOT's `hist2workspace` reads.

    A workspace that RooFit would read as another likelihood is refused, with the cause. In names,
    anything but letters and digits becomes an underscore.

    Args:
        workspace: A pyhf workspace, or the path of its JSON file.
        folder: Where the files go. An earlier export there is replaced, and no other file is.
        measurement: The name of the measurement, if the workspace has several.

    Returns:
        The path of the top file, which is the one to give to `hist2workspace`.

    Example:
        >>> import pyhf
        >>> model = pyhf.simplemodels.uncorrelated_background([5], [10], [2])
        >>> top = hwwbell.export(pyhf.Workspace.build(model, [15]), "xml")
        >>> top.name
        'model.xml'
    """
    folder = Path(folder).resolve()
    with opened(workspace, measurement) as loaded:
        require_roofit_to_agree(loaded.specification, loaded.model)
        contents = histfactory_files(loaded.specification, loaded.model, folder)
    try:
        _replace_export(folder, contents)
    except OSError as error:
        raise HwwbellError(f"{folder}: cannot be written ({error.strerror})") from error
    return folder / TOP
