"""How long each stage of a run takes."""

import time

from hwwbell.analysis.records.run import StageTime

__all__ = ["Stopwatch"]


class Stopwatch:
    """Times one stage after another, from the moment at which it is made."""

    def __init__(self) -> None:
        self.stages: dict[str, StageTime] = {}
        self._start = time.perf_counter()

    def lap(self, stage: str, events: int | None = None) -> None:
        """Note that `stage` has just ended, after working on so many `events`."""
        now = time.perf_counter()
        seconds, self._start = now - self._start, now
        self.stages[stage] = StageTime(
            seconds=seconds, events_per_second=events and events / seconds
        )
