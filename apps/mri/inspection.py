"""Verifying an archive, and measuring it again against its scan."""

import os
from pathlib import Path

import numpy as np

from _appkit.errors import InputError
from _appkit.outputs import atomic_output, check_output
from mri.archive import Archive, Errors
from mri.archive.reading import open_decoder, single_file_metadata, stream_voxels
from mri.archive.report import Report, describe
from mri.codec import Decoder
from mri.formats.filenames import as_path, existing_scan_files
from mri.formats.nifti import Layout
from mri.formats.scan import Scan, Source, read_scan
from mri.formats.voxels import scan_checksum
from mri.policy.noise import estimate_noise
from mri.quality.comparison import compare
from mri.quality.similarity import Similarity

_ORIENTATION = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)


def inspect(
    archive: str | os.PathLike[str],
    *,
    against: Source | None = None,
    figure: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Report:
    """Verify an archive's checksums, and report the error that was measured when it was made.

    With `against`, decode it, measure the error against that scan, and add SSIM. `figure` then
    names a PNG of the original, the restored scan and their difference in three planes. The
    original's header and extensions must be the archive's, byte for byte. `against` may also be a
    restored copy, which is only checked to be what the archive decodes to.
    """
    opened = Archive(as_path(archive))
    opened.verify_parts()
    decoder = open_decoder(opened)
    names = {"input": str(opened.path), "output": None}
    if against is None:
        if figure is not None:
            raise InputError("a figure needs the original scan; pass --against")
        return describe(opened, decoder, opened.errors, **names)
    scan = read_scan(against)
    _check_headers(scan, opened)
    checksum = scan_checksum(scan)
    if checksum != opened.errors.source_checksum:
        if checksum != opened.errors.decoded_checksum:
            raise _mismatch(scan, opened, "their voxels differ")
        if figure is not None:
            raise InputError(f"{scan.name} was restored from {opened.path}; draw the original")
        return describe(opened, decoder, opened.errors, matches="restored", **names)
    _check_bytes(scan, opened)
    if figure is not None:
        _check_figure(as_path(figure), scan, opened, overwrite)
    errors, ssim = _measure(scan, opened, decoder, None if figure is None else as_path(figure))
    return describe(opened, decoder, errors, ssim=ssim, matches="original", **names)


def _measure(
    scan: Scan, archive: Archive, decoder: Decoder, figure: Path | None
) -> tuple[Errors, float | None]:
    """The errors and SSIM, from one pass over the archive."""
    noise = estimate_noise(scan) if scan.layout.is_real else None
    exact, similarity = archive.errors.lossless, Similarity(scan)
    decoded = stream_voxels(archive, decoder)
    comparison = compare(scan, decoded if exact else similarity.watch(decoded), noise)
    if exact and not comparison.identical:  # two scans with one checksum
        raise _mismatch(scan, archive, "their voxels differ")
    if figure is not None:
        from mri.quality.figure import draw_planes

        original = scan.volumes[..., similarity.middle_index]
        with atomic_output(figure, like=archive.path) as partial:
            partial.write_bytes(draw_planes(original, similarity.middle, scan.layout))
    return comparison.errors, 1.0 if exact else similarity.ssim


def _check_headers(scan: Scan, archive: Archive) -> None:
    ours, theirs = (f"{each.shape} {each.dtype}" for each in (archive.layout, scan.layout))
    if ours != theirs:
        raise _mismatch(scan, archive, f"it is {ours}, not {theirs}")
    if not np.array_equal(_meaning(archive.layout), _meaning(scan.layout), equal_nan=True):
        cause = "their headers differ in scaling, voxel size, timing or orientation"
        raise _mismatch(scan, archive, cause)


def _check_bytes(scan: Scan, archive: Archive) -> None:
    """All that an original holds besides its voxels. A pair may have been restored as one file."""
    if scan.metadata in (archive.description.metadata, single_file_metadata(archive)):
        return
    ours, theirs = archive.layout.fields, scan.layout.fields
    names = [key for key in ours if key in theirs and ours[key].tobytes() != theirs[key].tobytes()]
    cause = f"their headers differ in {', '.join(names)}"
    raise _mismatch(scan, archive, cause if names else "their extensions or trailing bytes differ")


def _mismatch(scan: Scan, archive: Archive, cause: str) -> InputError:
    return InputError(f"{archive.path} was not made from {scan.name}: {cause}")


def _meaning(layout: Layout) -> np.ndarray:
    """The numbers in a header that say what its voxels stand for, and where they are."""
    fields = layout.fields
    numbers = [layout.slope, layout.intercept, fields["pixdim"][1 : len(layout.shape) + 1]]
    return np.hstack([*numbers, fields["pixdim"][0] < 0, *(fields[key] for key in _ORIENTATION)])


def _check_figure(figure: Path, scan: Scan, archive: Archive, overwrite: bool) -> None:
    sources = [archive.path, *(existing_scan_files(scan.path) if scan.path else ())]
    check_output(figure, overwrite=overwrite, sources=sources)
    if figure.suffix.lower() != ".png":
        raise InputError(f"the figure {figure} is a PNG; end its name in .png")
    if not scan.layout.is_real:
        raise InputError("complex, RGB and 128-bit scans are not drawn; leave out --figure")
