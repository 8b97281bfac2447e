"""Latency at camera sizes, the delay of ``predict --watch``, and its memory over many frames.

python benchmarks/line.py [--sizes 640x480 ...] [--frames 100000] [--method auto]

The frames are made up. The memory is read from /proc, so this needs Linux.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from timing import row, seconds

import smallsight as ss
from smallsight.parallel import core_count

SIZES = ["640x480", "1280x1024", "2448x2048", "4000x3000"]
TRAINING_FRAMES, TINY_SIDE, BURST = 30, 48, 500
WITHOUT_EVENTS = """
from smallsight.cli.main import console
from smallsight.data.watching import events, folder
folder.Inotify = events.NoEvents
console()
"""


def frame(seed: int, width: int, height: int) -> np.ndarray:
    """A grainy grey surface. Every third has a dark spot."""
    random = np.random.default_rng(seed)
    grain = cv2.GaussianBlur(random.standard_normal((height, width), np.float32), (0, 0), 1.5)
    image = np.clip(140 + 15 * grain / grain.std(), 0, 255).astype(np.uint8)
    if seed % 3 == 0:
        centre = (random.uniform(0.1, 0.9, 2) * (width, height)).astype(int).tolist()
        cv2.circle(image, centre, max(width // 60, 5), 40, -1)
    return image


def encoded(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image)[1].tobytes()


def train(root: Path, width: int, height: int, method: str) -> Path:
    for seed in range(TRAINING_FRAMES):
        path = root / "data" / ("good" if seed % 3 else "spot") / f"{seed}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded(frame(seed, width, height)))
    ss.train(root / "data", root / "model.safetensors", method=method)
    return root / "model.safetensors"


class Watch:
    """A running ``predict --watch``, and the camera that feeds it."""

    def __init__(self, process: subprocess.Popen, folder: Path) -> None:
        self.process, self.folder, self.count = process, folder, 0

    def write(self, content: bytes) -> Path:
        self.count += 1
        path = self.folder / f"{self.process.pid}-{self.count:06}.jpg"
        path.write_bytes(content)
        return path

    def feed(self, content: bytes, frames: int) -> None:
        """Write frames as fast as they are judged."""
        for start in range(0, frames, BURST):
            names = {self.write(content).name for _ in range(min(BURST, frames - start))}
            lines = [self.process.stdout.readline() for _ in names]
            assert names == {Path(line.split('"')[3]).name for line in lines}

    def delays(self, content: bytes, trials: int) -> list[float]:
        """The seconds from each file's closing to its verdict."""
        times = []
        for trial in range(trials):
            time.sleep(0.05 + 0.013 * (trial % 7))  # so that frames meet a scan at any point
            path, start = self.write(content), time.perf_counter()
            assert path.name in self.process.stdout.readline()
            times.append(time.perf_counter() - start)
        return times

    def megabytes(self) -> float:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20


@contextmanager
def watching(model: Path, folder: Path, events: bool = True) -> Iterator[Watch]:
    folder.mkdir(exist_ok=True)
    program = ["-m", "smallsight"] if events else ["-c", WITHOUT_EVENTS]
    arguments = ["predict", model, "--watch", folder, "--new-only", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *program, *arguments], text=True, **pipes) as process:
        try:
            assert "watching" in process.stderr.readline()
            yield Watch(process, folder)
        finally:
            process.terminate()
            process.communicate()


def milliseconds(*times: float) -> str:
    return ", ".join(f"{1000 * each:,.0f} ms" for each in times)


def median_and_worst(times: list[float]) -> str:
    return milliseconds(statistics.median(times), max(times))


def measure_size(root: Path, size: str, method: str) -> None:
    width, height = map(int, size.split("x"))
    path = train(root, width, height, method)
    model, image = ss.load(path), frame(999, width, height)
    (root / "frame.jpg").write_bytes(content := encoded(image))
    ss.export_onnx(model, root / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = core_count()
    session = onnxruntime.InferenceSession(root / "model.onnx", options)
    onnx_time = seconds(lambda: session.run(None, {"image": image[..., None].astype("f4")}))
    own_time = seconds(lambda: list(model.predictions([root / "frame.jpg"])))
    with watching(path, root / "frames") as watch:
        delays, memory = watch.delays(content, 10), watch.megabytes()
    times = milliseconds(onnx_time), milliseconds(own_time), median_and_worst(delays)
    row(size, *times, f"{memory:.0f} MB")


def measure_long_run(root: Path, frames: int) -> None:
    """With a fractal model on tiny frames, whose own time is about a millisecond."""
    path = train(root, TINY_SIDE, TINY_SIDE, "fractal")
    content = encoded(frame(999, TINY_SIDE, TINY_SIDE))
    row("Frames in the folder", "Memory", "Delay: median, worst", "Without events: median, worst")
    row(*["---"] * 4)
    with watching(path, root / "frames") as watch:
        for count in (frames // 100, frames // 10, frames):
            watch.feed(content, count - watch.count)
            delays, memory = watch.delays(content, 40), watch.megabytes()
            with watching(path, root / "frames", events=False) as scanning:
                scanned = scanning.delays(content, 10)
            for _ in scanned:  # the first watch has judged these too
                watch.process.stdout.readline()
            times = median_and_worst(delays), median_and_worst(scanned)
            row(f"{count:,}", f"{memory:.1f} MB", *times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="*", default=SIZES, metavar="WIDTHxHEIGHT")
    parser.add_argument("--frames", type=int, default=100_000, help="0 leaves the long run out")
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        row("Frame", "ONNX file", "`predict`, with decoding", "`--watch`: median, worst", "Memory")
        row(*["---"] * 5)
        for size in options.sizes:
            measure_size(Path(scratch) / size, size, options.method)
        print()
        if options.frames:
            measure_long_run(Path(scratch) / "long", options.frames)


if __name__ == "__main__":
    main()
