"""Taking images whose paths another program names, one on each line of a stream."""

import os
import queue
import stat
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from smallsight.data.folders import find_images
from smallsight.data.images import OnError
from smallsight.data.watching.completeness import (
    PATIENCE_SECONDS,
    RETRY_SECONDS,
    Arrival,
    CompleteReader,
    Writer,
    retry_delay,
    signature,
)
from smallsight.errors import ImageError, InputError

MOST_WAITING = 1000  # unfinished files that later ones may overtake; more takes more memory
READ_AHEAD = 100  # lines; beyond these, the program that sends them has to wait
LONGEST_LINE = 1 << 16  # bytes; no path is longer, and a stream of anything else stays bounded


@dataclass
class _Waiting:
    path: str
    signature: int | None = None
    changed: float = 0.0
    due: float = 0.0


class NamedFiles:
    """Hands on each named file when it is complete. One that is not yet holds up no other.

    Parameters
    ----------
    on_error
        Is called with the ``ImageError`` of each file that is missing, or that stays unusable.
    clock
        Gives the time in seconds.
    """

    def __init__(self, on_error: OnError, clock: Callable[[], float] = time.monotonic) -> None:
        self.on_error, self.clock = on_error, clock
        self.reader, self.waiting = CompleteReader(), list[_Waiting]()

    def from_stream(self, descriptor: int) -> Iterator[Arrival]:
        """Yield the images that the lines of an open file name, until it ends and none waits."""
        lines: queue.Queue[str | None] = queue.Queue(READ_AHEAD)
        threading.Thread(target=_read_lines, args=(descriptor, lines), daemon=True).start()
        has_ended = False
        while self.waiting or not has_ended:
            yield from self.ready()
            if has_ended or len(self.waiting) >= MOST_WAITING:
                time.sleep(RETRY_SECONDS if self.waiting else 0)
                continue
            try:
                line = lines.get(timeout=RETRY_SECONDS)
            except queue.Empty:
                continue
            has_ended = line is None
            if line:
                yield from self.add(line)

    def add(self, name: str) -> Iterator[Arrival]:
        """Yield the image of this name, or those in this folder, as far as they are complete."""
        try:
            paths = find_images([name])
        except InputError as error:
            self.on_error(ImageError(str(error)))
            return
        except OSError as error:
            self.on_error(ImageError(f"{name}: {error.strerror}"))
            return
        for path in paths:
            yield from self._attempt(_Waiting(path))

    def ready(self) -> Iterator[Arrival]:
        """Yield the images that had to wait, and that are complete by now."""
        earlier, self.waiting = self.waiting, []
        for file in earlier:
            if file.due > self.clock():
                self.waiting.append(file)
            else:
                yield from self._attempt(file)

    def _attempt(self, file: _Waiting) -> Iterator[Arrival]:
        try:
            status = _status(file.path)
        except ImageError as error:
            self.on_error(error)
            return
        if file.signature is None:
            age = max(time.time() - max(status.st_mtime, status.st_ctime), 0)
            file.changed = self.clock() - age
        elif file.signature != signature(status):
            file.changed = self.clock()
        file.signature, quiet_seconds = signature(status), self.clock() - file.changed
        is_overdue = quiet_seconds >= PATIENCE_SECONDS
        try:
            # To name a file is to say that it has been written.
            pixels = self.reader.read(file.path, Writer.CLOSED, is_overdue)
            is_unchanged = signature(_status(file.path)) == file.signature
        except ImageError as error:
            if is_overdue:
                self.on_error(error)
                return
        else:
            if is_unchanged:
                yield Arrival(file.path, pixels)
                return
        file.due = self.clock() + min(retry_delay(Writer.CLOSED, quiet_seconds), 2 * RETRY_SECONDS)
        self.waiting.append(file)


def _status(path: str) -> os.stat_result:
    try:
        status = Path(path).stat()
    except OSError as error:
        raise ImageError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise ImageError(f"{path}: no file can have this name") from error
    if not stat.S_ISREG(status.st_mode):
        raise ImageError(f"{path}: it is not a regular file")
    return status


def _read_lines(descriptor: int, lines: queue.Queue[str | None]) -> None:
    """Put each line in the queue, and then None.

    It has a reader of its own, since Python cannot exit while a thread waits in ``sys.stdin``.
    """
    try:
        with open(descriptor, "rb", closefd=False) as stream:
            while line := stream.readline(LONGEST_LINE):
                lines.put(os.fsdecode(line.rstrip(b"\r\n")).removeprefix("\ufeff"))
    finally:
        lines.put(None)
