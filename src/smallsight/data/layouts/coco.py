"""COCO data sets: a JSON file for each split, which lists images, categories and annotations."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from smallsight.data.annotations import Annotation
from smallsight.data.folders import visible_entries
from smallsight.data.labels import clean_name
from smallsight.data.layouts.parts import IMAGE_FOLDERS, Part, Split, annotated_dataset, split_of
from smallsight.data.layouts.tables import SAMPLES, count_found, locate
from smallsight.errors import InputError

KEYS = ("images", "annotations", "categories")
OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
ANNOTATION_FOLDERS = ("annotations", "annotation", "labels")


def find_coco_files(root: Path, images: Sequence[str]) -> list[Path]:
    """The COCO files in ``root``, in its splits' folders and in their ``annotations`` folders."""
    places = [root, *(folder for folder in _folders(root) if split_of(folder.name))]
    for place in list(places):
        places += [
            each
            for each in _folders(place)
            if each.name.lower() in (*ANNOTATION_FOLDERS, *IMAGE_FOLDERS)
        ]
    names = (entry for place in places for entry in visible_entries(place))
    files = [Path(entry) for entry in names if entry.name.lower().endswith(".json")]
    stems = {Path(path).stem for path in images} if files else set()
    return [
        file
        for file in files
        if file.stem not in stems and not file.name.startswith(OTHER_TASKS) and _is_coco(file)
    ]


def read_coco_folder(root: Path, files: Sequence[Path]) -> list[Part]:
    """Read the COCO ``files`` of a folder, each as the split that its name or folder gives."""
    parts = [
        replace(read_coco(file), split=_split_of_file(file.relative_to(root))) for file in files
    ]
    if any(part.split for part in parts):  # a file for the whole set may lie beside its splits
        listed = {path for part in parts if part.split for path in part.data.paths}
        parts = [part for part in parts if part.split or not listed.issuperset(part.data.paths)]
    owners: dict[tuple[Split | None, str], Part] = {}
    for part in parts:
        for path in part.data.paths:
            if (owner := owners.setdefault((part.split, path), part)) is not part:
                raise InputError(f"{owner.name} and {part.name} both annotate {path}; name one")
    return parts


def read_coco(file: Path) -> Part:
    """Read one COCO file. A run-length mask counts as its box."""
    try:
        content = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not well-formed JSON: {error}") from error
    if not isinstance(content, dict) or not all(isinstance(content.get(key), list) for key in KEYS):
        raise InputError(f"{file} is not a COCO file, with images, annotations and categories")
    try:
        names = [str(image["file_name"]) for image in content["images"]]
        annotations = _read_annotations(content)
    except KeyError as error:
        raise InputError(f"{file}: an entry has no {error}; export the set again") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{file} is not a well-formed COCO file: {error}") from error
    paths = _find_images(file, names) if names else []
    return Part(str(file), None, annotated_dataset(paths, annotations, [str(file)]))


def _folders(root: Path) -> list[Path]:
    return [Path(entry) for entry in visible_entries(root) if entry.is_dir()]


def _is_coco(file: Path) -> bool:
    """Judged without parsing, so that a file that is cut off is named and not passed over."""
    content = file.read_bytes() if file.is_file() else b""
    return b'"images"' in content and (b'"file_name"' in content or b'"category_id"' in content)


def _split_of_file(file: Path) -> Split | None:
    names = [*re.split(r"[\W_]+", file.stem), *reversed(file.parts[:-1])]
    return next(filter(None, map(split_of, names)), None)


def _read_annotations(content: dict[str, Any]) -> list[list[Annotation]]:
    """The annotations of each image. Categories that none has, as Roboflow's first, drop out."""
    labels = {str(each["id"]): clean_name(str(each["name"])) for each in content["categories"]}
    images = {str(image["id"]): image for image in content["images"]}
    if len(images) < len(content["images"]):
        raise ValueError("two images have one id")
    found: dict[str, list[Annotation]] = {key: [] for key in images}
    for entry in content["annotations"]:
        key, category = str(entry["image_id"]), str(entry["category_id"])
        if key not in images:
            raise ValueError(f"an annotation is of image {key}, which is not listed")
        if not labels.get(category):
            raise ValueError(f"an annotation is of category {category}, which has no name")
        height, width = (int(images[key].get(side) or 0) for side in ("height", "width"))
        shape = (height, width) if min(height, width) > 0 else None
        found[key].append(_read_outline(entry, labels[category], shape))
    return list(found.values())


def _read_outline(entry: dict[str, Any], label: str, shape: tuple[int, int] | None) -> Annotation:
    pieces = entry.get("segmentation")
    if not isinstance(pieces, list):
        pieces = []
    elif pieces and not isinstance(pieces[0], list):  # one polygon, without the outer list
        pieces = [pieces]
    polygons = [_numbers(piece) for piece in pieces if len(piece) >= 6 and len(piece) % 2 == 0]
    if polygons:
        return Annotation.from_polygons(label, polygons, image_shape=shape)
    if len(entry["bbox"]) < 4:
        raise ValueError(f"an annotation of image {entry['image_id']} has no box or polygon")
    left, top, width, height = _numbers(entry["bbox"][:4])
    box = (min(left, left + width), min(top, top + height), abs(width), abs(height))
    return Annotation(label, box, image_shape=shape)


def _numbers(values: list[Any]) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    if not all(map(math.isfinite, numbers)):
        raise ValueError("a coordinate is not a number")
    return numbers


def _find_images(file: Path, names: list[str]) -> list[str]:
    """COCO does not say where the images are, so the usual folders are tried."""
    folders = _image_folders(file)
    # Some tools write the path that the image had on their server.
    bare_names = [name.replace("\\", "/").rpartition("/")[2] for name in names]
    for written in (names, bare_names):
        sample = written[:: max(len(written) // SAMPLES, 1)]
        counts = [count_found(folder, sample) for folder in folders]
        if max(counts) > 0:
            folder = folders[counts.index(max(counts))]
            return [locate(folder, name) for name in written]
    raise InputError(
        f"{file}: none of its images exists, such as {names[0]!r}; "
        "put them beside it, or in a folder called images"
    )


def _image_folders(file: Path) -> list[Path]:
    """The likeliest first, since the images of two splits may have the same names."""
    here = file.parent
    in_own_folder = here.resolve().name.lower() in ANNOTATION_FOLDERS
    root = (here.parent if here.name else here / "..") if in_own_folder else here
    tops = [
        root,
        *(each for each in _folders(root) if each.name.lower() in (*IMAGE_FOLDERS, "data")),
    ]
    below = [folder for top in tops for folder in _folders(top)]
    split = _split_of_file(Path(file.name))
    named = [folder for folder in below if file.stem.endswith(folder.name)]
    of_split = [folder for folder in below if split and split_of(folder.name) == split]
    folders = [place for folder in named + of_split for place in (folder, folder / "images")]
    others = [folder for folder in below if not (split and split_of(folder.name))]
    return list(dict.fromkeys([*folders, here, *tops, *others]))
