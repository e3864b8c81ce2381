"""The cache of compiled simulators."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from accel.errors import DeviceError
from accel.fpga.simulation.cache import cached_file
from accel.fpga.simulation.compiler import load_library, run_compiler

pytestmark = pytest.mark.fpga


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_of_racing_callers_one_builds_and_all_get_the_whole_file():
    # The lock is on an open file, so it holds between threads as it does between processes.
    builds = []

    def build(path):
        builds.append(path)
        with path.open("w") as file:
            print("half", end="", file=file, flush=True)
            time.sleep(0.2)
            file.write(" and half")

    with ThreadPoolExecutor(3) as pool:
        texts = pool.map(lambda _: cached_file("a", ["key"], build, "").read_text(), range(3))
        assert list(texts) == ["half and half"] * 3
    assert len(builds) == 1


def test_each_key_is_built_once_and_says_so(caplog):
    caplog.set_level(logging.INFO, "accel")
    paths = [cached_file("a", [key], lambda path: path.touch(), key) for key in "xyx"]
    assert paths[0] == paths[2] != paths[1]
    assert caplog.messages == ["x; later runs reuse it", "y; later runs reuse it"]


def test_a_failed_build_says_why_and_is_tried_again(tmp_path):
    with pytest.raises(DeviceError, match=r"could not compile .*absent\.cpp"):
        cached_file("a", [], lambda path: run_compiler(["absent.cpp"], path.parent), "")
    assert [path.suffix for path in (tmp_path / "rhosvd").iterdir()] == [".lock"]
    assert cached_file("a", [], lambda path: path.write_text("new"), "").read_text() == "new"


def test_a_damaged_library_is_named():
    with pytest.raises(DeviceError, match=r"a\.so.*delete that file"):
        load_library(cached_file("a.so", [], lambda path: path.write_text("cut short"), ""))


def test_a_cache_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "rhosvd").touch()
    with pytest.raises(DeviceError, match="set XDG_CACHE_HOME"):
        cached_file("a", [], pytest.fail, "")
