"""Joining several sources, of which the later ones correct the earlier."""

import logging
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from smallsight.data.dataset import Dataset
from smallsight.data.labels import GOOD, clean_name, is_normal_name
from smallsight.data.layouts.parts import Part
from smallsight.errors import InputError
from smallsight.outputs import file_identity

log = logging.getLogger(__name__)

DEFECT_NAMES = re.compile(
    "bad|ng|nok|nio|notok|notgood|defects?|defective|rejects?|rejected|fail(ed)?|faulty|abnormal"
    "|anomaly|anomalies|anomalous|damaged|broken|scrap"
)


def name_good_parts(sources: Sequence[list[Part]], normal: str | None) -> list[list[Part]]:
    """Give a label to the images that came without one.

    It is ``normal``, or else the name that the other images have for good parts, or else "good".
    A plain folder that is named after one of the other images' classes joins that class.
    """
    parts = [part for source in sources for part in source]
    classes = {label for part in parts for label in part.data.labels if label}
    usual = [label for label in classes if is_normal_name(label)]
    good = normal or (usual[0] if len(usual) == 1 else GOOD)
    folders = [_folder_name(part) for part in parts if part.plain]

    def named(part: Part) -> Part:
        label = good
        if part.plain:
            label = _label_of_plain_folder(part, good, classes, folders)
            message = "%s has no class folders, so its %d image(s) are taken as %r"
            log.warning(message, part.name, len(part.data), label)
        labels = [stated or label for stated in part.data.labels]
        return replace(part, data=replace(part.data, labels=labels))

    return [[named(part) for part in source] for source in sources]


def _folder_name(part: Part) -> str:
    return clean_name(Path(part.name).resolve().name)


def _label_of_plain_folder(part: Part, good: str, classes: set[str], folders: list[str]) -> str:
    name = _folder_name(part)
    if name in classes or name == good:
        return name
    says_defect = DEFECT_NAMES.fullmatch(re.sub(r"[\W_\d]", "", name.lower()))
    says_good = any(map(is_normal_name, [name, *re.split(r"[\W_]+", name)]))
    # In "train photos/*", the folder beside "good" holds something else.
    if says_defect or (not says_good and any(map(is_normal_name, folders))):
        raise InputError(
            f"{part.name} has no class folders, so it would be taken as good parts, which its "
            "name puts in doubt; name the folder above it, which has a folder for each class"
        )
    return good


def apply_corrections(sources: Sequence[list[Part]]) -> list[list[Part]]:
    """The sources without the files that an earlier one holds, whose labels they correct.

    The earlier source keeps the file on its side of the split, with its group, mask and boxes.
    A plain folder states no labels, so it corrects none.
    """
    if len(sources) == 1:
        return list(sources)
    holders = defaultdict[Hashable, list[tuple[Dataset, int]]](list)
    merged = []
    for source in sources:
        parts = [_correct_and_drop(part, holders) for part in source]
        for part in parts:
            for index, path in enumerate(part.data.paths):
                holders[file_identity(path)].append((part.data, index))
        merged.append(parts)
    return merged


def _correct_and_drop(part: Part, holders: dict[Hashable, list[tuple[Dataset, int]]]) -> Part:
    """Correct the earlier sets in place, and return a copy of ``part`` with its new images."""
    later = part.data
    new, changes = [], 0
    for index, path in enumerate(later.paths):
        earlier = holders.get(file_identity(path))
        if not earlier:
            new.append(index)
            continue
        label = later.labels[index]
        changes += not part.plain and any(data.labels[place] != label for data, place in earlier)
        for data, place in earlier:
            data.groups[place] = data.groups[place] or later.groups[index]
            data.masks[place] = data.masks[place] or later.masks[index]
            data.annotations[place] = data.annotations[place] or later.annotations[index]
            if not part.plain:
                _relabel(data, place, label)
    if len(new) < len(later):
        message = "%s changes the labels of %d of the %d image(s) that an earlier source holds too"
        log.warning(message, part.name, changes, len(later) - len(new))
    return replace(part, data=later.take(new))


def _relabel(data: Dataset, index: int, label: str) -> None:
    """The boxes stay, but the kinds that they had are no longer right answers."""
    if label not in data.accepted_labels(index):
        marks = data.annotations[index]
        data.annotations[index] = tuple(replace(mark, label=label) for mark in marks)
    data.labels[index] = label
