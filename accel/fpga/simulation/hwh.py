"""The part of Vivado's hardware handoff (.hwh) that pynq reads, for a simulated board."""

from xml.etree.ElementTree import Element, SubElement, tostring

from accel.fpga.boards import Board
from accel.fpga.design import Design, ip_type
from accel.fpga.layout import REGISTER_SPACE, REGISTERS

_CONTROL_ADDRESS = 0xA000_0000
_PLL_MHZ = 1000  # of the clock's source
_AXI = "xilinx.com:interface:aximm:1.0"


def handoff(design: Design, board: Board) -> str:
    """A Zynq UltraScale+ processing system that has the core on its first master port."""
    root = Element("EDKSYSTEM")
    SubElement(root, "SYSTEMINFO", NAME="rhosvd")
    SubElement(root, "EXTERNALPORTS")
    modules = SubElement(root, "MODULES")
    _add_processor(modules, board)
    _add_core(modules, design)
    return tostring(root, encoding="unicode")


def _add_module(modules: Element, name: str, vlnv: str, port: str, role: str) -> Element:
    kind = vlnv.split(":")[2]
    module = SubElement(
        modules, "MODULE", INSTANCE=name, FULLNAME=f"/{name}", MODTYPE=kind, VLNV=vlnv
    )
    SubElement(SubElement(module, "BUSINTERFACES"), "BUSINTERFACE", NAME=port, TYPE=role, VLNV=_AXI)
    return module


def _add_processor(modules: Element, board: Board) -> None:
    port = "M_AXI_HPM0_FPD"
    module = _add_module(modules, "ps", "xilinx.com:ip:zynq_ultra_ps_e:3.4", port, "MASTER")
    module.set("IS_PL", "FALSE")  # by which pynqmetadata 0.1 knows a processor
    parameters = SubElement(module, "PARAMETERS")
    for clock in range(4):
        for name, value in {
            f"PSU__FPGA_PL{clock}_ENABLE": int(clock == 0),
            f"PSU__CRL_APB__PL{clock}_REF_CTRL__ACT_FREQMHZ": board.clock_mhz,
            f"PSU__CRL_APB__PL{clock}_REF_CTRL__DIVISOR0": _PLL_MHZ // board.clock_mhz,
            f"PSU__CRL_APB__PL{clock}_REF_CTRL__DIVISOR1": 1,
        }.items():
            SubElement(parameters, "PARAMETER", NAME=name, VALUE=str(value))
    SubElement(
        SubElement(module, "MEMORYMAP"),
        "MEMRANGE",
        INSTANCE="core",
        ADDRESSBLOCK="Reg",
        MEMTYPE="REGISTER",
        BASEVALUE=hex(_CONTROL_ADDRESS),
        HIGHVALUE=hex(_CONTROL_ADDRESS + REGISTER_SPACE - 1),
        MASTERBUSINTERFACE=port,
        SLAVEBUSINTERFACE="s_axi_control",
    )


def _add_core(modules: Element, design: Design) -> None:
    port = "s_axi_control"
    module = _add_module(modules, "core", ip_type(design.name), port, "SLAVE")
    block = SubElement(
        SubElement(module, "ADDRESSBLOCKS"),
        "ADDRESSBLOCK",
        NAME="Reg",
        INTERFACE=port,
        USAGE="register",
    )
    registers = SubElement(block, "REGISTERS")
    for register in REGISTERS.values():
        for word in range(register.bits // 32):
            name = f"{register.name}_{word + 1}" if register.bits > 32 else register.name
            entry = SubElement(registers, "REGISTER", NAME=name)
            for key, value in {
                "DESCRIPTION": register.meaning,
                "ADDRESS_OFFSET": str(register.offset + 4 * word),
                "SIZE": "32",
                "ACCESS": "read-write" if register.writable else "read-only",
                "IS_ENABLED": "true",
            }.items():
                SubElement(entry, "PROPERTY", NAME=key, VALUE=value)
