"""Export a workspace for RooFit, or a run for HEPData or for a paper's tables."""

import tempfile
from pathlib import Path

from hwwbell.analysis.commands.histfactory import TOP, histfactory_files
from hwwbell.analysis.commands.workspace_file import opened
from hwwbell.analysis.results import Results, read_results
from hwwbell.analysis.stats.model import Workspace
from hwwbell.analysis.storage.manifest import Manifest, checksums, stranger
from hwwbell.analysis.storage.output_folder import write_files
from hwwbell.errors import HwwbellError

ROOFIT_MANIFEST, TABLES_MANIFEST = ".hwwbell-export.json", ".hwwbell-tables.json"
"""Each kind of export lists its files in its own manifest, and removes only the listed files."""


def _replace_export(manifest: Path, contents: dict[str, bytes], top: str = "") -> Path:
    """Write the files in `contents` beside their `manifest`, and return the path of `top`.

    The files replace those of an earlier export. They are written aside and then moved, so a full
    disk leaves the earlier export whole. `top` is the file that other programs open. It is removed
    first and written last, so that an interrupted export cannot be taken for a whole one.
    """
    folder, old = manifest.parent, Manifest.read(manifest)
    if old is None and manifest.exists() and not manifest.name.startswith("."):
        raise stranger(manifest)  # a name that users may have
    old = old or Manifest(files={})
    old.refuse_strangers(folder, contents)
    removed = sorted((x for x in old.files if old.vouches_for(folder, x)), key=lambda x: x != top)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
            write_files(stage := Path(scratch), contents)
            files = checksums(stage, (stage / x for x in sorted(contents, key=lambda x: x == top)))
            old.replace_files(stage, manifest, Manifest(files=files), removed)
    except OSError as error:
        raise HwwbellError(f"{folder}: cannot be written ({error.strerror})") from error
    return folder / top


def _export_run(run: Workspace | Path | str, folder: Path, hepdata: bool) -> Path:
    """Write a finished `run` as a HEPData submission, or, without `hepdata`, as tables."""
    if isinstance(run, Path | str) and not Path(run).is_file():
        run = read_results(run)
    if not isinstance(run, Results):
        raise HwwbellError(
            "--hepdata and --tables take the folder of a run, not a workspace or file"
        )
    if hepdata:
        from hwwbell.analysis.commands.hepdata import CHECKSUMS, SUBMISSION, hepdata_files

        return _replace_export(folder / CHECKSUMS, hepdata_files(run), SUBMISSION)
    from hwwbell.analysis.commands.table_files import table_files

    return _replace_export(folder / TABLES_MANIFEST, table_files(run.record))


def export(
    workspace: Workspace | Path | str,
    folder: Path | str,
    *,
    measurement: str | None = None,
    hepdata: bool = False,
    tables: bool = False,
) -> Path:
    """Write a pyhf workspace for ROOT's `hist2workspace`, or a run for HEPData or as tables.

    A `lumi` that only some samples have is rewritten as a `normsys`. Any other workspace that
    RooFit would read as another likelihood is refused, with the cause. In names, anything but
    letters and digits becomes an underscore. Of a blind run, no signal region's data are written.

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
        return _export_run(workspace, folder, hepdata)
    is_folder = isinstance(workspace, Path | str) and Path(workspace, "results.json").exists()
    if is_folder or isinstance(workspace, Results):
        raise HwwbellError(
            "a run is exported with --hepdata or --tables; for RooFit, name one of its "
            "fits/TEST/workspace.json"
        )
    with opened(workspace, measurement) as specification:
        contents = histfactory_files(specification, folder)
    return _replace_export(folder / ROOFIT_MANIFEST, contents, TOP)
