"""What is done to one file, in the form that a batch runs. Importing this loads nothing heavy."""

import filecmp
import os
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

import mri
from _appkit.errors import InputError
from _appkit.jobs import Outcome
from _appkit.outputs import atomic_output, check_output
from accel.devices import open_device
from mri.filenames import MARKER_SUFFIX, marker_path, scan_files
from mri.placeholders import check_fetched
from mri.settings import RESTORED, Settings

BIDS_IGNORE = ".bidsignore"


def compress(
    source: Path,
    target: Path,
    *,
    settings: Settings,
    device: str,
    bitstream: Path | None,
    overwrite: bool,
    quiet: bool,
) -> Outcome:
    report = mri.compress(
        source,
        target,
        **asdict(settings),
        device=open_device(device, bitstream=bitstream),
        overwrite=overwrite,
        progress=not quiet,
    )
    return Outcome(str(report), report.as_json())


def preview(
    source: Path, target: None, *, output: Path, settings: Settings | None, **_: bool
) -> Outcome:
    """The mode that a scan would get; with no settings, that the file would be copied."""
    mode, reason = "copy", ""
    if settings is None:
        _check_copyable(source)
    else:
        from mri.formats.scan import read_scan
        from mri.policy.choice import choose

        choice = choose(read_scan(source), settings)
        mode, reason = choice.mode, choice.reason
    fields = {"input": str(source), "output": str(output), "mode": mode, "reason": reason}
    return Outcome(f"{source}: {mode}" + (f" ({reason})" if reason else ""), fields)


def decompress(source: Path, target: Path, *, overwrite: bool, quiet: bool) -> Outcome:
    report = mri.decompress(source, target, overwrite=overwrite, progress=not quiet)
    others = [file for file in scan_files(target) if file != target]
    if not report.lossless or report.reason == RESTORED:
        others.append(marker_path(target))
    return Outcome(str(report), report.as_json(), tuple(others))


def inspect(
    source: Path,
    target: None,
    *,
    against: Path | None,
    figure: Path | None,
    overwrite: bool,
    quiet: bool,
) -> Outcome:
    report = mri.inspect(source, against=against, figure=figure, overwrite=overwrite)
    return Outcome(f"{report}\n  checksums verified", {**report.as_json(), "verified": True})


def copy(source: Path, target: Path, *, overwrite: bool, quiet: bool) -> Outcome:
    """A link's content is copied, since its target may not be where the copy goes."""
    check_output(target, overwrite=overwrite, sources=[source])
    _check_copyable(source)
    with atomic_output(target, like=source) as partial:
        shutil.copyfile(source, partial)
        # git-annex makes its files read-only, and `atomic_output` reopens this one to sync it.
        partial.chmod(source.stat().st_mode & 0o777 | 0o200)
    return Outcome("", {"input": str(source), "output": str(target), "mode": "copy"})


def _check_copyable(source: Path) -> None:
    if source.is_dir():
        raise InputError(f"the folder {source} cannot be listed; check its permissions")
    check_fetched(source)


def verify_copy(source: Path, target: None, *, copied: Path, **_: bool) -> Outcome:
    if not filecmp.cmp(source, copied, shallow=False):
        raise InputError(f"{source} differs from its copy, {copied}")
    return Outcome("", {"input": str(copied), "mode": "copy", "verified": True})


def leave_out(source: Path, target: None, *, scan: Path, **_: bool) -> Outcome:
    """An archive beside its own scan need not be copied, since that scan is compressed afresh."""
    from mri.archive import Archive
    from mri.formats.scan import read_scan
    from mri.measure import scan_checksum

    errors = Archive(source).errors
    if scan_checksum(read_scan(scan)) not in (errors.source_checksum, errors.decoded_checksum):
        raise InputError(f"{source} is not an archive of {scan.name} beside it; rename it")
    text = f"{source}: left out, since it is an earlier archive of {scan.name}"
    return Outcome(text, {"input": str(source), "mode": "left out"})


def refuse(source: Path, target: None, *, message: str, **_: bool) -> NoReturn:
    """A fault that was found while planning, to be reported with the others."""
    raise InputError(message)


def ignoring_markers(bids_ignore: Path) -> bytes:
    """The content of a .bidsignore, which need not exist, with a line for the markers."""
    listed = bids_ignore.read_bytes() if os.path.lexists(bids_ignore) else b""
    if (pattern := f"*{MARKER_SUFFIX}".encode()) in listed.splitlines():
        return listed
    return listed + (b"\n" if listed and not listed.endswith(b"\n") else b"") + pattern + b"\n"


def ignore_markers(
    description: Path, target: Path | None, *, overwrite: bool, quiet: bool
) -> Outcome:
    """Add the markers to the .bidsignore of the study with this description, or to a copy."""
    original = description.with_name(BIDS_IGNORE)
    if target:
        check_output(target, overwrite=overwrite, sources=[original])
    target = target or original
    with atomic_output(target) as partial:
        partial.write_bytes(ignoring_markers(original))
    return Outcome("", {"input": str(original), "output": str(target), "mode": "copy"})
