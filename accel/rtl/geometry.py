"""The sizes of the integer core, and the widths that follow from them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

DATA_BITS = 16  # of an operand, and of a narrow result
WIDE_BITS = 64  # of a wide result
WIDE_BEATS = WIDE_BITS // DATA_BITS  # beats that a wide result takes for each narrow one
LIMB_BITS = DATA_BITS - 1  # of the low limb of a split result, which is never negative
BIAS_INPUT = 1 << 14  # a convolution's last two rows of weights are multiplied by 1 and by this
LAYER_SHIFT = 32  # the largest at which a convolution rounds halves to even
UNIT_BITS = 30  # Gram-Schmidt works on 32 bits, in which a length of 1 is 2^30
BURST_BEATS = 16  # bursts stay inside aligned runs of this many beats, and so inside 4 KB
_PADDING_ALLOWED = 1.25  # past this growth, another mode is stored last


def log2(power: int) -> int:
    return power.bit_length() - 1


def sum_bits(terms: int) -> int:
    """The signed width that holds a sum of so many products, each as large as (−32768)²."""
    return (terms << 2 * (DATA_BITS - 1)).bit_length() + 1


@dataclass(frozen=True)
class Geometry:
    """Every size is a power of two.

    The core computes result[m, n] = Σ_k row_operand[m, k] · column_operand[k, n]. A tile of the
    result is as large as the array; a block is the part of the result that is summed on chip.
    """

    lanes: int  # int16 values in a word, which is one beat of a port
    rows: int  # of the array
    columns: int
    block_rows: int
    block_columns: int
    depth: int  # values of k in a buffer
    ways: int  # read ports of each operand, which take turns by step
    address_bits: int
    basis_lanes: int  # values that Gram-Schmidt works on in a cycle
    basis_depth: int  # it holds so many groups of them, and each vector starts a new group
    max_rank: int = 256  # of its vectors
    basis_memory: str = "block"  # Vivado's ram_style for them
    max_length: int = 1 << 26  # of each of m, n and k

    def __post_init__(self) -> None:
        least = {
            "lanes": WIDE_BEATS,
            "rows": self.lanes,
            "columns": self.lanes,
            "block_rows": self.rows,
            "block_columns": self.columns,
            "depth": self.lanes,
            "ways": 1,
            "basis_lanes": self.lanes,
            "basis_depth": 2,
            "max_rank": 2,
            "max_length": 2 * max(self.block_rows, self.block_columns, self.depth),
        }
        for name, bound in least.items():
            size = asdict(self)[name]
            if size < bound or size & (size - 1):
                raise ValueError(f"{name} must be a power of two, at least {bound}, not {size}")
        if self.lanes > 64:
            raise ValueError(f"lanes must be at most 64, AXI's widest beat, not {self.lanes}")
        if self.sum_bits > WIDE_BITS:
            raise ValueError(f"max_length must be at most 2^32, not {self.max_length}")

    @property
    def multipliers(self) -> int:
        return self.rows * self.columns

    @property
    def word_bytes(self) -> int:
        return self.lanes * DATA_BITS // 8

    @property
    def word_address_bits(self) -> int:
        return self.address_bits - log2(self.word_bytes)

    @property
    def length_bits(self) -> int:
        """Of a length less one, which is how the core holds every count."""
        return log2(self.max_length)

    @property
    def accumulator_bits(self) -> int:
        return sum_bits(self.depth)

    @property
    def sum_bits(self) -> int:
        return sum_bits(self.max_length)

    @property
    def max_shift(self) -> int:
        """Half of 2^shift is added to round, and still fits beside the largest sum."""
        return self.sum_bits - 2

    @property
    def banks(self) -> int:
        """The words in one group of Gram-Schmidt's 32-bit values."""
        return 2 * self.basis_lanes // self.lanes

    @property
    def map_words(self) -> int:
        """The size of Gram-Schmidt's memory, in which a network keeps maps."""
        return self.banks * self.basis_depth

    @property
    def masters(self) -> tuple[str, ...]:
        """The first also fetches commands and writes results; the others only read."""
        return tuple(
            f"m_axi_{side}{way}" for side in ("rows", "columns") for way in range(self.ways)
        )

    def words(self, length: int) -> int:
        return -(-length // self.lanes)

    def padded(self, shape: Sequence[int]) -> tuple[int, ...]:
        """An array's last axis is padded with zeros to whole words."""
        return (*shape[:-1], self.words(shape[-1]) * self.lanes)

    def best_axes(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The order in which to store a tensor's modes."""
        growth = [self.padded([length])[0] / length for length in shape]
        last = len(shape) - 1 if growth[-1] <= _PADDING_ALLOWED else growth.index(min(growth))
        return (*(mode for mode in range(len(shape)) if mode != last), last)

    def holds_basis(self, length: int, rank: int) -> bool:
        return rank <= self.max_rank and rank * -(-length // self.basis_lanes) <= self.basis_depth


GEOMETRIES = {
    "pynq-z2": Geometry(4, 8, 16, 128, 128, 128, 1, 32, 8, 4096),
    "kv260": Geometry(8, 16, 32, 128, 128, 128, 2, 40, 32, 4096, basis_memory="ultra"),
    "zcu104": Geometry(8, 32, 32, 256, 128, 256, 2, 40, 32, 4096, basis_memory="ultra"),
    "xcvu9p": Geometry(32, 64, 64, 256, 256, 256, 2, 40, 128, 4096, basis_memory="ultra"),
}
