"""DICOM series through mri-compress, against `tar | zstd -9 --long`, as whole commands.

    python -m eval.mri.dicom FOLDER... --out results

Our bytes are those of the whole output folder. Every file is restored and compared.
"""

import argparse
import filecmp
import shlex
import statistics
import tempfile
from pathlib import Path
from typing import Any

from eval.processes import installed, run
from eval.reporting import write_table


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def measure(series: Path, scratch: Path) -> dict[str, Any]:
    ours, back, theirs = scratch / "packed", scratch / "back", scratch / "peer.tar.zst"
    packing = run([installed("mri-compress"), series, "-o", ours, "--quiet"])
    size = folder_bytes(ours)
    restoring = run([installed("mri-decompress"), ours, "-o", back, "--quiet"])
    pipe = f"tar c {shlex.quote(series.name)} | zstd -q -9 --long -o {shlex.quote(str(theirs))}"
    peer = run(["sh", "-c", pipe], series.parent)
    names = [str(path.relative_to(series)) for path in series.rglob("*") if path.is_file()]
    if len(filecmp.cmpfiles(series, back, names, shallow=False)[0]) < len(names):
        raise SystemExit(f"{series} did not come back exactly")
    return {
        "series": series.name,
        "files": len(names),
        "MB": folder_bytes(series) / 1e6,
        "ratio": folder_bytes(series) / size,
        "of the peer": size / theirs.stat().st_size,
        "pack s": packing.wall_s,
        "restore s": restoring.wall_s,
        "peer s": peer.wall_s,
        "peak MB": max(packing.peak_mb, restoring.peak_mb),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    rows = []
    for series in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(measure(series.resolve(), Path(scratch)))
    mean = statistics.geometric_mean(row["of the peer"] for row in rows)
    rows.append({"series": "geometric mean", "of the peer": mean})
    write_table(rows, arguments.out / "mri_dicom.tsv")


if __name__ == "__main__":
    main()
