"""Export a workspace for RooFit, or a run for HEPData or for a paper's tables."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from hwwbell.analysis.commands.histfactory import TOP, histfactory_files
from hwwbell.analysis.commands.roofit_limits import require_roofit_to_agree
from hwwbell.analysis.commands.workspace_file import opened
from hwwbell.analysis.results import Results, read_results
from hwwbell.analysis.stats.model import Workspace
from hwwbell.analysis.storage.manifest import Manifest
from hwwbell.analysis.storage.ownership import refuse_strangers, stranger
from hwwbell.errors import HwwbellError
from hwwbell.files import checksum, write_bytes

__all__ = ["export"]

MANIFEST = ".hwwbell-export.json"
"""The files of the export, with their checksums. A run in the same folder has its own list."""
TABLES_MANIFEST = ".hwwbell-tables.json"


@dataclass(frozen=True)
class Export:
    """The files of one export."""

    contents: dict[str, bytes]
    """By their paths in the folder."""
    top: str = ""
    """The file that names the others, if there is one."""
    manifest: str = MANIFEST
    """Each kind of export has its own, so that none removes the files of another."""


def _earlier_export(manifest: Path) -> Manifest:
    try:
        return Manifest.model_validate_json(manifest.read_bytes())
    except (OSError, ValueError) as error:
        if manifest.exists() and not manifest.name.startswith("."):  # a name that users may have
            raise stranger(manifest) from error
        return Manifest(files={})


def _replace_export(folder: Path, export: Export) -> None:
    """Put the files in the place of an earlier export, and of nothing else.

    They are written aside and then moved, so a full disk leaves the earlier export whole. The top
    file goes first and comes back last, so an interrupted export cannot be taken for a whole one.
    """
    contents, manifest = export.contents, folder / export.manifest
    earlier = _earlier_export(manifest)
    refuse_strangers(folder, earlier, contents)
    outdated = [name for name in earlier.files if earlier.vouches_for(folder, name)]
    new = {name: [checksum(content)] for name, content in contents.items()}
    either = {name: earlier.files.get(name, []) + new.get(name, []) for name in earlier.files | new}
    in_order = sorted(contents, key=lambda name: name == export.top)

    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
        for name, content in contents.items():
            write_bytes(Path(scratch, name), content)
        write_bytes(manifest, Manifest(files=either).model_dump_json().encode())
        for name in sorted(outdated, key=lambda name: name != export.top):
            (folder / name).unlink()
        for name in in_order:
            (folder / name).parent.mkdir(exist_ok=True)
            Path(scratch, name).replace(folder / name)
    write_bytes(manifest, Manifest(files=new).model_dump_json().encode())


def _for_roofit(workspace: Workspace | Path | str, folder: Path, measurement: str | None) -> Export:
    if isinstance(workspace, Results) or (
        isinstance(workspace, Path | str) and Path(workspace, "results.json").exists()
    ):
        raise HwwbellError(
            "a run is exported with --hepdata or --tables; for RooFit, name one of its "
            "fits/TEST/workspace.json"
        )
    with opened(workspace, measurement) as loaded:
        require_roofit_to_agree(loaded.specification, loaded.model)
        return Export(histfactory_files(loaded.specification, loaded.model, folder), TOP)


def _of_run(run: Workspace | Path | str, hepdata: bool) -> Export:
    if isinstance(run, Path | str) and not Path(run).is_file():
        run = read_results(run)
    if not isinstance(run, Results):
        raise HwwbellError(
            "--hepdata and --tables take the folder of a run, not a workspace or file"
        )
    if hepdata:
        from hwwbell.analysis.commands.hepdata import CHECKSUMS, SUBMISSION, hepdata_files

        return Export(hepdata_files(run), SUBMISSION, CHECKSUMS)
    from hwwbell.analysis.commands.table_files import table_files

    return Export(table_files(run.record), manifest=TABLES_MANIFEST)


def export(
    workspace: Workspace | Path | str,
    folder: Path | str,
    *,
    measurement: str | None = None,
    hepdata: bool = False,
    tables: bool = False,
) -> Path:
    """Write a pyhf workspace for ROOT's `hist2workspace`, or a run for HEPData or as tables.

    A workspace that RooFit would read as another likelihood is refused, with the cause. In its
    names, anything but letters and digits becomes an underscore. Of a blind run, no data of a
    signal region are written.

    Args:
        workspace: A pyhf workspace, or the path of its JSON file. With `hepdata` or `tables`, the
            folder of a run, or its `Results`.
        folder: Where the files go. An earlier export of the same kind there is replaced, and no
            other file is.
        measurement: The name of the measurement, if the workspace has several.
        hepdata: Write a HEPData submission, with the likelihood of each test.
        tables: Write the yields and impacts as LaTeX and CSV.

    Returns:
        The path of the file to give to `hist2workspace`, or of `submission.yaml`; with `tables`,
        that of the folder.

    Example:
        >>> import pyhf
        >>> model = pyhf.simplemodels.uncorrelated_background([5], [10], [2])
        >>> top = hwwbell.export(pyhf.Workspace.build(model, [15]), "xml")
        >>> top.name
        'model.xml'
    """
    if hepdata and tables:
        raise HwwbellError("HEPData takes no other files: give --tables a folder of its own")
    if measurement is not None and (hepdata or tables):
        raise HwwbellError("--measurement is for a workspace, not for --hepdata or --tables")
    folder = Path(folder).resolve()
    if hepdata or tables:
        files = _of_run(workspace, hepdata)
    else:
        files = _for_roofit(workspace, folder, measurement)
    try:
        _replace_export(folder, files)
    except OSError as error:
        raise HwwbellError(f"{folder}: cannot be written ({error.strerror})") from error
    return folder / files.top
