"""Finding the images in folders."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from smallsight.errors import InputError
from smallsight.outputs import PathLike

log = logging.getLogger(__name__)

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp")
OTHER_IMAGE_SUFFIXES = (".heic", ".heif", ".avif", ".gif", ".pgm", ".ppm", ".jp2", ".dng", ".dcm")
SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information"}


def find_images(paths: Iterable[PathLike]) -> list[str]:
    """Named files as they are, and the images anywhere below named folders, in a fixed order."""
    found: list[str] = []
    for path in map(str, paths):
        if not Path(path).is_dir():
            found.append(path)
        elif images := images_below(path):
            found.extend(images)
        else:
            raise InputError(f"{path} holds no PNG, JPEG, TIFF, BMP or WebP image")
    return found


def images_below(folder: PathLike) -> list[str]:
    images, passed_over = [], Counter[str]()
    for path in _files_below(os.fspath(folder), set()):
        if is_image_name(path):
            images.append(path)
        elif path.lower().endswith(OTHER_IMAGE_SUFFIXES):
            passed_over[Path(path).suffix.lower()] += 1
    for suffix, count in passed_over.items():
        log.warning("%s: left out %d %s file(s); convert them to PNG", folder, count, suffix)
    return images


def is_image_name(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def visible_entries(folder: PathLike) -> list[os.DirEntry[str]]:
    """A folder's entries by name, without what operating systems and tools leave there."""
    with os.scandir(folder) as entries:
        kept = [e for e in entries if e.name[0] != "." and e.name.lower() not in SYSTEM_NAMES]
    return sorted(kept, key=lambda entry: entry.name)


def _files_below(folder: str, seen: set[Path]) -> Iterator[str]:
    here = Path(folder).resolve()
    seen.add(here)
    for entry in visible_entries(folder):
        if not entry.is_dir():
            yield entry.path
            continue
        target = Path(entry.path).resolve()
        if target not in seen and target not in here.parents:  # a link may lead back up
            yield from _files_below(entry.path, seen)
