"""The files from which AMD's tools build a core: its sources, and the scripts around them."""

from dataclasses import dataclass
from pathlib import Path

from accel.fpga.boards import Board
from accel.fpga.design import Design, ip_type
from accel.fpga.tcl import configured

BITSTREAM_SCRIPT, BUILD_SCRIPT = "bitstream.tcl", "build.sh"
_BUILD = """\
#!/bin/sh
set -e
cd "$(dirname "$0")"
for tool in {tools}; do
  if ! command -v $tool >/dev/null; then
    echo "$tool is not on PATH; source settings64.sh of AMD's tools, 2023.2 or later" >&2
    exit 1
  fi
done
{steps}
"""


@dataclass(frozen=True)
class _Port:
    interface: str
    clock: str
    setting: str  # that enables it


@dataclass(frozen=True)
class _Processor:
    ip: str
    automation: str
    settings: tuple[str, ...]
    frequency: str  # the setting for it
    clock: str
    reset: str
    control: _Port
    memory: tuple[_Port, ...]


_PROCESSORS = {
    "zynq": _Processor(
        ip="processing_system7",
        automation='make_external "FIXED_IO, DDR" apply_board_preset "1"',
        settings=(),
        frequency="PCW_FPGA0_PERIPHERAL_FREQMHZ",
        clock="FCLK_CLK0",
        reset="FCLK_RESET0_N",
        control=_Port("M_AXI_GP0", "M_AXI_GP0_ACLK", "PCW_USE_M_AXI_GP0"),
        memory=tuple(
            _Port(f"S_AXI_HP{n}", f"S_AXI_HP{n}_ACLK", f"PCW_USE_S_AXI_HP{n}")
            for n in (0, 2, 1, 3)  # 0 and 1 share one way into DDR, and 2 and 3 another
        ),
    ),
    "zynqmp": _Processor(
        ip="zynq_ultra_ps_e",
        automation='apply_board_preset "1"',
        settings=(
            "PSU__USE__M_AXI_GP1 0",
            "PSU__USE__M_AXI_GP2 0",
            "PSU__CRL_APB__PL0_REF_CTRL__SRCSEL IOPLL",
        ),
        frequency="PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ",
        clock="pl_clk0",
        reset="pl_resetn0",
        control=_Port("M_AXI_HPM0_FPD", "maxihpm0_fpd_aclk", "PSU__USE__M_AXI_GP0"),
        memory=tuple(
            _Port(f"S_AXI_HP{n}_FPD", f"saxihp{n}_fpd_aclk", f"PSU__USE__S_AXI_GP{n + 2}")
            for n in range(4)
        ),
    ),
}


def project_files(design: Design, board: Board) -> dict[str, str]:
    """The text of each file, by relative path. `sh build.sh` runs the tools on them."""
    files = design.sources(board)
    steps = [design.packager]
    if board.runs_pynq:
        files[BITSTREAM_SCRIPT] = _bitstream_script(design, board)
        steps.append(f"vivado -mode batch -source {BITSTREAM_SCRIPT}")
    tools = " ".join(dict.fromkeys(step.split()[0] for step in steps))
    return files | {BUILD_SCRIPT: _BUILD.format(tools=tools, steps="\n".join(steps))}


def _bitstream_script(design: Design, board: Board) -> str:
    processor, masters = _PROCESSORS[board.family], design.masters(board)
    memory = processor.memory[: len(masters)]
    ports = [processor.control, *memory]
    settings = [*processor.settings, *(f"{port.setting} 1" for port in ports)]
    links = ["control_link", f"ps/{processor.control.interface}", "core/s_axi_control"]
    for master, port in zip(masters, memory, strict=True):
        links += [f"{master}_link", f"core/{master}", f"ps/{port.interface}"]
    return configured(
        Path(__file__).with_name(BITSTREAM_SCRIPT),
        clock_mhz=board.clock_mhz,
        top=design.top,
        core_type=ip_type(design.name),
        part=board.part,
        board_part=str(board.board_part),
        processor=processor.ip,
        automation=[processor.automation],
        processor_settings=[f"CONFIG.{setting}" for setting in settings],
        clock_setting=f"CONFIG.{processor.frequency}",
        clock=f"ps/{processor.clock}",
        reset=f"ps/{processor.reset}",
        port_clocks=[f"ps/{port.clock}" for port in ports],
        links=links,
    )
