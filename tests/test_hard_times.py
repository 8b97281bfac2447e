"""Huge inputs, full disks and sudden ends, in processes of their own."""

import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from conftest import write_classes
from shapes import textures

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and devices")


def run(*arguments, before="", **options):
    code = f"import os, resource, signal\n{before}\nimport smallsight.__main__"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, text=True, timeout=120, **options)


def black_png(side, rows):
    def chunk(kind, content):
        return (
            struct.pack(">I", len(content))
            + kind
            + content
            + struct.pack(">I", zlib.crc32(kind + content))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes(rows * (side // 8 + 1)), 1))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def test_a_tiny_file_that_declares_a_huge_image(model_file, tmp_path):
    paths = write_classes(tmp_path, *textures(2))
    (tmp_path / "bomb.png").write_bytes(black_png(20_000, 20_000))
    (tmp_path / "boast.png").write_bytes(black_png(800_000, 1))
    peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    done = run("predict", model_file, tmp_path, before=peak)
    assert (done.returncode, done.stderr.count("too large")) == (1, 2)
    assert all(str(path) in done.stdout for path in paths)
    assert int(done.stdout.split("VmHWM:")[1].split()[0]) < 400_000


def test_a_full_disk_leaves_the_old_model(folder, tmp_path):
    (tmp_path / "m").write_text("old")
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))"
    done = run("train", folder, "--method=fractal", "-o", tmp_path / "m", before=limit)
    assert (done.returncode, done.stderr.count("\n"), "cannot write" in done.stderr) == (2, 1, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "m"]
    assert (tmp_path / "m").read_text() == "old"


def test_results_to_a_full_disk(folder):
    with Path("/dev/full").open("w") as full:
        done = run("fractal", folder, stdout=full)
    assert (done.returncode, done.stderr) == (2, "smallsight: error: No space left on device\n")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_end_in_the_middle_of_a_write(folder, tmp_path, how):
    """Every file is written by ``outputs.replacing``, so this one stands for all."""
    (tmp_path / "f.npz").write_text("old")
    before = "signal.signal(2, signal.default_int_handler)\n"
    before += f"os.fsync = lambda _: signal.raise_signal({how})"
    done = run("fractal", folder, "--features", tmp_path / "f.npz", before=before)
    assert (tmp_path / "f.npz").read_text() == "old"
    if how == signal.SIGINT:
        assert (done.returncode, done.stderr) == (130, "smallsight: interrupted\n")
        assert not list(tmp_path.glob(".*"))
