"""Cut a Les Houches file into shards without parsing or changing its events."""

from dataclasses import dataclass
from pathlib import Path

import fsspec

from hwwbell.errors import HwwbellError

__all__ = ["LhePart", "split_lhe"]

CLOSING_TAG = b"</LesHouchesEvents>"


@dataclass(frozen=True)
class LhePart:
    """A run of events, by its offsets in the uncompressed file."""

    path: Path
    header_size: int
    start: int
    stop: int
    events: int

    def text(self) -> bytes:
        """A complete Les Houches file with only these events."""
        with fsspec.open(self.path, compression="infer") as file:
            header = file.read(self.header_size)
            file.seek(self.start)
            return header + file.read(self.stop - self.start) + CLOSING_TAG + b"\n"


def split_lhe(path: Path, size: int) -> list[LhePart]:
    """The file's events in runs of `size`, the last of which may be shorter."""
    starts, events, offset = [], 0, 0
    try:
        with fsspec.open(path, compression="infer") as file:
            for line in file:
                tag = line.lstrip()
                if tag.startswith((b"<event>", b"<event ")):
                    if events % size == 0:
                        starts.append(offset)
                    events += 1
                elif tag.startswith(CLOSING_TAG):
                    break
                offset += len(line)
            else:
                raise HwwbellError(f"{path}: truncated, or not a Les Houches file")
    except (OSError, EOFError) as error:
        raise HwwbellError(f"{path}: cannot be read ({error})") from error
    if not events:
        raise HwwbellError(f"{path}: holds no events")
    return [
        LhePart(path, starts[0], start, stop, min(size, events - shard * size))
        for shard, (start, stop) in enumerate(zip(starts, [*starts[1:], offset], strict=True))
    ]
