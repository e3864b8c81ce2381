"""A share of the multiply-accumulate array, with its partial sums and its narrowing."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import Component, In, Out, Signature

from accel.rtl.geometry import DATA_BITS, LAYER_SHIFT, Geometry
from accel.rtl.hardware.wires import register

# Cycles from a lane's `order` to its `result`. Operands come with the order that follows them.
RESULT_LATENCY = 6


def order_signature(geometry: Geometry) -> Signature:
    return Signature(
        {
            "capture": Out(1),  # the tile is complete: move it to the chain, and start the next
            "advance": Out(1),  # shift the chain
            "address": Out(range(geometry.block_rows * geometry.block_columns // geometry.lanes)),
            "fresh": Out(1),  # there is no partial sum yet
            "keep": Out(1),  # the new sum is partial too
        }
    )


class Lane(Component):
    """Every `lanes`-th column of the array, so that the lanes together yield a word a cycle.

    A finished tile leaves through a chain of registers, row by row, while the next is summed.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "rows": In(signed(DATA_BITS)).array(geometry.rows),
                "columns": In(signed(DATA_BITS)).array(geometry.columns // geometry.lanes),
                "order": In(order_signature(geometry)),
                "blank": In(1),  # comes with the order, and makes its result zero
                "wide": In(1),  # nothing saturates
                "to_even": In(1),  # else halves round up
                "shift": In(range(geometry.max_shift + 1)),
                "result": Out(signed(geometry.sum_bits)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        total = self._add_partial_sum(m, self._multiply_accumulate(m))
        m.d.comb += self.result.eq(self._narrow(m, total))
        return m

    def _multiply_accumulate(self, m: Module) -> Value:
        capture, advance = register(m, self.order.capture, 2), register(m, self.order.advance, 2)
        rows = [register(m, value) for value in self.rows]
        columns = [register(m, value) for value in self.columns]
        products = [register(m, row * column) for row in rows for column in columns]
        shape = signed(self._geometry.accumulator_bits)
        chain = [Signal(shape, reset_less=True, name="link") for _ in products]
        for product, link, behind in zip(products, chain, [*chain[1:], chain[-1]], strict=True):
            accumulator = Signal(shape, reset_less=True)
            # The upper bit of the sum is dropped: `depth` products cannot reach it.
            m.d.sync += accumulator.eq(Mux(capture, 0, accumulator) + product)
            m.d.sync += link.eq(Mux(capture | advance, Mux(capture, accumulator, behind), link))
        return chain[0]

    def _add_partial_sum(self, m: Module, tile_sum: Value) -> Value:
        bits, order = self._geometry.sum_bits, self.order
        m.submodules.sums = sums = Memory(shape=bits, depth=1 << len(order.address), init=[])
        reader, writer = sums.read_port(), sums.write_port()
        half = register(m, Cat(self.shift == bit + 1 for bit in range(bits)))  # rounds the shift
        before = register(m, Mux(register(m, order.fresh), half, reader.data))
        total = register(m, (before.as_signed() + tile_sum)[:bits].as_signed())
        m.d.comb += [
            reader.addr.eq(order.address),
            writer.en.eq(register(m, order.keep, 3)),
            writer.addr.eq(register(m, order.address, 3)),
            writer.data.eq(total),
        ]
        return total

    def _narrow(self, m: Module, total: Value) -> Value:
        shift = register(m, self.shift)
        coarse = register(m, total >> Cat(0, 0, 0, shift[3:]))
        dropped = register(m, Cat(self.shift > bit for bit in range(LAYER_SHIFT)))
        is_half = register(m, self.to_even & dropped[0] & ~(total & dropped).any())
        shifted = coarse >> shift[:3]
        rounded = Cat(shifted[0] & ~is_half, shifted[1:]).as_signed()
        fine = register(m, Mux(register(m, self.blank, 4), 0, rounded))
        upper, limit = fine[DATA_BITS - 1 :], 1 << DATA_BITS - 1
        fits = register(m, self.wide) | upper.all() | ~upper.any()
        low = Mux(fits, fine, Mux(fine[-1], limit, limit - 1))[:DATA_BITS]
        return register(m, Cat(low, fine[DATA_BITS:]))  # a narrow result is the low bits alone
