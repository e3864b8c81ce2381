"""The exported Verilog and Tcl, and the synthesis of a small configuration."""

import re

import pytest
from click.testing import CliRunner

from accel.fpga.boards import BOARDS
from accel.rtl.geometry import GEOMETRIES
from eval.fpga.area import SMALL, xilinx_area
from rhosvd.cli import main
from tests.accel.fpga.test_export import run_tcl

pytestmark = pytest.mark.fpga


def test_the_export_joins_the_ports_that_its_verilog_has(tmp_path):
    arguments = ["export", "--core", "rtl", "--board", "pynq-z2", "--out", str(tmp_path)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    verilog = (tmp_path / "rhosvd_rtl.v").read_text()
    ports = re.search(r"module rhosvd_rtl\((.*?)\);", verilog, re.DOTALL)[1]
    buses = set(re.findall(r"(\w+)_arvalid", ports))
    assert buses == {"s_axi_control", *GEOMETRIES["pynq-z2"].masters}
    assert "ap_clk" in ports and "ap_rst_n" in ports

    calls, errors = run_tcl(tmp_path, "package.tcl")
    assert not errors
    assert calls[0] == ["file", "delete", "-force", "ip"]  # so that it can be run again
    assert ["add_files", "-norecurse", "rhosvd_rtl.v"] in calls
    assert {call[2] for call in calls if call[0] == "ipx::associate_bus_interfaces"} == buses

    calls, errors = run_tcl(tmp_path, "bitstream.tcl")
    assert not errors
    pins = [pin for call in calls if call[0] == "connect_bd_intf_net" for pin in call[1:]]
    assert {pin.removeprefix("core/") for pin in pins if pin.startswith("core/")} == buses
    assert {pin for pin in pins if "S_AXI_HP" in pin} == {"ps/S_AXI_HP0", "ps/S_AXI_HP2"}
    assert [call[-1] for call in calls if call[0] == "file"] == ["rhosvd_rtl.bit", "rhosvd_rtl.hwh"]


def test_an_existing_export_is_refused_before_any_work(monkeypatch, tmp_path):
    monkeypatch.setattr("accel.rtl.yosys.netlist", pytest.fail)
    (tmp_path / "build.sh").touch()
    arguments = ["export", "--core", "rtl", "--board", "kv260", "--out", str(tmp_path)]
    assert "pass --overwrite" in CliRunner().invoke(main, arguments).stderr


def test_a_small_core_takes_one_dsp_for_each_multiplier(tmp_path):
    area = xilinx_area(SMALL, BOARDS["pynq-z2"], tmp_path)
    assert area.dsp == SMALL.multipliers + 4 * SMALL.basis_lanes  # each of these is 32 x 32 bits
    assert area.bram18 >= SMALL.rows + SMALL.columns
    assert 1000 < area.lut < 12_000
