"""Both commands on an FPGA device: mri-compress beside the exact HOSVD, bgsub beside the CPU.

    python -m eval.fpga.accuracy [--device hls-sim] [--scans SCAN...] [--clips CLIP...]

A scan is cropped to its central 128 x 128 x 30. A clip is a labelled folder, as for masks.py.
Times include start-up. Exits with 1 if a result misses its target.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import cv2
import nibabel
import numpy as np

import mri
from eval.core.references import exact_hosvd, relative_error
from eval.fpga.paper import ALLOWED_RATIO, PAPER_RANKS, paper_crop
from eval.processes import installed
from eval.reporting import write_table
from eval.video.masks import frames_of, score

LEAST_AGREEMENT = 0.98  # F of a device's masks, with the CPU's as the truth


def run(command: str, device: str, *arguments: str | Path) -> float:
    """The seconds that a command took on the device."""
    program = installed(command)
    start = time.perf_counter()
    report = subprocess.check_output([program, *arguments, "--device", device, "--json", "--quiet"])
    if json.loads(report)["device"] != device:
        raise SystemExit(f"{command} did not run on {device}")
    return time.perf_counter() - start


def score_scan(path: Path, device: str, folder: Path) -> dict[str, Any]:
    voxels = paper_crop(path)
    crop, archive = folder / "crop.nii", folder / "crop.tkr"
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), crop)
    ranks = ",".join(map(str, PAPER_RANKS))
    seconds = run("mri-compress", device, crop, "-o", archive, "--ranks", ranks)
    tensor = voxels.astype(np.float64)
    error = float(np.linalg.norm(mri.load(archive).get_fdata() - tensor) / np.linalg.norm(tensor))
    exact = relative_error(tensor, *exact_hosvd(tensor, PAPER_RANKS))
    row = {"scan": path.name, "error": error, "exact": exact, "ratio": error / exact}
    return row | {"seconds": seconds, "passes": error <= ALLOWED_RATIO * exact}


def score_clip(clip: Path, device: str, folder: Path) -> dict[str, Any]:
    footage = clip / "input" if (clip / "input").is_dir() else clip / "input.mp4"
    row: dict[str, Any] = {"clip": clip.name}
    for name in ("cpu", device):
        row[f"seconds, {name}"] = run("bgsub", name, footage, "--out", folder / name)
        row[f"F, {name}"] = score(clip, frames_of(folder / name)).f_measure
    both = either = 0
    for path in (folder / "cpu").glob("bin*.png"):
        one, other = (
            np.asarray(cv2.imread(str(folder / name / path.name), 0)) > 127
            for name in ("cpu", device)
        )
        both, either = both + 2 * (one & other).sum(), either + one.sum() + other.sum()
    return row | {"agreement": both / either, "passes": both >= LEAST_AGREEMENT * either}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["hls-sim", "rtl-sim"], default="hls-sim")
    parser.add_argument("--scans", nargs="+", type=Path, default=[])
    parser.add_argument("--clips", nargs="+", type=Path, default=[])
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    if not options.scans + options.clips:
        parser.error("give --scans, --clips or both")
    passes = True
    for kind, measure in (("scans", score_scan), ("clips", score_clip)):
        rows = []
        for path in getattr(options, kind):
            with tempfile.TemporaryDirectory() as folder:
                rows.append(measure(path, options.device, Path(folder)))
        if rows:
            write_table(rows, options.out / f"{options.device}-{kind}.tsv")
        passes &= all(row["passes"] for row in rows)
    sys.exit(not passes)


if __name__ == "__main__":
    main()
