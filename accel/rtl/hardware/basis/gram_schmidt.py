"""Modified Gram-Schmidt, on vectors of 32-bit values that are held on chip.

Each vector in turn, the pivot, is measured, enlarged by a power of two, and scaled to length 1.
Then its dot products with all later vectors are summed, and those multiples of it taken from them.
Scaling dithers the lowest bits, so a vector that cancels to nothing becomes a random one, which
another pass makes orthogonal to the rest.
"""

from typing import NamedTuple

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, enum
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import Component, In, Out, Signature

from accel.fpga.layout import Status
from accel.rtl.geometry import DATA_BITS, UNIT_BITS, WIDE_BEATS, Geometry, log2
from accel.rtl.hardware.axi import read_port
from accel.rtl.hardware.basis.lane import (
    PRODUCT,
    PRODUCT_AT,
    VALUE,
    VALUE_AT,
    WRITE_AT,
    BasisLane,
    InverseRoot,
)
from accel.rtl.hardware.basis.maps import banks_signature
from accel.rtl.hardware.streams import Bursts, count_bits
from accel.rtl.hardware.wires import Copy, register

_MOST_PASSES = 64
_NOISE_BITS, _NOISE_TAPS, _NOISE_SEED = 31, 0x48000000, 0x2545F491  # of the longest period


class Pass(enum.Enum):
    """For each group of lanes, a pass holds the pivot's values and then reads some vectors'."""

    DOT = 0
    SUBTRACT = 1  # each vector's dot product times the pivot
    ENLARGE = 2
    SCALE = 3


class _Scan(NamedTuple):
    running: Value
    address: Value  # in the lanes, with a top bit that says they are full
    part: Value  # of the lanes
    in_last_group: Value


def basis_signature(geometry: Geometry) -> Signature:
    """Constant while the unit works. `vectors` and `length` are held less one."""
    return Signature(
        {
            "source": Out(geometry.word_address_bits),
            "target": Out(geometry.word_address_bits),
            "words": Out(count_bits(geometry)),  # of the result
            "vectors": Out(range(geometry.max_rank)),
            "length": Out(geometry.length_bits),
            "paired": Out(1),  # each value comes as two int32 to add
            "slack": Out(6),
        }
    )


class GramSchmidt(Component):
    """Ends with a pulse of `failed`, or with one of `storing` and then the result's words.

    While it rests, `banks` may use its memory.
    """

    def __init__(self, geometry: Geometry, prefix: str) -> None:
        self._geometry = geometry
        self.parts = {f"{prefix}_basis_lane": BasisLane(geometry)}
        self._address = Signal(range(geometry.basis_depth))
        # What the lanes do with the values at that address.
        self._order = Signal(
            data.StructLayout(
                {"kind": Pass, "holds": 1, "works": 1, "vector": range(geometry.max_rank)}
                | {"first_group": 1, "last_group": 1}
            )
        )
        super().__init__(
            {
                "start": In(1),
                "job": In(basis_signature(geometry)),
                "bus": Out(read_port(geometry)),
                "loading": Out(1),
                "failed": Out(1),
                "status": Out(range(max(Status) + 1)),
                "storing": Out(1),
                "room": In(1),
                "push": Out(1),
                "word": Out(8 * geometry.word_bytes),
                "banks": In(banks_signature(geometry)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        geometry, job, order, address = self._geometry, self.job, self._order, self._address
        ((name, part),) = self.parts.items()
        lanes = [Copy(name, part) for _ in range(geometry.basis_lanes)]
        m.submodules += lanes
        m.submodules.root = root = InverseRoot()

        last_group = job.length[log2(geometry.basis_lanes) :][: len(address)]
        groups = register(m, last_group + 1)
        pivot, pivot_address = Signal.like(job.vectors), Signal.like(address)
        power = Signal(UNIT_BITS)  # that enlarges the pivot
        scale = register(m, (1 << UNIT_BITS) - root.root)
        square, settled, changes = self._compute(m, lanes, power, scale)

        # A pass, over the pivot alone or over the vectors after it.
        alone, passing = Signal(), Signal()
        group, group_address = Signal.like(last_group), Signal.like(address)
        final = register(m, Mux(alone, pivot, job.vectors))

        def begin(kind: Pass | int, *, later: bool = False) -> None:
            m.d.sync += [order.kind.eq(kind), alone.eq(not later), passing.eq(1)]
            m.d.sync += [group.eq(0), group_address.eq(pivot_address)]

        ends_group = ~order.holds & (~order.works | (order.vector == final))
        with m.If(~ends_group):
            m.d.sync += [order.holds.eq(0), order.works.eq(1)]
            with m.If(~alone):
                m.d.sync += [address.eq(address + groups), order.vector.eq(order.vector + 1)]
        with m.Else():
            m.d.sync += [order.holds.eq(passing), order.works.eq(0), order.vector.eq(pivot)]
            m.d.sync += [order.first_group.eq(group == 0), order.last_group.eq(group == last_group)]
            with m.If(passing):
                m.d.sync += [address.eq(group_address), group_address.eq(group_address + 1)]
                m.d.sync += [group.eq(group + 1), passing.eq(group != last_group)]
        idle = settled & ~passing

        loaded, fault = self._load(m, lanes, changes)
        self._store(m, lanes)
        short, doublings, passes = Signal(), Signal(range(UNIT_BITS)), Signal(range(_MOST_PASSES))
        enlarged = Signal.like(square)
        m.d.comb += root.square.eq(enlarged)
        m.d.sync += [self.failed.eq(0), self.storing.eq(0)]
        with m.FSM():
            with m.State("load"), m.If(loaded):
                m.d.sync += [
                    self.status.eq(fault),
                    self.failed.eq(fault != Status.OK),
                    passes.eq(0),
                ]
                with m.If(fault == Status.OK):
                    m.next = "pass"
            with m.State("pass"):
                m.d.sync += [pivot.eq(0), pivot_address.eq(0), short.eq(0), passes.eq(passes + 1)]
                m.next = "pivot"
            with m.State("pivot"), m.If(idle):
                begin(Pass.DOT)
                m.next = "measure"
            with m.State("measure"), m.If(idle):
                m.d.sync += [enlarged.eq(square), power.eq(1), doublings.eq(0)]
                m.next = "double"
            with m.State("double"):
                with m.If(enlarged[2 * UNIT_BITS - 2 :].any() | power[-1]):
                    begin(Pass.ENLARGE)
                    m.d.comb += root.start.eq(1)
                    m.d.sync += short.eq(short | (doublings > job.slack))
                    m.next = "root"
                with m.Else():
                    m.d.sync += [enlarged.eq(enlarged << 2), power.eq(power << 1)]
                    m.d.sync += doublings.eq(doublings + 1)
            with m.State("root"), m.If(idle & ~root.busy):
                begin(Pass.SCALE)
                m.next = "scale"
            with m.State("scale"), m.If(idle):
                with m.If(pivot != job.vectors):
                    begin(Pass.DOT, later=True)
                    m.next = "project"
                with m.Elif(~short):
                    m.d.sync += self.storing.eq(1)
                    m.next = "load"
                with m.Elif(passes == 0):
                    m.d.sync += [self.status.eq(Status.NOT_CONVERGED), self.failed.eq(1)]
                    m.next = "load"
                with m.Else():
                    m.next = "pass"
            with m.State("project"), m.If(idle):
                begin(Pass.SUBTRACT, later=True)
                m.next = "subtract"
            with m.State("subtract"), m.If(idle):
                m.d.sync += [pivot.eq(pivot + 1), pivot_address.eq(pivot_address + groups)]
                m.next = "pivot"
        return m

    def _compute(
        self, m: Module, lanes: list[Copy], power: Value, scale: Value
    ) -> tuple[Value, Value, Value]:
        """Carries out the orders. Returns the latest dot product, whether all are done, and
        whether the lanes have an outcome to write."""
        geometry = self._geometry
        summed_at = PRODUCT_AT + log2(len(lanes))
        at = [self._order]  # the order of so many cycles ago
        for _ in range(summed_at + 1):
            at.append(self._order.shape()(register(m, at[-1].as_value(), reset=True)))
        is_dot, enlarging, scaling = (
            register(m, at[0].kind == kind) for kind in (Pass.DOT, Pass.ENLARGE, Pass.SCALE)
        )
        summing = [order.works & (order.kind == Pass.DOT) for order in at]

        sums = [lane.product for lane in lanes]
        while len(sums) > 1:
            pairs = zip(sums[::2], sums[1::2], strict=True)
            sums = [register(m, (one + other)[: PRODUCT.width]) for one, other in pairs]
        m.submodules.dots = dots = Memory(shape=PRODUCT.width, depth=geometry.max_rank, init=[])
        writer = dots.write_port()
        reader = dots.read_port(transparent_for=[writer])
        total = Signal(PRODUCT.width, reset_less=True)
        with m.If(summing[summed_at]):
            m.d.sync += total.eq(Mux(at[summed_at].first_group, 0, reader.data) + sums[0])
        m.d.comb += [
            reader.addr.eq(Mux(is_dot, at[summed_at - 1].vector, at[0].vector)),
            writer.en.eq(summing[summed_at + 1]),
            writer.addr.eq(at[summed_at + 1].vector),
            writer.data.eq(total),
        ]

        noise = Signal(_NOISE_BITS)
        with m.If(self.start):  # so that a result depends on its input alone
            m.d.sync += noise.eq(_NOISE_SEED)
        with m.Elif(scaling):
            m.d.sync += noise.eq(Cat((noise & _NOISE_TAPS).xor(), noise))
        dither = register(m, Mux(scaling, noise, 0)).replicate(2 * len(lanes) // _NOISE_BITS + 1)
        chosen = Mux(scaling, scale, Mux(enlarging, power, reader.data[UNIT_BITS:]))
        coefficient = register(m, chosen[: VALUE.width])
        for number, lane in enumerate(lanes):
            m.d.comb += [
                lane.hold.eq(at[VALUE_AT].holds),
                lane.changes.eq(~is_dot),
                lane.coefficient.eq(coefficient),
                lane.enlarging.eq(enlarging),
                lane.dither.eq(dither[2 * number :]),
            ]
        pending = Cat(at[0].holds, *(order.works for order in at[:WRITE_AT]), *summing[:-1])
        return total, ~pending.any(), at[WRITE_AT].works & ~summing[WRITE_AT]

    def _scan(self, m: Module, count: int, start: Value, step: Value) -> _Scan:
        """Through all vectors as they lie in words, `count` values at each `step`."""
        geometry, job = self._geometry, self.job
        last_piece = register(m, (job.length | geometry.lanes - 1)[log2(count) :])
        piece, vector = Signal.like(last_piece), Signal.like(job.vectors)
        address, running = Signal(len(self._address) + 1), Signal()
        part = piece[: log2(geometry.basis_lanes // count)]
        ends_vector = piece == last_piece
        with m.If(start):
            m.d.sync += [running.eq(1), piece.eq(0), vector.eq(0), address.eq(0)]
        with m.Elif(step & running):
            m.d.sync += piece.eq(Mux(ends_vector, 0, piece + 1))
            with m.If((ends_vector | part.all()) & ~address[-1]):  # past the end, it stays
                m.d.sync += address.eq(address + 1)
            with m.If(ends_vector):
                m.d.sync += [vector.eq(vector + 1), running.eq(vector != job.vectors)]
        return _Scan(running, address, part, piece[len(part) :] == last_piece[len(part) :])

    def _load(self, m: Module, lanes: list[Copy], changes: Value) -> tuple[Value, Value]:
        """Drives the lanes' writes. Returns a pulse once all has come, and the status then."""
        job, bus, count = self.job, self.bus, self._geometry.lanes // WIDE_BEATS
        m.submodules.bursts = bursts = Bursts(self._geometry)
        arrived, word = register(m, bus.rvalid, reset=True), register(m, bus.rdata)
        scan = self._scan(m, count, self.start, arrived)
        m.d.comb += [
            bursts.start.eq(self.start),
            bursts.address.eq(job.source),
            bursts.words.eq(job.words << log2(WIDE_BEATS)),
            bursts.ready.eq(bus.arready),
            bus.araddr.eq(bursts.addr),
            bus.arlen.eq(bursts.len),
            bus.arvalid.eq(bursts.valid),
            self.loading.eq(scan.running),
        ]
        halves = [word.word_select(number, VALUE.width) for number in range(2 * count)]
        sums = [
            (low + Mux(job.paired, high, 0))[: VALUE.width]
            for low, high in zip(halves[::2], halves[1::2], strict=True)
        ]
        banks = self.banks
        values = [
            register(m, Mux(banks.write, banks.word.word_select(number, VALUE.width), total))
            for number, total in enumerate(2 * sums)
        ]
        loading = register(m, arrived | banks.write)
        row = register(m, Mux(banks.write, banks.row, scan.address[:-1]))
        computed_address = register(m, self._address, WRITE_AT - 1)
        address = register(m, Mux(loading, row, computed_address))
        for number, lane in enumerate(lanes):
            fetched = arrived & (scan.part == number // count)
            stored = banks.write & (banks.bank == number // len(values))
            m.d.comb += [
                lane.loading.eq(loading),
                lane.loaded.eq(values[number % len(values)]),
                lane.write.eq(changes | register(m, fetched | stored, 2)),
                lane.write_address.eq(address),
            ]

        fault, refused = Signal.like(self.status), register(m, bus.rresp[1])
        with m.If(self.start):
            m.d.sync += fault.eq(Status.OK)
        with m.Elif(arrived & refused):
            m.d.sync += fault.eq(Status.READ_ERROR)
        with m.Elif(arrived & scan.address[-1]):
            m.d.sync += fault.eq(Status.BAD_SIZE)
        return register(m, scan.running, reset=True) & ~scan.running, fault

    def _store(self, m: Module, lanes: list[Copy]) -> None:
        """Drives the lanes' reads, and rounds the result to int16."""
        count = self._geometry.lanes
        scan = self._scan(m, count, self.storing, self.room)
        at_end = register(m, Mux(scan.running, scan.in_last_group, self._order.last_group))
        last_lane = self.job.length[: log2(len(lanes))]
        banks, address = self.banks, Mux(scan.running, scan.address, self._address)
        for number, lane in enumerate(lanes):
            bank, place = divmod(number, len(lanes) // len(banks.rows))
            m.d.comb += [
                lane.address.eq(Mux(banks.reading, banks.rows[bank], address)),
                lane.inside.eq(banks.reading | ~at_end | register(m, last_lane >= number)),
                banks.words[bank].word_select(place, VALUE.width).eq(lane.value),
            ]

        part, limit = register(m, scan.part, VALUE_AT), 1 << DATA_BITS - 1
        dropped = UNIT_BITS - (DATA_BITS - 1)
        for number in range(count):
            choices = Array(lane.value[dropped - 1 :].as_signed() for lane in lanes[number::count])
            rounded = register(m, (register(m, Value.cast(choices[part])) + 1) >> 1)
            clipped = Mux(rounded >= limit, limit - 1, Mux(rounded < -limit, -limit, rounded))
            m.d.sync += self.word.word_select(number, DATA_BITS).eq(clipped)
        m.d.comb += self.push.eq(register(m, scan.running & self.room, VALUE_AT + 3, reset=True))
