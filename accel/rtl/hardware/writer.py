"""The write port: queues the lanes' results, and sends each finished tile in bursts."""

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import Component, In, Out

from accel.rtl.geometry import BURST_BEATS, DATA_BITS, WIDE_BEATS, WIDE_BITS, Geometry, log2
from accel.rtl.hardware.axi import write_port
from accel.rtl.hardware.feeder import tile_layout
from accel.rtl.hardware.job import view_signature
from accel.rtl.hardware.walker import Walker, burst_layout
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
                "wide": In(1),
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
                "peak": Out(DATA_BITS),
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
        wide_words = Cat(Const(-1, log2(WIDE_BEATS)), self.tile.words)
        m.d.comb += [
            walker.start.eq(self.start),
            walker.row_step.eq(self.view.pitch << log2(geometry.rows)),
            walker.go.eq(self.go),
            walker.rows.eq(self.tile.rows),
            walker.words.eq(Mux(self.wide, wide_words, self.tile.words)),
            walker.row_move.eq(self.tile.row_move),
            walker.column_move.eq(self.tile.column_move),
            walker.room.eq(register(m, unanswered < _OPEN_BURSTS)),
            self.ready.eq(walker.ready),
            self.settled.eq(register(m, unanswered == 0)),
            bursts.w_en.eq(walker.valid),
            bursts.w_data.eq(walker.burst),
            lengths.w_en.eq(walker.valid),
            lengths.w_data.eq(walker.burst.length),
            beats.w_en.eq(register(m, self.emit, reset=True)),
            beats.w_data.eq(self._beat(m)),
            self.room.eq(register(m, beats.level < _QUEUED_BEATS - self._in_flight - 2)),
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
        self._track_peak(m)
        return m

    def _beat(self, m: Module) -> Value:
        """The next beat, a cycle late."""
        per_beat = self._geometry.lanes // WIDE_BEATS
        pieces = []
        for slot in range(per_beat):
            piece = Signal(signed(WIDE_BITS), reset_less=True)
            narrow = self.results[slot * WIDE_BEATS : (slot + 1) * WIDE_BEATS]
            m.d.sync += piece.eq(Cat(result[:DATA_BITS] for result in narrow))
            for part in range(WIDE_BEATS):
                with m.If(self.wide & (self.part == part)):
                    m.d.sync += piece.eq(self.results[part * per_beat + slot])
            pieces.append(piece)
        return Cat(pieces)

    def _track_peak(self, m: Module) -> None:
        counts = self.emit & ~self.wide
        sizes = [
            register(m, Mux(counts, abs(result[:DATA_BITS].as_signed()), 0))
            for result in self.results
        ]
        while len(sizes) > 1:
            pairs = zip(sizes[::2], sizes[1::2], strict=True)
            sizes = [register(m, Mux(one > other, one, other)) for one, other in pairs]
        with m.If(self.start):
            m.d.sync += self.peak.eq(0)
        with m.Elif(sizes[0] > self.peak):
            m.d.sync += self.peak.eq(sizes[0])
