"""The integer core's error on scans, beside the exact HOSVD's and against tolerances.

    python -m eval.fpga.accuracy SCAN... [--modelled]

A simulation takes up to a minute for each scan and target; `--modelled` computes the same
integers with BLAS. Exits with 1 if a result misses its target.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import accel
from accel.fpga.device import FpgaDevice
from accel.fpga.opening import open_simulated
from accel.rtl.design import DESIGN
from eval.core.references import exact_hosvd, relative_error
from eval.fpga.modelled import ModelledDesign
from eval.fpga.paper import ALLOWED_RATIO, PAPER_RANKS, stored_values
from eval.reporting import write_table


def score(path: Path, device: FpgaDevice, tolerances: list[float]) -> dict[str, Any]:
    """At the paper's ranks, and half the length of a fourth mode."""
    voxels = stored_values(path)
    ranks = (*map(min, PAPER_RANKS, voxels.shape), *(length // 2 for length in voxels.shape[3:]))
    before = device.driver.cycles
    error = relative_error(voxels, *accel.rhosvd(voxels, ranks, device=device))
    exact = relative_error(voxels, *exact_hosvd(voxels, ranks))
    row: dict[str, Any] = {"scan": path.name, "cycles": device.driver.cycles - before}
    row |= {"error": error, "exact": exact, "ratio": error / exact}
    passes = error <= ALLOWED_RATIO * exact
    for tol in tolerances:
        try:
            reached = relative_error(voxels, *accel.rhosvd(voxels, tol=tol, device=device))
        except ValueError:
            row[f"tol {tol:g}"] = "refused"
        else:
            row[f"tol {tol:g}"] = reached
            passes &= reached <= tol
    return row | {"passes": passes}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--tol", nargs="*", type=float, default=[])
    parser.add_argument("--modelled", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    device = open_simulated(ModelledDesign() if options.modelled else DESIGN)
    rows = [score(path, device, options.tol) for path in options.scans]
    write_table(rows, options.out / "rtl_accuracy.tsv")
    sys.exit(not all(row["passes"] for row in rows))


if __name__ == "__main__":
    main()
