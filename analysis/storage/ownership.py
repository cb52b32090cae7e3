"""Which files of an output folder hwwbell may replace or remove: only those that it wrote."""

import os
from collections.abc import Iterable
from pathlib import Path

from hwwbell.analysis.storage.manifest import Manifest, read_manifest
from hwwbell.analysis.storage.recognition import recognise
from hwwbell.errors import HwwbellError

__all__ = [
    "cabinetry_figures",
    "own_files",
    "post_processed",
    "refuse_inputs",
    "refuse_strangers",
    "refuse_unblinded_leftovers",
    "stranger",
]

CABINETRY_FIGURES = (
    *("pulls", "ranking", "correlation_matrix", "modifier_grid"),
    *("scan_*", "limit", "*_prefit", "*_postfit"),
)
"""What cabinetry's commands draw into `figures/` of the folder that they are run in."""
MAY_SHOW_DATA = {".json", ".root", ".npz", ".pdf", ".png", ".html"}


def own_files(folder: Path) -> Manifest:
    """What hwwbell has written into `folder`."""
    return read_manifest(folder) or recognise(folder)


def stranger(path: Path) -> HwwbellError:
    """The error for a user's file that is in the way of an output."""
    return HwwbellError(
        f"{path}: was not written by hwwbell, or has been changed since, and would be overwritten; "
        "move or delete it, or choose another output"
    )


def post_processed(template: Path) -> Path:
    """The copy that `cabinetry postprocess` makes of a template, and prefers from then on."""
    return template.with_name(f"{template.stem}_modified.npz")


def _is_post_processed(name: str, own: Manifest) -> bool:
    return name.endswith("_modified.npz") and name.replace("_modified.npz", ".npz") in own.files


def refuse_strangers(folder: Path, own: Manifest, names: Iterable[str]) -> None:
    """Fail if writing or removing the files `names` would destroy anything but hwwbell's own."""
    names = sorted(set(names))
    for parent in {folder / parent for name in names for parent in Path(name).parents}:
        if parent.exists() and not parent.is_dir():
            raise HwwbellError(f"{parent}: is a file, where hwwbell needs a folder")
    for name in names:
        path = folder / name
        if not os.path.lexists(path) or _is_post_processed(name, own):
            continue
        if not own.vouches_for(folder, name):
            is_fit_model = path.name == "cabinetry.yaml"
            hint = ". To change a fit, name a 'fit_model' in the configuration" * is_fit_model
            raise HwwbellError(f"{stranger(path)}{hint}")


def refuse_inputs(folder: Path, own: Manifest, inputs: Iterable[str | Path]) -> None:
    """Fail if one of the `inputs` is an earlier result, which the new results would replace."""
    resolved = folder.resolve()
    results = {resolved / name for name in own.files}
    for path in inputs:
        if Path(path).resolve() in results:
            raise HwwbellError(f"{path}: is an input, and would be overwritten; copy it elsewhere")


def _fit_folders(folder: Path, own: Manifest) -> set[Path]:
    return {(folder / name).parent for name in own.files if Path(name).match("fits/*/*.json")}


def cabinetry_figures(folder: Path, own: Manifest) -> set[Path]:
    """The figures that cabinetry has drawn in the folders of hwwbell's fits."""
    return {
        path
        for fit in _fit_folders(folder, own)
        for name in CABINETRY_FIGURES
        for path in fit.glob(f"figures/{name}.pdf")
    }


def refuse_unblinded_leftovers(folder: Path, own: Manifest) -> None:
    """Fail if a user's file among unblinded fits could carry their data into a blind run.

    Such are a rebuilt workspace, a copy and an export. hwwbell may neither remove nor leave them.
    """
    removed = cabinetry_figures(folder, own)
    for path in sorted(set(folder.glob("fits/**/*")) - removed):
        name = path.relative_to(folder).as_posix()
        is_ours = name in own.files or _is_post_processed(name, own)
        if path.suffix in MAY_SHOW_DATA and not is_ours:
            raise HwwbellError(
                f"{path}: lies beside an unblinded fit, and may show its data; "
                "move or delete it before a blind run, or choose another output"
            )
