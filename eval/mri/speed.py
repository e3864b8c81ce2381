"""Whole commands, start-up included, against x265, SPERR and gzip on the same cores.

    python -m eval.mri.speed SCAN... [--megabytes 50] [--lossless] [--out results]

With a size, each scan is mirrored and tiled up to it, and each copy is shifted by one more voxel,
so that no codec finds exact repeats.
"""

import argparse
import math
import sys
import tempfile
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
        for k in range(math.ceil(size / voxels.nbytes) or 1)
    ]
    return np.concatenate(copies, axis=-1)


def commands(scan: Path, lossless: bool) -> dict[str, list[object]]:
    """In order, since each decodes what the one before it wrote."""
    archive, packed, restored = (scan.with_name(name) for name in ("a.tkr", "packed", "back.nii"))
    ours = [installed("mri-compress"), scan, "-o", archive, "--overwrite", "--quiet"]
    restore = [installed("mri-decompress"), archive, "--overwrite", "--quiet", "-o"]
    qp = PEERS["x265"].setting(DECIBELS, 1)
    exact: dict[str, list[object]] = {
        "lossless": ours,
        "restoring": [*restore, scan.with_name("exact.nii")],
        "gzip -6": ["gzip", "-6", "--keep", "--force", scan],
    }
    lossy: dict[str, list[object]] = {
        "--lossy": [*ours, "--lossy"],
        "40 dB": [*ours, "--psnr", DECIBELS],
        "restoring 40 dB": [*restore, restored],
        "x265 slow": [*PEER_COMMAND, "encode", "x265", scan, packed, qp],
        "SPERR": [*PEER_COMMAND, "encode", "sperr", scan, packed, DECIBELS],
        "SPERR decoding": [*PEER_COMMAND, "decode", "sperr", packed, restored],
    }
    return exact if lossless else exact | lossy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--megabytes", type=float, default=0)
    parser.add_argument("--lossless", action="store_true", help="leave out the lossy codecs")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for path in options.scans:
            voxels = enlarged(stored_voxels(path), options.megabytes * 1e6)
            scan = Path(folder, "scan.nii")
            nibabel.Nifti1Image(voxels, np.eye(4), dtype=voxels.dtype).to_filename(scan)
            seconds = {
                f"{name}, s": min(run(command).wall_s for _ in range(options.repeats))
                for name, command in commands(scan, options.lossless).items()
            }
            rows.append({"scan": path.name, "MB": voxels.nbytes / 1e6, **seconds})
    write_table(rows, options.out / "mri_speed.tsv")


if __name__ == "__main__":
    main()
