"""A batch of small scans against a serial Python loop over `mri.compress`, as whole processes.

    python -m eval.mri.batch_speed SCAN --count 200 --out results

The scans are volumes of SCAN, which is a series, each shifted so that no two are the same. One
folder of small text files, at two sizes, shows how the time grows with the number of files.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np

from accel.cores import core_count
from eval.processes import installed, run
from eval.reporting import write_table

LOOP = """
import shutil
import sys, pathlib, mri
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    mri.compress(path, pathlib.Path(sys.argv[2], path.name + ".tkr"))
"""


def write_scans(series: Path, count: int, folder: Path) -> None:
    image = nibabel.Nifti1Image.from_filename(series)
    values = np.asarray(image.dataobj)
    folder.mkdir()
    for index in range(count):
        shift, volume = divmod(index, values.shape[-1])
        scan = nibabel.Nifti1Image(np.roll(values[..., volume], shift, 0), image.affine)
        scan.to_filename(folder / f"scan{index:04}.nii.gz")


def many_files(scan: Path, count: int, scratch: Path) -> dict[str, float]:
    folder = scratch / f"files{count}"
    folder.mkdir()
    shutil.copy(scan, folder)
    for index in range(count):
        (folder / f"{index}.txt").write_text(str(index))
    command = [installed("mri-compress"), folder, "-o", scratch / f"copies{count}", "--quiet"]
    return {"files": count, "run, s": seconds(*command), "rerun, s": seconds(*command)}


def seconds(*command: object) -> float:
    return run(command).wall_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a magnitude series, such as a BOLD run")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    command = installed("mri-compress")
    loops, batches = [], []
    with tempfile.TemporaryDirectory() as scratch:
        scans = Path(scratch, "scans")
        write_scans(arguments.scan, arguments.count, scans)
        seconds(command, scans / "scan0000.nii.gz", "-o", Path(scratch, "warm.tkr"), "--quiet")
        for turn in range(arguments.repeats):
            loops.append(seconds(sys.executable, "-c", LOOP, scans, Path(scratch, f"loop{turn}")))
            batches.append(seconds(command, scans, "-o", Path(scratch, f"batch{turn}"), "--quiet"))
        rerun = seconds(command, scans, "-o", Path(scratch, "batch0"), "--quiet")
        growth = [many_files(scans / "scan0000.nii.gz", n, Path(scratch)) for n in (1200, 12000)]
    row = {
        "scans": arguments.count,
        "cores": core_count(),
        "loop, s": min(loops),
        "batch, s": min(batches),
        "batch over loop": min(batches) / min(loops),
        "rerun, s": rerun,
    }
    write_table([row], arguments.out / "batch_speed.tsv")
    write_table(growth, arguments.out / "batch_growth.tsv")


if __name__ == "__main__":
    main()
