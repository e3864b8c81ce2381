"""One read port of one operand, with its double buffer."""

from typing import Literal

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import Component, In, Out

from accel.rtl.geometry import DATA_BITS, Geometry, log2
from accel.rtl.hardware.array.sweep import step_sweep
from accel.rtl.hardware.array.walker import Move, Walker, burst_layout
from accel.rtl.hardware.axi import read_port
from accel.rtl.hardware.job import extent_signature, operand_signature
from accel.rtl.hardware.wires import copy_signals, register, rotated

READ_LATENCY = 2  # cycles from `read` to `values`
_QUEUED_BURSTS = 8


class Loader(Component):
    """Fetches the steps that fall to its way, into alternate halves of its buffer.

    The buffer has a bank for each row (or column) of the array. A word of a transposed operand
    holds several values of k for one of them, so it is spread over a group of banks, turned by its
    row number. `values` then come out turned by k, which the reader undoes.

    `filled` and `freed` count halves, modulo 4.
    """

    def __init__(self, geometry: Geometry, side: Literal["rows", "columns"]) -> None:
        self._geometry = geometry
        self._side = side
        self._banks = getattr(geometry, side)
        self._block = getattr(geometry, f"block_{side}")
        self._longest = max(self._block, geometry.depth)
        super().__init__(
            {
                "way": In(range(geometry.ways)),
                "start": In(1),
                "extent": In(extent_signature(geometry)),
                "operand": In(operand_signature(geometry)),
                "bus": Out(read_port(geometry)),
                "failed": Out(1),
                "filled": Out(2),
                "freed": In(2),
                "read": In(1),
                "half": In(1),
                "tile": In(range(self._block // self._banks)),
                "k": In(range(geometry.depth)),
                "values": Out(DATA_BITS).array(self._banks),  # zero unless read
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        rows = [Signal(range(self._longest), name=f"rows{half}") for half in range(2)]
        words = [Signal.like(rows[0], name=f"words{half}") for half in range(2)]
        self._request(m, rows, words)
        self._store(m, *self._receive(m, rows, words))
        return m

    def _request(self, m: Module, rows: list[Signal], words: list[Signal]) -> None:
        """Issue each step's bursts, and note the size of what each half will get."""
        geometry, transposed = self._geometry, self.operand.transposed
        m.submodules.steps = steps = step_sweep(geometry)
        m.submodules.walker = walker = Walker(geometry, self._longest, self._longest)
        m.submodules.queue = queue = SyncFIFO(
            width=burst_layout(geometry).size, depth=_QUEUED_BURSTS
        )
        copy_signals(m, self.extent, steps.extent)
        copy_signals(m, self.operand.view, walker.view)

        along_k = Mux(steps.k.last, Move.REWIND, Move.ADVANCE)
        if self._side == "rows":
            size = steps.m.size
            onwards = Mux(steps.m.last, Move.NEXT_LINE, Move.ADVANCE)
            across = Mux(steps.k.last & steps.n.last, onwards, Move.STAY)
        else:
            size = steps.n.size
            across = Mux(steps.k.last, Mux(steps.n.last, Move.REWIND, Move.ADVANCE), Move.STAY)
        step = self.operand.view.step
        row_step = Mux(transposed, step << log2(self._block), step << log2(geometry.depth))
        turn, claimed = Signal(range(geometry.ways)), Signal(2)
        mine = turn == self.way
        half_is_free = (claimed - self.freed)[:2] != 2
        m.d.comb += [
            steps.start.eq(self.start),
            steps.ready.eq(walker.go),
            walker.start.eq(self.start),
            walker.row_step.eq(register(m, row_step[: len(step)])),
            walker.rows.eq(register(m, Mux(transposed, size, steps.k.size))),
            walker.words.eq(
                register(m, Mux(transposed, steps.k.size, size) >> log2(geometry.lanes))
            ),
            walker.row_move.eq(Mux(transposed, across, along_k)),
            walker.column_move.eq(Mux(transposed, along_k, across)),
            walker.silent.eq(~mine),
            walker.room.eq(register(m, queue.level < _QUEUED_BURSTS - Walker.IN_FLIGHT)),
        ]
        m.d.sync += walker.go.eq(~walker.go & steps.valid & walker.ready & (~mine | half_is_free))
        with m.If(walker.go):
            m.d.sync += turn.eq(turn + 1)
            with m.If(mine):
                m.d.sync += claimed.eq(claimed + 1)
                for half in range(2):
                    with m.If(claimed[0] == half):
                        m.d.sync += [rows[half].eq(walker.rows), words[half].eq(walker.words)]
        with m.If(self.start):
            m.d.sync += [turn.eq(0), claimed.eq(0)]

        burst = burst_layout(geometry)(queue.r_data)
        m.d.comb += [
            queue.w_en.eq(walker.valid),
            queue.w_data.eq(walker.burst),
            queue.r_en.eq(self.bus.arready | ~self.bus.arvalid),
        ]
        with m.If(queue.r_en):
            m.d.sync += [
                self.bus.araddr.eq(burst.address << log2(geometry.word_bytes)),
                self.bus.arlen.eq(burst.length),
                self.bus.arvalid.eq(queue.r_rdy),
            ]

    def _receive(
        self, m: Module, rows: list[Signal], words: list[Signal]
    ) -> tuple[Value, Value, Value, Value]:
        """Number the beats: whether one has come, and its half, row and word."""
        arrived = register(m, self.bus.rvalid, reset=True)
        refused = register(m, self.bus.rresp[1])
        row, word, received = Signal.like(rows[0]), Signal.like(words[0]), Signal(2)
        half = received[0]
        with m.If(arrived):
            m.d.sync += word.eq(word + 1)
            with m.If(word == Mux(half, words[1], words[0])):
                m.d.sync += [word.eq(0), row.eq(row + 1)]
                with m.If(row == Mux(half, rows[1], rows[0])):
                    m.d.sync += [row.eq(0), received.eq(received + 1)]
            with m.If(refused):
                m.d.sync += self.failed.eq(1)
        m.d.sync += self.filled.eq(received)
        with m.If(self.start):
            m.d.sync += [received.eq(0), self.filled.eq(0), self.failed.eq(0)]
        return arrived, half, row, word

    def _store(self, m: Module, arrived: Value, half: Value, row: Value, word: Value) -> None:
        geometry, transposed = self._geometry, self.operand.transposed
        lanes, lane_bits, bank_bits = geometry.lanes, log2(geometry.lanes), log2(self._banks)
        column = Cat(Const(0, lane_bits), word)
        place, k = Mux(transposed, row, column), Mux(transposed, column, row)
        tile = place[bank_bits : log2(self._block)]
        turn = Mux(transposed, -row[:lane_bits], 0)[:lane_bits]
        beat = [register(m, self.bus.rdata.word_select(lane, DATA_BITS)) for lane in range(lanes)]
        values = [register(m, value) for value in rotated(beat, turn)]
        upper = register(m, Cat(k[lane_bits : log2(geometry.depth)], tile, half))
        lower = [register(m, Mux(transposed, lane - row, row)[:lane_bits]) for lane in range(lanes)]
        was_read = register(m, self.read)
        for group in range(self._banks // lanes):
            chosen = register(m, arrived & (place[lane_bits:bank_bits] == group))
            for lane in range(lanes):
                number = group * lanes + lane
                m.submodules[f"bank{number}"] = bank = Memory(
                    shape=DATA_BITS, depth=lanes << len(upper), init=[]
                )
                writer, reader = bank.write_port(), bank.read_port()
                m.d.comb += [
                    writer.en.eq(chosen),
                    writer.addr.eq(Cat(lower[lane], upper)),
                    writer.data.eq(values[lane]),
                    reader.addr.eq(Cat(self.k, self.tile, self.half)),
                    self.values[number].eq(register(m, Mux(was_read, reader.data, 0))),
                ]
