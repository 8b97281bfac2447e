"""Find which hand-made features the layers of a network encode."""

import argparse
import json
from typing import Any

from smallsight.cli.methods import numbers
from smallsight.cli.results import IMAGES_HELP, add_result_options
from smallsight.cli.tables import print_table
from smallsight.cli.terminal import Skipped, say
from smallsight.errors import require_whole
from smallsight.outputs import check_outputs
from smallsight.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("network", metavar="NETWORK", help="a timm name or folder, or a cnn written by train")
    add("images", metavar="IMAGES", nargs="+", help=IMAGES_HELP)
    add(
        "--features",
        type=words,
        help="of zfrac, zfrac-8, glcm, harris, hog, prewitt (default: all)",
    )
    add(
        "--metrics",
        type=words,
        help="of cka, cca, pearson, spearman, kendall (the default), rbf-cka, svcca, "
        "plain-cka, plain-rbf-cka, plain-cca",
    )
    add(
        "--sigma", type=float, help="RBF width, as a fraction of the median distance (default: 0.8)"
    )
    add("--layers", type=words, metavar="NAME,...", help="names or patterns (default: all)")
    add("--against", metavar="NETWORK", help="compare with this network's layers, not features")
    add(
        "--sample", type=int, default=1000, metavar="N", help="use N images at most (default: 1000)"
    )
    add("--size", type=numbers, metavar="PIXELS", help="the input side (default: the network's)")
    add("--no-pretrained", dest="pretrained", action="store_false", help="use random weights")
    add_result_options(parser)


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    import numpy as np

    from smallsight.data.folders import find_images
    from smallsight.probing import probe as probing
    from smallsight.probing.representations import Sample
    from smallsight.report.probe import write_layer_comparison, write_probe

    require_whole("--sample", options.sample, 1)
    paths = find_images(options.images)
    check_outputs([options.report], [options.network, *paths])
    if len(paths) > options.sample:
        say(f"note: taking {options.sample:,} of the {len(paths):,} images, at random")
        paths = [
            paths[i] for i in np.random.default_rng(0).permutation(len(paths))[: options.sample]
        ]
    keys = ["layers", "size", "pretrained", "sigma"]
    keys += [] if options.against else ["features", "metrics"]
    given = {key: value for key in keys if (value := getattr(options, key)) is not None}
    sample = Sample.of(paths, skipped)
    result: Any
    if options.against:
        result = probing.compare_layers(options.network, options.against, sample, **given)
    else:
        result = probing.probe(options.network, sample, **given)
    if options.json:
        print(json.dumps(result.as_dict()))
    else:
        (_print_matches if options.against else _print_peaks)(result)
    if options.report:
        (write_layer_comparison if options.against else write_probe)(options.report, result)
        say(f"wrote the report to {options.report}")


def _print_peaks(found: Any) -> None:
    print(*map(printable, found.findings), sep="\n", end="\n\n")
    rows = [["Best layer's score (chance)", *(each.title for each in found.measures.values())]]
    for feature in found.features:
        scores = (found.peak(feature, metric)[1] for metric in found.measures)
        rows.append([feature, *(f"{each.value:.2f} ({each.baseline:.2f})" for each in scores)])
    print_table(rows)


def _print_matches(found: Any) -> None:
    rows = [
        (f"Layer of {found.networks[0]}", f"Most like, in {found.networks[1]}", "CKA", "Chance")
    ]
    for own, (other, score) in zip(found.layers_a, found.best_matches, strict=True):
        rows.append((own, other, f"{score.value:.2f}", f"{score.baseline:.2f}"))
    print_table(rows)
