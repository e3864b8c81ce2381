"""Reads and writes of words that lie together, from the start of an aligned run of bursts."""

from amaranth import Module, Mux, Signal, signed
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import Component, In, Out

from accel.rtl.geometry import BURST_BEATS, WIDE_BEATS, Geometry, log2
from accel.rtl.hardware.axi import write_port
from accel.rtl.hardware.wires import register

_QUEUED_WORDS = 32
IN_FLIGHT = 12  # words that may still be pushed after `room` falls


def count_bits(geometry: Geometry) -> int:
    """Of the words in a stream."""
    return geometry.length_bits + log2(WIDE_BEATS) + 1


class Bursts(Component):
    """An address channel, which asks for `words` from `address` on."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "start": In(1),
                "address": In(geometry.word_address_bits),
                "words": In(count_bits(geometry)),
                "addr": Out(geometry.address_bits),
                "len": Out(8),
                "valid": Out(1),
                "ready": In(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        word_bytes, low = self._geometry.word_bytes, log2(BURST_BEATS)
        beyond = Signal(signed(len(self.words) + 1))  # words after this burst, less one
        m.d.comb += self.len.eq(Mux(beyond[-1], beyond[:low], BURST_BEATS - 1))
        with m.If(self.start):
            m.d.sync += [
                self.valid.eq(1),
                self.addr.eq(self.address << log2(word_bytes)),
                beyond.eq(self.words - (BURST_BEATS + 1)),
            ]
        with m.Elif(self.valid & self.ready):
            m.d.sync += [
                self.valid.eq(~beyond[-1]),
                self.addr.eq(self.addr + BURST_BEATS * word_bytes),
                beyond.eq(beyond - BURST_BEATS),
            ]
        return m


class Sender(Component):
    """Writes the `words` that are pushed from `start` on. It needs `bus` only while `busy`."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "start": In(1),
                "address": In(geometry.word_address_bits),
                "words": In(count_bits(geometry)),
                "push": In(1),
                "word": In(8 * geometry.word_bytes),
                "room": Out(1),
                "bus": Out(write_port(geometry)),
                "busy": Out(1),
                "finished": Out(1),
                "failed": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        bus = self.bus
        m.submodules.bursts = bursts = Bursts(self._geometry)
        m.submodules.queue = queue = SyncFIFO(width=len(self.word), depth=_QUEUED_WORDS)
        # These count down to −1, so that the sign bit marks the last of each.
        unsent, unanswered = (
            Signal(signed(len(self.words) + 1)),
            Signal(signed(len(self.words) + 1)),
        )
        beat = Signal(range(BURST_BEATS))
        m.d.comb += [
            bursts.start.eq(self.start),
            bursts.address.eq(self.address),
            bursts.words.eq(self.words),
            bursts.ready.eq(bus.awready),
            bus.awaddr.eq(bursts.addr),
            bus.awlen.eq(bursts.len),
            bus.awvalid.eq(bursts.valid),
            queue.w_en.eq(self.push),
            queue.w_data.eq(self.word),
            queue.r_en.eq(bus.wready),
            bus.wdata.eq(queue.r_data),
            bus.wvalid.eq(queue.r_rdy),
            bus.wlast.eq(beat.all() | unsent[-1]),
            self.room.eq(register(m, queue.level < _QUEUED_WORDS - IN_FLIGHT)),
        ]
        m.d.sync += self.finished.eq(0)
        with m.If(bus.wvalid & bus.wready):
            m.d.sync += [beat.eq(beat + 1), unsent.eq(unsent - 1)]
        refused = register(m, bus.bresp[1])
        with m.If(register(m, bus.bvalid, reset=True)):
            m.d.sync += [
                unanswered.eq(unanswered - BURST_BEATS),
                self.failed.eq(self.failed | refused),
                self.busy.eq(~unanswered[-1]),
                self.finished.eq(unanswered[-1]),
            ]
        with m.If(self.start):
            m.d.sync += [self.busy.eq(1), self.failed.eq(0), beat.eq(0)]
            m.d.sync += [unsent.eq(self.words - 2), unanswered.eq(self.words - (BURST_BEATS + 1))]
        return m
