"""Time and peak memory of every feature through every interface, beside a peer or a floor.

python -m eval.timings [--sizes tiny usual ten-times] [--match TEXT] [--first-run]

Each row is a whole process, start-up included, on generated inputs. Rows for a device or an extra
that this environment lacks say so; run the script again in one that has it.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from eval.processes import Cost, run
from eval.reporting import write_table
from eval.timings.cases import FIRST_RUNS, KEPT, KERNEL, PEERS, SIZES, Command, cases, shell


@cache
def can_run(needs: str) -> bool:
    return (
        not needs
        or not subprocess.run([sys.executable, "-c", needs], capture_output=True).returncode
    )


def timed(command: Command, folder: Path, repeats: int, env: dict[str, str] | None = None) -> Cost:
    costs = []
    kept = [folder / name for name in KEPT if ("-o", name) in pairwise(command)]
    for _ in range(repeats):
        for path in filter(Path.exists, kept):
            (shutil.rmtree if path.is_dir() else os.remove)(path)
        with tempfile.TemporaryDirectory() as scratch:
            (folder / "out").unlink(missing_ok=True)
            (folder / "out").symlink_to(scratch)
            costs.append(run(command, folder, env))
    return min(costs)


def prepared(out: Path, size: str) -> Path:
    folder = out / "timing_inputs" / size
    if not (folder / "dicom").exists():
        run([sys.executable, "-m", "eval.timings.inputs", size, folder])
    if not (folder / "floor.py").exists():
        (folder / "floor.py").write_text(KERNEL)
    return folder


def tables(out: Path, sizes: list[str], match: str) -> dict[str, list[dict[str, str]]]:
    """For each peer, its own row and then those that stand beside it."""

    @cache
    def cell(command: Command, size: str) -> str:
        repeats = 3 if size == "tiny" else 1  # the first may compile
        cost = timed(command, prepared(out, size), repeats)
        return f"{cost.wall_s:.2f} s, {cost.peak_mb:.0f} MB"

    found: dict[str, list[dict[str, str]]] = defaultdict(list)
    for case in (case for case in cases() if match in case.label):
        rows, row = found[case.peer], {"": f"`{case.label}`"}
        if not rows:
            rows.append({"": f"*{case.peer}*"})
        for size in (size for size in sizes if size in case.sizes):
            row[size] = cell(case.command, size) if can_run(case.needs) else "not usable here"
            if can_run(case.needs):
                rows[0][size] = cell(PEERS[case.peer], size)
        rows.append(row)
    return found


def first_run_rows(out: Path) -> Iterator[dict[str, Any]]:
    for line in FIRST_RUNS:
        with tempfile.TemporaryDirectory() as empty:
            env = os.environ | {"NUMBA_CACHE_DIR": empty}
            command, folder = shell(line, "").command, prepared(out, "tiny")
            first, warm = (timed(command, folder, 1, env).wall_s for _ in range(2))
        yield {"what": line, "first run s": first, "second run s": warm}


def main() -> None:
    parser = argparse.ArgumentParser("python -m eval.timings", description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--match", default="", help="only the rows that hold this text")
    parser.add_argument("--first-run", action="store_true", help="time compilation instead")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    out = options.out.absolute()
    if options.first_run:
        write_table(list(first_run_rows(out)), out / "first_run.tsv")
    else:
        for number, rows in enumerate(tables(out, options.sizes, options.match).values(), 1):
            write_table(rows, out / f"timings_{number}.tsv")


if __name__ == "__main__":
    main()
