"""On the line, each file gets one verdict, and only when it is complete.

The watchers run on a clock that the tests move, so nothing here depends on the machine's speed.
"""

import gc
import io
import json
import os
import re
import signal
import subprocess
import sys
import threading
import tracemalloc
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from shapes import texture

import smallsight as ss
from smallsight.data.watching.completeness import OPEN_PATIENCE_SECONDS, PATIENCE_SECONDS
from smallsight.data.watching.events import Event, Kind, NoEvents
from smallsight.data.watching.folder import FolderWatcher
from smallsight.data.watching.named import NamedFiles

FORMATS = {"png": "PNG", "jpg": "JPEG", "bmp": "BMP", "tif": "TIFF", "pgm": "PPM", "webp": "WEBP"}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux gives events")


def encoded(seed=0, suffix="png", image=None):
    file = io.BytesIO()
    Image.fromarray(texture(1, seed) if image is None else image).save(file, FORMATS[suffix])
    return file.getvalue()


def black_border(seed):
    return encoded(suffix="bmp", image=np.pad(texture(1, seed), 4))


class Line:
    """A watcher of a folder, or of named files, with its clock and its errors."""

    def __init__(self, folder=None, **options):
        self.folder, self.now, self.errors, self.last = folder, 0.0, [], None
        if folder is None:
            self.watcher = NamedFiles(self.errors.append, lambda: self.now)
        else:
            self.watcher = FolderWatcher(
                str(folder), self.errors.append, clock=lambda: self.now, **options
            )

    def after(self, seconds):
        """The names that are handed on while so much time passes."""
        names = []
        for step in (0, seconds / 4, seconds / 4, seconds / 4, seconds / 4):
            self.now += step
            for arrival in self.watcher.ready():
                self.last = arrival
                names.append(os.path.relpath(arrival.path, self.folder))
        return names


@pytest.fixture(params=[pytest.param("events", marks=linux_only), "share"])
def line(request, tmp_path):
    line = Line(tmp_path, events=NoEvents() if request.param == "share" else None)
    with closing(line.watcher):
        yield line


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("space", ["growing", "reserved", "zeroed"])
@pytest.mark.parametrize("reopens", [False, True])
def test_a_writer_that_pauses_is_waited_for(line, suffix, space, reopens):
    content, path = encoded(0, suffix), line.folder / f"a.{suffix}"
    file = path.open("wb", buffering=0)
    if space == "reserved":
        file.truncate(len(content))
    if space == "zeroed":
        file.write(bytes(len(content)))
    cuts = [0, 30, len(content) // 2, len(content) - 40, len(content)]
    for start, end in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
        assert line.after(PATIENCE_SECONDS / 2) == []
        file = path.open("r+b", buffering=0) if file.closed else file
        file.seek(start)
        file.write(content[start:end])
        if reopens:
            file.close()
    file.close()
    assert line.after(0.2) == [path.name]
    assert np.array_equal(line.last.pixels, ss.read_image(path))
    assert (line.after(100), line.errors) == ([], [])


@linux_only
def test_a_file_that_is_held_open_gets_no_verdict_however_long(tmp_path):
    path, line = tmp_path / "a.bmp", Line(tmp_path)
    path.write_bytes(encoded(0, "bmp"))
    assert line.after(1) == ["a.bmp"]
    with path.open("r+b", buffering=0) as file:  # half of a new frame, over the old one
        file.write(encoded(1, "bmp")[:2000])
        assert line.after(3 * OPEN_PATIENCE_SECONDS) == []
        assert ["stalled" in str(error) for error in line.errors] == [True]
        file.write(encoded(1, "bmp")[2000:])
    assert line.after(0.2) == ["a.bmp"]


@linux_only
def test_frames_that_end_in_black_wait_only_once(tmp_path):
    line = Line(tmp_path)
    (tmp_path / "a.bmp").write_bytes(black_border(0))
    assert (line.after(1), line.after(2 * PATIENCE_SECONDS)) == ([], ["a.bmp"])
    (tmp_path / "b.bmp").write_bytes(black_border(1))
    assert line.after(0.2) == ["b.bmp"]
    with (tmp_path / "c.bmp").open("wb") as file:  # reserved, begun and abandoned
        content = encoded(suffix="bmp", image=texture(1, 0, (512, 512)))
        file.write(content[:2000])
        file.truncate(len(content))
    assert line.after(100) == []
    assert ["never written" in str(error) for error in line.errors] == [True]


@pytest.mark.parametrize("draft", ["a.png.part", ".a.png", "~a.png", "a.tmp.png", "a"])
def test_a_draft_is_judged_under_its_final_name(line, draft):
    (line.folder / draft).write_bytes(encoded())
    assert line.after(100) == []
    (line.folder / draft).rename(line.folder / "a.png")
    assert (line.after(0.2), line.errors) == (["a.png"], [])


def test_a_broken_file_is_named_once_and_may_still_be_mended(line):
    (line.folder / "bad.png").write_bytes(encoded()[:100])
    (line.folder / "good.png").write_bytes(encoded())
    if hasattr(os, "mkfifo"):
        os.mkfifo(line.folder / "pipe.png")
    assert (line.after(0.2), line.errors) == (["good.png"], [])
    assert line.after(100) == []
    (line.folder / "bad.png").write_bytes(encoded()[:200])
    assert line.after(100) == []
    assert ["bad.png" in str(error) for error in line.errors] == [True]
    (line.folder / "bad.png").write_bytes(encoded())
    assert line.after(0.2) == ["bad.png"]


def test_a_name_is_judged_again_only_for_a_new_picture(line):
    path = line.folder / "latest.jpg"
    for seed in range(3):
        path.write_bytes(encoded(seed, "jpg"))
        assert line.after(0.2) == [path.name]
    path.touch()
    path.chmod(0o600)
    with path.open("ab") as file:
        file.write(b"a camera's trailer")
    assert (line.after(100), line.errors) == ([], [])


def test_new_subfolders_and_odd_names(line):
    name = os.fsdecode(b"lot 1/day/=\xff\n.PNG" if sys.platform == "linux" else b"lot 1/day/a.PNG")
    for each in (name, ".cache/a.png"):
        (line.folder / each).parent.mkdir(parents=True)
        (line.folder / each).write_bytes(encoded())
    assert line.after(0.2) == [os.path.normpath(name)]
    assert line.after(100) == []


@linux_only
def test_moving_a_judged_file_or_its_folder_gives_no_second_verdict(tmp_path):
    (tmp_path / "lot").mkdir()
    line = Line(tmp_path)
    (tmp_path / "a.png").write_bytes(encoded())
    assert line.after(1) == ["a.png"]
    (tmp_path / "a.png").rename(tmp_path / "lot/b.png")
    assert line.after(1) == []
    (tmp_path / "lot").rename(tmp_path / "done")
    for name in ("done/c.png", "a.png"):
        (tmp_path / name).write_bytes(encoded())
    assert sorted(line.after(100)) == ["a.png", "done/c.png"]


def test_old_files_come_in_order_and_after_new_ones(tmp_path):
    for name in "cab":
        (tmp_path / f"{name}.png").write_bytes(encoded())
    line, new_only = Line(tmp_path), Line(tmp_path, new_only=True)
    (tmp_path / "z.png").write_bytes(encoded())
    line.now = 0.05  # the new file is noticed, and no file is due yet
    assert line.after(0) == []
    line.now = 1
    assert line.after(1) == ["z.png", "a.png", "b.png", "c.png"]
    assert new_only.after(100) == ["z.png"]


def test_lost_events_lose_no_file(tmp_path):
    class Scripted(NoEvents):
        def read(self, timeout):
            return [script.pop(0)] if script else []

    script = [Event(Kind.WRITTEN, str(tmp_path / "a.bmp"))]
    line = Line(tmp_path, events=Scripted())
    for name in "ab":
        (tmp_path / f"{name}.bmp").write_bytes(encoded(0, "bmp"))
    assert line.after(1) == ["b.bmp"]
    script.append(Event(Kind.OVERFLOW))
    assert line.after(1) == ["a.bmp"]


def test_a_share_that_drops_out_is_waited_for(tmp_path, caplog):
    (folder := tmp_path / "share").mkdir()
    (folder / "a.png").write_bytes(encoded())
    line = Line(folder, events=NoEvents())
    assert line.after(1) == ["a.png"]
    folder.rename(tmp_path / "away")
    assert line.after(100) == []
    (tmp_path / "away").rename(folder)
    (folder / "b.png").write_bytes(encoded())
    assert line.after(1) == ["b.png"]
    assert caplog.text.count("cannot list") == 1


def test_nothing_is_kept_in_memory_for_a_file_and_nothing_at_all_once_it_is_gone(line):
    content = encoded(image=np.ones((2, 2), np.uint8))

    def memory_after(numbers):
        for number in numbers:
            (line.folder / f"{number}.png").write_bytes(content)
        assert len(line.after(1)) == len(numbers)
        gc.collect()  # it also empties Python's own stores of spare objects
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        first, second = memory_after(range(200)), memory_after(range(200, 600))
    finally:
        tracemalloc.stop()
    assert second - first < 400 * 50
    for number in range(1, 600):
        (line.folder / f"{number}.png").unlink()
    line.after(100)
    assert len(line.watcher.ledger) == 1


def test_a_named_file_that_is_unfinished_holds_up_no_other(tmp_path):
    line, content = Line(), encoded(0, "bmp")
    files = {
        "slow.bmp": content[:2000].ljust(len(content), b"\0"),
        "bad.png": b"",
        "ok.bmp": content,
    }
    for name, each in files.items():
        (tmp_path / name).write_bytes(each)
    names = [*files, "missing.png", "nul\0.png"]
    found = [x.path for name in names for x in line.watcher.add(str(tmp_path / name))]
    assert (found, len(line.errors)) == ([str(tmp_path / "ok.bmp")], 2)
    (tmp_path / "slow.bmp").write_bytes(content)
    assert [Path(name).name for name in line.after(100)] == ["slow.bmp"]
    assert ["bad.png" in str(error) for error in line.errors[2:]] == [True]


def start(*arguments):
    command = [sys.executable, "-m", "smallsight", "predict", *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    process = subprocess.Popen(command, text=True, env=buffered, **pipes)
    guard = threading.Timer(60, process.kill)  # so that a missing line fails, and does not hang
    guard.daemon = True
    guard.start()
    return process


def test_the_command_prints_each_verdict_at_once_and_ends_cleanly(cli, model_file, tmp_path):
    with start(model_file, "--watch", tmp_path, "--json") as process:
        try:
            assert "watching" in process.stderr.readline()
            (tmp_path / "12-bit.png").write_bytes(encoded(image=texture(1, 0) * np.uint16(16)))
            assert "12-bit.png" in process.stderr.readline()
            (tmp_path / "a.png").write_bytes(encoded())
            record = json.loads(process.stdout.readline())
        finally:
            process.send_signal(signal.SIGTERM)
        out, err = process.communicate()
    assert (process.returncode, out, err) == (1, "", f"smallsight: stopped watching {tmp_path}\n")
    expected = cli("predict", model_file, "--json", tmp_path / "a.png").json
    # Another process may round its sums of 32-bit floats differently.
    for key in ("confidence", "probabilities"):
        assert record.pop(key) == pytest.approx(expected.pop(key), abs=1e-5)
    assert record == expected


def test_standard_input_is_answered_line_by_line(cli, model_file, folder):
    paths = sorted(folder.glob("*/*"))[:2]
    with start(model_file, "-") as process:
        print(f"\n{paths[0]}\r", file=process.stdin, flush=True)
        first = process.stdout.readline() + process.stdout.readline()
        out, err = process.communicate(f"missing.png\n{paths[1]}")
    assert first + out == cli("predict", model_file, *paths).out
    assert (process.returncode, err.count("\n"), "missing.png" in err) == (1, 1, True)


def test_a_report_leaves_the_table_as_it_is(cli, model_file, folder, tmp_path):
    (folder / "broken.png").write_bytes(b"no image")
    done = cli("predict", model_file, "--report", tmp_path / "command.html", folder)
    assert (done.status, done.out) == (1, cli("predict", model_file, folder).out)
    result = ss.predict(model_file, folder)
    result.write_report(tmp_path / "python.html")
    for name in ("command.html", "python.html"):
        page = (tmp_path / name).read_text(encoding="utf-8")
        assert all(text in page for text in ("30 images", "broken.png", model_file.name))
    with pytest.raises(ss.InputError, match="is an input"):
        result.write_report(model_file)


def test_what_is_refused(cli, model_file, folder):
    image = next(folder.glob("*/*"))
    for phrase, arguments in [
        ("name some IMAGES", []),
        ("does not exist", ["--watch", folder / "missing"]),
        ("is not a folder", ["--watch", image]),
        ("one or the other", [image, "--watch", folder]),
        ("no other IMAGES", [image, "-"]),
        ("needs --watch", [image, "--new-only"]),
        ("does not go with", ["--watch", folder, "--report", "page.html"]),
        ("is an input", [folder, "--report", image]),
        ("is an input", [folder, "--report", model_file]),
        ("does not exist", [folder, "--report", folder / "missing/page.html"]),
    ]:
        done = cli("predict", model_file, *arguments)
        assert (done.refused(phrase), done.out) == (True, ""), phrase


def test_the_guide_s_program_gives_the_verdicts_of_predict(model_file, folder, monkeypatch, capsys):
    guide = (Path(__file__).parents[1] / "docs" / "deploying.md").read_text()
    (program,) = [x for x in re.findall(r"(?s)```python\n(.*?)```", guide) if "onnxruntime" in x]
    assert set(re.findall(r"(?m)^(?:import|from) (\w+)", program)) == {"sys", "cv2", "onnxruntime"}
    paths = sorted(folder.glob("*/*"))[::10]
    Image.fromarray(np.dstack([texture(1.6, seed) for seed in range(3)])).save(paths[0])
    monkeypatch.chdir(folder)
    ss.export_onnx(ss.load(model_file), "model.onnx")
    monkeypatch.setattr(sys, "argv", ["inspect_parts.py", *map(str, paths)])
    exec(program, {})
    printed = [line.split()[1:3] for line in capsys.readouterr().out.splitlines()]
    for (label, chance), record in zip(printed, ss.predict(model_file, paths), strict=True):
        assert label == record.label
        assert float(chance) == pytest.approx(record.probabilities[record.index], abs=2e-3)
