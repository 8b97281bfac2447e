"""What Linux tells of the files in some folders, through inotify.

Unlike the portable libraries, inotify tells a write from a change of attributes, and says at once
when a writer closes its file. Other systems, and other machines' writes to a share, give no events.
"""

import os
import time
from enum import Enum, auto
from typing import NamedTuple

RECENT_MOVES = 64  # first halves of renames that are kept; the second half follows at once, if ever


class Kind(Enum):
    CREATED = auto()
    WRITTEN = auto()
    CLOSED = auto()
    MOVED_HERE = auto()
    NEW_FOLDER = auto()
    OVERFLOW = auto()


class Event(NamedTuple):
    """``source`` is the earlier path of what was moved within the watched folders."""

    kind: Kind
    path: str = ""
    source: str | None = None


class NoEvents:
    """Stands in where the system gives none."""

    def add(self, folder: str) -> None:
        """Listen to one folder, without its subfolders."""

    def read(self, timeout: float) -> list[Event]:
        """The events since the last call. It waits up to ``timeout`` seconds for the first."""
        if timeout:
            time.sleep(timeout)
        return []

    def close(self) -> None:
        """Stop listening."""


class Inotify(NoEvents):
    """Linux's events. Making one, and ``add``, raise OSError at the system's limits."""

    def __init__(self) -> None:
        from inotify_simple import INotify, flags

        self.inotify, self.flags = INotify(), flags
        self.kinds = {
            flags.CREATE: Kind.CREATED,
            flags.MODIFY: Kind.WRITTEN,
            flags.CLOSE_WRITE: Kind.CLOSED,
            flags.MOVED_TO: Kind.MOVED_HERE,
        }
        self.folders: dict[int, str] = {}
        self.sources: dict[int, str] = {}

    def add(self, folder: str) -> None:
        mask = sum(self.kinds) | self.flags.MOVED_FROM | self.flags.EXCL_UNLINK
        self.folders[self.inotify.add_watch(folder, mask)] = folder

    def read(self, timeout: float) -> list[Event]:
        events = (self._translate(*each) for each in self.inotify.read(round(1000 * timeout)))
        return [event for event in events if event is not None]

    def close(self) -> None:
        self.inotify.close()

    def _translate(self, watch: int, mask: int, cookie: int, name: str) -> Event | None:
        if mask & self.flags.Q_OVERFLOW:
            return Event(Kind.OVERFLOW)
        if mask & self.flags.IGNORED:  # the folder is gone
            self.folders.pop(watch, None)
        if watch not in self.folders or not name:
            return None
        path = os.path.join(self.folders[watch], name)  # noqa: PTH118 (as os.scandir spells it)
        if mask & self.flags.MOVED_FROM:
            self.sources[cookie] = path
            if len(self.sources) > RECENT_MOVES:
                del self.sources[next(iter(self.sources))]
            return None
        source = self.sources.pop(cookie, None)
        if not mask & self.flags.ISDIR:
            return Event(self.kinds[mask], path, source)
        if source is not None:
            self._follow(source, path)
        return Event(Kind.NEW_FOLDER, path, source)

    def _follow(self, source: str, target: str) -> None:
        """Give a renamed folder, and those below it, their new paths."""
        for watch, folder in self.folders.items():
            if folder == source or folder.startswith(source + os.sep):
                self.folders[watch] = target + folder.removeprefix(source)
