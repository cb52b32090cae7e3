"""Export a workspace as HistFactory XML and ROOT, for RooFit."""

import json
from pathlib import Path
from xml.etree import ElementTree

from hwwbell.analysis.commands.workspace_file import opened

__all__ = ["export_histfactory"]


def export_histfactory(workspace: Path | str, folder: Path | str) -> Path:
    """Write the files that `hist2workspace` reads, and return the top one."""
    from pyhf import writexml

    with opened(workspace):
        pass
    workspace, folder = Path(workspace), Path(folder).resolve()
    channels, data = folder / "config", folder / "data"
    for path in (channels, data):
        path.mkdir(parents=True, exist_ok=True)
    top = folder / "model.xml"
    top.write_bytes(writexml.writexml(json.loads(workspace.read_bytes()), channels, data, "model"))
    for path in channels.glob("model_*.xml"):
        # RooFit drops MC statistical errors under 5% unless it is told not to.
        header, tag, rest = path.read_text().partition("<Channel ")
        channel = ElementTree.fromstring(tag + rest)
        setting = {"RelErrorThreshold": "0", "ConstraintType": "Gaussian"}
        channel.insert(1, ElementTree.Element("StatErrorConfig", setting))
        path.write_text(header + ElementTree.tostring(channel, encoding="unicode"))
    return top
