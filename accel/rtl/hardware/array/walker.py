"""The address generator: cuts rectangles of a view into bursts, without a multiplier."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, enum
from amaranth.lib.wiring import Component, In, Out

from accel.rtl.geometry import BURST_BEATS, Geometry, log2
from accel.rtl.hardware.job import view_signature
from accel.rtl.hardware.wires import register


class Move(enum.Enum):
    """Where the next rectangle starts along one axis."""

    STAY = 0
    ADVANCE = 1
    REWIND = 2  # to the origin
    COMMIT = 3  # rows only: advance, and make that the origin
    NEXT_LINE = 4  # rows only: to the next line's matrix, and make that the origin


def burst_layout(geometry: Geometry) -> data.StructLayout:
    return data.StructLayout({"address": geometry.word_address_bits, "length": log2(BURST_BEATS)})


class Walker(Component):
    """Visits a word a cycle, row by row, and reports each burst once it has seen its end.

    `go` is taken while `ready`. A `silent` walk only moves the cursor, for a rectangle that
    another port fetches. Up to IN_FLIGHT bursts may still come after `room` falls.
    """

    IN_FLIGHT = 4

    def __init__(self, geometry: Geometry, max_rows: int, max_words: int) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "start": In(1),
                "view": In(view_signature(geometry)),
                "row_step": In(geometry.word_address_bits),  # words in one ADVANCE of the rows
                "go": In(1),
                "ready": Out(1),
                "rows": In(range(max_rows)),
                "words": In(range(max_words)),
                "row_move": In(Move),
                "column_move": In(Move),
                "silent": In(1),
                "room": In(1),
                "valid": Out(1),
                "burst": Out(burst_layout(geometry)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        bits = self._geometry.word_address_bits
        view = self.view
        line, origin, first_row, row, first_offset, offset = (
            Signal(bits, reset_less=True, name=name)
            for name in ("line", "origin", "first_row", "row", "first_offset", "offset")
        )
        # These count down to −1, so that the sign bit marks the last of each.
        in_segment = Signal(signed(bits + 1), reset_less=True)
        first_in_segment = Signal.like(in_segment)
        rows_left = Signal(signed(len(self.rows) + 1), reset_less=True)
        words_left = Signal(signed(len(self.words) + 1), reset_less=True)
        row_words = Signal.like(words_left)
        whole_segment = register(m, (view.pitch - 2)[: bits + 1])
        next_first_row = register(m, (first_row + self.row_step)[:bits])
        next_line = register(m, (line + view.line)[:bits])
        row_move, column_move, silent = Signal(Move), Signal(Move), Signal()
        visiting = Signal()

        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.ready.eq(1)
                m.d.sync += [
                    rows_left.eq(Mux(self.silent, -1, self.rows - 1)),
                    words_left.eq(self.words - 1),
                    row_words.eq(self.words - 1),
                    row_move.eq(self.row_move),
                    column_move.eq(self.column_move),
                    silent.eq(self.silent),
                    row.eq(first_row),
                    offset.eq(first_offset),
                    in_segment.eq(first_in_segment),
                ]
                with m.If(self.go):
                    m.next = "walk"
            with m.State("walk"), m.If(self.room):
                m.d.comb += visiting.eq(~silent)
                with m.If(words_left[-1] & ~rows_left[-1]):
                    m.d.sync += [
                        rows_left.eq(rows_left - 1),
                        words_left.eq(row_words),
                        row.eq(row + view.step),
                        offset.eq(first_offset),
                        in_segment.eq(first_in_segment),
                    ]
                with m.Else():
                    gap = Mux(in_segment[-1], view.gap, 0)
                    m.d.sync += [
                        words_left.eq(words_left - 1),
                        offset.eq((Cat(1, offset) + Cat(1, gap))[1:]),  # offset + gap + 1
                        in_segment.eq(Mux(in_segment[-1], whole_segment, in_segment - 1)),
                    ]
                    with m.If(words_left[-1]):
                        m.next = "move"
            with m.State("move"):
                with m.Switch(row_move):
                    with m.Case(Move.ADVANCE):
                        m.d.sync += first_row.eq(next_first_row)
                    with m.Case(Move.REWIND):
                        m.d.sync += first_row.eq(origin)
                    with m.Case(Move.COMMIT):
                        m.d.sync += [first_row.eq(next_first_row), origin.eq(next_first_row)]
                    with m.Case(Move.NEXT_LINE):
                        m.d.sync += [each.eq(next_line) for each in (first_row, origin, line)]
                with m.Switch(column_move):
                    with m.Case(Move.ADVANCE):
                        m.d.sync += [first_offset.eq(offset), first_in_segment.eq(in_segment)]
                    with m.Case(Move.REWIND):
                        m.d.sync += [first_offset.eq(0), first_in_segment.eq(whole_segment)]
                m.next = "idle"
        with m.If(self.start):
            m.d.sync += [
                line.eq(view.base),
                origin.eq(view.base),
                first_row.eq(view.base),
                first_offset.eq(0),
                first_in_segment.eq(whole_segment),
            ]

        address = register(m, (row + offset)[:bits])
        ends_run = register(m, words_left[-1] | in_segment[-1])
        ends_burst = ends_run | address[: log2(BURST_BEATS)].all()
        inside = Signal()
        m.d.sync += self.valid.eq(0)
        with m.If(register(m, visiting, reset=True)):
            m.d.sync += [inside.eq(~ends_burst), self.valid.eq(ends_burst)]
            with m.If(inside):
                m.d.sync += self.burst.length.eq(self.burst.length + 1)
            with m.Else():
                m.d.sync += [self.burst.address.eq(address), self.burst.length.eq(0)]
        return m
