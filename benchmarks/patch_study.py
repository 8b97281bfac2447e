"""The patch paper's study, with its figures beside ours.

    python benchmarks/patch_study.py CIFAR10STAR OUTPUT [RUN...]

Trains the named runs, or all, into OUTPUT, and prints tables of all the runs that are there.
Finished runs are kept, and an interrupted one resumes.
"""

import json
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from timing import command, row

import smallsight as ss
from smallsight.data.dataset import Dataset
from smallsight.data.layouts import read_training_data
from smallsight.explaining.pyramids import explain_all
from smallsight.patches.explanation import Criteria
from smallsight.patches.study import Study
from smallsight.plots.style import chart_style
from smallsight.probability import softmax
from smallsight.report.study import accuracy_chart, drop_chart

SHORT = ["--epochs", "5"]
FEW_SIZES = ["--grey", "--sizes", "10,12,14,16", "--epochs", "8"]
LARGE_SIZES = ["--grey", "--sizes", "30,32", "--epochs", "2"]
RUNS = {
    "grey": ["--grey"],
    "grey-short": ["--grey", *SHORT],
    "colour-short": SHORT,
    "winner-short": ["--grey", "--aggregation", "winner", *SHORT],
    "shared": FEW_SIZES,
    "separate": [*FEW_SIZES, "--separate"],
    "one-pass": LARGE_SIZES,
    "resize": [*LARGE_SIZES, "--scorer", "resize"],
}
SAMPLED = {
    "shared": 3,
    "separate": 3,
    "one-pass": 20,
    "resize": 20,
}  # these use one image in so many


def sample(data: Dataset, step: int, table: Path) -> Path:
    rows = [f"{Path(p).absolute()},{c}" for p, c in zip(data.paths, data.labels, strict=True)]
    table.write_text("\n".join(["path,label", *rows[::step]]))
    return table


def train(name: str, data: Path, output: Path) -> None:
    sources: list[object] = [data]
    if name in SAMPLED:
        parts = zip(read_training_data(data), ("train", "test"), strict=True)
        known, new = (sample(d, SAMPLED[name], output / f"{name}-{n}.csv") for d, n in parts if d)
        sources = [known, "--test", new]
    files = ["-o", output / f"{name}.safetensors", "--report", output / f"{name}.html"]
    run = command("train", *sources, "--method", "patch", *RUNS[name], *files, "--json")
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
                for d in (32, 30, 24, 16, 12, 8, 4)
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
            "cMIRCs an image": cmircs["per_image"],
            "Without shifts": cmircs["per_image_without_shifts"],
            "Their mean drop": cmircs["mean_drop"],
        }
        for key, value in figures.items():
            table[key].append(f"{value:.3f}" if isinstance(value, float) else value or "")
    row("", *results)
    for key, values in table.items():
        row(key, *values)


def study_of(model: Path, test: Dataset, sharpness: float = 1) -> Study:
    """``sharpness`` multiplies all scores: the answers stay, and only the confidence changes."""
    found = ss.load(model)
    patches, *others = found.branches
    head = patches.heads["patch"]
    head = replace(head, slopes=head.slopes * sharpness, offsets=head.offsets * sharpness)
    branches = (replace(patches, heads={"patch": head}), *others)
    found = replace(found, branches=branches, false_scores=found.false_scores * sharpness)
    labels = np.searchsorted(found.classes_, test.labels).tolist()
    return Study.of(each for _, each, _ in explain_all(found, test.paths, labels, Criteria()))


def print_sharpened(model: Path, test: Dataset) -> None:
    row(
        "Scores times",
        "Mean confidence at 12 px",
        "Mean maximal drop",
        "Above 0.5",
        "MRP at the drop",
        "cMIRC drop",
    )
    for sharpness in (1, 2, 4):
        study = study_of(model, test, sharpness)
        summary, count = study.as_dict(), len(study.labels)
        row(
            sharpness,
            f"{softmax(study.best_scores[:, study.sizes == 12]).max(axis=-1).mean():.1%}",
            f"{summary['maximal_drop']['mean']:.3f}",
            f"{summary['maximal_drop']['images_above_half'] / count:.1%}",
            " / ".join(
                f"{m['images_at_maximal_drop'] / count:.1%}" for m in summary["mrp"].values()
            ),
            f"{summary['cmircs']['mean_drop']:.3f}",
        )


def main() -> None:
    data, output, names = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    output.mkdir(parents=True, exist_ok=True)
    for name in names or RUNS:
        if not (output / f"{name}.json").exists():
            train(name, data, output)
    saved = {name: output / f"{name}.json" for name in RUNS}
    print_results({n: json.loads(path.read_text()) for n, path in saved.items() if path.exists()})
    if names:
        return
    _, test = read_training_data(data)
    fifth = test.take(range(0, len(test), 5))
    print()
    print_sharpened(output / "grey.safetensors", fifth)
    pair = {"Category-independent": "grey-short", "Winner-directed": "winner-short"}
    studies = [
        (title, study_of(output / f"{name}.safetensors", fifth)) for title, name in pair.items()
    ]
    with chart_style():
        drop_chart(studies).savefig(output / "figure-5.svg")
        accuracy_chart(studies).savefig(output / "figure-7-bottom.svg")


if __name__ == "__main__":
    main()
