"""Mistakes in labels that any layout can hold."""

import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Hashable
from pathlib import Path

from smallsight.data.dataset import Dataset
from smallsight.data.labels import find_slip
from smallsight.errors import InputError
from smallsight.outputs import file_identity

log = logging.getLogger(__name__)

PROBE_BYTES = 4096  # from the middle of a file: enough to tell most files of one size apart


def check_labels(data: Dataset) -> None:
    """Refuse classes that differ only as ``good`` and ``Good`` do, and a file in two classes."""
    if slip := find_slip(data.labels):
        first, second = (data.paths[data.labels.index(label)] for label in slip)
        raise InputError(
            f"are {slip[0]!r} and {slip[1]!r} one class, as for {first} and {second}? "
            "Spell them alike, or clearly apart"
        )
    copies = _copies_with_different_labels(data)
    for indices in copies:
        _refuse_one_file_in_two_classes(data, indices)
    if copies:
        # Under different names they may be two real frames, such as black ones.
        examples = {data.labels[index]: data.paths[index] for index in copies[0]}
        message = "%d image(s) have exact copies with another label, such as %s and %s"
        log.warning(message, len(copies), *list(examples.values())[:2])


def _refuse_one_file_in_two_classes(data: Dataset, copies: list[int]) -> None:
    """Copies are surely one image where they have one name, or one is a link to the other."""
    first_with: dict[Hashable, int] = {}
    for index in copies:
        path, label = data.paths[index], data.labels[index]
        for mark in (Path(path).name, file_identity(path)):
            first = first_with.setdefault(mark, index)
            if data.labels[first] != label:
                raise InputError(
                    f"one image is labelled both {data.labels[first]!r} and {label!r}: "
                    f"{data.paths[first]} and {path}; remove the wrong one"
                )


def _copies_with_different_labels(data: Dataset) -> list[list[int]]:
    """Sets of files with equal bytes. Each test is dearer than the last, and sees fewer files."""
    suspects = [list(range(len(data)))] if len(set(data.labels)) > 1 else []
    tests: list[Callable[[str], Hashable]] = [os.path.getsize, _middle, _digest]
    for test in tests:
        alike = defaultdict[tuple[int, Hashable], list[int]](list)
        for number, indices in enumerate(suspects):
            for index in indices:
                try:
                    if result := test(data.paths[index]):
                        alike[number, result].append(index)
                except OSError, ValueError:
                    continue  # it is named when it is read
        suspects = [each for each in alike.values() if len({data.labels[i] for i in each}) > 1]
    return suspects


def _middle(path: str) -> bytes:
    with Path(path).open("rb", buffering=0) as file:
        file.seek(file.seek(0, os.SEEK_END) // 2)
        return hashlib.sha256(file.read(PROBE_BYTES)).digest()


def _digest(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
