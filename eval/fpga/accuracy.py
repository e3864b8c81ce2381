"""Results on the simulated cores: mri-compress beside the exact HOSVD, bgsub beside the CPU.

    python -m eval.fpga.accuracy [--scans SCAN...] [--clips CLIP...] [--frames 400] [--simulated]

A scan is cropped to its central 128 x 128 x 30, and goes to both cores. A clip is a video or a
folder of pictures. Its network runs in the NumPy model of the integer core, which gives the same
bits, as the simulator takes seconds for a frame. Exits with 1 if a result misses its target.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nibabel
import numpy as np

import mri
from accel.engines.cpu import Cpu
from accel.rtl.network.graph import read_graph
from accel.rtl.network.layers import modelled
from accel.rtl.network.quantising import quantised
from eval.core.references import exact_hosvd, relative_error
from eval.fpga.paper import ALLOWED_RATIO, PAPER_RANKS, paper_crop
from eval.processes import installed
from eval.reporting import write_table
from eval.video.masks import scouted

if TYPE_CHECKING:
    from accel.engines.device import Network

LEAST_AGREEMENT = 0.98  # F of the core's masks, with the CPU's as the truth


class ModelledNetworks(Cpu):
    def network(self, model: bytes) -> "Network":
        graph = quantised(read_graph(model))
        return lambda images: [modelled(graph, image) for image in images]


def score_scan(path: Path, device: str) -> dict[str, Any]:
    voxels, ranks = paper_crop(path), ",".join(map(str, PAPER_RANKS))
    with tempfile.TemporaryDirectory() as folder:
        crop, archive = Path(folder, "crop.nii"), Path(folder, "crop.tkr")
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), crop)
        options = "--ranks", ranks, "--device", device, "--json", "--quiet"
        report = json.loads(subprocess.check_output([installed("mri-compress"), crop, *options]))
        error = np.linalg.norm(mri.load(archive).get_fdata() - voxels)
    tensor = voxels.astype(np.float64)
    exact = relative_error(tensor, *exact_hosvd(tensor, PAPER_RANKS))
    ratio = float(error / np.linalg.norm(tensor) / exact)
    row = {"scan": path.name, "device": report["device"], "starts": report["device_starts"]}
    row |= {"cycles": report.get("device_cycles", ""), "exact": exact, "ratio": ratio}
    return row | {"passes": ratio <= ALLOWED_RATIO}


def score_clip(footage: Path, frames: int, *, simulated: bool) -> dict[str, Any]:
    devices = "cpu", "rtl-sim" if simulated else ModelledNetworks()
    both = either = 0
    for one, other in islice(
        zip(*(scouted(footage, device=d) for d in devices), strict=True), frames
    ):
        both += 2 * int(np.count_nonzero(one & other))
        either += int(np.count_nonzero([one, other]))
    agreement = both / either if either else 1.0
    return {"clip": str(footage), "agreement": agreement, "passes": agreement >= LEAST_AGREEMENT}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", nargs="+", type=Path, default=[])
    parser.add_argument("--clips", nargs="+", type=Path, default=[])
    parser.add_argument("--frames", type=int, default=400, help="from the start of each clip")
    parser.add_argument("--simulated", action="store_true", help="run the clips on rtl-sim")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    if not options.scans + options.clips:
        parser.error("give --scans, --clips or both")
    tables = {
        "scans": [score_scan(s, d) for d in ("rtl-sim", "hls-sim") for s in options.scans],
        "clips": [
            score_clip(c, options.frames, simulated=options.simulated) for c in options.clips
        ],
    }
    for kind, rows in tables.items():
        if rows:
            write_table(rows, options.out / f"fpga_{kind}.tsv")
    sys.exit(not all(row["passes"] for rows in tables.values() for row in rows))


if __name__ == "__main__":
    main()
