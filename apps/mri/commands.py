"""What each command does: one file here and now, or many as a batch."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import mri
from _appkit.access import Access
from _appkit.batches.rule import REMEDY
from _appkit.batches.stamps import sha256
from _appkit.errors import InputError
from _appkit.jobs import Outcome
from _appkit.outputs import check_output
from accel.devices import open_device
from mri.formats import import_nibabel_alone
from mri.formats.dicom import is_pack
from mri.formats.filenames import archive_name, existing_scan_files, output_path
from mri.policy.settings import Settings
from mri.study import storing, summary
from mri.study.mirror import Mirror, is_batch, single_output
from mri.study.planning import Coder
from mri.study.running import Running

_PIPE_CLOSED = 141  # what shells report for SIGPIPE


def compress(
    scans: Sequence[Path], out: str | None, coder: Coder, running: Running, *, dry_run: bool
) -> None:
    if out == "-":
        raise InputError("an archive cannot be written to stdout; give -o a file or a folder")
    target, folder = single_output(scans, out), None if out is None else Path(out)
    hint = coder.settings == Settings() and not dry_run
    if is_batch(scans) or running.scheduler:
        from mri.study import archiving

        if dry_run:
            archiving.preview(scans, folder, coder, running)
        elif target:
            running.run_one(coder.job(scans[0], target))
        else:
            if coder.device != "cpu" and not running.scheduler:  # one error, not one for each scan
                open_device(coder.device, bitstream=coder.bitstream)
            archiving.archive(scans, folder, coder, running, hint=hint)
        return
    (scan,) = scans
    target = target or Mirror.of(scans, folder).place(scan.with_name(archive_name(scan)))
    if dry_run:
        outcome = storing.preview(scan, None, output=target, settings=coder.settings)
    elif target.exists() and not running.overwrite:
        outcome, hint = _skipped(target, _adopt(scan, target, coder)), False
    else:
        outcome = storing.compress(
            scan, target, **vars(coder), overwrite=running.overwrite, progress=not running.quiet
        )
    running.show(Outcome(outcome.text + f"\n{summary.LOSSY_HINT}" * hint, outcome.fields))


def _adopt(scan: Path, target: Path, coder: Coder) -> dict[str, object]:
    """The report of an archive that is already what was asked for. Raises for any other."""
    check_output(target, overwrite=True, sources=existing_scan_files(scan))
    import_nibabel_alone()
    outcome = storing.adopt_archive(scan, target, settings=coder.settings)
    if coder.settings.mode not in ("lossless", "lossy"):  # an archive does not hold its goal
        with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as folder:
            storing.compress(scan, again := Path(folder, target.name), **vars(coder))
            if sha256(again) != sha256(target):
                raise InputError(f"{target} was made with other settings; {REMEDY}")
    Access.of(existing_scan_files(scan)).restrict(target)  # it may have been made private since
    return outcome.fields | {"input": str(scan)}


def _skipped(target: Path, fields: dict[str, object]) -> Outcome:
    fields = fields | {"output": str(target), "status": "skipped"}
    return Outcome(f"{target} is up to date", fields)


def decompress(archives: Sequence[Path], out: str | None, running: Running) -> None:
    archive, is_one_scan = archives[0], not (is_batch(archives) or is_pack(archives[0]))
    if out == "-":
        if not is_one_scan:
            raise InputError("-o - writes one scan; name one .tkr archive")
        _to_stdout(archive, running)
        return
    target = None if is_pack(archive) else single_output(archives, out)
    if is_one_scan and not running.scheduler:
        running.show(_restore_one(archive, target or (out and out + os.sep), running))
        return
    from mri.study import holdings, restoring

    if target:
        running.run_one(restoring.scan_job(holdings.Held(archive, "scan"), target))
    else:
        restoring.restore(archives, None if out is None else Path(out), running)


def _restore_one(path: Path, output: Path | str | None, running: Running) -> Outcome:
    import_nibabel_alone()
    from mri.archive import Archive
    from mri.decompression import is_restored

    archive = Archive(path)
    target = output_path(output, path.parent / archive.restored_name)
    if not running.overwrite and target.is_file() and is_restored(target, archive):
        return _skipped(target, mri.inspect(path).as_json())
    report = mri.decompress(path, target, overwrite=running.overwrite, progress=not running.quiet)
    return Outcome(str(report), report.as_json())


def inspect(
    archives: Sequence[Path], against: Path | None, figure: Path | None, running: Running
) -> None:
    from mri.study import holdings, verifying

    archive = archives[0]
    if is_batch(archives) or is_pack(archive):
        if figure:
            raise InputError("--figure draws one scan; name just one .tkr archive")
        if against and not against.is_dir():
            raise InputError(f"these cannot all be of {against}; give --against a folder")
        verifying.verify(archives, against, running)
        return
    held = holdings.Held(archive, "scan")
    if against and against.is_dir():
        against /= held.restores_to().name
    if running.scheduler and not figure:
        running.run_one(verifying.job(held, against))
    else:
        outcome = verifying.inspect_scan(
            archive, None, held=held, against=against, figure=figure, overwrite=running.overwrite
        )
        running.show(outcome)


def _to_stdout(path: Path, running: Running) -> None:
    if running.as_json or sys.stdout.isatty():
        raise InputError("-o - writes the scan to stdout; pipe or redirect it, and drop --json")
    import_nibabel_alone()
    from mri.archive import Archive
    from mri.archive.reading import nii_blocks

    archive = Archive(path)
    if not archive.holds_original:
        print(f"warning: {path} is lossy, and stdout gets no marker", file=sys.stderr)
    try:
        sys.stdout.buffer.writelines(nii_blocks(archive))
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # the reader has all that it wants, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for Python's last flush
        raise SystemExit(_PIPE_CLOSED) from None
