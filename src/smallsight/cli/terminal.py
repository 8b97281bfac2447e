"""Messages and progress, on standard error."""

import io
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from smallsight import progress
from smallsight.errors import ImageError
from smallsight.parallel import is_leader
from smallsight.text import printable

QUIET_SECONDS = 0.5  # work that ends sooner needs no bar
LOG_SECONDS = 30  # between lines of progress where there is no terminal


def say(message: str) -> None:
    if is_leader() or message.startswith("error"):
        print(f"smallsight: {printable(message)}", file=sys.stderr, flush=True)


class Skipped:
    """Names each image that could not be used, and counts them."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, error: ImageError) -> None:
        self.count += 1
        say(f"skipped {error}")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"note: {record.getMessage()}")


class _Bars:
    """Shows the outermost piece of work: as a bar on a terminal, or else as occasional lines."""

    def __init__(self) -> None:
        self.bar: Any = None
        self.busy = False

    def __call__(self, steps: Iterable[Any], description: str, total: int) -> Iterator[Any]:
        if self.busy:
            yield from steps
            return
        self.busy = True
        due = time.monotonic() + (QUIET_SECONDS if sys.stderr.isatty() else LOG_SECONDS)
        try:
            for done, step in enumerate(steps, 1):
                yield step
                if time.monotonic() > due:
                    due = time.monotonic() + self._show(description, done, total)
        finally:
            self.close()

    def _show(self, description: str, done: int, total: int) -> float:
        if not sys.stderr.isatty():
            say(f"{description}: {done / total:.0%}")
            return LOG_SECONDS
        if self.bar is None:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True, soft_wrap=True, markup=False, emoji=False)
            # Results may be redirected, and must then not follow the bar to the terminal.
            self.bar = Progress(
                console=console, transient=True, redirect_stdout=sys.stdout.isatty()
            )
            self.bar.add_task(description, total=total, completed=done)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], completed=done)
        return 0.1

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
        self.bar, self.busy = None, False


@contextmanager
def messages_and_progress() -> Iterator[None]:
    log, notes, bars = logging.getLogger("smallsight"), _Notes(), _Bars()
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    token = progress.display.set(bars)
    try:
        yield
    finally:
        bars.close()
        progress.display.reset(token)
        log.removeHandler(notes)


def silence_decoders() -> None:
    """Keep standard error for Python alone, and write results in UTF-8.

    The image libraries print their own complaints, without the file's name.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
