"""Runs a list of commands from memory, and stops at the first that fails."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib.wiring import Component, In, Out

from accel.fpga.layout import COMMAND_BYTES, FIELDS, Flag, Opcode, Status
from accel.rtl.geometry import Geometry, log2
from accel.rtl.hardware.axi import read_port
from accel.rtl.hardware.basis.gram_schmidt import basis_signature
from accel.rtl.hardware.decoder import Decoder, has
from accel.rtl.hardware.job import job_signature
from accel.rtl.hardware.wires import copy_signals, flattened, register


class Sequencer(Component):
    """`bus` is in use only while `fetching`, when no loader is.

    `finished` ends a job, the work on a basis, or the writing of the job's shift to `note_address`.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "start": In(1),
                "commands": In(64),
                "count": In(32),
                "idle": Out(1),
                "done": Out(1),
                "status": Out(range(max(Status) + 1)),
                "completed": Out(32),
                "bus": Out(read_port(geometry)),
                "fetching": Out(1),
                "job": Out(job_signature(geometry)),
                "used_bits": In(geometry.sum_bits),
                "basis": Out(basis_signature(geometry)),
                "start_basis": Out(1),
                "stream_status": In(range(max(Status) + 1)),  # how a basis or a note ended
                "start_note": Out(1),
                "note_address": Out(geometry.word_address_bits),
                "finished": In(1),
                "read_failed": In(1),
                "write_failed": In(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        geometry, bus = self._geometry, self.bus
        m.submodules.decoder = decoder = Decoder(geometry)
        command, job = decoder.command, self.job
        copy_signals(m, decoder.basis, self.basis)
        for (name, _, sink), (_, _, source) in zip(
            flattened(job), flattened(decoder.job), strict=True
        ):
            if name not in ("start", "shift"):
                m.d.comb += sink.eq(source)
        m.d.comb += self.note_address.eq(command.extra[log2(geometry.word_bytes) :])
        m.d.sync += [job.start.eq(0), self.start_basis.eq(0), self.start_note.eq(0)]
        finds_basis = register(m, command.opcode == Opcode.ORTHONORMALISE)
        unmeasured, excess = (
            Signal.like(self.used_bits),
            Signal(signed(8)),
        )  # bits, over those asked
        refitted = register(m, job.shift + excess)
        fits = register(m, (excess <= 0) & ((excess + command.slack[:6] >= 0) | (job.shift == 0)))

        low = log2(COMMAND_BYTES)
        address, count = Signal(geometry.address_bits - low), Signal.like(self.count)
        misplaced = Signal()
        beats = COMMAND_BYTES // geometry.word_bytes
        beat = Signal(range(beats))
        m.d.comb += [bus.araddr.eq(address << low), bus.arlen.eq(beats - 1)]
        arrived, word = register(m, bus.rvalid, reset=True), register(m, bus.rdata)
        refused = register(m, bus.rresp[1])
        with m.If(arrived):
            m.d.sync += beat.eq(beat + 1)
            for field in FIELDS:
                number, byte = divmod(field.offset, geometry.word_bytes)
                with m.If(beat == number):
                    m.d.sync += getattr(command, field.name).eq(word[8 * byte :])
            with m.If(refused):
                m.d.sync += self.status.eq(Status.READ_ERROR)

        failed = self.status != Status.OK
        at_end = register(m, self.completed == count)
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.idle.eq(1)
                stray = Cat(self.commands[:low], self.commands[geometry.address_bits :])
                m.d.sync += [
                    address.eq(self.commands[low:]),
                    misplaced.eq(stray.any()),
                    count.eq(self.count),
                ]
                with m.If(self.start):
                    m.d.sync += [self.status.eq(Status.OK), self.completed.eq(0)]
                    m.next = "compare"
            with m.State("compare"):
                m.next = "choose"
            with m.State("choose"):
                with m.If(at_end | failed):
                    m.d.comb += self.done.eq(1)
                    m.next = "idle"
                with m.Elif(misplaced):
                    m.d.sync += self.status.eq(Status.BAD_ADDRESS)
                with m.Else():
                    m.d.sync += [bus.arvalid.eq(1), self.fetching.eq(1)]
                    m.next = "fetch"
            with m.State("fetch"):
                with m.If(bus.arready):
                    m.d.sync += bus.arvalid.eq(0)
                with m.If(arrived & beat.all()):
                    m.d.sync += self.fetching.eq(0)
                    m.next = "fetched"
            with m.State("fetched"):
                m.d.sync += address.eq(address + 1)
                with m.If(failed):
                    m.next = "choose"
                with m.Else():
                    m.d.comb += decoder.go.eq(1)
                    m.next = "decode"
            with m.State("decode"), m.If(decoder.done):
                m.d.sync += self.status.eq(decoder.status)
                with m.If(decoder.status != Status.OK):
                    m.next = "choose"
                with m.Elif(finds_basis):
                    m.d.sync += self.start_basis.eq(1)
                    m.next = "close"
                with m.Else():
                    with m.If(~has(command, Flag.SAME_SHIFT)):
                        m.d.sync += job.shift.eq(command.shift)
                    m.d.sync += job.start.eq(1)
                    m.next = "run"
            with m.State("run"), m.If(self.finished):
                m.d.sync += [unmeasured.eq(self.used_bits), excess.eq(-command.bits[:6])]
                with m.If(self.read_failed):
                    m.d.sync += self.status.eq(Status.READ_ERROR)
                    m.next = "count"
                with m.Elif(self.write_failed):
                    m.d.sync += self.status.eq(Status.WRITE_ERROR)
                    m.next = "count"
                with m.Elif(job.fit):
                    m.next = "measure"
                with m.Else():
                    m.next = "count"
            with m.State("measure"):
                with m.If(unmeasured.any()):
                    m.d.sync += [unmeasured.eq(unmeasured >> 1), excess.eq(excess + 1)]
                with m.Else():
                    m.next = "fit"
            with m.State("fit"):
                with m.If(fits):
                    m.d.sync += self.start_note.eq(1)
                    m.next = "close"
                with m.Else():
                    m.d.sync += [job.shift.eq(Mux(refitted < 0, 0, refitted)), job.start.eq(1)]
                    m.next = "run"
            with m.State("close"), m.If(self.finished):
                m.d.sync += self.status.eq(self.stream_status)
                m.next = "count"
            with m.State("count"):
                m.d.sync += self.completed.eq(self.completed + ~failed)
                m.next = "compare"
        return m
