"""Finding the images in folders."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from smallsight.errors import InputError
from smallsight.outputs import PathLike

log = logging.getLogger(__name__)

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".dib", ".webp", ".gif"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".jp2", ".j2k"),
)
# Cameras have too many formats to list, so every file that is not one of these may be an image.
NOT_IMAGES = re.compile(
    r"\.(txt|md|rst|log|csv|tsv|xls[xmb]?|ods|docx?|json|jsonl|xml|xmp|ya?ml|toml|ini|cfg|db|names"
    r"|labels|cache|html?|py|ipynb|sh|bat|lnk|url|safetensors|onnx|pth?|checkpoint|npz|zip)$"
    r"|^(readme|licen[cs]e|notice|icon\r)$|:zone\.identifier$"
)
MOST_NOTES = 12  # one for each format that is left out; beyond that, one for all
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
            raise InputError(f"{path} holds no image in a format such as PNG, JPEG or TIFF")
    return found


def images_below(folder: PathLike, quiet: bool = False) -> list[str]:
    """The images at any depth below a folder, by name.

    Files that may be images in another format are counted in a note, unless ``quiet`` is set.
    """
    images = []
    others = defaultdict[str, list[str]](list)
    for entry in _files_below(os.fspath(folder), set()):
        if is_image_name(entry.name):
            images.append(entry.path)
        elif not quiet and not NOT_IMAGES.search(entry.name.lower()):
            others[Path(entry.name).suffix.lower()].append(entry.path)
    # Names such as "frame.0001" would each get a note of their own.
    if len(others) > MOST_NOTES:
        others = defaultdict(list, {"": [path for paths in others.values() for path in paths]})
    for suffix, paths in others.items():
        log.warning(
            "%s: left out %d %s file(s), such as %s; if they are images, convert them to PNG",
            *(folder, len(paths), suffix or "other", paths[0]),
        )
    return images


def is_image_name(name: str) -> bool:
    """Whether a file's name ends as those of the readable formats do."""
    return name.lower().endswith(SUFFIXES)


def visible_entries(folder: PathLike) -> list[os.DirEntry[str]]:
    """A folder's entries by name, without what operating systems and tools leave there."""
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not _is_hidden(entry.name)]
    return sorted(kept, key=lambda entry: entry.name)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def _files_below(folder: str, seen: set[Path]) -> Iterator[os.DirEntry[str]]:
    """Each folder is entered once, however many links lead to it."""
    here = Path(folder).resolve()
    seen.add(here)
    for entry in visible_entries(folder):
        if not entry.is_dir():
            yield entry
            continue
        target = Path(entry.path).resolve()
        if target not in seen and target not in here.parents:  # a link may lead back up
            yield from _files_below(entry.path, seen)
