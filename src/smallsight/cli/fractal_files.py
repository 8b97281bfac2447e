"""The work of the ``fractal`` command: a row for each image, and the files that go with it."""

import argparse
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smallsight.cli.tables import csv_line, path_cell, print_csv
from smallsight.cli.terminal import Skipped, say
from smallsight.cluster import run_job
from smallsight.data.folders import find_images
from smallsight.data.images import OnError, Source
from smallsight.data.volumes import map_images_and_volumes
from smallsight.errors import ImageError, InputError
from smallsight.fractal.analysis import Analysis, Settings, analyze, prepare_in_series
from smallsight.fractal.pooled import pooled_features
from smallsight.fractal.specimen import prepare
from smallsight.fractal.zfrac import dimension_maps, zfrac
from smallsight.outputs import check_outputs, make_folder, replacing, write_bytes
from smallsight.pixels import Array
from smallsight.plots.pictures import dimension_picture, encode
from smallsight.plots.previews import preview_picture

COLUMNS = (
    "path",
    "dimension",
    "lacunarity",
    "method",
    "foreground",
    "threshold",
    "low",
    "high",
    "r_squared",
    "smallest_scale",
    "largest_scale",
)
SPECTRUM_COLUMNS = ("d0", "d1", "d2", "spectrum_width")
MOST_PLOTTED = 24  # images whose plots a report shows. Each takes about a third of a second


@dataclass(frozen=True)
class Task:
    """What to do with each image. It travels to a cluster's workers."""

    settings: Settings
    features: str | None
    """``"zfrac"`` or ``"pooled"``."""
    map_window: int | None
    with_preview: bool


class Measured(NamedTuple):
    """What comes back for each image."""

    analysis: Analysis
    guessed_foreground: bool
    shape: tuple[int, ...]
    features: Array | None
    dimension_map: bytes | None
    preview: bytes | None


Results = Iterator[tuple[int, Measured]]


def measure_all(options: argparse.Namespace, skipped: Skipped) -> None:
    """Run the command."""
    task = _read_options(options)
    paths = find_images(options.images)
    check_outputs([options.features, options.report], [*paths, *filter(None, [options.region])])
    maps = _map_files(options.map, paths) if options.map else []
    features: list[Array] = []
    feature_paths: list[str] = []
    shapes: set[tuple[int, ...]] = set()
    reported: list[tuple[str, Analysis]] = []
    previews: list[bytes] = []

    def analyses() -> Iterator[tuple[str, Analysis]]:
        for index, result in _with_one_foreground(task, paths, skipped, options.scheduler):
            if result.features is not None:
                shapes.add(result.shape)
                if len(shapes) > 1 and not options.pooled:
                    raise InputError(
                        f"{paths[index]} differs in size from the images before it, so their "
                        "ZFrac vectors do not line up; add --pooled for features of one length"
                    )
                feature_paths.append(paths[index])
                features.append(result.features)
            if result.dimension_map is not None:
                make_folder(maps[index].parent)
                write_bytes(maps[index], result.dimension_map)
            if result.preview is not None:
                reported.append((paths[index], result.analysis))
                if len(previews) < MOST_PLOTTED:
                    previews.append(result.preview)
            yield paths[index], result.analysis

    _print(analyses(), options.json, options.multifractal)
    if features:
        _write_features(options.features, feature_paths, features)
    if reported:
        from smallsight.report.fractal import write_fractal_report

        write_fractal_report(options.report, reported, previews, skipped.count)
        say(f"wrote the report to {options.report}")


def _read_options(options: argparse.Namespace) -> Task:
    if options.features and options.features.suffix.lower() not in (".npz", ".csv"):
        raise InputError(f"--features must end in .npz or .csv; got {options.features}")
    if options.pooled and not options.features:
        raise InputError("--pooled chooses what --features writes; add --features FILE")
    if options.region and (options.features or options.map):
        raise InputError("--features and --map cover the whole image; run them without --region")
    region = None
    if options.region:
        ((_, region),) = map_images_and_volumes(_as_region, [options.region], "Reading")
    settings = Settings(
        method=options.method,
        foreground=options.foreground,
        threshold=options.threshold,
        region=region,
        scales=options.scales,
        box=options.box,
        with_curve=options.json or options.report is not None,
        with_spectrum=options.multifractal,
    )
    features = ("pooled" if options.pooled else "zfrac") if options.features else None
    return Task(settings, features, options.window if options.map else None, bool(options.report))


def _as_region(mask: Array) -> Array:
    """A region from its picture. In a JPEG, the ripples around the outline are not part of it."""
    specimen = prepare(mask, foreground="light")
    if not specimen.is_set or not specimen.values.any():
        raise ImageError("a region must be white where the images are measured, and else black")
    return specimen.values


def _with_one_foreground(
    task: Task, paths: list[str], skipped: Skipped, scheduler: str | None
) -> Results:
    """Measure the images. The first whose foreground is a guess settles it for the rest."""
    results = run_job(partial(_job, task), paths, skipped, scheduler)
    for index, result in results:
        yield index, result
        if result.guessed_foreground:
            break
    else:
        return
    del results  # which stops the work that was begun on later images

    foreground, done = result.analysis.fit.foreground, index + 1
    other = "dark" if foreground == "light" else "light"
    say(f"note: the {foreground} pixels are the foreground; --foreground {other} takes the others")
    task = replace(task, settings=replace(task.settings, shared_foreground=foreground))
    if done < len(paths):
        for index, result in run_job(partial(_job, task), paths[done:], skipped, scheduler):
            yield done + index, result


def _job(task: Task, images: Sequence[Source], on_error: OnError | None) -> Results:
    return map_images_and_volumes(partial(_measure, task), images, "Measuring", on_error)


def _measure(task: Task, image: Array) -> Measured:
    specimen, guessed = prepare_in_series(image, task.settings)
    if specimen.values.ndim == 3 and (task.features or task.map_window is not None):
        raise ImageError("--features and --map are for images, and this is a volume")
    analysis = analyze(specimen, task.settings)
    features = dimension_map = preview = None
    if task.features:
        features = pooled_features(image) if task.features == "pooled" else zfrac(image)
    if (window := task.map_window) is not None:
        dimensions = dimension_maps(image, [window])[window]
        dimension_map = encode(dimension_picture(dimensions, window, *image.shape[:2]))
    if task.with_preview:
        preview = encode(preview_picture(specimen.values, specimen.region))
    return Measured(analysis, guessed, image.shape[:2], features, dimension_map, preview)


def _print(analyses: Iterable[tuple[str, Analysis]], as_json: bool, multifractal: bool) -> None:
    if as_json:
        for path, analysis in analyses:
            print(json.dumps({"path": path, **analysis.as_dict()}))
    else:
        header = COLUMNS + SPECTRUM_COLUMNS if multifractal else COLUMNS
        print_csv(header, (_row(path, analysis) for path, analysis in analyses))


def _row(path: str, analysis: Analysis) -> list[str]:
    fit, spectrum = analysis.fit, analysis.spectrum
    low, high = fit.interval or (None, None)
    cells = [path_cell(path), _number(fit.dimension), _number(analysis.lacunarity), fit.method]
    cells.append(fit.foreground or "")
    cells.append("" if fit.threshold is None else f"{fit.threshold:.6g}")
    cells += map(_number, (low, high, fit.r_squared))
    cells += map(str, fit.scales or ("", ""))
    if spectrum is not None:
        named = spectrum.dimensions[np.isin(spectrum.q, (0, 1, 2))]
        cells += map(_number, (*named, spectrum.width))
    return cells


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.4f}"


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
