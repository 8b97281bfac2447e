"""The budgeted search for minimal patches, beside scoring every patch.

    python benchmarks/searching.py MODEL IMAGES... [--size PIXELS] [--count N] [--budget CALLS]

By the default rule the answer is settled at the first size that has no recognized patch, so the
reference scores every patch down to there. Scoring the whole grid would give the same size.
"""

import argparse
import sys
import zlib
from dataclasses import replace

import numpy as np
from timing import row

import smallsight as ss
from smallsight.adapters.opening import open_model
from smallsight.adapters.ours import as_whole
from smallsight.adapters.scores import ScoreReader
from smallsight.adapters.whole_image import WholeImageModel
from smallsight.data.folders import find_images
from smallsight.patches.crops import Crop, CropEvaluator
from smallsight.patches.search import grid

MOST_CALLS = 6000  # an image whose reference takes more is left out


def remembering(model: WholeImageModel) -> WholeImageModel:
    """So that the search's calls, which the reference has mostly made, cost no time again."""
    known: dict[tuple, np.ndarray] = {}

    def run(crops: list[np.ndarray]) -> np.ndarray:
        keys = [(crop.shape, zlib.crc32(crop.tobytes())) for crop in crops]
        if new := {key: crop for key, crop in zip(keys, crops, strict=True) if key not in known}:
            known.update(zip(new, model(list(new.values())), strict=True))
        return np.stack([known[key] for key in keys])

    return replace(model, run=run, fixed_batch=None, reader=ScoreReader(stated="logits"))


def exhaustive(model: WholeImageModel, image: np.ndarray, budget: int) -> tuple[int | None, int]:
    evaluator, size = CropEvaluator(model, model.read(image), None, 0.5, budget), None
    for level in grid(*image.shape[:2])[::-1]:
        if evaluator.calls + level.scores.size > MOST_CALLS:
            return None, evaluator.calls
        crops = [Crop(*level.place(*cell)) for cell in np.ndindex(level.scores.shape[:2])]
        if not any(answer.is_evidence for answer in evaluator.ask(crops)):
            break
        size = level.size
    return size, evaluator.calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("images", nargs="+")
    parser.add_argument("--size", type=int)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--budget", type=int, default=120)
    options = parser.parse_args()
    opened, paths = (
        as_whole(open_model(options.model, size=options.size)),
        find_images(options.images),
    )
    results = []
    for path in np.random.default_rng(0).permutation(paths)[: options.count]:
        model, image = remembering(opened), ss.read_image(path)
        size, calls = exhaustive(model, image, options.budget)
        if size is not None:
            found = ss.explain(model, image, budget=options.budget)
            sizes = [level.size for level in grid(*image.shape[:2])]
            steps = sizes.index(found.mrp_size) - sizes.index(size)
            print(path, size, found.mrp_size, calls, file=sys.stderr, flush=True)
            results.append(
                (steps == 0, steps <= 1, found.proven, found.calls, calls, found.patches)
            )
    same, near, proven, *calls = np.mean(results, axis=0)
    row("Images", "Same size", "Same or next", "Proven", "Calls", "Reference's", "Grid")
    row(len(results), *(f"{x:.0%}" for x in (same, near, proven)), *(f"{x:,.0f}" for x in calls))


if __name__ == "__main__":
    main()
