"""Building the patch paper's CIFAR10* from the CIFAR-10 and CIFAR-100 archives (Krizhevsky 2009).

The paper names the classes and the counts, and not which images. These are the first of each class
in the archives' order, and its last four classes are read as CIFAR-100's superclasses.
"""

import io
import pickle
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from smallsight.errors import InputError
from smallsight.pixels import Array

TEN = {0: "airplane", 1: "automobile", 2: "bird", 3: "cat", 4: "deer", 6: "frog"}
HUNDRED = {1: "fish", 7: "insect", 14: "person", 17: "tree"}
COUNTS = {"train": 2500, "test": 500}
PIXELS = 3 * 32 * 32
MEMBERS = {
    ("CIFAR-10", "train"): [f"data_batch_{number}" for number in range(1, 6)],
    ("CIFAR-10", "test"): ["test_batch"],
    ("CIFAR-100", "train"): ["train"],
    ("CIFAR-100", "test"): ["test"],
}


def cifar10star(ten: Path, hundred: Path) -> Iterator[tuple[str, str, Array]]:
    """Yield the split, the class and its RGB images. The archives are the Python or binary ones."""
    for name, archive, classes in (("CIFAR-10", ten, TEN), ("CIFAR-100", hundred, HUNDRED)):
        try:
            batches = _read(archive, name)
            for split, count in COUNTS.items():
                labels, rows = map(
                    np.concatenate, zip(*(batches[m] for m in MEMBERS[name, split]), strict=True)
                )
                for number, label in classes.items():
                    images = rows[labels == number][:count].reshape(count, 3, 32, 32)
                    yield split, label, images.transpose(0, 2, 3, 1)
        except (
            tarfile.TarError,
            pickle.PickleError,
            zlib.error,
            EOFError,
            KeyError,
            ValueError,
        ) as error:
            raise InputError(f"{archive} is not the whole, official {name} archive") from error


def _read(archive: Path, name: str) -> dict[str, tuple[Array, Array]]:
    wanted, batches = MEMBERS[name, "train"] + MEMBERS[name, "test"], {}
    with tarfile.open(archive) as tar:
        for member in tar:
            path = PurePosixPath(member.name)
            if (
                path.stem not in wanted
                or path.name.endswith("~")
                or not (file := tar.extractfile(member))
            ):
                continue
            if path.suffix == ".bin":  # the label, or the coarse and the fine, and then the pixels
                width = PIXELS + (1 if name == "CIFAR-10" else 2)
                records = np.frombuffer(file.read(), np.uint8).reshape(-1, width)
                batches[path.stem] = records[:, 0], records[:, -PIXELS:]
            else:
                batch = _ArraysOnly(io.BytesIO(file.read()), encoding="latin1").load()
                labels = batch["labels" if name == "CIFAR-10" else "coarse_labels"]
                batches[path.stem] = np.array(labels), batch["data"]
    return batches


class _ArraysOnly(pickle.Unpickler):
    """Reads plain data and NumPy arrays, and runs nothing else that a pickle may name."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "_reconstruct": np.empty(0).__reduce__()[0],
            "ndarray": np.ndarray,
            "dtype": np.dtype,
        }
        if module.split(".")[0] != "numpy" or name not in allowed:
            raise pickle.UnpicklingError(f"{module}.{name} has no place in a CIFAR archive")
        return allowed[name]
