"""Watching a folder for new images.

Events, where the system gives them, tell of a file at once. Beside them the folder is scanned over
and over, a little at a time, which finds the files on a network share and whatever events missed.
"""

import logging
import os
import re
import stat
import sys
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from smallsight.data.folders import NOT_IMAGES, SYSTEM_NAMES, is_image_name
from smallsight.data.images import OnError
from smallsight.data.watching.completeness import (
    PATIENCE_SECONDS,
    Arrival,
    CompleteReader,
    Writer,
    patience,
    retry_delay,
    signature,
)
from smallsight.data.watching.events import Event, Inotify, Kind, NoEvents
from smallsight.data.watching.ledger import Entry, Ledger
from smallsight.errors import ImageError, InputError

log = logging.getLogger(__name__)

SETTLE_SECONDS = {Writer.UNSEEN: 0.08, Writer.OPEN: 1.0, Writer.CLOSED: 0.02, Writer.RENAMED: 0.0}
"""How long a file must be still before it is read. More lets a writer rename it or open it again
first, and delays every verdict."""
IDLE_SECONDS = 0.01  # between looks when nothing is due; less costs CPU time, more delays verdicts
SCAN_SLICE_SECONDS = 0.01  # of scanning between two images; more ends a scan sooner
LEAST_REST_SECONDS = 0.04  # between scans; it adds to the delay where there are no events
REST_WITH_EVENTS, REST_WITHOUT_EVENTS = 30, 1  # times a scan's length: CPU time against delay
TEMPORARY = re.compile(r"^~|\.(tmp|temp|partial)\.\w+$", re.IGNORECASE)
WRITERS = {
    Kind.CREATED: Writer.UNSEEN,  # a new link is never closed
    Kind.WRITTEN: Writer.OPEN,
    Kind.CLOSED: Writer.CLOSED,
    Kind.MOVED_HERE: Writer.RENAMED,
}


class FolderWatcher:
    """Hands on each image below a folder once, when it is complete. Iterating it never ends.

    Parameters
    ----------
    folder
        Its subfolders are watched too, also those that are made later.
    on_error
        Is called once with the ``ImageError`` of each file that stays unusable.
    new_only
        Whether to leave out the files that are there already.
    events
        The source of events. By default it is the system's.
    clock
        Gives the time in seconds.
    """

    def __init__(
        self,
        folder: str,
        on_error: OnError,
        new_only: bool = False,
        events: NoEvents | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if not Path(folder).is_dir():
            reason = "is not a folder" if Path(folder).exists() else "does not exist"
            raise InputError(f"{folder} {reason}; name the folder that the images arrive in")
        os.scandir(folder).close()  # one that cannot be listed is refused
        self.folder, self.on_error, self.clock = folder, on_error, clock
        self.reader, self.ledger, self.noted = CompleteReader(), Ledger(), set[str]()
        self.events = events or self._system_events()
        self.scans: deque[Iterator[bool]] = deque()
        self.scan_seconds, self.scan_ended, self.has_events = 0.0, clock(), False
        for path, status in self._walk(folder):
            if status is None:
                continue
            age = max(time.time() - max(status.st_mtime, status.st_ctime), 0)
            # The same time for all puts them in the order of their names.
            due = None if new_only else self.scan_ended + SETTLE_SECONDS[Writer.UNSEEN]
            self.ledger.put(Entry(path, signature(status), Writer.UNSEEN, clock() - age, due, True))

    def __iter__(self) -> Iterator[Arrival]:
        while True:
            yield from self.ready()
            self._take_events(0 if self.scans else IDLE_SECONDS)

    def ready(self) -> Iterator[Arrival]:
        """Yield the images that are complete by now, without waiting for any other."""
        while True:
            self._take_events()
            self._scan_a_little()
            entry = self.ledger.next_due(self.clock())
            if entry is None:
                return
            if (arrival := self._examine(entry)) is not None:
                yield arrival

    def close(self) -> None:
        """Stop watching, and say how many files that leaves without a verdict."""
        if waiting := self.ledger.waiting():
            log.warning("%s file(s) in %s had no verdict yet", f"{waiting:,}", self.folder)
        self.scans.clear()
        self.events.close()
        self.ledger.close()

    def _examine(self, entry: Entry) -> Arrival | None:
        """Read a file whose turn it is, and then hand it on, name it, or let it wait."""
        quiet_seconds = self.clock() - entry.changed
        is_overdue = quiet_seconds >= patience(entry.writer)
        if not self._is_unchanged(entry):
            return None
        try:
            pixels = self.reader.read(entry.path, entry.writer, is_overdue)
        except ImageError as error:
            self._failed(entry, error, is_overdue, quiet_seconds)
            return None
        if not self._is_unchanged(entry):  # it was written to while it was read
            return None
        digest = zlib.crc32(np.ascontiguousarray(pixels).data)
        self.ledger.put(entry._replace(due=None, digest=digest, is_named=False))
        return None if digest == entry.digest else Arrival(entry.path, pixels)

    def _failed(self, entry: Entry, error: ImageError, is_overdue: bool, quiet: float) -> None:
        if not self._is_unchanged(entry):
            return
        if not is_overdue:
            self.ledger.put(entry._replace(due=self.clock() + retry_delay(entry.writer, quiet)))
            return
        self.ledger.put(entry._replace(due=None, is_named=True))
        if not entry.is_named:
            self.on_error(error)

    def _is_unchanged(self, entry: Entry) -> bool:
        """Whether a file is as its entry says. If not, the entry is brought up to date."""
        status = _status(entry.path)
        self._take_events()
        if self.ledger.get(entry.path) != entry:
            return False
        if status is None:
            self.ledger.remove(entry.path)
            log.warning("%s was gone before it had a verdict", entry.path)
            return False
        if signature(status) != entry.signature:
            self._put_changed(entry, status, entry.writer)
        return signature(status) == entry.signature

    def _put_changed(self, entry: Entry, status: os.stat_result, writer: Writer) -> None:
        now = self.clock()
        due = now + SETTLE_SECONDS[writer]
        changed = Entry(entry.path, signature(status), writer, now, due)
        self.ledger.put(changed._replace(digest=entry.digest, is_named=entry.is_named))

    def _system_events(self) -> NoEvents:
        try:
            return Inotify() if sys.platform == "linux" else NoEvents()
        except OSError as error:
            self._note_no_events(self.folder, error)
            return NoEvents()

    def _take_events(self, timeout: float = 0) -> None:
        for event in self.events.read(timeout):
            if event.kind == Kind.OVERFLOW:
                self.ledger.forget_writers()
                self.has_events = False
            elif event.kind == Kind.NEW_FOLDER:
                self._take_folder(event)
            elif _is_frame(os.path.basename(event.path)):  # noqa: PTH119 (a Path costs more)
                self.has_events = True
                self._take_file(event)

    def _take_file(self, event: Event) -> None:
        writer, status = WRITERS[event.kind], _status(event.path)
        if event.source is not None and (moved := self.ledger.get(event.source)):
            self.ledger.remove(event.source)
            entry = moved._replace(path=event.path)
            if moved.writer == Writer.OPEN:
                writer = Writer.OPEN
            elif moved.due is None:  # it has been dealt with, under its old name
                self.ledger.put(entry._replace(signature=signature(status) if status else 0))
                return
        elif event.kind in (Kind.CREATED, Kind.MOVED_HERE):
            entry = Entry(event.path)  # another file, even if it takes an old one's name
        else:
            entry = self.ledger.get(event.path) or Entry(event.path)
        if status is not None:
            self._put_changed(entry, status, writer)
        else:  # a later event may tell where it went
            self.ledger.put(entry._replace(writer=writer, due=self.clock()))

    def _take_folder(self, event: Event) -> None:
        if _is_hidden(Path(event.path).name):
            return
        if event.source is not None:
            for path in self.ledger.paths(event.source):
                if (entry := self.ledger.get(path)) is not None:
                    self.ledger.remove(path)
                    target = event.path + path.removeprefix(event.source)
                    self.ledger.put(entry._replace(path=target))
        self.scans.appendleft(self._scan(event.path))

    def _scan_a_little(self) -> None:
        """Go on with the scans that have begun, or begin one if it is time."""
        if not self.scans:
            factor = REST_WITH_EVENTS if self.has_events else REST_WITHOUT_EVENTS
            if self.clock() < self.scan_ended + max(factor * self.scan_seconds, LEAST_REST_SECONDS):
                return
            self.scans.append(self._scan_everything())
        end = self.clock() + SCAN_SLICE_SECONDS
        while self.scans and self.clock() < end:
            if next(self.scans[0], None) is None:
                self.scans.popleft()

    def _scan_everything(self) -> Iterator[bool]:
        """Scan the whole folder, and then drop the entries of files that are gone."""
        found, seconds, started = 0, 0.0, self.clock()
        for is_image in self._scan(self.folder, is_routine=True):
            found, seconds = found + is_image, seconds + self.clock() - started
            yield is_image
            started = self.clock()
        self.scan_seconds = seconds + self.clock() - started
        # A share that has dropped out may look empty, and its files must not be judged again.
        if 0 < found < len(self.ledger):
            for path in self.ledger.paths(self.folder):
                if _is_gone(path) and (entry := self.ledger.get(path)) and entry.due is None:
                    self.ledger.remove(path)
                yield False
        self.scan_ended = self.clock()

    def _scan(self, folder: str, is_routine: bool = False) -> Iterator[bool]:
        """Enter the new and the changed images below a folder.

        It pauses after each file and folder, and yields whether that was an image.
        """
        for path, status in self._walk(folder):
            if status is None:
                yield False
                continue
            entry = self.ledger.get(path)
            if entry is None or entry.signature != signature(status):
                entry = entry or Entry(path)
                is_followed = entry.due is not None or entry.writer == Writer.OPEN
                self._put_changed(entry, status, entry.writer if is_followed else Writer.UNSEEN)
                self.has_events = self.has_events and not is_routine
            yield True

    def _walk(self, folder: str) -> Iterator[tuple[str, os.stat_result | None]]:
        """Yield each path, with a status if it is an image's. Each folder is listened to first."""
        try:
            self._listen(folder)
            with os.scandir(folder) as entries:
                for each in entries:
                    status = None
                    if _is_hidden(each.name):
                        pass
                    elif each.is_dir(follow_symlinks=False):
                        yield from self._walk(each.path)
                    elif _is_frame(each.name):
                        status = _status(each.path)
                    else:
                        self._note_other_file(each)
                    yield each.path, status
        except OSError as error:
            if folder == self.folder or not isinstance(error, FileNotFoundError):
                self._note(folder, f"cannot list {folder}: {error.strerror}; still watching")
        else:
            self.noted.discard(folder)

    def _listen(self, folder: str) -> None:
        try:
            self.events.add(folder)
        except FileNotFoundError, PermissionError:  # listing it will tell
            return
        except OSError as error:
            self._note_no_events(folder, error)

    def _note_no_events(self, folder: str, error: OSError) -> None:
        self._note(
            "\0events",
            f"the system gives no events for {folder} ({error.strerror}), so new files are found "
            "by scanning alone; raise the limits in /proc/sys/fs/inotify",
        )

    def _note_other_file(self, file: os.DirEntry[str]) -> None:
        """Name the first lasting file that may be an image in a format that is not read."""
        if "\0format" in self.noted or NOT_IMAGES.search(file.name.lower()):
            return
        status = _status(file.path)
        if status is not None and time.time() - status.st_ctime > PATIENCE_SECONDS:
            self._note(
                "\0format",
                f"leaving out files such as {file.path}; if they are images, save them as PNG",
            )

    def _note(self, topic: str, message: str) -> None:
        """Say something once. A topic is a folder's path, or else a word that no path can be."""
        if topic not in self.noted:
            self.noted.add(topic)
            log.warning("%s", message)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def _is_frame(name: str) -> bool:
    """Whether a name is that of an image, and not one that writers give their drafts."""
    return is_image_name(name) and not _is_hidden(name) and not TEMPORARY.search(name)


def _status(path: str) -> os.stat_result | None:
    """The status of a regular file, or None. Reading a pipe could block for ever."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs as much again)
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _is_gone(path: str) -> bool:
    """Whether a file surely does not exist, as against being out of reach."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
