"""Whole commands, start-up included, against x265, SPERR and gzip on the same cores.

    python -m eval.mri.speed SCAN... [--megabytes 50] [--out results]

Each scan is mirrored and tiled up to the size, and each copy is shifted by one more voxel, so that
no codec finds exact repeats.
"""

import argparse
import math
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import nibabel
import numpy as np

from eval.mri.peers import PEERS, stored_voxels
from eval.processes import installed, run
from eval.reporting import write_table

DECIBELS = 40
PEER_COMMAND = [sys.executable, "-m", "eval.mri.peers"]


def enlarged(voxels: np.ndarray, size: float) -> np.ndarray:
    """Longer along its last axis."""
    copies = [
        np.roll(voxels[:: (-1) ** (k // 2), ..., :: (-1) ** k], k, axis=1)
        for k in range(math.ceil(size / voxels.nbytes))
    ]
    return np.concatenate(copies, axis=-1)


def seconds(command: Sequence[object], repeats: int) -> float:
    """The least wall time."""
    return min(run(command).wall_s for _ in range(repeats))


def measure(path: Path, size: float, repeats: int, folder: Path) -> dict[str, object]:
    scan, archive, other = folder / "scan.nii", folder / "scan.tkr", folder / "other"
    voxels = enlarged(stored_voxels(path), size)
    nibabel.Nifti1Image(voxels, np.eye(4), dtype=voxels.dtype).to_filename(scan)
    compress, decompress = installed("mri-compress"), installed("mri-decompress")
    ours = [compress, scan, "-o", archive, "--overwrite", "--quiet"]
    restore = [decompress, archive, "-o", folder / "restored.nii", "--overwrite", "--quiet"]
    qp = PEERS["x265"].setting(DECIBELS, 1)
    seconds([*PEER_COMMAND, "encode", "sperr", scan, folder / "scan.sperr", DECIBELS], 1)
    commands = {
        "lossless s": ours,
        "--lossy s": [*ours, "--lossy"],
        "gzip -6 s": ["gzip", "-6", "--keep", "--force", scan],
        "40 dB s": [*ours, "--psnr", DECIBELS],
        "x265 slow s": [*PEER_COMMAND, "encode", "x265", scan, other, qp],
        "decode s": restore,
        "SPERR decode s": [
            *PEER_COMMAND,
            "decode",
            "sperr",
            folder / "scan.sperr",
            folder / "p.nii",
        ],
    }
    found = {name: seconds(command, repeats) for name, command in commands.items()}
    return {
        "scan": path.name,
        "MB": voxels.nbytes / 1e6,
        **found,
        "x gzip": found["gzip -6 s"] / found["lossless s"],
        "x x265": found["x265 slow s"] / found["40 dB s"],
        "x SPERR": found["SPERR decode s"] / found["decode s"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--megabytes", type=float, default=50)
    parser.add_argument("--repeats", type=int, default=2, help="the first run may have to compile")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        size = options.megabytes * 1e6
        rows = [measure(path, size, options.repeats, Path(folder)) for path in options.scans]
    write_table(rows, options.out / "mri_speed.tsv")


if __name__ == "__main__":
    main()
