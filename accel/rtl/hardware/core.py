"""The top of the integer core, with the port names that Vivado recognises."""

from itertools import zip_longest
from typing import Any

from amaranth import ClockDomain, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import Component, In, Out, Signature, connect, flipped

from accel.fpga.layout import VERSION, Identity, Status
from accel.rtl.geometry import Geometry
from accel.rtl.hardware.array.datapath import Datapath
from accel.rtl.hardware.axi import CONTROL_PORT, fixed_signals, master_port
from accel.rtl.hardware.basis.gram_schmidt import GramSchmidt
from accel.rtl.hardware.basis.maps import Maps
from accel.rtl.hardware.decoder import OPCODES
from accel.rtl.hardware.registers import Registers
from accel.rtl.hardware.sequencer import Sequencer
from accel.rtl.hardware.streams import Sender
from accel.rtl.hardware.wires import copy_signals, flattened, register

TOP = "rhosvd_rtl"


def core_signature(geometry: Geometry) -> Signature:
    masters = {
        name: Out(master_port(geometry, writes=number == 0))
        for number, name in enumerate(geometry.masters)
    }
    return Signature(
        {"ap_clk": In(1), "ap_rst_n": In(1), "s_axi_control": In(CONTROL_PORT), **masters}
    )


class Core(Component):
    def __init__(self, geometry: Geometry, board_number: int) -> None:
        self._geometry = geometry
        self._board_number = board_number
        self.datapath = Datapath(geometry, TOP)
        self._gram_schmidt = GramSchmidt(geometry, TOP)
        self.parts = self.datapath.parts | self._gram_schmidt.parts  # held as copies, by name
        super().__init__(core_signature(geometry))

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.domains.sync = domain = ClockDomain()
        m.d.comb += [domain.clk.eq(self.ap_clk), domain.rst.eq(~self.ap_rst_n)]
        m.submodules.registers = registers = Registers()
        m.submodules.sequencer = sequencer = Sequencer(self._geometry)
        m.submodules.datapath = datapath = self.datapath
        m.submodules.gram_schmidt = basis = self._gram_schmidt
        m.submodules.sender = sender = Sender(self._geometry)

        connect(m, flipped(self.s_axi_control), registers.bus)
        copy_signals(m, sequencer.job, datapath.job)
        copy_signals(m, sequencer.basis, basis.job)
        self._attach_masters(m, sequencer, basis, sender)

        note = sequencer.start_note
        m.d.comb += [
            basis.start.eq(sequencer.start_basis),
            basis.room.eq(sender.room),
            sender.start.eq(note | basis.storing),
            sender.address.eq(Mux(note, sequencer.note_address, basis.job.target)),
            sender.words.eq(Mux(note, 1, basis.job.words)),
            sender.push.eq(note | basis.push),
            sender.word.eq(Mux(note, sequencer.job.shift, basis.word)),
            sequencer.stream_status.eq(
                Mux(basis.failed, basis.status, Mux(sender.failed, Status.WRITE_ERROR, Status.OK))
            ),
        ]

        m.d.comb += [
            sequencer.start.eq(registers.start),
            sequencer.commands.eq(registers.commands),
            sequencer.count.eq(registers.count),
            sequencer.finished.eq(datapath.finished | sender.finished | basis.failed),
            sequencer.used_bits.eq(datapath.used_bits),
            sequencer.read_failed.eq(datapath.read_failed),
            sequencer.write_failed.eq(datapath.write_failed),
            registers.idle.eq(sequencer.idle),
            registers.done.eq(sequencer.done),
            registers.identity.eq(Identity.RTL),
            registers.version.eq(VERSION),
            registers.board.eq(self._board_number),
            registers.capabilities.eq(sum(1 << opcode for opcode in OPCODES)),
            registers.status.eq(sequencer.status),
            registers.completed.eq(sequencer.completed),
        ]
        clear = register(m, registers.start & sequencer.idle)
        for port, counts in (
            (registers.cycles, register(m, ~sequencer.idle)),
            (registers.busy, datapath.multiplying),
        ):
            counter = Signal(48)  # 16 days at 200 MHz
            m.d.sync += counter.eq(Mux(clear, 0, counter + counts))
            m.d.comb += port.eq(counter)
        return m

    def _attach_masters(
        self, m: Module, sequencer: Sequencer, basis: GramSchmidt, sender: Sender
    ) -> None:
        """The first port carries results out, and commands in. The second brings in a basis."""
        ports = [getattr(self, name) for name in self._geometry.masters]
        job, reads = sequencer.job, list(self.datapath.reads)
        m.submodules.maps = maps = Maps(self._geometry)
        connect(m, maps.banks, basis.banks)
        m.d.comb += maps.reading.eq(job.left_on_chip)
        for way, near in enumerate(maps.reads):
            reads[way] = _divert(m, reads[way], near, job.left_on_chip)
        writes = _divert(m, self.datapath.writes, maps.writes, job.result_on_chip)
        guests = [(sequencer.bus, sequencer.fetching), (basis.bus, basis.loading)]
        for port, loader, guest in zip_longest(ports, reads, guests):
            _share(m, port, loader, *(guest or (loader.signature.create(), Const(0))))
            fixed = fixed_signals(self._geometry, writes=port is ports[0])
            m.d.comb += [getattr(port, name).eq(value) for name, (_, value) in fixed.items()]
        _share(m, ports[0], writes, sender.bus, sender.busy)


def _divert(m: Module, master: Any, near: Any, diverted: Value) -> Any:
    """Join a master to a `near` slave while it is `diverted`. Returns what is left of it."""
    far = master.signature.create()
    for name, inward, value in flattened(master):
        one, other = getattr(near, name), getattr(far, name)
        if inward:
            m.d.comb += value.eq(Mux(diverted, one, other))
        elif name.endswith("valid"):
            m.d.comb += [one.eq(value & diverted), other.eq(value & ~diverted)]
        else:
            m.d.comb += [one.eq(value), other.eq(value)]
    return far


def _share(m: Module, port: Any, owner: Any, guest: Any, lent: Value) -> None:
    """Join a port to its owner, or while it is `lent` to a guest. Only one is ever at work."""
    for name, inward, owned in flattened(owner):
        pin, borrowed = getattr(port, name), getattr(guest, name)
        if not inward:
            m.d.comb += pin.eq(Mux(lent, borrowed, owned))
        elif name.endswith("valid"):
            m.d.comb += [borrowed.eq(pin & lent), owned.eq(pin & ~lent)]
        else:
            m.d.comb += [borrowed.eq(pin), owned.eq(pin)]
