"""A run's progress in the user's terms, for the terminal and the dashboard."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from rich import progress as bars
from rich.console import Console

from scb_dask.errors import amount

log = logging.getLogger(__name__)


@dataclass
class Stage:
    name: str
    total: int
    unit: str
    done: int = 0
    audio_seconds: float = 0.0
    began: float = field(default_factory=time.monotonic)
    ended: float | None = None

    def describe(self) -> dict[str, Any]:
        elapsed = max((self.ended or time.monotonic()) - self.began, 1e-9)
        left = elapsed * (self.total - self.done) / self.done if self.done else None
        speed = f"{self.audio_seconds / elapsed:,.0f}× real time" if self.audio_seconds else ""
        return {
            "name": self.name,
            "done": self.done,
            "total": self.total,
            "unit": self.unit,
            "hours": f"{self.audio_seconds / 3600:,.2f}" if self.audio_seconds else "",
            "speed": speed or f"{self.done / elapsed:,.1f} {self.unit}/s",
            "elapsed": str(timedelta(seconds=round(elapsed))),
            "left": "" if left is None or self.ended else str(timedelta(seconds=round(left))),
        }


class Progress:
    def __init__(self, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar: bars.Progress | None = None
        self.stages: list[Stage] = []
        self.skipped: dict[str, int] = {}
        self.best: list[tuple[str, float]] = []
        self.criterion = ""

    def say(self, message: str) -> None:
        self._console.print(message)

    @contextmanager
    def stage(self, name: str, total: int, unit: str) -> Iterator[None]:
        stage = Stage(name, total, unit)
        self.stages.append(stage)
        columns = "{task.description}", bars.BarColumn(), bars.MofNCompleteColumn(), unit, bars.TimeRemainingColumn()
        self._bar = bars.Progress(
            *columns, console=self._console, transient=True, disable=not self._console.is_terminal
        )
        with self._bar:
            self._bar.add_task(name, total=total)
            yield
        stage.ended = time.monotonic()
        log.info("%s took %.1f s", name, stage.ended - stage.began)
        self.say("{name}: {finished} in {elapsed} ({speed})".format(finished=amount(total, unit), **stage.describe()))

    def advance(self, count: int = 1, audio_seconds: float = 0.0) -> None:
        assert self._bar
        stage = self.stages[-1]
        tenths = 10 * stage.done // stage.total
        stage.done += count
        stage.audio_seconds += audio_seconds
        self._bar.advance(self._bar.task_ids[0], count)
        # A log file has no bar, so a long stage writes a line for each tenth.
        is_long = time.monotonic() - stage.began > 30
        if self._bar.disable and is_long and tenths < 10 * stage.done // stage.total < 10:
            self.say("{name}: {done:,} of {total:,} {unit}, {left} left".format(**stage.describe()))

    def skip(self, reason: str) -> None:
        self.skipped[str(reason)] = self.skipped.get(reason, 0) + 1

    def snapshot(self) -> dict[str, Any]:
        return {
            "stages": [stage.describe() for stage in self.stages],
            "skipped": self.skipped,
            "best": self.best,
            "criterion": self.criterion,
        }
