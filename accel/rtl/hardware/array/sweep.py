"""Nested loops over the pieces of a few axes."""

from amaranth import Const, Module, Mux
from amaranth.lib.wiring import Component, In, Out, Signature

from accel.rtl.geometry import Geometry, log2


class Sweep(Component):
    """Offers each combination of pieces in turn, the last axis fastest.

    `axes` gives the longest length of each axis and the length of its pieces. `extent` and `size`
    are lengths less one, so the number of the last piece is just the extent's upper bits.
    """

    def __init__(self, **axes: tuple[int, int]) -> None:
        self._axes = axes
        members = {"start": In(1), "valid": Out(1), "ready": In(1), "final": Out(1)}
        extents = {}
        for name, (length, piece) in axes.items():
            extents[name] = Out(log2(length))
            place = {"index": log2(length // piece), "size": log2(piece), "first": 1, "last": 1}
            members[name] = Out(Signature({key: Out(bits) for key, bits in place.items()}))
        super().__init__(members | {"extent": In(Signature(extents))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        axes = [(getattr(self, name), getattr(self.extent, name)) for name in self._axes]
        with m.FSM():
            with m.State("idle"):
                m.d.sync += [(axis.index.eq(0), axis.first.eq(1)) for axis, _ in axes]
                with m.If(self.start):
                    m.next = "compare"
            with m.State("compare"):
                for axis, extent in axes:
                    m.d.sync += axis.last.eq(axis.index == extent[len(axis.size) :])
                m.next = "measure"
            with m.State("measure"):
                final = Const(1)
                for axis, extent in axes:
                    m.d.sync += axis.size.eq(Mux(axis.last, extent, -1))
                    final &= axis.last
                m.d.sync += [self.final.eq(final), self.valid.eq(1)]
                m.next = "offer"
            with m.State("offer"), m.If(self.ready):
                m.d.sync += self.valid.eq(0)
                m.next = "advance"
            with m.State("advance"):
                carry = Const(1)
                for axis, _ in reversed(axes):
                    with m.If(carry):
                        m.d.sync += axis.index.eq(Mux(axis.last, 0, axis.index + 1))
                        m.d.sync += axis.first.eq(axis.last)
                    carry &= axis.last
                with m.If(self.final):
                    m.next = "idle"
                with m.Else():
                    m.next = "compare"
        return m


def step_sweep(geometry: Geometry) -> Sweep:
    """A step is one block of the result, summed over one buffer's depth of k."""
    return Sweep(
        line=(geometry.max_length, 1),
        m=(geometry.max_length, geometry.block_rows),
        n=(geometry.max_length, geometry.block_columns),
        k=(geometry.max_length, geometry.depth),
    )
