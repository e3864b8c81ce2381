"""The arithmetic of Gram-Schmidt: a lane's memory and multiplier, and the inverse square root."""

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import Component, In, Out

from accel.rtl.geometry import UNIT_BITS, Geometry
from accel.rtl.hardware.wires import register

VALUE = signed(UNIT_BITS + 2)
PRODUCT = signed(2 * UNIT_BITS + 3)  # also holds a dot product, as no vector is much longer than 1
# Cycles from a lane's `address` to its `value`, its `product`, and the writing of the outcome.
VALUE_AT, PRODUCT_AT, WRITE_AT = 2, 6, 7
_GUARD_BITS = 10  # of the root, so that what its steps drop stays below its last bit


class BasisLane(Component):
    """Holds every so-manyth entry of all vectors. `product` is the value that it last held, times
    the value read or, if it `changes` that, times the coefficient."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        address = In(range(geometry.basis_depth))
        super().__init__(
            {
                "address": address,
                "inside": In(1),  # a cycle later; else the value is padding, and reads as 0
                "hold": In(1),
                "changes": In(1),
                "coefficient": In(VALUE),  # with `value`
                "value": Out(VALUE),
                "product": Out(PRODUCT),
                # With `product`. The outcome is the value less the product, unless one is set.
                "enlarging": In(1),
                "loading": In(1),
                "loaded": In(VALUE),
                "dither": In(2),
                "write": In(1),
                "write_address": address,  # a cycle after that
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        geometry = self._geometry
        m.submodules.entries = entries = Memory(
            shape=VALUE,
            depth=geometry.basis_depth,
            init=[],
            attrs={"ram_style": geometry.basis_memory},
        )
        reader, writer = entries.read_port(), entries.write_port()
        value = register(m, Mux(self.inside, reader.data, 0))
        held = Signal(VALUE, reset_less=True)
        with m.If(self.hold):
            m.d.sync += held.eq(value)
        product = _multiply(m, register(m, Mux(self.changes, self.coefficient, value)), held)
        before = register(m, value, PRODUCT_AT - VALUE_AT)
        less = (Cat(0, before) - product[UNIT_BITS - 1 :] + 1)[1:]  # rounded
        outcome = Mux(self.loading, self.loaded, Mux(self.enlarging, product, less ^ self.dither))
        m.d.comb += [
            reader.addr.eq(self.address),
            self.value.eq(value),
            self.product.eq(product),
            writer.en.eq(self.write),
            writer.addr.eq(self.write_address),
            writer.data.eq(register(m, outcome[: VALUE.width])),
        ]
        return m


def _multiply(m: Module, one: Value, other: Value) -> Value:
    """In three cycles, from four products that each fit any DSP."""
    half = VALUE.width // 2
    (a, b), (c, d) = ((each[:half], each[half:].as_signed()) for each in (one, other))
    outer = register(m, Cat(register(m, a * c), register(m, b * d)).as_signed())
    middle = register(m, register(m, a * d) + register(m, b * c))
    return register(m, (outer + (middle << half))[: PRODUCT.width].as_signed())


class InverseRoot(Component):
    """Finds the `root`, below 2, for which root² · square is 1, a bit in each cycle.

    The square, at least a quarter, is in units of 2^-60; the root in units of 2^-30.
    """

    def __init__(self) -> None:
        super().__init__(
            {"start": In(1), "square": In(PRODUCT), "root": Out(UNIT_BITS + 1), "busy": Out(1)}
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        point = UNIT_BITS + _GUARD_BITS
        # For the next bit b: (1 − root² · square) / b, (2 root + b) · square, and b · square / 2.
        rest, trial, half = (Signal(point + 4, reset_less=True) for _ in range(3))
        bits_left = Signal(range(len(self.root)))
        square = self.square[2 * UNIT_BITS - point :]
        spare = rest - trial
        takes = ~spare[-1]
        with m.If(self.start):
            m.d.sync += [rest.eq(1 << point), trial.eq(square), half.eq(square >> 1)]
            m.d.sync += [self.busy.eq(1), bits_left.eq(len(self.root) - 1)]
        with m.Elif(self.busy):
            m.d.sync += [
                rest.eq(Mux(takes, spare, rest) << 1),
                trial.eq(Mux(takes, trial + half + (half << 1), trial - half)),
                half.eq(half >> 1),
                self.root.eq(Cat(takes, self.root)),
                bits_left.eq(bits_left - 1),
                self.busy.eq(bits_left != 0),
            ]
        return m
