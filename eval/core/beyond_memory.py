"""Time, allocated memory and error for a tensor on disk, as a memory map and as Dask arrays.

python -m eval.core.beyond_memory SCRATCH_FOLDER [--side 1152]

The default tensor is 6.1 GB. The reference is a sequentially truncated HOSVD by float64 Gram
matrices, a slab at a time.
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

import accel
from eval.core import tensors
from eval.core.decomposition import RANK
from eval.core.references import exact_hosvd
from eval.reporting import write_table

SLAB = 16


def write_tensor(path: Path, side: int) -> np.memmap:
    """A decaying spectrum with 2% noise, widened along the first axis a slab at a time."""
    rng = np.random.default_rng(0)
    thin = tensors.decaying((64, side, side), noise=0).reshape(64, -1)
    spread = (np.linalg.qr(rng.standard_normal((side, 64)))[0] * (side / 64) ** 0.5).astype("f4")
    with path.open("wb") as file:
        for start in range(0, side, SLAB):
            slab = spread[start : start + SLAB] @ thin
            slab += 0.02 * rng.standard_normal(slab.shape, np.float32)
            slab.tofile(file)
    return np.memmap(path, np.float32, "r", shape=(side,) * 3)


def exact_error(x: NDArray[Any]) -> float:
    spans = [slice(start, start + SLAB) for start in range(0, len(x), SLAB)]
    gram = np.zeros((len(x), len(x)))
    for span in spans:
        slab = x[:, span].astype(np.float64).reshape(len(x), -1)
        gram += slab @ slab.T
    factor = np.linalg.eigh(gram)[1][:, -RANK:]
    reduced = np.concatenate([np.tensordot(factor, x[:, span], (0, 0)) for span in spans], axis=1)
    core, _ = exact_hosvd(reduced, (RANK,) * 3)
    return float(np.sqrt(1 - np.sum(core**2) / gram.trace()))


def measure(name: str, source: Any, exact: float) -> dict[str, Any]:
    tracemalloc.start()
    start = time.process_time()
    error = accel.rhosvd(source, RANK).error
    seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "input": name,
        "CPU s": seconds,
        "allocated GB": peak / 1e9,
        "error / exact": error / exact,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--side", type=int, default=1152)
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        x = write_tensor(Path(folder, "tensor"), options.side)

        def read(block_info: dict[Any, Any]) -> NDArray[Any]:
            return np.array(x[tuple(slice(*span) for span in block_info[None]["array-location"])])

        def lazy(chunk: tuple[int, ...]) -> Any:
            chunks = da.core.normalize_chunks(chunk, x.shape)
            return da.map_blocks(read, chunks=chunks, meta=np.empty((0, 0, 0), x.dtype))

        sources = {
            "memory map": x,
            "Dask, chunks of 128³": lazy((128, 128, 128)),
            "Dask, chunks of 8 slices": lazy((8, -1, -1)),
        }
        exact = exact_error(x)
        rows = [measure(name, source, exact) for name, source in sources.items()]
    write_table(rows, options.out / "beyond_memory.tsv")


if __name__ == "__main__":
    main()
