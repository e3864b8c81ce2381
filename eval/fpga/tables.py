"""Print the tables of docs/fpga.md that follow from the layout and the cores' constants."""

import argparse
from collections.abc import Iterable, Sequence

from accel.fpga import layout
from accel.fpga.boards import BOARDS
from accel.hls import model
from accel.hls.sizes import SIZES, Sizes
from accel.rtl.geometry import GEOMETRIES
from eval.fpga.paper import PAPER_RANKS, PAPER_SHAPE


def tables() -> dict[str, str]:
    registers = (
        [f"0x{entry.offset:02X}", f"`{entry.name}`", entry.bits, entry.meaning]
        for entry in layout.REGISTERS.values()
    )
    return {
        "sizes": _by_board({name: _sizes(name) for name in BOARDS}),
        "model": _by_board({name: _estimates(name) for name in BOARDS}),
        "registers": _markdown(["Offset", "Register", "Bits", "Meaning"], registers),
    }


def _sizes(board: str) -> dict[str, str]:
    sizes, geometry = SIZES[board], GEOMETRIES[board]
    return {
        "Assumed clock, MHz": str(BOARDS[board].clock_mhz),
        "`rtl` array": f"{geometry.rows} x {geometry.columns}",
        "`rtl` masters x bits": f"{len(geometry.masters)} x {8 * geometry.word_bytes}",
        "`hls` array": f"{sizes.pe_rows} x {sizes.pe_columns}",
        "`hls` longest axis": f"{sizes.max_qr_length:,}",
        "`hls` highest rank": str(sizes.max_rank),
    }


def _estimates(board: str) -> dict[str, str]:
    sizes = SIZES[board]
    products, eigen = _paper_case(sizes)
    cycles = {
        "Mode product, 256³ to rank 32": model.mode_product_cycles(sizes, 1, 256, 256**2, 32),
        "QR of 256 x 48": model.qr_cycles(sizes, 256, 48),
        "The paper's case, products": products,
        "The paper's case, eigenvectors": eigen,
    }
    return {
        "Arrays on chip, KiB": f"{sum(model.memory_bytes(sizes).values()) >> 10:,}",
        **{f"{name}, Mcycles": f"{count / 1e6:.2f}" for name, count in cycles.items()},
        "The paper's case, ms": f"{(products + eigen) / BOARDS[board].clock_mhz / 1e3:.1f}",
    }


def _paper_case(sizes: Sizes) -> tuple[float, float]:
    """Cycles to truncate each mode in turn by its Gram matrix, in a scan's Fortran order."""
    products = eigen = 0.0
    outer, inner = PAPER_SHAPE[0] * PAPER_SHAPE[1] * PAPER_SHAPE[2], 1
    for length, rank in zip(PAPER_SHAPE, PAPER_RANKS, strict=True):
        outer //= length
        products += model.contract_cycles(sizes, outer, length, inner, length)
        products += model.mode_product_cycles(sizes, outer, length, inner, rank)
        eigen += model.eigen_cycles(sizes, length, rank)
        inner *= rank
    return products, eigen


def _by_board(columns: dict[str, dict[str, str]]) -> str:
    return _markdown(
        ["", *(BOARDS[name].title for name in columns)],
        ([row, *(column[row] for column in columns.values())] for row in columns["kv260"]),
    )


def _markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("\n".join(tables().values()), end="")
