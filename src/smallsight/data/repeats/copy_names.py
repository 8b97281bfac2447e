"""File names that say that an image is a copy of another.

Plain numbering, as in ``cell0001.png`` or ``crazing_12.jpg``, says nothing: it is how unrelated
images are named too.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from smallsight.data.images import Encoded, Source

_EXTENSION = r"(?:jpe?g|png|bmp|tiff?|webp)"
_COPY = r"(?:copy|kopie|copie|copia|cópia|kopia|копия|副本|コピー|복사본)"
_AUGMENTATION = (
    r"(?:aug|augment(?:ed|ation)?|rot|rotated?|rotation|[hv]?flip(?:ped)?(?:[_-]?(?:lr|ud|tb|h|v))?"
    r"|mirror(?:ed)?|crop(?:ped)?|zoom(?:ed)?|shift(?:ed)?|shear(?:ed)?|resized?|scaled"
    r"|blur(?:red)?|nois[ey]|bright(?:er|ness)?|darker|contrast|gamma|edited|\d+deg)"
)
ROBOFLOW = re.compile(rf"(.+?)(?:_{_EXTENSION})?\.rf\.[0-9a-f]{{8,}}")
AUGMENTOR = re.compile(rf".+?_original_(.+)\.{_EXTENSION}_[0-9a-f-]{{36}}")
FILE_MANAGER_SUFFIX = re.compile(rf"(.+?)(?: - | \(|[ _-]){_COPY} ?\(?\d*\)?")
FILE_MANAGER_PREFIX = re.compile(r"copy (?:\(\d+\) )?of (.+)")
AUGMENTED = re.compile(rf"(.+?)[ _.-]+{_AUGMENTATION}(?:[ _-]*\d+(?:\.\d+)?)?")
BRACKETED_NUMBER = re.compile(r"(.+?) ?\(\d+\)")

# "x (1)" is how a second download of x is named, and also how a bulk rename numbers unrelated
# images. A higher limit joins more copies, and more short runs of unrelated images.
MOST_DOWNLOADS = 4


class FileName(NamedTuple):
    """A folder, and a name in it without its extension, in lower case."""

    folder: str
    stem: str


def file_names(sources: Sequence[Source] | None, count: int) -> list[FileName | None]:
    """The file name of each of ``count`` images, with None for an array or without sources."""
    return [None] * count if sources is None else [_file_name(source) for source in sources]


def _file_name(source: Source) -> FileName | None:
    if isinstance(source, Encoded):
        source = source.name
    if not isinstance(source, str | os.PathLike):
        return None
    folder, name = os.path.split(os.fspath(source))
    return FileName(folder, name.rsplit(".", 1)[0].lower())


def original_names(names: Sequence[FileName | None]) -> list[FileName | None]:
    """The name of the file that each file was made from.

    Parameters
    ----------
    names
        The names of all the images, with None where there is no file.

    Returns
    -------
    list
        One name for each, which is its own unless the name marks a copy.

    Examples
    --------
    >>> stems = ["leaf", "leaf - copy (2)", "leaf_rot90", "leaf_2"]
    >>> [name.stem for name in original_names([FileName("good", stem) for stem in stems])]
    ['leaf', 'leaf', 'leaf', 'leaf_2']
    """
    present = set(names)
    originals = [name and _without_marks(name, present) for name in names]
    downloads = {name: _without_bracket(name) for name in set(originals) if name}
    family_sizes = Counter(downloads.values())
    for name, first in downloads.items():
        if first not in downloads or family_sizes[first] > MOST_DOWNLOADS:
            downloads[name] = name
    return [name and downloads[name] for name in originals]


def _without_marks(name: FileName, present: set[FileName | None]) -> FileName:
    """Strip marks one at a time, since a copy can be copied again."""
    for pattern in (ROBOFLOW, AUGMENTOR, FILE_MANAGER_SUFFIX, FILE_MANAGER_PREFIX, AUGMENTED):
        match = pattern.fullmatch(name.stem)
        if match is None:
            continue
        original = _without_marks(FileName(name.folder, match[1]), present)
        # In "scratch_aug_17" the number tells the images apart, and "scratch" is their class.
        names_one_image = original in present or any(map(str.isdigit, original.stem))
        if pattern is not AUGMENTED or names_one_image:
            return original
    return name


def _without_bracket(name: FileName) -> FileName:
    match = BRACKETED_NUMBER.fullmatch(name.stem)
    return FileName(name.folder, match[1]) if match else name
