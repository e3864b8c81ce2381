"""Empties the lanes' chains: into the partial sums, or after a block's last step to the writer."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.wiring import Component, In, Out

from accel.rtl.geometry import WIDE_BEATS, Geometry
from accel.rtl.hardware.array.feeder import tile_layout
from accel.rtl.hardware.array.lane import order_signature
from accel.rtl.hardware.wires import register


class Drain(Component):
    """`go` takes a tile. Its orders begin two cycles later, one behind the order to capture."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "start": In(1),
                "spread": In(2),
                "go": In(1),
                "offered": In(tile_layout(geometry)),
                "tile": Out(tile_layout(geometry)),
                "busy": Out(1),
                "room": In(1),
                "order": Out(order_signature(geometry)),
                "blank": Out(geometry.lanes),  # the lanes whose results are padding
                "emit": Out(1),  # this order's result is a beat to write
                "part": Out(range(WIDE_BEATS)),  # which beat of a wide word
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        tile, order = self.tile, self.order
        row, word = Signal.like(tile.rows), Signal.like(tile.words)
        part = Signal.like(self.part)
        inside = Signal()  # the chain also holds the columns past the result's edge
        last_part = register(m, Cat(self.spread != 0, self.spread[1]))
        at_edge = word == tile.words

        m.d.sync += [
            order.capture.eq(self.go | self.start),  # a job starts with cleared accumulators
            order.advance.eq(0),
            order.address.eq(Cat(word, row, tile.row_tile, tile.column_tile)),
            order.fresh.eq(tile.fresh),
            order.keep.eq(0),
            self.emit.eq(0),
            self.part.eq(part),
            self.blank.eq(Cat(at_edge & (tile.last_lane < n) for n in range(len(self.blank)))),
        ]
        with m.If(~self.busy):
            m.d.sync += [self.busy.eq(self.go), row.eq(0), word.eq(0), inside.eq(1)]
            m.d.sync += tile.eq(self.offered)
        with m.Elif(self.room | ~tile.complete):
            emit = inside & tile.complete
            m.d.sync += [order.keep.eq(inside & ~tile.complete), self.emit.eq(emit)]
            with m.If(emit & (part != last_part)):
                m.d.sync += part.eq(part + 1)
            with m.Else():
                m.d.sync += [
                    part.eq(0),
                    order.advance.eq(1),
                    word.eq(word + 1),
                    inside.eq(Mux(word.all(), 1, inside & ~at_edge)),
                    row.eq(row + word.all()),
                    self.busy.eq(~(at_edge & (row == tile.rows))),
                ]
        return m
