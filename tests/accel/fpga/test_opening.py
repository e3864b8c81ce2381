"""Opening the devices, and each reason that one cannot be opened."""

import json
import sys
from importlib.metadata import version

import pytest
from click.testing import CliRunner

import accel
from accel.devices import DEVICE_NAMES
from accel.errors import DeviceError
from rhosvd.cli import main

pytestmark = pytest.mark.fpga


@pytest.fixture
def bitstream(tmp_path):
    for suffix in ("hwh", "bit"):
        (path := tmp_path / f"rhosvd_hls.{suffix}").touch()
    return path


def listed():
    done = CliRunner().invoke(main, ["devices", "--json"])
    assert done.exit_code == 0
    return {row.pop("device"): row for row in map(json.loads, done.stdout.splitlines())}


def test_missing_board(bitstream):
    with pytest.raises(DeviceError, match="no FPGA board"):
        accel.open_device("fpga", bitstream=bitstream)


def test_missing_bitstream(bitstream):
    with pytest.raises(DeviceError, match="needs --bitstream FILE"):
        accel.open_device("fpga")
    with pytest.raises(DeviceError, match=r"there is no bitstream .*other\.bit"):
        accel.open_device("fpga", bitstream=bitstream.with_name("other.bit"))
    bitstream.with_suffix(".hwh").unlink()
    with pytest.raises(DeviceError, match=r"needs rhosvd_hls\.hwh beside it"):
        accel.open_device("fpga", bitstream=bitstream)


def test_missing_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DeviceError, match=r"g\+\+, which is not on PATH"):
        accel.open_device("hls-sim")
    assert "g++" in listed()["hls-sim"]["reason"]


@pytest.mark.parametrize(("name", "extra"), [("hls-sim", "fpga"), ("rtl-sim", "rtl")])
def test_missing_extra(monkeypatch, name, extra):
    monkeypatch.setitem(sys.modules, "pynq", None)
    with pytest.raises(DeviceError, match=rf"pip install '\.\[{extra}\]'"):
        accel.open_device(name)


def test_the_fpga_extra_alone_is_not_enough_for_the_integer_core(monkeypatch, tmp_path):
    monkeypatch.setattr("accel.rtl.simulation.build.version", lambda _: version("absent"))
    assert "needs the rtl extra" in listed()["rtl-sim"]["reason"]
    arguments = ["export", "--core", "rtl", "--board", "kv260", "--out", str(tmp_path)]
    assert "needs the rtl extra" in CliRunner().invoke(main, arguments).stderr


def test_devices_lists_each_with_its_reason():
    rows = listed()
    assert tuple(rows) == DEVICE_NAMES
    assert all(rows[name]["usable"] for name in ("cpu", "hls-sim", "rtl-sim"))
    assert not rows["fpga"]["usable"]
    text = CliRunner().invoke(main, ["devices"]).stdout
    assert "hls-sim  usable\n" in text
    assert f"fpga     not usable: {rows['fpga']['reason']}\n" in text
