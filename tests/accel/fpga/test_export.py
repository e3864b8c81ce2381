"""`rhosvd export`. The scripts run in a real Tcl, with stand-ins for AMD's commands."""

import json
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from accel.fpga.boards import BOARDS
from accel.hls.design import DESIGN
from rhosvd.cli import main

pytestmark = pytest.mark.fpga

# Prints each command that Tcl does not know, and answers with its last argument.
STAND_INS = """
proc unknown {args} {
  puts [join [string map {"\\n" " "} $args] "|"]
  if {[lindex $args 1] eq "PROGRESS"} { return 100% }
  if {[string match STATS.* [lindex $args 1]]} { return $::env(SLACK) }
  return [lindex $args end]
}
rename file real_file
source [lindex $argv 0]
"""


def export(out, *options, board="kv260"):
    arguments = ["export", "--core", "hls", "--board", board, "--out", str(out), *options]
    return CliRunner().invoke(main, arguments)


def run_tcl(folder, script, slack="0.1"):
    (folder / "stand_ins.tcl").write_text(STAND_INS)
    command = ["env", f"SLACK={slack}", "tclsh", "stand_ins.tcl", script]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return [line.split("|") for line in done.stdout.splitlines()], done.stderr


def test_the_exported_testbench_builds_and_passes(tmp_path):
    assert export(tmp_path).exit_code == 0
    calls, errors = run_tcl(tmp_path, "package.tcl")
    assert not errors
    assert ["set_top", DESIGN.top] in calls
    files = [word for call in calls if call[0] == "add_files" for word in call if ".cpp" in word]
    subprocess.run(["g++", "-std=c++14", "-O1", *files, "-o", "bench"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "bench"]) == b"passed\n"


@pytest.mark.parametrize("board", [name for name in BOARDS if BOARDS[name].runs_pynq])
def test_the_block_design_joins_every_port_clock_and_reset(tmp_path, board):
    assert "rhosvd_hls.bit and rhosvd_hls.hwh" in export(tmp_path, board=board).stdout
    calls, errors = run_tcl(tmp_path, "bitstream.tcl")
    assert not errors
    commands = [call[0] for call in calls]
    assert commands.index("set_param") < commands.index("create_project")  # of the board store
    assert calls[commands.index("create_project")][-1] == BOARDS[board].part
    buses = [pin for call in calls if call[0] == "connect_bd_intf_net" for pin in call[1:]]
    sinks = [call[2] for call in calls if call[0] == "connect_bd_net"]
    assert len({*buses}) == len(buses) and len({*sinks}) == len(sinks)
    ports = ("s_axi_control", *DESIGN.masters(BOARDS[board]))
    assert {pin for pin in buses if pin.startswith("core/")} == {f"core/{port}" for port in ports}
    assert sum(pin.startswith("ps/") for pin in sinks) == len(ports)
    links = [call[-1] for call in calls if "xilinx.com:ip:smartconnect" in call]
    needed = {f"{link}/{pin}" for link in links for pin in ("aclk", "aresetn")}
    assert {*sinks} >= needed | {"core/ap_clk", "core/ap_rst_n"}
    assert [call[-1] for call in calls if call[0] == "file"] == ["rhosvd_hls.bit", "rhosvd_hls.hwh"]


def test_a_lower_clock_at_the_head_of_the_script_reaches_the_processor(tmp_path):
    export(tmp_path)
    script = tmp_path / "bitstream.tcl"
    script.write_text(script.read_text().replace("set clock_mhz 200", "set clock_mhz 150"))
    calls, _ = run_tcl(tmp_path, script.name)
    words = next(call[2] for call in calls if call[:2] == ["set_property", "-dict"]).split()
    settings = dict(zip(words[::2], words[1::2], strict=True))
    assert settings["CONFIG.PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ"] == "150"
    assert all(name.startswith("CONFIG.PSU__") for name in settings)


def test_the_build_names_a_missing_tool_before_it_runs_any(tmp_path):
    export(tmp_path)
    (tools := tmp_path / "tools").mkdir()
    (tools / "dirname").symlink_to(shutil.which("dirname"))

    def build_with(tool):
        (tools / tool).symlink_to(shutil.which("echo"))
        command = ["/bin/sh", tmp_path / "build.sh"]
        return subprocess.run(command, env={"PATH": str(tools)}, capture_output=True, text=True)

    refused = build_with("vitis-run")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.startswith("vivado is not on PATH")
    ran = build_with("vivado").stdout
    assert ran == "--mode hls --tcl package.tcl\n-mode batch -source bitstream.tcl\n"


def test_a_build_that_misses_timing_gives_no_bitstream(tmp_path):
    export(tmp_path)
    calls, errors = run_tcl(tmp_path, "bitstream.tcl", slack="-0.02")
    assert "timing is not met" in errors
    assert not any(call[0] == "file" for call in calls)


def test_a_part_without_a_processor_gets_the_ip_only(tmp_path):
    assert "PYNQ cannot drive it" in export(tmp_path, board="XCVU9P").stdout
    assert {path.name for path in tmp_path.iterdir()} == {"src", "package.tcl", "build.sh"}
    assert "vivado" not in (tmp_path / "build.sh").read_text()


def test_json_names_every_file(tmp_path):
    result = json.loads(export(tmp_path / "new" / "folder", "--json").stdout)
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert sorted(written) == sorted(tmp_path / "new/folder" / name for name in result["files"])
    assert result["builds_bitstream"] is True


def test_nothing_is_replaced_unasked(tmp_path):
    (tmp_path / "build.sh").write_text("mine")
    refused = export(tmp_path)
    assert refused.exit_code == 1 and "--overwrite" in refused.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert "is a file; name a folder" in export(tmp_path / "build.sh", "--overwrite").stderr
    assert export(tmp_path, "--overwrite", "--quiet").output == ""
    assert DESIGN.packager in (tmp_path / "build.sh").read_text()


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], ("numpy", "pynq")),
        (["export", "--core", "hls", "--board", "zcu104", "--out", "."], ("pynq", "platformdirs")),
    ],
)
def test_what_runs_without_which_packages(tmp_path, arguments, absent):
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); import rhosvd.cli as h"
    command = [sys.executable, "-c", f"{script}; h.main()", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_another_boards_bitstream_script_does_not_stay(tmp_path):
    export(tmp_path)
    assert (tmp_path / "bitstream.tcl").exists()
    assert export(tmp_path, "--overwrite", "--board", "xcvu9p").exit_code == 0
    assert not (tmp_path / "bitstream.tcl").exists()
