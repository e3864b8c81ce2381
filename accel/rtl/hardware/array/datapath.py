"""Runs one job: loaders -> feeder -> lanes -> drain -> writer."""

from functools import reduce
from operator import or_

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import Component, In, Out, connect, flipped

from accel.rtl.geometry import BIAS_INPUT, LIMB_BITS, Geometry, log2
from accel.rtl.hardware.array.drain import Drain
from accel.rtl.hardware.array.feeder import Feeder
from accel.rtl.hardware.array.lane import RESULT_LATENCY, Lane
from accel.rtl.hardware.array.loader import READ_LATENCY, Loader
from accel.rtl.hardware.array.writer import Writer
from accel.rtl.hardware.axi import read_port, write_port
from accel.rtl.hardware.job import job_signature
from accel.rtl.hardware.wires import Copy, copy_signals, flattened, register, rotated

_ORDER_DELAY = READ_LATENCY + 2  # an order reaches the lanes just after its tile's last operands
_EMIT_DELAY = _ORDER_DELAY + RESULT_LATENCY
_REST_CYCLES = 3  # between tiles, so that a partial sum is stored before it is read again


class Datapath(Component):
    """`parts` are the modules that it holds copies of, by name."""

    def __init__(self, geometry: Geometry, prefix: str) -> None:
        self._geometry = geometry
        self._prefix = prefix
        self.parts = {
            f"{prefix}_rows": Loader(geometry, "rows"),
            f"{prefix}_columns": Loader(geometry, "columns"),
            f"{prefix}_lane": Lane(geometry),
        }
        super().__init__(
            {
                "job": In(job_signature(geometry)),
                "reads": Out(read_port(geometry)).array(2 * geometry.ways),
                "writes": Out(write_port(geometry)),
                "multiplying": Out(1),
                "finished": Out(1),
                "read_failed": Out(1),
                "write_failed": Out(1),
                "used_bits": Out(geometry.sum_bits),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        geometry, job = self._geometry, self.job
        m.submodules.feeder = feeder = Feeder(geometry)
        m.submodules.drain = drain = Drain(geometry)
        m.submodules.writer = writer = Writer(geometry, in_flight=_EMIT_DELAY + 1)
        copy_signals(m, job.extent, feeder.extent)
        copy_signals(m, job.result, writer.view)
        connect(m, writer.bus, flipped(self.writes))

        rows, rows_failed = self._load(m, feeder, "rows", self.reads[: geometry.ways])
        columns, columns_failed = self._load(m, feeder, "columns", self.reads[geometry.ways :])
        order = [register(m, value, _ORDER_DELAY) for _, _, value in flattened(drain.order)]
        blank = register(m, drain.blank, _ORDER_DELAY)
        shifts = register(m, job.shift + Mux(job.limbs, LIMB_BITS, 0)), job.shift
        for number, result in enumerate(writer.results):
            lane = self._copy(m, "lane", number)
            sources = (*rows, *columns[number :: geometry.lanes], *order)
            sinks = (*lane.rows, *lane.columns, *(value for _, _, value in flattened(lane.order)))
            m.d.comb += [sink.eq(source) for sink, source in zip(sinks, sources, strict=True)]
            m.d.comb += [
                lane.blank.eq(blank[number]),
                lane.wide.eq(job.fit | (job.spread != 0)),
                lane.to_even.eq(job.convolving),
                lane.shift.eq(shifts[number % 2]),
                result.eq(lane.result),
            ]

        m.d.comb += [
            *(stage.start.eq(job.start) for stage in (feeder, drain, writer)),
            feeder.upper.eq(job.upper),
            drain.spread.eq(job.spread),
            drain.go.eq(feeder.ends_tile),
            drain.offered.eq(feeder.tile),
            drain.room.eq(writer.room),
            writer.spread.eq(job.spread),
            writer.split.eq(job.split),
            writer.least.eq(job.least),
            writer.most.eq(job.most),
            writer.go.eq(register(m, feeder.ends_sum, reset=True)),
            writer.tile.eq(drain.tile),
            writer.emit.eq(register(m, drain.emit, _EMIT_DELAY, reset=True)),
            writer.part.eq(register(m, drain.part, _EMIT_DELAY)),
            self.multiplying.eq(register(m, feeder.reading)),
            self.read_failed.eq(register(m, rows_failed | columns_failed)),
            self.write_failed.eq(writer.failed),
            self.used_bits.eq(writer.used_bits),
        ]

        # The writer's last burst is counted within these cycles too.
        resting = Signal(_REST_CYCLES)
        m.d.sync += resting.eq(Cat(~drain.busy & writer.ready, resting))
        with m.If(feeder.ends_tile):
            m.d.sync += resting.eq(0)
        m.d.comb += feeder.chain_free.eq(resting[-1])
        closing = Signal()
        m.d.sync += self.finished.eq(0)
        with m.If(feeder.ends_tile):
            m.d.sync += closing.eq(feeder.tile.closes_job)
        with m.Elif(closing & feeder.chain_free & writer.settled):
            m.d.sync += [closing.eq(0), self.finished.eq(1)]
        return m

    def _copy(self, m: Module, part: str, number: int) -> Copy:
        name = f"{self._prefix}_{part}"
        m.submodules[f"{part}{number}"] = copy = Copy(name, self.parts[name])
        return copy

    def _load(self, m: Module, feeder: Feeder, side: str, ports: list) -> tuple[list[Value], Value]:
        """One operand's values for the array, zero when it idles, and whether a read failed."""
        job, lanes, tile = self.job, self._geometry.lanes, feeder.tile
        operand = getattr(job, side)
        k, half = register(m, feeder.k), register(m, tile.half)
        number = register(m, tile.row_tile if side == "rows" else tile.column_tile)
        loaders = [self._copy(m, side, way) for way in range(len(ports))]
        for way, (loader, port) in enumerate(zip(loaders, ports, strict=True)):
            copy_signals(m, job.extent, loader.extent)
            copy_signals(m, operand, loader.operand)
            connect(m, loader.bus, flipped(port))
            m.d.comb += [
                loader.way.eq(way),
                loader.start.eq(job.start),
                loader.freed.eq(feeder.freed[way]),
                getattr(feeder, f"{side}_filled")[way].eq(loader.filled),
                loader.read.eq(register(m, feeder.reading & (tile.way == way))),
                loader.half.eq(half),
                loader.tile.eq(number),
                loader.k.eq(k),
            ]
        merged = [
            reduce(or_, ways) for ways in zip(*(each.values for each in loaders), strict=True)
        ]
        turn = register(m, Mux(operand.transposed, k, 0)[: log2(lanes)], READ_LATENCY)
        is_bias = register(m, job.bias & (feeder.nears_end | feeder.ends_sum), 1 + READ_LATENCY)
        bias = register(m, Mux(feeder.ends_sum, BIAS_INPUT, 1), 1 + READ_LATENCY)
        values = [
            register(m, Mux(is_bias, bias, value) if side == "rows" else value)
            for first in range(0, len(merged), lanes)
            for value in rotated(merged[first : first + lanes], turn)
        ]
        return values, Cat(loader.failed for loader in loaders).any()
