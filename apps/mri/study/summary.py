"""What is said of a study as a whole: its bytes, its modes and its worst error."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mri.policy import kind_of
from mri.study.storing import COPY

LOSSY_HINT = "lossless is the default; --lossy makes magnitude images smaller, within their noise"

Reports = Mapping[str, Mapping[str, Any]]  # each file's name, and its fields as --json gives them


def figures(reports: Reports) -> dict[str, Any]:
    """Scans have different units, so errors are ranked by the noise, where that is known."""
    stored = [report for report in reports.values() if "bytes" in report]
    lossy = {name: r for name, r in reports.items() if r.get("lossless") is False}
    keys = ("error_to_noise", "max_error", "psnr")

    def rank(name: str) -> tuple[float, float]:
        return lossy[name]["error_to_noise"] or float("inf"), lossy[name]["relative_error"] or 0

    worst = max(lossy, key=rank, default=None)
    return {
        "input_bytes": sum(r.get("input_bytes") or r.get("nii_bytes", 0) for r in stored),
        "bytes": sum(report["bytes"] for report in stored),
        "modes": dict(Counter("DICOM" if "dicom_files" in r else r["mode"] for r in stored)),
        "worst_error": worst and {"input": worst, **{key: lossy[worst][key] for key in keys}},
    }


def notes(reports: Reports) -> list[str]:
    found = figures(reports)
    if not found["modes"]:
        return []
    before, after, worst = found["input_bytes"], found["bytes"], found["worst_error"]
    words = {COPY: "copied", "DICOM": "packed DICOM series"}
    modes = ", ".join(
        f"{n:,} {words.get(mode, mode)}" for mode, n in sorted(found["modes"].items())
    )
    lines = [f"{before:,} bytes before, {after:,} after ({before / max(after, 1):.2f}x): {modes}"]
    if not worst:
        return [*lines, "worst error: none"]
    noise = worst["error_to_noise"]
    size = f"{noise:.2f}x the noise" if noise else "above any noise"
    voxel = f"a voxel off by {worst['max_error'] or 0:.4g}"
    return [*lines, f"worst error: {size}, with {voxel}, in {worst['input']}"]


def mixed_modes(reports: Reports) -> list[str]:
    """An analysis that compares scans of one kind assumes that all were treated alike."""
    kinds: dict[str, dict[bool, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, report in sorted(reports.items()):
        if "reason" in report and report["mode"] != COPY and (kind := kind_of(Path(name))):
            kinds[kind.casefold()][report["mode"] == "lossless"].append(name)
    return [
        f"{kind_of(Path(exact[0]))} scans got different modes: {len(lossy):,} lossy and "
        f"{len(exact):,} lossless, such as {exact[0]} ({reports[exact[0]]['reason']})"
        for lossy, exact in ((names[False], names[True]) for names in kinds.values())
        if lossy and exact
    ]
