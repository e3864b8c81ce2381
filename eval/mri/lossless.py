"""Lossless archives beside JPEG XL's bytes and gzip's time. Times are of whole commands.

    python -m eval.mri.lossless SCAN... [--recorded sizes.tsv] [--repeats 3] [--out results]

JPEG XL runs at effort 7 on each slice or, for a series, on the better of its volumes and their
differences. `--recorded` gives its sizes instead, as a TSV with the columns scan and jpeg_xl_bytes.
"""

import argparse
import csv
import math
import tempfile
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import nibabel
import numpy as np

from eval.mri.peers import as_stack, stored_voxels
from eval.mri.speed import seconds
from eval.processes import installed
from eval.reporting import write_table
from mri.filenames import split_name


def jpeg_xl_bytes(voxels: np.ndarray) -> float:
    """NaN for the types that it does not take."""
    import imagecodecs

    if voxels.dtype.kind == "f" or voxels.itemsize > 2:
        return math.nan

    def size(stack: np.ndarray) -> int:
        grey = stack - stack.min()
        grey = np.ascontiguousarray(grey, np.min_scalar_type(grey.max()))
        return sum(len(imagecodecs.jpegxl_encode(each, lossless=True, effort=7)) for each in grey)

    stack = as_stack(voxels).astype(np.int32)
    if voxels.ndim == 3:
        return size(stack)
    return min(size(stack), size(stack[:1]) + size(np.diff(stack, axis=0)))


def measure(path: Path, peer: float | None, repeats: int, folder: Path) -> dict[str, Any]:
    scan, archive, voxels = folder / "scan.nii", folder / "scan.tkr", stored_voxels(path)
    nibabel.Nifti1Image(voxels, np.eye(4), dtype=voxels.dtype).to_filename(scan)
    quietly = ["--overwrite", "--quiet"]
    commands: dict[str, list[object]] = {
        "compress s": [installed("mri-compress"), scan, "-o", archive, *quietly],
        "gzip -6 s": ["gzip", "-6", "--keep", "--force", scan],
        "decompress s": [installed("mri-decompress"), archive, "-o", folder / "back.nii", *quietly],
    }
    times = {name: seconds(command, repeats) for name, command in commands.items()}
    size = archive.stat().st_size
    return {
        "scan": split_name(path)[0],
        "MB": voxels.nbytes / 1e6,
        "bytes": size,
        "/ JPEG XL": size / (peer or jpeg_xl_bytes(voxels)),
        "/ gzip": size / scan.with_suffix(".nii.gz").stat().st_size,
        **times,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--recorded", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="the first run may have to compile")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    lines = options.recorded.read_text("utf-8-sig").splitlines() if options.recorded else []
    peers = {
        row["scan"]: int(row["jpeg_xl_bytes"]) for row in csv.DictReader(lines, delimiter="\t")
    }
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            measure(path, peers.get(split_name(path)[0]), options.repeats, Path(folder))
            for path in options.scans
        ]
    means = {
        column: geometric_mean([row[column] for row in rows if row[column] > 0] or [math.nan])
        for column in ("/ JPEG XL", "/ gzip")
    }
    write_table([*rows, {"scan": "geometric mean", **means}], options.out / "mri_lossless.tsv")


if __name__ == "__main__":
    main()
