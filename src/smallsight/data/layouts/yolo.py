"""YOLO data sets, as Ultralytics reads them and as Roboflow and labelling tools export them.

Each image has a text file with a line for each object: its class number, and then either the
centre and size of a box or the corners of a polygon, as fractions of the image's sides.
"""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from smallsight.data.annotations import Annotation
from smallsight.data.folders import images_below, visible_entries
from smallsight.data.labels import clean_name
from smallsight.data.layouts.parts import Part, Split, annotated_dataset, split_of
from smallsight.data.layouts.tables import count_found, locate
from smallsight.data.text_files import read_text
from smallsight.errors import InputError

log = logging.getLogger(__name__)

YAML_SUFFIXES = (".yaml", ".yml")
NAME_FILES = ("classes.txt", "labels/classes.txt", "obj.names", "classes.names", "_darknet.labels")
LABEL_LINE = re.compile(rb"\s*\d+([ \t]+[01](\.\d+)?(e-\d+)?){4}(\s|$)")
OVERSHOOT = 0.5  # how far a box may reach out of its image; coordinates beyond that are pixels


def find_yaml(folder: Path) -> Path | None:
    """The file in ``folder`` that describes a YOLO data set, or None."""
    files = [Path(entry) for entry in visible_entries(folder)]
    files = [file for file in files if file.suffix.lower() in YAML_SUFFIXES and file.is_file()]
    if folder / "data.yaml" in files:
        return folder / "data.yaml"
    found = [file for file in files if b"names:" in file.read_bytes()]
    if len(found) > 1:
        raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}; name one")
    return found[0] if found else None


def read_yolo(description: Path) -> list[Part]:
    """Read the splits that a ``data.yaml`` lists."""
    settings = _read_yaml(description)
    names = _class_names(description, settings)
    parts: list[Part] = []
    seen: set[Path] = set()
    for key, entries in settings.items():
        if (split := split_of(key)) is None or entries in ("", "null", "~"):
            continue
        for entry in entries if isinstance(entries, list) else [entries]:
            place = _find_entry(description, settings, entry)
            if place is None and split == "train":
                raise InputError(f"{description}: cannot find {entry!r}; correct its {key!r} line")
            if place is None:  # Roboflow lists all three splits, even those that it leaves empty
                log.warning("%s: cannot find %r, so it is left out", description, entry)
            elif place.resolve() in seen:
                log.warning("%s names %s twice; it is used once", description, place)
            else:
                seen.add(place.resolve())
                images = images_below(place) if place.is_dir() else _listed(description, place)
                files = [description] if place.is_dir() else [description, place]
                parts.append(
                    _read_part(place, split, images, names, files, "kpt_shape" in settings)
                )
    if not any(len(part.data) for part in parts):
        raise InputError(f"{description} lists no images; its 'train' line must name their folder")
    if not any(label_file(path).is_file() for part in parts for path in part.data.paths):
        example = next(path for part in parts for path in part.data.paths)
        raise InputError(f"{description}: no image has a label file, such as {label_file(example)}")
    return [part for part in parts if len(part.data)]


def has_label_files(images: Sequence[str]) -> bool:
    """Whether YOLO's text files go with these images, though there is no ``data.yaml``."""
    one_of_each_folder = {os.path.split(path)[0]: path for path in images}.values()
    for image in one_of_each_folder:
        files = filter(Path.is_file, label_file(image).parent.glob("[!.]*.txt"))
        if any(LABEL_LINE.match(file.read_bytes()) for file in files):
            return True
    return False


def read_yolo_folder(root: Path, images: Sequence[str]) -> list[Part]:
    """Read a set without a ``data.yaml``. The names of its folders give the splits."""
    places = (root, label_file(images[0]).parent)
    name_files = [
        place / name for place in places for name in NAME_FILES if (place / name).exists()
    ]
    names = None
    if name_files:
        names = dict(enumerate(map(clean_name, read_text(name_files[0]).splitlines())))
    else:
        log.warning("%s has no data.yaml or classes.txt, so its classes go by number", root)
    by_split = defaultdict[Split | None, list[str]](list)
    for path in images:
        folders = Path(path).parts[len(root.parts) : -1]
        by_split[next(filter(None, map(split_of, folders)), None)].append(path)
    return [
        _read_part(Path(paths[0]).parent, split, paths, names, name_files[:1], False)
        for split, paths in by_split.items()
    ]


def label_file(image: str) -> Path:
    """An image's text file: in ``labels`` in place of the last ``images``, or else beside it."""
    beside = Path(image).absolute().with_suffix(".txt")
    parts = beside.parts
    for place in reversed(range(len(parts) - 1)):
        if parts[place].lower() == "images":
            labels = Path(*parts[:place], "Labels" if parts[place] == "Images" else "labels")
            if labels.is_dir():
                return labels.joinpath(*parts[place + 1 :])
    return beside


def _read_yaml(description: Path) -> dict[str, Any]:
    import yaml

    try:
        # This loader keeps every value as text, so that classes called "no" or "01" stay so.
        settings = yaml.load(read_text(description), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).split())
        raise InputError(f"{description} is not well-formed YAML: {reason}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{description} is not a YOLO data.yaml, with 'train' and 'names' lines")
    # The training split comes first, so that it keeps a folder that is named twice.
    return dict(sorted(settings.items(), key=lambda item: split_of(item[0]) != "train"))


def _class_names(description: Path, settings: dict[str, Any]) -> dict[int, str] | None:
    names = settings.get("names")
    if names is None and "nc" in settings:
        return None
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not all(
        number.isdecimal() and isinstance(name, str) for number, name in names.items()
    ):
        raise InputError(f"{description} needs a 'names' line that lists the classes")
    return {int(number): clean_name(name) for number, name in names.items()}


def _find_entry(description: Path, settings: dict[str, Any], entry: object) -> Path | None:
    """The folder, or the list of images, that a split's line means."""
    if not isinstance(entry, str) or not isinstance(settings.get("path", ""), str):
        raise InputError(f"{description}: 'path', 'train', 'val' and 'test' must give paths")
    here = description.parent
    written = Path(entry.replace("\\", "/"))
    root = Path(settings.get("path", "").replace("\\", "/"))
    candidates = [
        here / root / written,
        here / written,
        root / written,
        here / ".." / root / written,
    ]
    if written.parts[:1] == ("..",):  # Roboflow's ../train/images lies beside the file
        candidates.insert(0, here.joinpath(*written.parts[1:]))
    # A set that has been moved keeps the end of its paths, such as train/images.
    whole = (root / written).parts
    tails = (whole[start:] for start in range(1, len(whole)))
    candidates += [
        here.joinpath(*tail) for tail in tails if any(split_of(Path(p).stem) for p in tail)
    ]
    return next(filter(os.path.exists, candidates), None)


def _listed(description: Path, listing: Path) -> list[str]:
    """The images that a text file lists, one a line."""
    lines = [line.strip() for line in read_text(listing).splitlines() if line.strip()]
    bases = (listing.parent, description.parent, description.parent / "..", Path())
    base = max(bases, key=lambda base: count_found(base, lines[:100]))
    if lines and not count_found(base, lines):
        raise InputError(f"{listing}: none of its images exists, such as {lines[0]}")
    return [locate(base, line) for line in lines]


def _read_part(
    place: Path,
    split: Split | None,
    images: list[str],
    names: dict[int, str] | None,
    files: Sequence[Path],
    has_keypoints: bool,
) -> Part:
    wanted = [label_file(image) for image in images]
    found = set(filter(os.path.isfile, wanted))
    annotations = [
        _read_labels(file, names, has_keypoints) if file in found else [] for file in wanted
    ]
    if images and not found:
        log.warning("%s: no image has a label file, so all are taken as good", place)
    _note_orphans(wanted)
    data = annotated_dataset(images, annotations, map(str, [*files, *sorted(found)]))
    return Part(str(place), split, data)


def _note_orphans(wanted: list[Path]) -> None:
    """A label file without an image may belong to one that was renamed, and now counts as good."""
    folders = {file.parent for file in wanted if "labels" in file.parts}
    present = {file for folder in folders for file in folder.glob("[!.]*.txt")}
    orphans = [file for file in present.difference(wanted) if file.name != "classes.txt"]
    if orphans:
        log.warning(
            "left out %d label file(s) with no image, such as %s", len(orphans), min(orphans)
        )


def _read_labels(file: Path, names: dict[int, str] | None, has_keypoints: bool) -> list[Annotation]:
    annotations = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if values := line.split():
            try:
                annotations.append(_read_line(values[:5] if has_keypoints else values, names))
            except InputError as error:
                raise InputError(f"{file}, line {number}: {error}") from error
    return annotations


def _read_line(values: list[str], names: dict[int, str] | None) -> Annotation:
    expected = "expected a class number, and then a box's centre and size or a polygon's corners"
    try:
        kind, *numbers = map(float, values)
    except ValueError as error:
        raise InputError(expected) from error
    if len(numbers) % 2:
        numbers.pop()  # a detector's confidence
    if len(numbers) < 4 or not kind.is_integer() or kind < 0:
        raise InputError(expected)
    if not all(-OVERSHOOT <= number <= 1 + OVERSHOOT for number in numbers):
        raise InputError("coordinates must be fractions of the image's sides, from 0 to 1")
    label = str(int(kind)) if names is None else names.get(int(kind))
    if not label:
        raise InputError(f"class {int(kind)} has no name; add it to the list of names")
    if len(numbers) > 4:
        return Annotation.from_polygons(label, [tuple(numbers)], relative=True)
    x, y, width, height = numbers
    return Annotation(label, (x - width / 2, y - height / 2, width, height), relative=True)
