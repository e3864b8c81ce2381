"""Serves a convolution's bursts on chip, so that one layer's map reaches the next without DDR.

The lanes' memories form banks, each one word wide, which hold the words in turn. So all ports move
a word in each cycle, unless two reads want one bank; then the later port waits.
"""

from amaranth import Array, Cat, Module, Mux, Signal, Value
from amaranth.lib.wiring import Component, In, Out, Signature

from accel.rtl.geometry import Geometry, log2
from accel.rtl.hardware.axi import read_port, write_port
from accel.rtl.hardware.basis.lane import VALUE_AT
from accel.rtl.hardware.wires import register

_STORED_AT = 4  # cycles from a beat until it can be read


def banks_signature(geometry: Geometry) -> Signature:
    row, word = range(geometry.basis_depth), 8 * geometry.word_bytes
    return Signature(
        {
            "reading": Out(1),
            "rows": Out(row).array(geometry.banks),
            "words": In(word).array(geometry.banks),  # VALUE_AT cycles after `rows`
            "write": Out(1),
            "bank": Out(range(geometry.banks)),
            "row": Out(row),
            "word": Out(word),
        }
    )


class Maps(Component):
    """Addresses count from the start of the memory, and wrap around at its end."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "reading": In(1),
                "reads": In(read_port(geometry)).array(geometry.ways),
                "writes": In(write_port(geometry)),
                "banks": Out(banks_signature(geometry)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.d.comb += self.banks.reading.eq(self.reading)
        self._read(m)
        self._write(m)
        return m

    def _read(self, m: Module) -> None:
        geometry, banks = self._geometry, self.banks
        asked: list[tuple[Value, Value, Value]] = []  # whether each port waits, for what bank, row
        for bus in self.reads:
            active, address = Signal(), Signal(range(geometry.map_words))
            left = Signal.like(bus.arlen)
            bank, row = address[: log2(geometry.banks)], address[log2(geometry.banks) :]
            served = active & ~Cat(waits & (other == bank) for waits, other, _ in asked).any()
            asked.append((active, bank, row))
            m.d.comb += bus.arready.eq(~active | served & (left == 0))
            with m.If(bus.arready):
                m.d.sync += [active.eq(bus.arvalid), left.eq(bus.arlen)]
                m.d.sync += address.eq(bus.araddr[log2(geometry.word_bytes) :])
            with m.Elif(served):
                m.d.sync += [address.eq(address + 1), left.eq(left - 1)]
            word = Array(banks.words)[register(m, bank, 1 + VALUE_AT)]
            m.d.comb += bus.rdata.eq(register(m, Value.cast(word)))
            m.d.comb += bus.rvalid.eq(register(m, served, 2 + VALUE_AT, reset=True))
        for number, chosen in enumerate(banks.rows):
            first = asked[-1][2]
            for active, bank, row in reversed(asked[:-1]):
                first = Mux(active & (bank == number), row, first)
            m.d.sync += chosen.eq(first)

    def _write(self, m: Module) -> None:
        geometry, banks, bus = self._geometry, self.banks, self.writes
        address = Signal(range(geometry.map_words))
        taken = bus.wready & bus.wvalid
        m.d.comb += bus.awready.eq(~bus.wready | taken & bus.wlast)
        with m.If(bus.awready):
            m.d.sync += bus.wready.eq(bus.awvalid)
            m.d.sync += address.eq(bus.awaddr[log2(geometry.word_bytes) :])
        with m.Elif(taken):
            m.d.sync += address.eq(address + 1)
        m.d.sync += [banks.write.eq(taken), Cat(banks.bank, banks.row).eq(address)]
        m.d.comb += banks.word.eq(register(m, bus.wdata))
        m.d.comb += bus.bvalid.eq(register(m, taken & bus.wlast, _STORED_AT, reset=True))
