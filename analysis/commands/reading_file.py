"""The file that a command takes as `--reading`."""

from pathlib import Path

from hwwbell.analysis.config import SHIPPED, Config
from hwwbell.analysis.config.loading import CHANGES
from hwwbell.errors import HwwbellError
from hwwbell.samples.formats.settings import Reading
from hwwbell.settings import read_yaml, suggestion, validate

__all__ = ["load_reading"]


def load_reading(path: Path, extended_by: tuple[Path, ...] = ()) -> Reading:
    """Read the `reading` of a YAML file, which is a whole configuration or that key's content.

    As in a configuration, `extends` names a file whose `reading` holds unless this one has its own.
    """
    if path.resolve() in extended_by:
        raise HwwbellError(f"{path}: extends itself")
    content = {key: value for key, value in read_yaml(path).items() if key not in CHANGES}
    if content.get("periods"):
        raise HwwbellError(
            f"{path}: each of its 'periods' is read differently; give one's 'reading'"
        )
    inherited = Reading()
    if "extends" in content:
        name = str(content.pop("extends"))
        shipped = {file.stem: file for file in SHIPPED.glob("*.yaml")}
        parent = shipped.get(name, path.parent / name)
        inherited = load_reading(parent, (*extended_by, path.resolve()))
    unknown = [str(key) for key in content if key not in Config.model_fields]
    if content and len(unknown) == len(content):
        content = {"reading": content}
    elif unknown:
        key, hint = unknown[0], suggestion(unknown[0], Config.model_fields)
        fix = "it belongs under 'reading'" if key in Reading.model_fields else hint
        raise HwwbellError(f"{path}: unknown key '{key}'; {fix}")
    if "reading" not in content:
        return inherited
    return validate(Reading, content["reading"], path).anchored(path.parent)
