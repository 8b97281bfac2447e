"""The work of the ``fractal`` command: a row for each image, and its feature and map files."""

import argparse
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smallsight.cli.tables import csv_line, path_cell, print_csv
from smallsight.cli.terminal import Skipped
from smallsight.cluster import run_job
from smallsight.data.folders import find_images
from smallsight.data.images import OnError, Source, map_images
from smallsight.errors import InputError, require_whole
from smallsight.fractal.dimension import fractal_dimension
from smallsight.fractal.lacunarity import lacunarity
from smallsight.fractal.pooled import pooled_features
from smallsight.fractal.zfrac import dimension_maps, zfrac
from smallsight.outputs import check_outputs, make_folder, replacing, write_bytes
from smallsight.pixels import Array
from smallsight.plots.pictures import dimension_picture, encode


class Measured(NamedTuple):
    dimension: float
    lacunarity: float
    shape: tuple[int, ...]
    features: Array | None
    picture: bytes | None


def measure_all(options: argparse.Namespace, skipped: Skipped) -> None:
    require_whole("--box", options.box, 1)
    if options.features and options.features.suffix.lower() not in (".npz", ".csv"):
        raise InputError(f"--features must end in .npz or .csv; got {options.features}")
    if options.pooled and not options.features:
        raise InputError("--pooled chooses what --features writes; add --features FILE")
    paths = find_images(options.images)
    check_outputs([options.features], paths)
    maps = _map_files(options.map, paths) if options.map else []
    features: dict[int, Array] = {}
    shapes: set[tuple[int, ...]] = set()

    def rows() -> Iterator[tuple[str, ...]]:
        for index, result in run_job(partial(_job, options), paths, skipped, options.scheduler):
            if result.features is not None:
                features[index] = result.features
                shapes.add(result.shape)
                if len(shapes) > 1 and not options.pooled:
                    raise InputError(
                        f"{paths[index]} differs in size from the images before it, so their "
                        "ZFrac vectors do not line up; add --pooled for features of one length"
                    )
            if result.picture is not None:
                make_folder(maps[index].parent)
                write_bytes(maps[index], result.picture)
            yield path_cell(paths[index]), f"{result.dimension:.4f}", f"{result.lacunarity:.4f}"

    print_csv(("path", "dimension", "lacunarity"), rows())
    if features:
        _write_features(options.features, [paths[i] for i in features], list(features.values()))


def _job(
    options: argparse.Namespace, images: Sequence[Source], on_error: OnError | None
) -> Iterator[tuple[int, Measured]]:
    return map_images(partial(_measure, options), images, "Measuring", on_error)


def _measure(options: argparse.Namespace, image: Array) -> Measured:
    dimension = fractal_dimension(image, options.method, options.foreground)
    gaps = lacunarity(image, options.box, options.foreground)
    features = picture = None
    if options.features:
        features = pooled_features(image) if options.pooled else zfrac(image)
    if options.map:
        dimensions = dimension_maps(image, [options.window])[options.window]
        picture = encode(dimension_picture(dimensions, options.window, *image.shape[:2]))
    return Measured(dimension, gaps, image.shape[:2], features, picture)


def _map_files(folder: Path, paths: list[str]) -> list[Path]:
    """The images' own tree and full names, so that no two maps collide."""
    make_folder(folder)
    sources = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links are kept)
    root = os.path.commonpath([source.parent for source in sources])
    return [folder / f"{source.relative_to(root)}.map.png" for source in sources]


def _write_features(target: Path, paths: list[str], rows: list[Array]) -> None:
    with replacing(target) as file:
        if target.suffix.lower() == ".npz":
            np.savez(file, paths=np.array(paths), features=np.stack(rows))
            return
        file.write(csv_line(["path", *(f"f{i}" for i in range(len(rows[0])))]).encode())
        numbers = ",%.7g" * len(rows[0]) + "\n"
        for path, row in zip(paths, rows, strict=True):
            line = csv_line([path_cell(path)])[:-1] + numbers % tuple(row.tolist())
            file.write(line.encode(errors="surrogateescape"))
