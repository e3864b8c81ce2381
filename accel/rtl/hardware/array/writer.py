"""The write port: queues the lanes' results, and sends each finished tile in bursts."""

from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import Component, In, Out

from accel.rtl.geometry import BURST_BEATS, DATA_BITS, LIMB_BITS, WIDE_BEATS, Geometry, log2
from accel.rtl.hardware.array.feeder import tile_layout
from accel.rtl.hardware.array.walker import Walker, burst_layout
from accel.rtl.hardware.axi import write_port
from accel.rtl.hardware.job import view_signature
from accel.rtl.hardware.wires import copy_signals, register

_QUEUED_BEATS = 32
_QUEUED_BURSTS = 32
_OPEN_BURSTS = _QUEUED_BURSTS - Walker.IN_FLIGHT  # the walker stops at so many without a response


class Writer(Component):
    """`in_flight` beats may still come after `room` falls."""

    def __init__(self, geometry: Geometry, in_flight: int) -> None:
        self._geometry = geometry
        self._in_flight = in_flight
        super().__init__(
            {
                "start": In(1),
                "view": In(view_signature(geometry)),
                "spread": In(2),
                "split": In(1),
                "least": In(signed(DATA_BITS)),
                "most": In(signed(DATA_BITS)),
                "go": In(1),
                "tile": In(tile_layout(geometry)),
                "ready": Out(1),
                "room": Out(1),
                "emit": In(1),
                "part": In(range(WIDE_BEATS)),
                "results": In(signed(geometry.sum_bits)).array(geometry.lanes),
                "bus": Out(write_port(geometry)),
                "settled": Out(1),  # every burst so far has its response
                "failed": Out(1),
                # The OR of all results, with negative ones inverted.
                "used_bits": Out(geometry.sum_bits),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        geometry, bus = self._geometry, self.bus
        layout = burst_layout(geometry)
        words = WIDE_BEATS * geometry.columns // geometry.lanes
        m.submodules.walker = walker = Walker(geometry, geometry.rows, words)
        m.submodules.bursts = bursts = SyncFIFO(width=layout.size, depth=_QUEUED_BURSTS)
        m.submodules.lengths = lengths = SyncFIFO(width=log2(BURST_BEATS), depth=_QUEUED_BURSTS)
        m.submodules.beats = beats = SyncFIFO(width=len(bus.wdata), depth=_QUEUED_BEATS)

        unanswered = Signal(range(_QUEUED_BURSTS + 1))
        answered = register(m, bus.bvalid, reset=True)
        m.d.sync += unanswered.eq(unanswered + walker.valid - answered)
        copy_signals(m, self.view, walker.view)
        spread_words = (Cat(Const(-1, 2), self.tile.words) << self.spread)[2:]
        m.d.comb += [
            walker.start.eq(self.start),
            walker.row_step.eq(self.view.step << log2(geometry.rows)),
            walker.go.eq(self.go),
            walker.rows.eq(self.tile.rows),
            walker.words.eq(spread_words),
            walker.row_move.eq(self.tile.row_move),
            walker.column_move.eq(self.tile.column_move),
            walker.room.eq(register(m, unanswered < _OPEN_BURSTS)),
            self.ready.eq(walker.ready),
            self.settled.eq(register(m, unanswered == 0)),
            bursts.w_en.eq(walker.valid),
            bursts.w_data.eq(walker.burst),
            lengths.w_en.eq(walker.valid),
            lengths.w_data.eq(walker.burst.length),
            beats.w_en.eq(register(m, self.emit, 2, reset=True)),
            beats.w_data.eq(self._clipped(m, self._beat(m))),
            self.room.eq(register(m, beats.level < _QUEUED_BEATS - self._in_flight - 3)),
        ]

        burst = layout(bursts.r_data)
        sent = Signal(range(BURST_BEATS))
        m.d.comb += [
            bus.awaddr.eq(burst.address << log2(geometry.word_bytes)),
            bus.awlen.eq(burst.length),
            bus.awvalid.eq(bursts.r_rdy),
            bursts.r_en.eq(bus.awready),
            bus.wdata.eq(beats.r_data),
            bus.wlast.eq(sent == lengths.r_data),
            bus.wvalid.eq(beats.r_rdy & lengths.r_rdy),
        ]
        with m.If(bus.wvalid & bus.wready):
            m.d.comb += [beats.r_en.eq(1), lengths.r_en.eq(bus.wlast)]
            m.d.sync += sent.eq(Mux(bus.wlast, 0, sent + 1))
        with m.If(answered & register(m, bus.bresp[1])):
            m.d.sync += self.failed.eq(1)
        with m.If(self.start):
            m.d.sync += self.failed.eq(0)
        self._track_bits(m)
        return m

    def _beat(self, m: Module) -> Value:
        """The next beat, a cycle late."""
        beat = Signal(len(self.bus.wdata), reset_less=True)
        forms = [
            [result[:DATA_BITS] for result in self.results],
            [
                Mux(self.split, Cat(result[:LIMB_BITS], 0, result[LIMB_BITS:]), result)[:32]
                for result in self.results
            ],
            [Cat(result, result[-1].replicate(64))[:64] for result in self.results],
        ]
        for spread, values in enumerate(forms):
            count = len(values) >> spread
            for part in range(1 << spread):
                with m.If((self.spread == spread) & (self.part == part)):
                    m.d.sync += beat.eq(Cat(values[part * count : (part + 1) * count]))
        return beat

    def _clipped(self, m: Module, beat: Value) -> Value:
        """Each int16 of a beat, a cycle late. Limits that span int16 change no wider value."""
        least, most = register(m, self.least), register(m, self.most)
        values = [beat.word_select(n, DATA_BITS).as_signed() for n in range(len(self.results))]
        return Cat(
            Mux(register(m, v < least), least, Mux(register(m, v > most), most, register(m, v)))
            for v in values
        )

    def _track_bits(self, m: Module) -> None:
        sizes = (Mux(result[-1], ~result, result) for result in self.results)
        used = register(m, Mux(self.emit, reduce(or_, sizes), 0))
        m.d.sync += self.used_bits.eq(Mux(self.start, 0, self.used_bits | used))
