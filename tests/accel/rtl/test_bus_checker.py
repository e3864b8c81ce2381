"""The harness's checker, against a stand-in for the core that breaks one rule on request."""

import numpy as np
import pytest
from amaranth import ClockDomain, Module, Signal
from amaranth.lib.wiring import Component

from accel.errors import DeviceError
from accel.rtl.hardware.core import TOP, core_signature
from accel.rtl.simulation.build import compile_verilog
from accel.rtl.simulation.memory import Conditions
from accel.rtl.simulation.simulator import RtlSimulator
from accel.rtl.yosys import convert, run_yosys
from tests.accel.rtl.cores import TINY

pytestmark = pytest.mark.fpga

# What each fault drives, given a bit that toggles, and what the checker must say.
FAULTS = [
    (lambda bit: {"arvalid": 1, "arlen": 15, "araddr": 4096 - 128}, None),
    (lambda bit: {"awvalid": 1, "wvalid": 1, "wlast": 1}, None),
    (lambda bit: {"arvalid": 1, "arlen": 15, "araddr": 4096 - 120}, "crosses 4 KB"),
    (lambda bit: {"awvalid": 1, "awlen": 1, "awaddr": 4096 - 8}, "crosses 4 KB"),
    (lambda bit: {"arvalid": 1, "arlen": 16}, "longer than the 16 beats"),
    (lambda bit: {"arvalid": 1, "araddr": 4}, "misaligned"),
    (lambda bit: {"arvalid": bit}, "valid fell"),
    (lambda bit: {"awvalid": bit}, "valid fell"),
    (lambda bit: {"wvalid": bit}, "valid fell"),
    (lambda bit: {"arvalid": 1, "arlen": bit}, "payload changed"),
    (lambda bit: {"wvalid": 1, "wdata": bit << 63}, "payload changed"),
    (lambda bit: {"awvalid": 1, "awlen": 1, "wvalid": 1, "wlast": 1}, "wlast"),
    (lambda bit: {"awvalid": 1, "wvalid": 1}, "wlast"),
]


class Offender(Component):
    def elaborate(self, platform):
        m = Module()
        m.domains.sync = domain = ClockDomain(reset_less=True)
        control, port = self.s_axi_control, getattr(self, TINY.masters[0])
        fault, bit = Signal(8, init=255), Signal()
        m.d.comb += [domain.clk.eq(self.ap_clk), port.rready.eq(1), port.bready.eq(1)]
        m.d.comb += [port.arsize.eq(3), port.awsize.eq(3), port.arburst.eq(1), port.awburst.eq(1)]
        written = control.awvalid & control.wvalid
        m.d.comb += [control.awready.eq(written), control.wready.eq(written), control.arready.eq(1)]
        m.d.sync += [
            bit.eq(~bit),
            control.bvalid.eq(written | control.bvalid & ~control.bready),
            control.rvalid.eq(control.arvalid | control.rvalid & ~control.rready),
        ]
        with m.If(written):
            m.d.sync += fault.eq(control.wdata)
        for number, (signals, _) in enumerate(FAULTS):
            with m.If(fault == number):
                m.d.comb += [getattr(port, name).eq(value) for name, value in signals(bit).items()]
        return m


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("offender")
    (folder / "core.il").write_text(convert(Offender(core_signature(TINY)), TOP))
    run_yosys("read_rtlil core.il; proc -norom; write_verilog core.v", folder)
    compile_verilog(folder / "core.v", TINY, folder / "core.so")
    return folder / "core.so"


@pytest.mark.parametrize("number", range(len(FAULTS)))
def test_each_broken_rule_is_reported(library, number):
    def run():
        simulator = RtlSimulator(library, np.zeros(8192, np.uint8), Conditions(stall_percent=20))
        simulator.write(0, number)
        simulator.read(0)
        return simulator.traffic

    if message := FAULTS[number][1]:
        with pytest.raises(DeviceError, match=f"broke a rule of AXI: .*{message}"):
            run()
    else:
        traffic = run()
        assert traffic.bytes_read + traffic.bytes_written > 1000
