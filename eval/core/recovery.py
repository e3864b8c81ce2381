"""Recovery from incomplete data: `accel.recover` on the paper's sizes and on a simulated room, and
`accel.complete` beside TensorLy.

python -m eval.core.recovery [--parts sizes,room,completion] [SCAN.nii.gz | CLIP.mp4 ...]

The largest of the sizes needs 6 GB of memory.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse.linalg
import tensorly
from numpy.typing import NDArray
from tensorly.decomposition import tucker

import accel
from eval.core import sensing
from eval.core.decomposition import median_seconds, read_tensor, timed
from eval.reporting import new_figure, write_table

Array = NDArray[Any]
# Table 2 of the paper: for each n, the seconds of its CPU and of its V100.
PAPER = {
    40: (3.07, 0.44),
    60: (13.65, 0.63),
    80: (50.43, 0.98),
    100: (118.84, 2.01),
    120: (251.54, 2.97),
}
RATE = 0.2  # measurements for each entry
LINKS, ROOM_RANK, ROOM_NOISE = 8000, 5, 0.03
HEIGHTS = (1, 3, 8)  # the layers of the room that are drawn
COMPLETION_ENTRIES = 1_500_000  # tensors are thinned to this many, for TensorLy's sake
COMPLETION_RANK = 16


def distance(found: Array, truth: Array) -> float:
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


def size_rows(sides: list[int]) -> Iterator[dict[str, Any]]:
    numbers = sensing.gaussian_operator((max(sides), max(sides), 6), RATE).ravel()
    for side in sides:
        x = sensing.low_tubal_rank((side, side, 6), 1).astype(np.float32)
        operator = numbers[: round(RATE * x.size) * x.size].reshape(-1, x.size)
        measure = partial(np.matmul, operator, x.ravel())
        one_pass = median_seconds(measure)
        result, seconds = timed(partial(accel.recover, operator, measure(), x.shape, 1))
        yield {
            "shape": f"{side}x{side}x6",
            "seconds": seconds,
            "in passes": seconds / one_pass,
            "error": distance(result.to_tensor(), x),
        } | dict(zip(("the paper's CPU", "the paper's V100"), PAPER.get(side, ()), strict=False))


def room_rows(picture: Path) -> Iterator[dict[str, Any]]:
    truth, links = sensing.room(), sensing.radio_links(sensing.ROOM, LINKS)
    measured = links @ truth.ravel()
    measured += np.random.default_rng(0).normal(0, ROOM_NOISE * measured.std(), LINKS)

    def damped(damp: float) -> Array:
        return scipy.sparse.linalg.lsqr(links, measured, damp)[0].reshape(truth.shape)

    best = min((0.1, 0.3, 1.0, 3.0), key=lambda damp: distance(damped(damp), truth))
    methods: dict[str, Callable[[], Array]] = {
        "accel.recover": lambda: accel.recover(links, measured, truth.shape, ROOM_RANK).to_tensor(),
        "least squares, best damping": partial(damped, best),
    }
    rooms = {"truth": truth}
    for name, method in methods.items():
        rooms[name], seconds = timed(method)
        yield {"method": name, "seconds": seconds, "error": distance(rooms[name], truth)}
    figure = new_figure(8, 7)
    grid = figure.subplots(len(HEIGHTS), len(rooms), subplot_kw={"xticks": [], "yticks": []})
    for row, height in zip(grid, HEIGHTS, strict=True):
        row[0].set_ylabel(f"layer {height}")
        for axes, (name, losses) in zip(row, rooms.items(), strict=True):
            image = axes.imshow(losses[..., height], vmin=0, vmax=truth.max())
            axes.set_title(name if height == HEIGHTS[0] else "")
    figure.colorbar(image, ax=grid, label="loss in dB for each voxel crossed")
    figure.savefig(picture, bbox_inches="tight")


def completion_rows(paths: list[Path]) -> Iterator[dict[str, Any]]:
    """TensorLy starts with the mean in the gaps, which serves it better than zeros."""
    for path in paths:
        x = read_tensor(path)
        while x.size > COMPLETION_ENTRIES:
            x = x.take(np.arange(0, max(x.shape), 2), np.argmax(x.shape))
        x = np.ascontiguousarray(x, np.float32)
        ranks = [min(COMPLETION_RANK, max(1, length // 4)) for length in x.shape]
        for missing in (0.5, 0.9):
            gaps = np.random.default_rng(0).random(x.shape) < missing
            ours, seconds = timed(partial(accel.complete, np.where(gaps, np.nan, x), ranks))
            filled, mask = np.where(gaps, x[~gaps].mean(), x), (~gaps).astype(np.float32)
            theirs, their_seconds = timed(partial(tucker, filled, ranks, mask=mask))
            yield {
                "tensor": path.name,
                "entries": prod(x.shape),
                "missing": missing,
                "seconds": seconds,
                "TensorLy's time / ours": their_seconds / seconds,
                "error on the gaps": distance(ours.to_tensor()[gaps], x[gaps]),
                "TensorLy's": distance(tensorly.tucker_to_tensor(theirs)[gaps], x[gaps]),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="real scans and clips, for completion")
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--parts", default="sizes,room,completion")
    parser.add_argument("--sides", default=",".join(map(str, PAPER)))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    parts = {
        "sizes": size_rows([int(side) for side in options.sides.split(",")]),
        "room": room_rows(options.out / "room.png"),
        "completion": completion_rows(options.paths),
    }
    for part in options.parts.split(","):
        if rows := list(parts[part]):
            write_table(rows, options.out / f"recovery_{part}.tsv")


if __name__ == "__main__":
    main()
