"""The patch paper's study, with its figures beside ours.

    python benchmarks/patch_study.py CIFAR10STAR OUTPUT [RUN...]

Trains the named runs into OUTPUT, and prints tables of all the runs that are there. Without names
it trains them all, except that all-cnn needs a GPU. Finished runs are kept, and an interrupted one
resumes.
"""

import json
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timing import command, row

import smallsight as ss
from smallsight.data.dataset import Dataset
from smallsight.data.layouts import read_training_data
from smallsight.explaining.pyramids import explain_all
from smallsight.model.calibration import fit_calibration
from smallsight.patches.explanation import Criteria, Explanation
from smallsight.patches.study import Study
from smallsight.plots.style import chart_style
from smallsight.report.study import accuracy_chart, drop_chart

SHORT = ["--epochs", "5"]
NEIGHBOURS = [8, 10, 12, 14, 16]  # the sizes around which the maximal drops gather
AS_THE_PAPER = ["--grey", "--recipe", "paper", "--sizes", ",".join(map(str, NEIGHBOURS))]
RUNS = {
    "grey": ["--grey"],
    "grey-short": ["--grey", *SHORT],
    "colour-short": SHORT,
    "winner-short": ["--grey", "--aggregation", "winner", *SHORT],
    "converged": [*AS_THE_PAPER, "--scorer", "one-pass", "--separate"],
    "all-cnn": [*AS_THE_PAPER, "--epochs", "50"],
}


def train(name: str, data: Path, output: Path) -> None:
    files = ["-o", output / f"{name}.safetensors", "--report", output / f"{name}.html"]
    run = command("train", data, "--method", "patch", *RUNS[name], *files, "--json")
    timing = {"minutes": run.seconds / 60, "megabytes": run.megabytes}
    (output / f"{name}.json").write_text(json.dumps(json.loads(run.output) | timing))


def print_results(results: dict[str, dict]) -> None:
    table = defaultdict(list)
    for result in results.values():
        drop, cmircs, count = result["maximal_drop"], result["cmircs"], result["images"]
        at_12 = [each.get("12", np.nan) for each in result["class_accuracy_by_size"].values()]
        figures = {
            "Minutes, MB": f"{result['minutes']:.1f}, {result['megabytes']:.0f}",
            **{
                f"Accuracy at {d} px": result["accuracy_by_size"].get(str(d))
                for d in (32, 24, 16, 12, 8, 4)
            },
            "Weakest class at 12 px": min(at_12),
            "Mean maximal drop": drop["mean"],
            "Mean size at that drop": drop["mean_size"],
            "Drop above 0.5": drop["images_above_half"] / count,
            **{
                f"MRP at the drop, {r}": m["images_at_maximal_drop"] / count
                for r, m in result["mrp"].items()
            },
            **{f"Has an MRP, {r}": m["images_with_one"] / count for r, m in result["mrp"].items()},
            **{f"Median MRP size, {r}": m["median_size"] for r, m in result["mrp"].items()},
            **{
                f"MRP is a smallest cMIRC, {r}": m["images_at_smallest_cmirc"] / count
                for r, m in result["mrp"].items()
            },
            "cMIRCs an image": cmircs["per_image"],
            "Without shifts": cmircs["per_image_without_shifts"],
            "Their mean drop": cmircs["mean_drop"],
        }
        for key, value in figures.items():
            table[key].append(f"{value:.3f}" if isinstance(value, float) else value or "")
    row("", *results)
    for key, values in table.items():
        row(key, *values)


def explanations(model: Path, test: Dataset) -> list[Explanation]:
    found = ss.load(model)
    labels = np.searchsorted(found.classes_, test.labels).tolist()
    return [each for _, each, _ in explain_all(found, test.paths, labels, Criteria())]


def study_of(
    found: list[Explanation], q: float = 0.5, sizes: list[int] | None = None, gains: Any = 1
) -> Study:
    """The study by another ``q``, at fewer sizes, or with each size's scores multiplied.

    Multiplying changes the confidences, and no answer.
    """
    kept = np.searchsorted(found[0].sizes, sizes or found[0].sizes)
    gains, metadata = np.broadcast_to(np.float32(gains), len(kept)), found[0].metadata
    metadata = replace(metadata, false_scores=metadata.false_scores[kept] * gains[:, None])

    def changed(each: Explanation) -> Explanation:
        levels = [each.pyramid[index] for index in kept]
        scaled = [replace(x, scores=x.scores * gain) for x, gain in zip(levels, gains, strict=True)]
        return Explanation(scaled, metadata, Criteria(q), each.index)

    return Study.of(map(changed, found))


def print_drops(studies: dict[str, Study]) -> None:
    at_12 = ("Accuracy at 12 px", "Mean confidence there")
    row("", *at_12, "Mean maximal drop", "Above 0.5", "MRP at the drop", "cMIRC drop")
    for name, study in studies.items():
        summary, count = study.as_dict(), len(study.labels)
        at_drop = (each["images_at_maximal_drop"] / count for each in summary["mrp"].values())
        row(
            name,
            f"{summary['accuracy_by_size']['12']:.1%}",
            f"{study.probabilities[:, study.sizes == 12].max(axis=-1).mean():.1%}",
            f"{summary['maximal_drop']['mean']:.3f}",
            f"{summary['maximal_drop']['images_above_half'] / count:.1%}",
            " / ".join(f"{share:.1%}" for share in at_drop),
            f"{summary['cmircs']['mean_drop']:.3f}",
        )
    print()


def print_by_q(found: list[Explanation]) -> None:
    row("q", "cMIRCs an image", "Without shifts", "Mean drop", "MRP is a smallest cMIRC")
    for q in (0.2, 0.3, 0.4, 0.5, 0.6, 0.7):
        summary = study_of(found, q).as_dict()
        cmircs = summary["cmircs"]
        counts = (f"{cmircs[key]:.1f}" for key in ("per_image", "per_image_without_shifts"))
        shares = (x["images_at_smallest_cmirc"] / len(found) for x in summary["mrp"].values())
        row(q, *counts, f"{cmircs['mean_drop']:.3f}", " / ".join(f"{x:.1%}" for x in shares))
    print()


def calibrating_gains(study: Study) -> list[float]:
    """For each size, the factor on its scores that makes its confidences fit these images."""
    groups = np.arange(len(study.labels))
    by_size = study.best_scores.transpose(1, 0, 2)
    return [fit_calibration([scores], study.labels, groups)[0][0] for scores in by_size]


def print_recipe(model: Path, scored: Dataset, for_calibration: Dataset) -> None:
    """The drops of a model with the paper's recipe, as it is and after calibration."""
    found = explanations(model, scored)
    gains = calibrating_gains(study_of(explanations(model, for_calibration)))
    print(f"{model.stem} is calibrated by the factors {np.round(gains, 2)}")
    print_drops({model.stem: study_of(found), "Calibrated": study_of(found, gains=gains)})
    print_by_q(found)


def print_default(model: Path, scored: Dataset) -> None:
    found = explanations(model, scored)
    studies = {f"Scores times {gain}": study_of(found, gains=gain) for gain in (1, 2, 4)}
    print_drops(studies | {"At the five sizes": study_of(found, sizes=NEIGHBOURS)})
    print_by_q(found)


def draw_aggregations(output: Path, scored: Dataset) -> None:
    pair = {"Category-independent": "grey-short", "Winner-directed": "winner-short"}
    studies = [
        (title, study_of(explanations(output / f"{name}.safetensors", scored)))
        for title, name in pair.items()
    ]
    with chart_style():
        drop_chart(studies).savefig(output / "figure-5.svg")
        accuracy_chart(studies).savefig(output / "figure-7-bottom.svg")


def main() -> None:
    data, output = Path(sys.argv[1]), Path(sys.argv[2])
    affordable = [name for name in RUNS if name != "all-cnn" or torch.cuda.is_available()]
    output.mkdir(parents=True, exist_ok=True)
    saved = {name: output / f"{name}.json" for name in RUNS}
    for name in sys.argv[3:] or affordable:
        if not saved[name].exists():
            train(name, data, output)
    finished = {name: json.loads(path.read_text()) for name, path in saved.items() if path.exists()}
    print_results(finished)
    print()
    _, test = read_training_data(data)
    fifth, other_fifth = (test.take(range(first, len(test), 5)) for first in (0, 1))
    if "grey" in finished:
        print_default(output / "grey.safetensors", fifth)
    for name in sorted({"converged", "all-cnn"} & set(finished)):
        print_recipe(output / f"{name}.safetensors", fifth, other_fifth)
    if {"grey-short", "winner-short"} <= set(finished):
        draw_aggregations(output, fifth)


if __name__ == "__main__":
    main()
