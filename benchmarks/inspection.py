"""The accuracy of ``train`` with no options, from good parts alone to all the labels.

    python benchmarks/inspection.py FOLDER... [--seeds N...] [--cases NAME...] [--known KIND...]

Each folder holds train.csv, test.csv and all.csv. The frozen network's tokens are computed once for
each image and then reused, which changes no result. ``inspection_speed.py`` has the times.
"""

import argparse
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from timing import row

import smallsight as ss
from smallsight.backbones.dinov2 import DinoBackbone
from smallsight.data.dataset import Dataset
from smallsight.data.labels import is_normal_name
from smallsight.data.layouts import read_test_data
from smallsight.workflows.results import Evaluation

CASES = ("good", "20 good", "5 defects", "some kinds", "all", "folds")


def reuse_tokens() -> dict:
    run, known = DinoBackbone._run, {}

    def cached(backbone: DinoBackbone, images: np.ndarray) -> np.ndarray:
        key = images.shape, zlib.crc32(images.data), zlib.adler32(images.data)
        if key not in known:
            known[key] = run(backbone, images).astype(np.int8)
        return known[key].astype(np.float32)

    DinoBackbone._run = cached
    return known


def cases(
    folder: Path, seed: int, kinds: list[str]
) -> Iterator[tuple[str, Dataset, Dataset | None]]:
    """The name, the training images and the test images of each case that suits the set."""
    train, test = (read_test_data(folder / f"{name}.csv") for name in ("train", "test"))
    random, is_good = np.random.default_rng(seed), np.array(list(map(is_normal_name, train.labels)))
    good, defects = np.flatnonzero(is_good), np.flatnonzero(~is_good)
    if len(good):
        yield "good", train.take(good), test
        yield "20 good", train.take(random.permutation(good)[:20]), test
        yield "5 defects", train.take([*good, *random.permutation(defects)[:5]]), test
    if set(kinds) <= set(train.labels):
        shown = is_good | np.isin(train.labels, kinds)
        others = ~np.isin(test.labels, kinds)
        yield "some kinds", train.take(np.flatnonzero(shown)), test.take(np.flatnonzero(others))
    yield "all", train, test
    yield "folds", read_test_data(folder / "all.csv"), None


def figures(scored: Evaluation) -> list[float]:
    """Of the unknown images, only those of a class that training saw are counted."""
    result, is_ordinary = scored.as_dict(), np.isin(scored.data.labels, scored.model.classes_)
    boxes = result["localization"] or {}
    rates = [result.get(name, {}).get("rate") for name in ("miss_rate", "false_reject_rate")]
    unknown = np.mean([each.label == "unknown" for each in scored.predictions], where=is_ordinary)
    values = [result["defect_auroc"], result["accuracy"], *rates, unknown]
    return np.array([*values, boxes.get("on_defect"), boxes.get("median_area")], float).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--known", nargs="+", default=["blowhole", "crack"], metavar="KIND")
    options, tokens = parser.parse_args(), reuse_tokens()
    names = ("Accuracy", "Missed", "Rejected", "Unknown", "Box on mask", "Box area")
    row("Set", "Training images", "Defect AUROC", "By seed", *names)
    for folder in options.folders:
        tokens.clear()
        results: dict[str, list[list[float]]] = {}
        for seed in options.seeds:
            for name, train, test in cases(folder, seed, options.known):
                if name in options.cases:
                    result = ss.train(train, test=test, seed=seed)
                    results.setdefault(name, []).append(figures(result))
        for name, table in results.items():
            auroc, *shares = np.mean(table, axis=0)
            by_seed = ", ".join(f"{each[0]:.3f}" for each in table)
            row(folder.name, name, f"{auroc:.3f}", by_seed, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main()
