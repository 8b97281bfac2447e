"""No output replaces an input, and no library outruns a container's CPU quota."""

import os
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import smallsight as ss
from smallsight import parallel
from smallsight.blas import one_blas_thread
from smallsight.outputs import check_outputs, weight_files


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_link_does_not_hide_an_input(tmp_path, link):
    (tmp_path / "input").touch()
    link(tmp_path / "input", tmp_path / "output")
    with pytest.raises(ss.InputError, match="is an input"):
        check_outputs([tmp_path / "output"], [tmp_path / "input"])
    with pytest.raises(ss.InputError, match="two outputs"):
        check_outputs([tmp_path / "output", tmp_path / "input"])


def test_a_folder_of_weights_is_protected_and_a_folder_of_data_is_not(tmp_path):
    for name in ("model.safetensors", "config.json", "report.html"):
        (tmp_path / name).touch()
    for network in (tmp_path, f"timm:{tmp_path}"):
        for name in ("model.safetensors", "config.json"):
            with pytest.raises(ss.InputError, match="is an input"):
                check_outputs([tmp_path / name], weight_files(network))
    check_outputs([tmp_path / "report.html", tmp_path / "new.safetensors"], weight_files(tmp_path))
    check_outputs([tmp_path / "model.safetensors"], [tmp_path, *weight_files("resnet18")])
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "150000 100000"}, 2),
        ({"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_threads_follow_the_quota(tmp_path, monkeypatch, files, cores):
    for name, text in (files | {"own": "0::/pod/job\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(parallel, "CGROUPS", tmp_path)
    monkeypatch.setattr(parallel, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(parallel, "_cpu_quota", parallel._cpu_quota.__wrapped__)
    monkeypatch.setattr(parallel, "_visible_cores", lambda: 64)
    variables = {"NUMBA_NUM_THREADS": "7"}
    monkeypatch.setattr(os, "environ", variables)
    parallel.limit_library_threads()
    assert parallel.core_count() == cores
    assert variables.get("OMP_NUM_THREADS", "64") == str(cores)
    assert variables["NUMBA_NUM_THREADS"] == "7"


@pytest.mark.parametrize("slow_from", [0, 700, 2000])
def test_quick_items_leave_the_threads_and_slow_ones_return_to_them(slow_from):
    def work(item):
        if slow_from <= item < slow_from + 40:
            time.sleep(0.002)
        return item

    assert list(parallel.adaptive_map(work, range(2000))) == list(range(2000))


def test_the_blas_limit_lasts_until_its_last_holder_leaves():
    def fewest_threads():
        return min(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas")

    first, second = one_blas_thread(), one_blas_thread()
    with threadpool_limits(2, "blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)  # as two threads do, and not in reverse order
        assert fewest_threads() == 1
        second.__exit__(None, None, None)
        assert fewest_threads() == 2
