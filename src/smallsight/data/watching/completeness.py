"""Telling a complete image file from one that is still being written.

Every decoder refuses a file that is cut off. What is left is the preallocated file, which has its
full size from the start: a BMP, a TIFF or a WebP decodes well with zeros for its missing part.
"""

import os
import sys
from enum import IntEnum
from typing import NamedTuple

from smallsight.data.images import measure, read_encoded
from smallsight.errors import ImageError
from smallsight.pixels import Array

PATIENCE_SECONDS = 5.0
"""For an unchanged file that looks unfinished. More allows longer pauses, and names it later."""
OPEN_PATIENCE_SECONDS = 30.0  # the same, while its writer is known to have it open
RETRY_SECONDS = 0.05  # the least between two attempts; less would read a slow file more often
ZERO_TAIL = bytes(16)  # longer than the padding and the last fields of any format
SELF_CHECKING = (".png", ".jpg", ".jpeg", ".jpe", ".jfif")  # their decoders notice the zeros


class Writer(IntEnum):
    """The last that is known of the program that writes a file."""

    UNSEEN = 0
    OPEN = 1
    CLOSED = 2
    RENAMED = 3


class Arrival(NamedTuple):
    """A complete file's path, and its pixels with shape (H, W) or (H, W, 3)."""

    path: str
    pixels: Array


def signature(status: os.stat_result) -> int:
    """A number that changes when a file does."""
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def patience(writer: Writer) -> float:
    """The seconds without a change after which a file is no longer waited for."""
    return OPEN_PATIENCE_SECONDS if writer == Writer.OPEN else PATIENCE_SECONDS


def retry_delay(writer: Writer, quiet_seconds: float) -> float:
    """The seconds until the next attempt at a file that has not changed for so long."""
    left = patience(writer) - quiet_seconds
    return max(min(quiet_seconds / 2, left), RETRY_SECONDS)


class CompleteReader:
    """Reads the files of one camera, and learns whether its complete frames end in black."""

    def __init__(self) -> None:
        self.ends_in_black = False

    def read(self, path: str, writer: Writer, is_overdue: bool) -> Array:
        """The pixels of a complete file.

        Parameters
        ----------
        path
            The file.
        writer
            What is known of the program that writes it.
        is_overdue
            Whether it has not changed for ``patience(writer)``.

        Raises
        ------
        ImageError
            If the file is not complete, or may not be. That is final only where it is overdue.
        """
        checks_itself = path.lower().endswith(SELF_CHECKING)
        if writer == Writer.OPEN and not (is_overdue and checks_itself):
            raise ImageError(f"{path}: the program that writes it has stalled, with the file open")
        is_trusted = checks_itself or writer == Writer.RENAMED
        if not is_trusted and _has_holes(path):
            raise ImageError(
                f"{path}: a part of it was never written; if the disk stores black areas so, "
                "write each file under another name and then rename it"
            )
        encoded = read_encoded(path)
        is_doubtful = not is_trusted and encoded.content.endswith(ZERO_TAIL)
        is_explained = is_overdue or (writer == Writer.CLOSED and self.ends_in_black)
        if is_doubtful and not is_explained:
            raise ImageError(f"{path}: it ends in zeros, which may yet be overwritten")
        pixels = measure(encoded, lambda image: image)
        self.ends_in_black |= is_doubtful
        return pixels


def _has_holes(path: str) -> bool:
    """Whether the file system knows of a part that was reserved and not written."""
    if sys.platform == "win32":
        return False
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much again)
            return file.seek(0, os.SEEK_HOLE) < file.seek(0, os.SEEK_END)
    except OSError:  # it is empty or unreadable, which reading it will tell
        return False
