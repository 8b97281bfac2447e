"""What is known of each file in a watched folder. It lies on disk, so that memory stays flat."""

import os
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from smallsight.data.watching.completeness import Writer

PAGE_ROWS = 500  # read at a time; more saves queries, and holds more paths in memory
SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE files (
    path BLOB PRIMARY KEY, signature, writer, changed, due, is_old, digest, is_named
) WITHOUT ROWID;
CREATE INDEX waiting ON files (is_old, due) WHERE due IS NOT NULL;
"""


class Entry(NamedTuple):
    """One file. Times are in seconds, by the watcher's clock.

    Attributes
    ----------
    signature, changed
        A number that changes with the file, and when it last did.
    due
        When to look at the file next, or None if it has been dealt with.
    is_old
        Whether it was there before the watch began.
    digest
        A checksum of the pixels that were last handed on under this name, or None.
    is_named
        Whether it has been named as unusable since then.
    """

    path: str
    signature: int = 0
    writer: Writer = Writer.UNSEEN
    changed: float = 0.0
    due: float | None = None
    is_old: bool = False
    digest: int | None = None
    is_named: bool = False


class Ledger:
    """The entries by path, in a temporary database that goes with the process."""

    def __init__(self) -> None:
        # Without a name, SQLite keeps 2 MB in memory and the rest in a file that it has unlinked.
        self.database = sqlite3.connect("", isolation_level=None)
        self.database.executescript(SCHEMA)

    def __len__(self) -> int:
        return self.database.execute("SELECT count(*) FROM files").fetchone()[0]

    def get(self, path: str) -> Entry | None:
        return self._first("path = ?", os.fsencode(path))

    def put(self, entry: Entry) -> None:
        row = (os.fsencode(entry.path), *entry[1:])
        self.database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def remove(self, path: str) -> None:
        self.database.execute("DELETE FROM files WHERE path = ?", [os.fsencode(path)])

    def next_due(self, now: float) -> Entry | None:
        """The file whose turn it is. New files go before those that were there at the start."""
        query = "is_old = ? AND due <= ? ORDER BY due, path"
        return self._first(query, False, now) or self._first(query, True, now)

    def waiting(self) -> int:
        """The number of files that have not been dealt with."""
        query = "SELECT count(*) FROM files WHERE due IS NOT NULL"
        return self.database.execute(query).fetchone()[0]

    def paths(self, below: str) -> Iterator[str]:
        """Yield the paths at any depth below a folder. Entries may change meanwhile."""
        last = os.fsencode(os.path.join(below, ""))  # noqa: PTH118 (a Path drops the separator)
        end = last[:-1] + bytes([last[-1] + 1])
        query = "SELECT path FROM files WHERE path > ? AND path < ? ORDER BY path LIMIT ?"
        while page := self.database.execute(query, [last, end, PAGE_ROWS]).fetchall():
            for (last,) in page:
                yield os.fsdecode(last)

    def forget_writers(self) -> None:
        """Stop waiting for files to be closed, after events have been lost."""
        query = "UPDATE files SET writer = ?, due = changed WHERE writer = ?"
        self.database.execute(query, [Writer.UNSEEN, Writer.OPEN])

    def close(self) -> None:
        self.database.close()

    def _first(self, condition: str, *values: object) -> Entry | None:
        query = f"SELECT * FROM files WHERE {condition} LIMIT 1"
        row = self.database.execute(query, values).fetchone()
        return row and Entry(os.fsdecode(row[0]), row[1], Writer(row[2]), *row[3:])
