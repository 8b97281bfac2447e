"""Writing files so that a failure or an interruption never damages what was there."""

import os
import shutil
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from smallsight.errors import InputError

type PathLike = str | os.PathLike[str]

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".npz", ".onnx", ".onnx_data")
WEIGHT_SETTINGS = ("config.json", ".index.json", ".onnx.data")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, outputs that cannot or must not be written.

    Parameters
    ----------
    outputs : iterable of Path or None
        The files that will be written. None stands for one that was not asked for.
    inputs : iterable of paths
        The files that will be read. They are compared with the outputs as files, so a link or
        another letter case does not hide one. A folder protects nothing inside it: pass
        ``Dataset.files`` for a data set, and `weight_files` for a network.

    Raises
    ------
    InputError
        If an output cannot be written, is named twice, or is an input.
    """
    targets: set[Hashable] = set()
    some_exist = False
    for path in filter(None, outputs):
        with naming(path):
            _check_writable(path)
        # Two new files whose names differ only in case are one file on Windows and macOS.
        target = file_identity(path) if path.exists() else os.path.realpath(path).casefold()
        if target in targets:
            raise InputError(f"{path} is named for two outputs; give each its own file")
        targets.add(target)
        some_exist |= path.exists()
    for source in inputs if some_exist else ():
        if file_identity(source) in targets:
            raise InputError(f"{source} is an input; write the output to another file")


def weight_files(network: PathLike | None) -> list[Path]:
    """The files that may be read for a network, to pass to `check_outputs` as inputs.

    Parameters
    ----------
    network : path, str or None
        A file, or a folder of weights, perhaps after a prefix such as ``timm:``. The name of a
        network on the hub, or None, gives no files.
    """
    if network is None:
        return []
    files = []
    for name in {os.fspath(network), os.fspath(network).partition(":")[2]}:
        if os.path.isfile(name):  # noqa: PTH113 (a name need not be a possible path)
            files += [Path(name), Path(f"{name}.data"), Path(f"{name}_data")]
        elif os.path.isdir(name):  # noqa: PTH112
            endings = WEIGHT_SUFFIXES + WEIGHT_SETTINGS
            files += [file for file in Path(name).iterdir() if file.name.lower().endswith(endings)]
    return sorted(filter(Path.is_file, files))


def file_identity(path: PathLike) -> Hashable:
    """A value that is equal for all the names and links of one file, and differs between files."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs as much again)
    except OSError, ValueError:
        return os.path.normpath(path)
    if status.st_ino == 0:  # some network drives do not number their files
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def make_folder(path: Path) -> None:
    """Make a folder for outputs, with its parents, and check that files can be written in it."""
    with naming(path):
        path.mkdir(parents=True, exist_ok=True)
        _try_writing_in(path)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that takes the place of ``path`` only once it is complete."""
    target = Path(os.path.realpath(path))
    draft = _draft_in(target.parent)
    with naming(path):
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write a whole file, or leave what was there."""
    with replacing(path) as file:
        file.write(content)


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Turn a failure to write into a line that says where."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        reason = "its folder does not exist" if missing else error.strerror
        raise InputError(f"cannot write {path}: {reason}") from error


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder; give a file name")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    _try_writing_in(Path(os.path.realpath(path)).parent)


def _try_writing_in(folder: Path) -> None:
    # On Windows, tempfile retries for hours in a folder that denies writing (CPython #66305).
    draft = _draft_in(folder)
    draft.touch(exist_ok=False)
    draft.unlink()


def _draft_in(folder: Path) -> Path:
    return folder / f".smallsight-{os.urandom(6).hex()}.part"
