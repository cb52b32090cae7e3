"""Load the YAML file that a command takes as `--reading`, which says how to read event files."""

from pathlib import Path

from hwwbell.analysis.config import Config
from hwwbell.analysis.config.loading import CHANGES, layers
from hwwbell.errors import HwwbellError
from hwwbell.samples.formats.settings import Reading
from hwwbell.settings import suggestion, validate


def load_reading(path: Path) -> Reading:
    """Read the `reading` of a YAML file, which is a whole configuration or that key's content.

    As in a configuration, `extends` may name another file. That file's `reading` holds unless the
    extending file has its own.
    """
    reading = Reading()
    for file, content in layers(str(path), Path()):
        if content.get("periods"):
            raise HwwbellError(
                f"{file}: each of its 'periods' is read differently; give one's 'reading'"
            )
        unknown = [str(key) for key in content if key not in (*Config.model_fields, *CHANGES)]
        if content and len(unknown) == len(content):
            content = {"reading": content}
        elif unknown:
            key, hint = unknown[0], suggestion(unknown[0], Config.model_fields)
            fix = "it belongs under 'reading'" if key in Reading.model_fields else hint
            raise HwwbellError(f"{file}: unknown key '{key}'; {fix}")
        if "reading" in content:
            reading = validate(Reading, content["reading"], file).anchored(file.parent)
    return reading
