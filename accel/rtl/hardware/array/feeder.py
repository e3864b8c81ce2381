"""Runs the array: which buffer it reads in each cycle, and when its tiles leave."""

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import data
from amaranth.lib.wiring import Component, In, Out

from accel.rtl.geometry import Geometry, log2
from accel.rtl.hardware.array.sweep import Sweep, step_sweep
from accel.rtl.hardware.array.walker import Move
from accel.rtl.hardware.job import extent_signature
from accel.rtl.hardware.wires import copy_signals, register


def tile_layout(geometry: Geometry) -> data.StructLayout:
    """What must be known of a tile to sum it, to drain it and to write it."""
    return data.StructLayout(
        {
            "way": range(geometry.ways),
            "half": 1,
            "row_tile": range(geometry.block_rows // geometry.rows),
            "column_tile": range(geometry.block_columns // geometry.columns),
            "rows": range(geometry.rows),
            "words": range(geometry.columns // geometry.lanes),
            "last_lane": range(geometry.lanes),  # of the last word
            "closes_step": 1,
            "closes_job": 1,
            "fresh": 1,  # the first step of its block
            "complete": 1,  # the last
            "row_move": Move,
            "column_move": Move,
        }
    )


class Feeder(Component):
    """Reads one k of `tile` in each cycle of `reading`. The last k, with `ends_tile`, waits
    until the chain is free."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "start": In(1),
                "extent": In(extent_signature(geometry)),
                "upper": In(1),
                "rows_filled": In(2).array(geometry.ways),
                "columns_filled": In(2).array(geometry.ways),
                "freed": Out(2).array(geometry.ways),
                "chain_free": In(1),
                "reading": Out(1),
                "ends_tile": Out(1),
                "ends_sum": Out(1),  # and that k is the last of all
                "nears_end": Out(1),  # this k is the last of all but one
                "tile": Out(tile_layout(geometry)),
                "k": Out(range(geometry.depth)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        geometry = self._geometry
        m.submodules.steps = steps = step_sweep(geometry)
        m.submodules.tiles = tiles = Sweep(
            n=(geometry.block_columns, geometry.columns), m=(geometry.block_rows, geometry.rows)
        )
        copy_signals(m, self.extent, steps.extent)
        m.d.comb += [
            steps.start.eq(self.start),
            tiles.extent.m.eq(steps.m.size),
            tiles.extent.n.eq(steps.n.size),
        ]

        way_bits = log2(geometry.ways)
        step = Signal(way_bits + 2)
        way, turn = step[:way_bits], step[way_bits:]
        loaded = Signal()
        for number in range(geometry.ways):
            with m.If(way == number):
                m.d.sync += loaded.eq(
                    (self.rows_filled[number] != turn) & (self.columns_filled[number] != turn)
                )
        in_step = Signal()
        m.d.comb += tiles.start.eq(steps.valid & loaded & ~in_step)
        m.d.sync += steps.ready.eq(tiles.valid & tiles.ready & tiles.final)
        with m.If(tiles.start):
            m.d.sync += in_step.eq(1)
        with m.If(steps.ready):
            m.d.sync += [in_step.eq(0), step.eq(step + 1)]

        # A block's last step writes every tile, and a step's last tile frees the buffers.
        first_row = Cat(Const(0, log2(geometry.rows)), tiles.m.index, steps.m.index)
        below = first_row[log2(geometry.columns) :] > Cat(tiles.n.index, steps.n.index)
        skipped = register(m, below & self.upper & ~steps.k.last) & ~tiles.final

        holding = Signal()
        takes = ~holding | self.ends_tile
        k_left = Signal(signed(len(self.k) + 1))  # −1 at the last
        tile = self.tile
        m.d.comb += [
            self.ends_tile.eq(holding & k_left[-1] & self.chain_free),
            self.reading.eq(holding & (~k_left[-1] | self.chain_free)),
            self.ends_sum.eq(self.ends_tile & tile.complete),
            self.nears_end.eq(holding & (k_left == 0) & tile.complete),
            tiles.ready.eq(takes | skipped),
        ]
        with m.If(takes):
            closes_band = tiles.final & steps.n.last
            next_band = Mux(steps.m.last, Move.NEXT_LINE, Move.COMMIT)
            m.d.sync += [
                holding.eq(tiles.valid & ~skipped),
                self.k.eq(0),
                k_left.eq(steps.k.size - 1),
                tile.way.eq(way),
                tile.half.eq(turn[0]),
                tile.row_tile.eq(tiles.m.index),
                tile.column_tile.eq(tiles.n.index),
                tile.rows.eq(tiles.m.size),
                tile.words.eq(tiles.n.size >> log2(geometry.lanes)),
                tile.last_lane.eq(tiles.n.size),
                tile.closes_step.eq(tiles.final),
                tile.closes_job.eq(tiles.final & steps.final),
                tile.fresh.eq(steps.k.first),
                tile.complete.eq(steps.k.last),
                tile.row_move.eq(
                    Mux(closes_band, next_band, Mux(tiles.m.last, Move.REWIND, Move.ADVANCE))
                ),
                tile.column_move.eq(
                    Mux(closes_band, Move.REWIND, Mux(tiles.m.last, Move.ADVANCE, Move.STAY))
                ),
            ]
        with m.Elif(~k_left[-1]):
            m.d.sync += [self.k.eq(self.k + 1), k_left.eq(k_left - 1)]

        for number, freed in enumerate(self.freed):
            with m.If(self.ends_tile & tile.closes_step & (tile.way == number)):
                m.d.sync += freed.eq(freed + 1)
        with m.If(self.start):
            m.d.sync += [step.eq(0), *(freed.eq(0) for freed in self.freed)]
        return m
