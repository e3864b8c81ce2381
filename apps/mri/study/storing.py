"""Storing one scan, folder of DICOM files or other file, and recognising one that is stored."""

import os
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import mri
from _appkit.batches.rule import REMEDY
from _appkit.batches.stamps import sha256
from _appkit.errors import InputError
from _appkit.jobs import Outcome
from _appkit.outputs import atomic_output
from accel.devices import open_device
from mri.formats import dicom, import_nibabel_alone
from mri.formats.placeholders import check_fetched
from mri.policy import objection
from mri.policy.settings import Settings

_SMALL = 1 << 20  # bytes
COPY = "copy"  # the mode of a file that is stored as it is


def compress(
    source: Path,
    target: Path,
    *,
    settings: Settings,
    device: str,
    bitstream: Path | None,
    overwrite: bool = False,
    progress: bool = False,
) -> Outcome:
    import_nibabel_alone()
    report = mri.compress(
        source,
        target,
        **asdict(settings),
        device=open_device(device, bitstream=bitstream),
        overwrite=overwrite,
        progress=progress,
    )
    return Outcome(str(report), report.as_json())


def adopt_archive(source: Path, target: Path, *, settings: Settings) -> Outcome:
    """An archive that no record speaks of is kept if it is of this scan, in this mode."""
    from mri.archive import Archive
    from mri.formats.scan import read_scan
    from mri.formats.voxels import scan_checksum

    scan = read_scan(source)
    try:
        archive, report = Archive(target), mri.inspect(target)
    except InputError:
        raise InputError(f"{target} is damaged, or no archive; {REMEDY}") from None
    ours = archive.description.metadata, archive.errors.source_checksum
    if ours != (scan.metadata, scan_checksum(scan)):
        raise InputError(f"{target} was not made from {source.name} as it is now; {REMEDY}")
    if not _meets(report, settings) or (report.mode == "lossy" and objection(source)):
        raise InputError(f"{target} was made with other settings or companion files; {REMEDY}")
    return Outcome("", report.as_json() | {"input_bytes": scan.file_bytes})


def _meets(report: "mri.Report", settings: Settings) -> bool:
    if report.lossless and (settings.mode == "lossless" or report.reason):
        return True  # a reason says that it was kept exact although a loss was allowed
    ranks = settings.ranks or ()
    return (
        (report.mode, report.error_bound) == (settings.mode, settings.max_error)
        and report.psnr >= (settings.psnr or report.psnr)
        and report.ratio >= (settings.ratio or 0)
        and all(kept >= asked for kept, asked in zip(report.ranks, ranks, strict=False))
    )


def protect_exact(source: Path, target: Path, *, was_exact: bool) -> None:
    from mri import compression
    from mri.formats.scan import read_scan

    compression.protect_exact(target, read_scan(source), was_exact)


def pack(source: Path, target: Path, *, files: tuple[Path, ...]) -> Outcome:
    with atomic_output(target, like=files) as partial:
        packed = dicom.write_pack(files, partial)
    return describe_pack(packed, source, target)


def adopt_pack(source: Path, target: Path, *, files: tuple[Path, ...]) -> Outcome:
    packed = dicom.Pack(target)
    packed.verify()
    if packed.digest != dicom.digest(files):
        raise InputError(f"{target} was not made from {source} as it is now; {REMEDY}")
    return describe_pack(packed, source, target)


def extends_pack(source: Path, target: Path) -> bool:
    """Whether a series has only gained files."""
    packed = dicom.Pack(target)
    files = [source / member.name for member in packed.members]
    return all(map(Path.is_file, files)) and dicom.digest(files) == packed.digest


def describe_pack(packed: "dicom.Pack", source: Path, target: Path | None = None) -> Outcome:
    count, before = len(packed.members), sum(member.size for member in packed.members)
    fields = {"mode": "lossless", "lossless": True, "dicom_files": count, "digest": packed.digest}
    title = f"{source} -> {target}" if target else str(source)
    text = (
        f"{title}\n  DICOM  {count:,} file{'s' * (count != 1)}, lossless\n"
        f"  size   {packed.size:,} bytes; ratio {before / packed.size:.2f}x against the input"
    )
    sizes = {"bytes": packed.size, "input_bytes": before}
    return Outcome(text, {"output": target and str(target), **fields, **sizes})


def is_brief(path: Path) -> bool:
    """Whether a file is too small for copying or hashing it to be worth a worker's round trip."""
    return os.path.isfile(path) and path.stat().st_size < _SMALL  # noqa: PTH113, never raises


def copy(source: Path, target: Path, *, mtime_ns: int | None = None) -> Outcome:
    """Into a stage. A link's content is copied, since it may lead nowhere from there."""
    check_fetched(source)
    status = source.stat()
    shutil.copyfile(source, target)
    target.chmod(status.st_mode & 0o777 | 0o200)  # git-annex's are read-only, and a flush writes
    set_time(target, status.st_mtime_ns if mtime_ns is None else mtime_ns)
    return Outcome("", {"output": str(target), **describe_copy(target)})


def adopt_copy(source: Path, target: Path) -> Outcome | None:
    return Outcome("", describe_copy(target)) if sha256(source) == sha256(target) else None


def describe_copy(path: Path) -> dict[str, Any]:
    size = path.stat().st_size
    return {"mode": COPY, "bytes": size, "input_bytes": size}


def carry(source: Path, target: Path) -> Outcome:
    """Copy an archive of a study that had no manifest. It is restored as a scan."""
    fields = describe_archive(source)
    copy(source, target)
    return Outcome("", {**fields, "output": str(target)})


def describe_archive(path: Path) -> dict[str, Any]:
    """Raises unless the archive's own checksums hold."""
    if not dicom.is_pack(path):
        return mri.inspect(path).as_json()
    (packed := dicom.Pack(path)).verify()
    return describe_pack(packed, path).fields


def leave_out(source: Path, target: None, *, scan: Path) -> Outcome:
    """An archive beside its own scan need not be copied, since that scan is compressed afresh."""
    from mri.archive import Archive
    from mri.formats.scan import read_scan
    from mri.formats.voxels import scan_checksum

    errors = Archive(source).errors
    if scan_checksum(read_scan(scan)) not in (errors.source_checksum, errors.decoded_checksum):
        raise InputError(f"{source} is not an archive of {scan.name} beside it; rename it")
    text = f"{source}: left out, since it is an earlier archive of {scan.name}"
    return Outcome(text, {"mode": "left out"})


def preview(source: Path, target: None, *, output: Path, settings: Settings | None) -> Outcome:
    """The mode that a scan would get; with no settings, that a file would be copied or packed."""
    if settings:
        from mri.formats.scan import read_scan
        from mri.policy.choice import choose

        choice = choose(read_scan(source), settings)
        mode, reason = choice.mode, choice.reason
    elif source.is_dir():
        mode, reason = "lossless", "its DICOM files are packed"
    else:
        check_fetched(source)
        mode, reason = COPY, ""
    fields = {"input": str(source), "output": str(output), "mode": mode, "reason": reason}
    return Outcome(f"{source}: {mode}" + (f" ({reason})" if reason else ""), fields)


def set_time(path: Path, mtime_ns: int) -> None:
    os.utime(path, ns=(path.stat().st_atime_ns, mtime_ns))
