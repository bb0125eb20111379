"""The progress bar: one count for the whole run, on the screen only while it waits for calls."""

import sys
import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from voirdire.llm.budget import RunState


class ProgressBar:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._progress: Progress | None = None
        self._waited = 0.0
        self._since = 0.0

    def start(self) -> None:
        self._since = time.monotonic()

    def draw(self) -> None:
        state = self._state
        if not (state.options.progress and state.wanted and sys.stderr.isatty()):
            return
        if self._progress is None:
            self._progress = Progress(
                BarColumn(bar_width=24),
                TextColumn("{task.description}"),
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._progress.add_task("")
            self._progress.start()
        self._progress.update(
            self._progress.task_ids[0],
            description=self._words(),
            completed=state.ended,
            total=state.wanted,
            refresh=True,
        )

    def hide(self) -> None:
        self._waited += time.monotonic() - self._since
        if self._progress is not None:
            self._progress.stop()
            self._progress = None

    def _words(self) -> str:
        state, usage = self._state, self._state.used.usage()
        words = [f"{state.ended:,}/{state.wanted:,} calls"]
        if usage.stored:
            words.append(f"{usage.stored:,} stored")
        if usage.cost is not None:
            words.append(f"${usage.cost:.2f}" if usage.cost >= 1 else f"${usage.cost:.4f}")
        if state.ended:
            waited = self._waited + time.monotonic() - self._since
            minutes, seconds = divmod(round(waited / state.ended * (state.wanted - state.ended)), 60)
            words.append(f"{minutes}:{seconds:02} left")
        return " · ".join(words)
