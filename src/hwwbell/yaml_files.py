"""Reading the YAML that users write, within limits."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, YAMLError
from ruamel.yaml.reader import ReaderError

from hwwbell.errors import HwwbellError

MAX_BYTES = 1_000_000
MAX_DEPTH = 50
TOO_LARGE = f"larger than the limit of {MAX_BYTES:,} bytes for settings"
TOO_DEEP = f"nested more deeply than the limit of {MAX_DEPTH} levels"


def _check_written_out(document: Any) -> None:
    """Refuse a parsed document that is past the limits once its aliases are written out.

    A few lines of aliases of aliases can stand for gigabytes, so the walk stops at the limit.
    """
    size, unvisited = 0, [(document, 0)]
    while unvisited:
        node, depth = unvisited.pop()
        if depth > MAX_DEPTH:
            raise HwwbellError(TOO_DEEP)
        if isinstance(node, ScalarNode):
            size += len(node.value)
        else:
            is_mapping = isinstance(node, MappingNode)
            children = [part for pair in node.value for part in pair] if is_mapping else node.value
            unvisited += [(child, depth + 1) for child in children]
            size += len(children)
        if size > MAX_BYTES:
            raise HwwbellError(f"with its aliases written out, it is {TOO_LARGE}")


def _parse(text: bytes) -> dict[str, Any]:
    if len(text) > MAX_BYTES:
        raise HwwbellError(TOO_LARGE)
    yaml = YAML(typ="safe", pure=True)
    document = yaml.compose(text)
    if not isinstance(document, MappingNode):
        raise HwwbellError("expected lines of the form 'key: value'")
    _check_written_out(document)
    return yaml.constructor.construct_document(document)


def _blanks_hint(text: bytes) -> str:
    """Tabs and no-break spaces look like spaces, and come along with text that is pasted."""
    for number, line in enumerate(text.splitlines(), start=1):
        if line.lstrip(b" ").startswith(b"\t") or "\N{NO-BREAK SPACE}".encode() in line:
            return f"; line {number} has a tab or a no-break space, where YAML needs plain spaces"
    return ""


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a mapping as YAML 1.2, in which `1e3` is a number and a repeated key an error."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        return _parse(text)
    except OSError as error:
        raise HwwbellError(f"{path}: {error.strerror}") from error
    except RecursionError:
        raise HwwbellError(f"{path}: {TOO_DEEP}") from None
    except ReaderError as error:
        raise HwwbellError(
            f"{path}: is not plain text in UTF-8 (at position {error.position}); save it so"
        ) from error
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        cause = getattr(error, "problem", error)
        raise HwwbellError(f"{place}: {cause}{_blanks_hint(text)}") from error
    except Exception as error:  # also Python's own, for a date or a number that cannot be
        raise HwwbellError(f"{path}: {error}") from error
