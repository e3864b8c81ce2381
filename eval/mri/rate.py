"""Bytes against distortion: whole archives beside x265, SPERR, SZ3, zfp, JPEG XL and gzip.

    python -m eval.mri.rate SCAN... [--peers x265 sperr] [--recorded peers.tsv] [--out results]

PSNR is over stored values, after rounding and clipping to the file's type and range, against the
maximum minus the minimum. A peer's bytes are interpolated between two settings around the target.
`--recorded` adds sizes measured elsewhere: a TSV with the columns scan, codec, target and bytes,
where a target is decibels or "1%".
"""

import argparse
import csv
import gzip
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import nibabel
import numpy as np

import mri
from eval.mri.peers import PEERS, as_stack, jpeg_xl_bytes, stored_voxels
from eval.reporting import new_figure, write_table
from mri.formats.filenames import split_name

DECIBELS = ("35", "40", "45")
BOUND, LOSSLESS = "1%", "0"
TRIES = 8
OURS = "ours"

Sizes = dict[str, dict[str, float]]  # bytes by target and codec


def psnr(original: np.ndarray, decoded: np.ndarray) -> float:
    low, high = float(original.min()), float(original.max())
    decoded = decoded if original.dtype.kind == "f" else np.rint(decoded)
    error = np.mean(np.square(decoded.clip(low, high) - original, dtype=np.float64))
    return 10 * math.log10((high - low) ** 2 / max(error, 1e-30))


def peer_bytes(name: str, stack: np.ndarray, target: float) -> float:
    """Asks for more or fewer decibels until two results lie around the target."""
    peer, span = PEERS[name], float(stack.max()) - float(stack.min())
    asked, points = target, {}
    for _ in range(TRIES):
        data = peer.encode(stack, peer.setting(asked, span))
        found = psnr(stack, peer.decode(data, stack))
        points[found] = math.log(len(data))
        if min(points) <= target <= max(points):
            order = sorted(points)
            return math.exp(np.interp(target, order, [points[each] for each in order]))
        asked += target - found + math.copysign(0.7, target - found)
    return math.nan


def our_bytes(path: Path) -> Iterator[tuple[str, int]]:
    image: Any = nibabel.load(path)
    stored = stored_voxels(path)
    bound = (float(stored.max()) - float(stored.min())) / 100 * abs(image.dataobj.slope)
    goals: dict[str, dict[str, Any]] = {target: {"psnr": float(target)} for target in DECIBELS}
    goals |= {BOUND: {"max_error": bound}, LOSSLESS: {}}
    with tempfile.TemporaryDirectory() as folder:
        for target, goal in goals.items():
            yield target, mri.compress(path, Path(folder, "a.tkr"), overwrite=True, **goal).bytes


def measure(path: Path, peers: list[str]) -> Sizes:
    sizes: Sizes = {target: {OURS: size} for target, size in our_bytes(path)}
    stack = as_stack(stored_voxels(path))
    bound = (float(stack.max()) - float(stack.min())) / 100
    for name in peers:
        for target in DECIBELS:
            sizes[target][name] = peer_bytes(name, stack, float(target))
        if encode := PEERS[name].encode_bounded:
            sizes[BOUND][name] = len(encode(stack, bound))
    with nibabel.openers.ImageOpener(str(path)) as file:
        sizes[LOSSLESS]["gzip"] = len(gzip.compress(file.read(), 6))
    sizes[LOSSLESS]["JPEG XL"] = jpeg_xl_bytes(stored_voxels(path))
    return sizes


def add_recorded(results: dict[str, Sizes], path: Path) -> None:
    """The least for each lossy target."""
    with path.open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if row["scan"] in results and row["target"] in (*DECIBELS, BOUND):
                sizes = results[row["scan"]][row["target"]]
                sizes["recorded"] = min(sizes.get("recorded", math.inf), float(row["bytes"]))


def table(results: dict[str, Sizes], target: str) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for scan, sizes in results.items():
        others = [size for name, size in sizes[target].items() if name != OURS and size > 0]
        ratio = sizes[target][OURS] / min(others, default=math.nan)
        rows.append({"scan": scan, "target": target, **sizes[target], "ours / best": ratio})
    ratios = [row["ours / best"] for row in rows if row["ours / best"] > 0]
    mean = geometric_mean(ratios) if ratios else math.nan
    return [*rows, {"scan": "geometric mean", "target": target, "ours / best": mean}]


def plot(results: dict[str, Sizes], path: Path) -> None:
    columns = min(len(results), 4)
    rows = math.ceil(len(results) / columns)
    figure = new_figure(3.6 * columns, 3 * rows)
    for place, (scan, sizes) in enumerate(results.items(), 1):
        axes = figure.add_subplot(rows, columns, place, title=scan, xscale="log")
        for name in sizes[DECIBELS[0]]:
            kilobytes = [sizes[target].get(name, math.nan) / 1000 for target in DECIBELS]
            axes.plot(kilobytes, list(map(float, DECIBELS)), "o-", label=name)
        axes.set(xlabel="kB", ylabel="PSNR, dB")
    figure.axes[0].legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--recorded", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    results = {split_name(path)[0]: measure(path, options.peers) for path in options.scans}
    if options.recorded:
        add_recorded(results, options.recorded)
    names = {target: f"{target}db" for target in DECIBELS} | {BOUND: "bound", LOSSLESS: "lossless"}
    for target, name in names.items():
        write_table(table(results, target), options.out / f"mri_rate_{name}.tsv")
    plot(results, options.out / "mri_rate.png")


if __name__ == "__main__":
    main()
