"""Find which hand-made features the layers of a network encode."""

import argparse
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from smallsight.cli.arguments import IMAGES_HELP, add_result_options
from smallsight.cli.tables import print_table
from smallsight.cli.terminal import Skipped, say
from smallsight.errors import InputError, require_whole
from smallsight.outputs import check_outputs, weight_files
from smallsight.text import printable

if TYPE_CHECKING:
    from smallsight.probing.results import Probe
    from smallsight.probing.sample import Sample

NETWORK_OPTIONS = ("layers", "size", "mean", "std")  # each has a twin that starts with --against-


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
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
    add(
        "--sample", type=int, default=1000, metavar="N", help="use N images at most (default: 1000)"
    )
    add("--size", type=sides, metavar="PIXELS", help="the input side (default: the network's)")
    add("--mean", type=numbers, metavar="R,G,B", help="taken from pixels that run from 0 to 1")
    add("--std", type=numbers, metavar="R,G,B", help="by which they are then divided")
    add("--no-pretrained", dest="pretrained", action="store_false", help="use random weights")
    add_result_options(parser)

    add = parser.add_argument_group("to compare two networks").add_argument
    add("--against", metavar="NETWORK", help="compare with this network's layers, not features")
    add("--against-layers", type=words, metavar="NAME,...", help="its layers (default: --layers)")
    add("--against-size", type=sides, metavar="PIXELS", help="its input side (default: --size)")
    add("--against-mean", type=numbers, metavar="R,G,B", help="its mean (default: --mean)")
    add("--against-std", type=numbers, metavar="R,G,B", help="its std (default: --std)")


def words(text: str) -> list[str]:
    """A list with commas or spaces between its items."""
    return text.replace(",", " ").split()


def sides(text: str) -> list[int]:
    """A list of whole numbers."""
    return [int(word) for word in words(text)]


def numbers(text: str) -> list[float]:
    """A list of real numbers."""
    return [float(word) for word in words(text)]


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    """Probe one network or compare two, and print the result."""
    (_probe if options.against is None else _compare)(options, skipped)
    if options.report:
        say(f"wrote the report to {options.report}")


def _probe(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.probing.probe import probe

    for name in _given(options, NETWORK_OPTIONS, prefix="against_"):
        raise InputError(f"--against-{name} is for a second network; name it with --against")
    given = _given(options, [*NETWORK_OPTIONS, "pretrained", "sigma", "features", "metrics"])
    result = probe(options.network, _sample(options, skipped), **given)

    if options.json:
        print(json.dumps(result.as_dict()))
    else:
        print(*map(printable, result.findings), sep="\n", end="\n\n")
        print_table(result.summary())
        _print_components(result)
    if options.report:
        from smallsight.report.probe import write_probe

        write_probe(options.report, result)


def _compare(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.probing.probe import compare_layers

    for name in _given(options, ["features", "metrics", "sigma"]):
        raise InputError(f"--against compares layers with layers by linear CKA; leave out --{name}")
    given = _given(options, [*NETWORK_OPTIONS, "pretrained"])
    for name, value in _given(options, NETWORK_OPTIONS, prefix="against_").items():
        given[f"{name}_b"] = value
    result = compare_layers(options.network, options.against, _sample(options, skipped), **given)

    if options.json:
        print(json.dumps(result.as_dict()))
    else:
        print_table(result.summary())
    if options.report:
        from smallsight.report.probe import write_layer_comparison

        write_layer_comparison(options.report, result)


def _given(options: argparse.Namespace, names: Sequence[str], prefix: str = "") -> dict[str, Any]:
    values = {name: getattr(options, prefix + name) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def _sample(options: argparse.Namespace, skipped: Skipped) -> Sample:
    import numpy as np

    from smallsight.data.folders import find_images
    from smallsight.probing.sample import Sample

    require_whole("--sample", options.sample, 1)
    paths = find_images(options.images)
    networks = [options.network] if options.against is None else [options.network, options.against]
    weights = [file for network in networks for file in weight_files(network)]
    check_outputs([options.report], [*weights, *paths])
    if len(paths) > options.sample:
        say(f"note: taking {options.sample:,} of the {len(paths):,} images, at random")
        chosen = np.random.default_rng(0).permutation(len(paths))[: options.sample]
        paths = [paths[index] for index in chosen]
    return Sample.of(paths, skipped)


def _print_components(result: Probe) -> None:
    for metric, measure in result.measures.items():
        rows = [[f"{measure.title} used", "Pairs", "Layer's components", "Feature's components"]]
        for feature in result.features:
            if used := result.peak(feature, metric)[1].components:
                rows.append([feature, str(used.pairs), str(used.x), str(used.y)])
        if len(rows) > 1:
            print()
            print_table(rows)
