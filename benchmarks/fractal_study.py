"""The fractal paper's study: its tables 2, 3 and 4, and the CIFAR limit of its section 4.5.

    python benchmarks/fractal_study.py DATA OUTPUT [--full] [PART...]

DATA holds the folders elpv, magnetic-tile, potato and neu-steel, each with train.csv and test.csv,
and cifar10star. The parts are table2, table3, table4 and cifar. Finished runs in OUTPUT are kept.
Without --full, table 3 has only InceptionV3 of the paper's networks, and table 4 has ResNet-18.
"""

import argparse
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from timing import command, row

from smallsight.data.layouts import read_test_data

NETWORKS = ("VGG19", "InceptionV3", "ResNet152V2", "DenseNet201")
SHORT = ("--size", 112, "--epochs", 2)
EPOCHS, LEAST_GAIN = (5, 10, 20, 40, 80), 0.01  # in the loss on validation images, to go on for
METRICS = "cka,cca,pearson,spearman,kendall,plain-cka"


class Study:
    def __init__(self, options: argparse.Namespace) -> None:
        self.data, self.output, self.full = options.data, options.output, options.full

    def run(self, name: str, *arguments: object) -> dict | None:
        """None where the command refuses, as it does for weights that cannot be had."""
        saved = self.output / f"{name}.json"
        if not saved.exists():
            try:
                run = command(*arguments, "--json", "--report", saved.with_suffix(".html"))
            except subprocess.CalledProcessError:
                return None
            saved.write_text(json.dumps(json.loads(run.output) | {"seconds": run.seconds}))
        return json.loads(saved.read_text())

    def table2(self) -> None:
        row("Set", "Network", "Feature", *METRICS.split(","), "Chance, by CKA")
        for name in ("neu-steel", "elpv"):
            paths = read_test_data(self.data / name / "test.csv").paths
            for network in NETWORKS:
                options = ("--sample", 150, "--metrics", METRICS)
                result = self.run(f"{name}-{network}-probe", "probe", network, *paths, *options)
                if result is None:
                    row(name, network, "not run")
                    continue
                peaks = result["peaks"]
                families = {"zfrac, 2 to 32": [f"zfrac-{2**power}" for power in range(1, 6)]}
                families |= {key: [key] for key in peaks if not key.startswith("zfrac")}
                for family, keys in families.items():
                    best = [max(peaks[k][m]["value"] for k in keys) for m in METRICS.split(",")]
                    best.append(max(peaks[key]["cka"]["baseline"] for key in keys))
                    row(name, network, family, *(f"{value:.2f}" for value in best))

    def table3(self) -> None:
        names = ("elpv", "magnetic-tile", "potato", "neu-steel")
        sets = {name: self.data / name for name in names}
        sets["magnetic-tile-random"] = self._random_split(self.data / "magnetic-tile")
        row("Set", "Model", "Accuracy", "F1", "Training", "An image", "Agrees with ZFrac+NN")
        networks = NETWORKS if self.full else ["InceptionV3"]
        for name, folder in sets.items():
            self.score_set(name, folder, networks)

    def score_set(self, name: str, folder: Path, networks: Sequence[str]) -> None:
        """Train every model of table 3 on one set, and print their rows."""
        methods = {
            "zfrac-nn": ("fractal", "--recipe", "paper"),
            "fractal": ("fractal",),
            "default": ("auto",),
        }
        for network in networks:
            methods[network] = ("cnn", "--network", network, "--recipe", "paper")
        for model, method in methods.items():
            self._train(name, folder, model, *method)
        models = [*methods, self._converged_resnet(name, folder)]
        files = [self.output / name / f"{model}.safetensors" for model in models]
        result = self.run(name, "compare", folder / "test.csv", *filter(Path.exists, files))
        for each, agreement in zip(result["models"], result["agreement"][0], strict=True):
            scores = f"{each['accuracy']:.1%}", f"{each['f1']:.2f}"
            costs = f"{each['training_seconds']:.0f} s", f"{1e3 * each['seconds_an_image']:.1f} ms"
            row(name, each["name"], *scores, *costs, f"{agreement:.0%}")
        guess = f"{result['majority_accuracy']:.1%}"
        row(name, "averaged; commonest class", f"{result['ensemble']['accuracy']:.1%}; {guess}")

    def _train(self, name: str, folder: Path, model: str, *method: object) -> dict | None:
        (self.output / name).mkdir(exist_ok=True)
        sources = (folder / "train.csv", "--test", folder / "test.csv")
        file = self.output / name / f"{model}.safetensors"
        return self.run(f"{name}/{model}", "train", *sources, "-o", file, "--method", *method)

    def _converged_resnet(self, name: str, folder: Path) -> str:
        """Double the epochs until the validation loss stops falling, and name the best model."""
        losses: dict[str, float] = {}
        for epochs in EPOCHS:
            model, best = f"resnet18-{epochs}", min(losses.values(), default=np.inf)
            result = self._train(name, folder, model, "cnn", "--epochs", epochs)
            losses[model] = result["validation_loss"]
            row(name, model, f"validation loss {losses[model]:.3f}")
            if losses[model] > best - LEAST_GAIN:
                break
        return min(losses, key=losses.get)

    def table4(self) -> None:
        folder, networks = self.data / "magnetic-tile", NETWORKS if self.full else ("resnet18",)
        methods = ",".join(["zfrac-nn", "fractal", *(f"cnn:{name}" for name in networks)])
        counts = ("--counts", "200,400,800")
        options = ("--methods", methods, *counts, "--no-pretrained")
        sources = (folder / "train.csv", "--test", folder / "test.csv", "--withhold", "crack")
        result = self.run("table4", "robustness", *sources, *options, *(() if self.full else SHORT))
        default = self.run("table4-default", "robustness", *sources, "--methods=auto", *counts)
        row("Balanced accuracy, AUROC", *result["counts"])
        for name, scores in (result["scores"] | default["scores"]).items():
            row(name, *(f"{each['balanced_accuracy']:.1%}, {each['auroc']:.2f}" for each in scores))

    def cifar(self) -> None:
        for recipe in ("paper", "default"):
            options = ("--method", "fractal", "--recipe", recipe, "-o", self.output / "cifar.model")
            result = self.run(f"cifar-{recipe}", "train", self.data / "cifar10star", *options)
            row(result["model"], f"{result['accuracy']:.1%}")

    def _random_split(self, folder: Path) -> Path:
        """A fifth of the images, with no regard to tiles, as the paper's counts suggest."""
        data = read_test_data(folder / "train.csv") + read_test_data(folder / "test.csv")
        rows = [
            f"{Path(p).absolute()},{c},{p}" for p, c in zip(data.paths, data.labels, strict=True)
        ]
        rows, target = np.random.default_rng(0).permutation(rows), self.output / "random-split"
        target.mkdir(exist_ok=True)
        for name, part in zip(
            ("test", "train"), np.split(rows, [round(len(rows) / 5)]), strict=True
        ):
            (target / f"{name}.csv").write_text("\n".join(["path,label,group", *part]))
        return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("parts", nargs="*", default=["table2", "table3", "table4", "cifar"])
    parser.add_argument("--full", action="store_true", help="the paper's networks and recipe")
    options = parser.parse_intermixed_args()
    options.output.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        getattr(Study(options), part)()
        print()


if __name__ == "__main__":
    main()
