"""An archive to a NIfTI file, with a marker beside it if it is not the original."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path

from isal import igzip

from _appkit.errors import EXPECTED, InputError
from _appkit.outputs import atomic_output, check_output
from _appkit.progress import progress_bar
from mri.archive import Archive
from mri.archive.reading import nii_blocks, open_decoder, single_file_metadata
from mri.archive.report import Report, describe
from mri.formats.filenames import as_path, is_pair, marker_path, output_path, scan_files, split_name
from mri.formats.marker import is_edited, marked_errors, marker_text, names_scan, unmark
from mri.formats.nifti import Metadata
from mri.formats.scan import read_scan
from mri.formats.voxels import scan_checksum

_GZIP_LEVEL = 2  # ISA-L's default, of 0 to 3


def decompress(
    archive: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    progress: bool = False,
) -> Report:
    """Restore a scan to `output`, by default beside the archive and with the source's suffix.

    The header and extensions come back byte for byte. A lossy scan gets a .lossy.json beside it,
    and never replaces its own original. Raises ValueError or OSError.
    """
    opened = Archive(as_path(archive))
    beside, checksum = opened.path.parent / opened.restored_name, opened.errors.decoded_checksum
    target = output_path(output, beside)
    files = scan_files(target)
    protect_original(target, opened)  # first, since --overwrite is no remedy for that
    for path in files:
        check_output(path, overwrite=overwrite, sources=[opened.path])
    if not opened.holds_original and is_edited(target):
        check_output(marker_path(target), overwrite=overwrite)
    metadata = _metadata_for(target, opened)
    decoder = open_decoder(opened)
    report = describe(opened, decoder, opened.errors, input=str(opened.path), output=str(target))
    with ExitStack() as outputs:  # renamed in reverse order: the marker is there before the scan
        partials = [outputs.enter_context(atomic_output(path, like=opened.path)) for path in files]
        if metadata.header:
            with _open(partials[0]) as file:
                file.write(metadata.header)
        with (
            _open(partials[-1]) as file,
            progress_bar("restoring", opened.layout.voxel_bytes, "B", quiet=not progress) as bar,
        ):
            for block in nii_blocks(opened, metadata):
                bar.update(file.write(block))
        if not opened.holds_original:
            marker = outputs.enter_context(atomic_output(marker_path(target), like=opened.path))
            # An exact archive of a restored scan does not hold the errors of the first loss.
            errors = marked_errors(beside, checksum) if report.lossless else report.as_json()
            marker.write_text(marker_text(target, opened.path, checksum, errors))
    if opened.holds_original:
        unmark(target, checksum)
    return report


def _metadata_for(target: Path, archive: Archive) -> Metadata:
    layout = archive.layout
    if not split_name(target)[1] or (is_pair(target) and not layout.paired):
        suffixes = ".hdr, .nii or .nii.gz" if layout.paired else ".nii or .nii.gz"
        raise InputError(f"cannot restore {archive.path} as {target}; end the name in {suffixes}")
    return archive.description.metadata if is_pair(target) else single_file_metadata(archive)


def is_restored(target: Path, archive: Archive) -> bool:
    """Whether `target` is what the archive restores, with a marker if it needs one."""
    try:
        scan = read_scan(target)
    except EXPECTED:
        return False
    ours = _metadata_for(target, archive), archive.errors.decoded_checksum, archive.holds_original
    return ours == (scan.metadata, scan_checksum(scan), not names_scan(target))


def protect_original(target: Path, archive: Archive) -> None:
    if archive.errors.lossless or not target.exists():
        return
    try:
        scan = read_scan(target, scratch=target.parent)
    except InputError:
        return  # not a whole scan, so not the original
    if scan_checksum(scan) == archive.errors.source_checksum:
        raise InputError(
            f"{target} exists and is the original of the lossy {archive.path}, so it is never "
            "replaced, even with --overwrite; choose another output"
        )


@contextmanager
def _open(path: Path) -> Iterator[BufferedIOBase]:
    """gzip's header gets no name and no time, so that a scan always restores to the same bytes."""
    with path.open("wb") as file:
        gzipped = path.suffix.lower() == ".gz"
        with igzip.IGzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) if gzipped else file as stream:
            yield stream
