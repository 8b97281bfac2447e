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
from typing import Any

import numpy as np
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
AS_THE_PAPER = ["--recipe", "paper", "--scorer", "one-pass", "--separate"]
LARGE_SIZES = ["--grey", "--sizes", "30,32", "--epochs", "2"]
RUNS = {
    "grey": ["--grey"],
    "grey-short": ["--grey", *SHORT],
    "colour-short": SHORT,
    "winner-short": ["--grey", "--aggregation", "winner", *SHORT],
    "converged": ["--grey", *AS_THE_PAPER, "--sizes", ",".join(map(str, NEIGHBOURS))],
    "one-pass": LARGE_SIZES,
    "resize": [*LARGE_SIZES, "--scorer", "resize"],
}
SAMPLED = {"one-pass": 20, "resize": 20}  # these use one image in so many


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
    fifth, other_fifth = (test.take(range(first, len(test), 5)) for first in (0, 1))
    print()
    grey, converged = (
        explanations(output / f"{name}.safetensors", fifth) for name in ("grey", "converged")
    )
    print_by_q(grey)
    print_drops({f"Scores times {gain}": study_of(grey, gains=gain) for gain in (1, 2, 4)})
    gains = calibrating_gains(study_of(explanations(output / "converged.safetensors", other_fifth)))
    print_drops(
        {
            "Default, at the same sizes": study_of(grey, sizes=NEIGHBOURS),
            "Converged": study_of(converged),
            "Converged, then calibrated": study_of(converged, gains=gains),
        }
    )
    print_by_q(converged)
    pair = {"Category-independent": "grey-short", "Winner-directed": "winner-short"}
    studies = [
        (title, study_of(explanations(output / f"{name}.safetensors", fifth)))
        for title, name in pair.items()
    ]
    with chart_style():
        drop_chart(studies).savefig(output / "figure-5.svg")
        accuracy_chart(studies).savefig(output / "figure-7-bottom.svg")


if __name__ == "__main__":
    main()
