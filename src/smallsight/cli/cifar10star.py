"""Build the patch paper's data set from the CIFAR-10 and CIFAR-100 archives."""

import argparse
import shutil
import tempfile
from pathlib import Path

from smallsight.cli.terminal import Skipped, say
from smallsight.errors import InputError
from smallsight.outputs import make_folder
from smallsight.progress import track


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ten", type=Path, metavar="CIFAR10", help="cifar-10-python.tar.gz, or the binary version")
    add("hundred", type=Path, metavar="CIFAR100", help="cifar-100-python.tar.gz, likewise")
    add("-o", "--output", type=Path, metavar="FOLDER", required=True, help="a new folder")


def run(options: argparse.Namespace, skipped: Skipped) -> None:
    from smallsight.data.cifar import cifar10star
    from smallsight.plots.pictures import encode

    if options.output.exists() and any(options.output.iterdir()):
        raise InputError(f"{options.output} is not empty; name a new folder")
    make_folder(options.output)
    with tempfile.TemporaryDirectory(prefix=".smallsight-", dir=options.output) as draft:
        for split, label, images in track(cifar10star(options.ten, options.hundred), "Writing", 20):
            make_folder(folder := Path(draft, split, label))
            for index, image in enumerate(images):
                (folder / f"{index:04}.png").write_bytes(encode(image))
        for finished in list(Path(draft).iterdir()):
            shutil.move(finished, options.output)
    say(f"wrote CIFAR10* to {options.output}")
