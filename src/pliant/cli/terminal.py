"""Messages and progress on standard error."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pliant.execution.progress import Progress

SECONDS_BETWEEN_LINES = 5.0
_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a label or file name cannot steer a terminal."""
    return text.translate(_CONTROLS)


class MessageHandler(logging.Handler):
    """Prints notes as they are, and warnings and errors after that word."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        text = "\n".join(map(printable, record.getMessage().split("\n")))
        # Looked up on each call: a progress bar puts its own stream here.
        sys.stderr.write(f"{prefix}{text}\n")


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A `progress` callback: a bar on a terminal, and otherwise a plain line now and then.

    A stage of 0 steps is one whose length is not known.
    """
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich import progress as rich
    from rich.console import Console

    bar = rich.Progress(
        rich.SpinnerColumn(),
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        rich.TimeRemainingColumn(),
        rich.TextColumn("left"),
        console=Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),  # results that share the terminal scroll above the bar
        refresh_per_second=5,
    )
    lock = threading.Lock()

    def update(stage: str, done: int, total: int) -> None:
        with lock:
            task = bar.tasks[0] if bar.tasks else None
            if task and task.description == printable(stage) and task.completed <= done:
                bar.update(task.id, completed=done, total=total or None)
                return
            if task:
                bar.remove_task(task.id)
            bar.start()  # not sooner: it would swallow the bar of a download
            bar.add_task(printable(stage), completed=done, total=total or None)

    try:
        yield update
    finally:
        if bar.tasks:
            bar.stop()


class _Lines:
    """Progress for a log file."""

    def __init__(self) -> None:
        self.stage = ""
        self.done = 0
        self.started = self.printed = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if stage != self.stage or done < self.done:
            self.stage, self.started = stage, now
        self.done = done
        if now - self.printed < SECONDS_BETWEEN_LINES:
            return
        self.printed = now
        line = f"{printable(stage)}: {done}" + (f"/{total}" if total else "")
        if 0 < done < total:
            minutes, seconds = divmod(round((now - self.started) * (total - done) / done), 60)
            line += f", {minutes}:{seconds:02} left"
        sys.stderr.write(line + "\n")
