"""The decomposition's speed and error, beside TensorLy, pyttb and a Gram-matrix HOSVD.

python -m eval.core.decomposition [--parts speed,error,refine] [SCAN.nii.gz | CLIP.mp4 ...]
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import accel
from eval.core import tensors
from eval.core.references import exact_hosvd, gram_hosvd, relative_error
from eval.reporting import new_figure, write_table

Array = NDArray[Any]
RANK = 32
PEER_SHAPE = (256, 256, 256)  # the slow peers run on this one only
SHAPES = [
    (48, 48, 48),
    (64, 64, 64),
    (128, 128, 30),
    (128, 128, 128),
    (1024, 1024, 8),
    (8, 1024, 1024),
    (48, 48, 48, 48),
    PEER_SHAPE,
    (512, 512, 512),
]
CLIP_FRAMES = 200


def ranks_for(x: Array) -> tuple[int, ...]:
    return tuple(min(RANK, length) for length in x.shape)


def methods(x: Array) -> dict[str, Callable[[], Any]]:
    ranks = ranks_for(x)
    chosen: dict[str, Callable[[], Any]] = {
        "rhosvd": partial(accel.rhosvd, x, ranks),
        "Gram HOSVD": partial(gram_hosvd, x, ranks),
    }
    if x.shape == PEER_SHAPE:
        import pyttb
        from tensorly.decomposition import tucker

        theirs = pyttb.tensor(x)  # converting is not timed

        def by_pyttb() -> tuple[Array, list[Array]]:
            result: Any = pyttb.hosvd(theirs, tol=1e-4, verbosity=0, ranks=list(ranks))
            return result.core.data, result.factor_matrices

        tensorly = partial(tucker, x, ranks, random_state=0)
        chosen |= {
            "rhosvd, kronecker": partial(accel.rhosvd, x, ranks, method="kronecker"),
            "pyttb hosvd": by_pyttb,
            "TensorLy, randomized SVD": partial(tensorly, svd="randomized_svd", n_iter_max=1),
            "TensorLy, random start, 1 sweep": partial(tensorly, init="random", n_iter_max=1),
            "TensorLy, random start, 2 sweeps": partial(tensorly, init="random", n_iter_max=2),
        }
    return chosen


def timed(run: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return run(), time.perf_counter() - start


def median_seconds(run: Callable[[], Any]) -> float:
    """Over at least three runs and half a second."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.5:
        times.append(timed(run)[1])
    return float(np.median(times))


def speed_rows(shapes: list[tuple[int, ...]]) -> Iterator[dict[str, Any]]:
    for shape in shapes:
        x = tensors.decaying(shape)
        ours = 0.0
        for name, run in methods(x).items():
            run()
            tracemalloc.start()
            result = run()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            seconds = median_seconds(run)
            ours = ours or seconds
            yield {
                "shape": "x".join(map(str, shape)),
                "method": name,
                "ms": 1e3 * seconds,
                "time / ours": seconds / ours,
                "error": relative_error(x, *result),
                "extra memory / input": peak / x.nbytes,
            }


def read_tensor(path: Path) -> Array:
    """A scan's stored values, or the first frames of a clip in grey."""
    if ".nii" in path.name.lower():
        import nibabel

        image: Any = nibabel.load(path)
        return np.asarray(image.dataobj.get_unscaled())
    import av

    with av.open(str(path)) as container:
        frames = zip(range(CLIP_FRAMES), container.decode(video=0), strict=False)
        return np.stack([frame.to_ndarray(format="gray") for _, frame in frames])


def error_rows(paths: list[Path], side: int) -> Iterator[dict[str, Any]]:
    makers = {name: partial(make, (side,) * 3) for name, make in tensors.MAKERS.items()}
    makers |= {f"{path.parent.name}/{path.name}": partial(read_tensor, path) for path in paths}
    for name, make in makers.items():
        x = make()
        ranks = ranks_for(x)
        exact = relative_error(x, *exact_hosvd(x, ranks))
        results = [accel.rhosvd(x, ranks, seed=seed) for seed in range(5)]
        worst = max(results, key=lambda result: result.error)
        ours = relative_error(x, *worst)
        yield {
            "tensor": name,
            "exact": exact,
            "rhosvd, worst of 5 seeds": ours,
            "over exact": ours / exact,
            "reported": worst.error,
            "kronecker": relative_error(x, *accel.rhosvd(x, ranks, method="kronecker")),
        }


def refinement_rows(paths: list[Path]) -> Iterator[dict[str, Any]]:
    """TensorLy is timed at its defaults, and then taken on until it has converged."""
    from tensorly.decomposition import tucker

    for path in paths:
        x = np.ascontiguousarray(read_tensor(path), np.float32)
        ranks = ranks_for(x)
        refined = partial(accel.rhosvd, x, ranks, refine=True)
        seconds = median_seconds(refined)
        theirs, their_seconds = timed(partial(tucker, x, ranks))
        converged = relative_error(x, *tucker(x, ranks, init=theirs, tol=0, n_iter_max=15))
        yield {
            "tensor": path.name,
            "entries": x.size,
            "ms": 1e3 * seconds,
            "TensorLy's time / ours": their_seconds / seconds,
            "TensorLy's converged error": converged,
            "refined, over that": f"{relative_error(x, *refined()) / converged:.5f}",
            "unrefined": accel.rhosvd(x, ranks).error / converged,
        }


def plot(labels: list[str], values: list[float], axis_label: str, path: Path) -> None:
    figure = new_figure(8, 1 + 0.3 * len(labels))
    axes = figure.subplots()
    axes.bar_label(axes.barh(labels[::-1], values[::-1]), fmt="%.3g", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xlabel(axis_label)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="real scans and clips")
    parser.add_argument("--out", type=Path, default=Path("results"))
    parser.add_argument("--parts", default="speed,error,refine")
    parser.add_argument("--shapes", help="for speed, such as 64x64x64,256x256x256")
    parser.add_argument("--side", type=int, default=256, help="of the synthetic tensors for error")
    options = parser.parse_args()
    if "speed" in options.parts:
        listed = options.shapes.split(",") if options.shapes else []
        rows = list(speed_rows([tuple(map(int, text.split("x"))) for text in listed] or SHAPES))
        write_table(rows, options.out / "core_speed.tsv")
        peers = [row for row in rows if row["method"] != "rhosvd"]
        labels = [f"{row['method']}, {row['shape']}" for row in peers]
        ratios = [row["time / ours"] for row in peers]
        plot(labels, ratios, "time over rhosvd's", options.out / "core_speed.png")
    if "refine" in options.parts and options.paths:
        write_table(list(refinement_rows(options.paths)), options.out / "core_refine.tsv")
    if "error" in options.parts:
        rows = list(error_rows(options.paths, options.side))
        write_table(rows, options.out / "core_error.tsv")
        above_rounding = [row for row in rows if row["exact"] > 1e-6]
        labels = [row["tensor"] for row in above_rounding]
        ratios = [row["over exact"] for row in above_rounding]
        plot(labels, ratios, "error over the exact HOSVD's", options.out / "core_error.png")


if __name__ == "__main__":
    main()
