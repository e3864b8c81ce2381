"""A scan to an archive: choose the goal, code, decode again, and check before keeping it."""

import operator
import os
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from _appkit.blas import one_blas_thread
from _appkit.errors import EXPECTED, InputError
from _appkit.outputs import atomic_output, check_output
from _appkit.progress import progress_bar
from accel.devices import Device, open_device
from mri import codec
from mri.archive import PART_OVERHEAD, Archive, Description, Writer
from mri.archive.reading import open_decoder
from mri.archive.report import Report, describe
from mri.formats.filenames import (
    SCAN_SUFFIX,
    archive_name,
    as_path,
    existing_scan_files,
    names_folder,
    output_path,
)
from mri.formats.scan import Scan, Source, read_scan, source_path
from mri.policy.choice import Choice, choose
from mri.policy.settings import Settings, as_number
from mri.quality.comparison import Comparison, compare

_NOISE_LIMIT = 1 / 3  # --lossy's RMS error over the noise
_NOISE_AIM = 0.32  # a little less, since the noise is itself an estimate
_SCALING_MARGIN = 1 - 1e-9  # a reader's slope * stored + intercept is rounded


def compress(
    source: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    ranks: int | Iterable[int] | None = None,
    psnr: float | None = None,
    ratio: float | None = None,
    max_error: float | None = None,
    lossless: bool = False,
    lossy: bool = False,
    device: str | Device = "cpu",
    overwrite: bool = False,
    progress: bool = False,
) -> Report:
    """Compress a NIfTI file or a nibabel image to `output`, by default a .tkr beside it.

    With no goal, nothing is lost. With `lossy`, a magnitude image gets an error of under a third
    of its noise, and any other scan is kept exactly. `ranks` asks for one Tucker decomposition of
    the whole scan (one number serves for x, y and z), `psnr` for decibels against the maximum
    minus the minimum, `ratio` for a size against .nii, and `max_error` for a bound on every voxel
    in scaled units, alone or with `ranks` or `psnr`. The archive is decoded and checked before it
    is kept. Raises ValueError or OSError.
    """
    settings = Settings(
        _whole_numbers(ranks),
        as_number("psnr", psnr),
        as_number("ratio", ratio),
        as_number("max_error", max_error),
        _flag("lossless", lossless),
        _flag("lossy", lossy),
    )
    path = source_path(source)
    target = _target(path, output)
    check_output(target, overwrite=overwrite, sources=existing_scan_files(path) if path else ())
    if SCAN_SUFFIX.search(target.name):
        raise InputError(f"{target} is the name of a scan; end an archive's name in .tkr")
    opened = open_device(device)
    scan = read_scan(source, scratch=next(p for p in target.absolute().parents if p.exists()))
    protect_exact(target, scan)
    choice = choose(scan, settings)
    threads = nullcontext() if choice.ranks else one_blas_thread()  # those have large products
    with threads, atomic_output(target, like=path) as partial:
        _write(scan, choice, settings, partial, opened, progress)
    archive = Archive(target)
    decoder = open_decoder(archive)
    ran_on = opened if decoder.has_factors else open_device("cpu")
    return describe(
        archive,
        decoder,
        archive.errors,
        input=str(path) if path else None,
        output=str(target),
        input_bytes=scan.file_bytes,
        input_ratio=scan.file_bytes / archive.size,
        device=ran_on.report(),
    )


def _whole_numbers(ranks: int | Iterable[int] | None) -> tuple[int, ...] | None:
    try:
        listed = ranks if isinstance(ranks, Iterable) else [ranks]
        return None if ranks is None else tuple(map(operator.index, listed))  # type: ignore[arg-type]
    except TypeError:
        raise InputError(
            f"ranks must be whole numbers, as in (64, 64, 17), not {ranks!r}"
        ) from None


def _flag(name: str, value: bool) -> bool:
    """The text "False", as a configuration file gives it, must not switch a mode on."""
    if value not in (True, False, None):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _target(path: Path | None, output: str | os.PathLike[str] | None) -> Path:
    if path is not None:
        return output_path(output, path.parent / archive_name(path))
    if output is None or names_folder(output):
        raise InputError("the image has no file name; name an output file")
    return as_path(output)


def protect_exact(target: Path, scan: Scan, was_exact: bool = False) -> None:
    """`was_exact` is what a study's records say, for an archive that is too damaged to tell."""
    if not (scan.restored and target.exists()):
        return
    try:
        exact = Archive(target).holds_original
    except EXPECTED:
        exact = was_exact
    if exact:
        raise InputError(
            f"{target} is an exact archive and {scan.name} is a lossy copy, so it is never "
            "replaced, even with --overwrite; put the original back, or choose another output"
        )


def _write(
    scan: Scan, choice: Choice, settings: Settings, path: Path, device: Device, progress: bool
) -> None:
    bound = settings.max_error or 0.0
    with path.open("w+b") as file:
        writer = Writer(
            file, Description(choice.mode, bound, choice.reason, scan.suffix, scan.metadata)
        )
        try:
            goal = _goal(scan, choice, settings, writer.overhead)
            encoding = codec.encode(scan.voxels, goal, device)
            writer.add_part(encoding.head)
            with progress_bar("coding", encoding.chunk_count, "chunk", quiet=not progress) as bar:
                for chunk in encoding.chunks:
                    writer.add_part(chunk)
                    bar.update()
        except codec.UnreachableGoalError as error:
            raise InputError(
                f"{scan.name} cannot meet --{choice.mode}: {error}; ask for less"
            ) from None
        decoder = codec.Decoder(scan.layout.shape, scan.layout.dtype, writer.read_part)
        comparison = compare(scan, decoder.stream(), choice.noise)
        ratio = (scan.metadata.size + scan.layout.voxel_bytes) / writer.finish(comparison.errors)
    if missed := _missed_goal(comparison, ratio, choice, settings):
        raise InputError(f"{scan.name} was not compressed: {missed}; use another mode")


def _goal(scan: Scan, choice: Choice, settings: Settings, overhead: int) -> codec.Goal:
    layout = scan.layout
    if choice.noise is None:
        return codec.Lossless()
    if choice.mode == "lossy":
        rms = _NOISE_AIM * choice.noise.level
        return codec.Unbiased(rms, choice.noise.tissue, keep_zeros=True, keep_maximum=True)
    if settings.ratio is not None:
        size = int((scan.metadata.size + layout.voxel_bytes) / settings.ratio)
        if size <= overhead:
            raise codec.UnreachableGoalError(f"its header alone needs {overhead} bytes")
        return codec.Size(size - overhead, PART_OVERHEAD)
    bound = settings.max_error
    if bound is not None and (layout.slope, layout.intercept) != (1, 0):
        bound *= _SCALING_MARGIN / abs(layout.slope)
    if choice.ranks is not None:
        return codec.Ranks(choice.ranks, bound)
    if settings.psnr is not None:
        return codec.Psnr(settings.psnr, bound)
    assert bound is not None
    return codec.MaxError(bound)


def _missed_goal(found: Comparison, ratio: float, choice: Choice, settings: Settings) -> str:
    errors = found.errors
    if settings.ratio is not None and ratio < settings.ratio:
        return f"the ratio is only {ratio:.2f}"
    if choice.mode == "lossless":
        return "" if found.identical else "the decoded voxels differ"
    if not found.in_range:
        return "decoded values leave the source's range"
    if settings.psnr is not None and not errors.psnr >= settings.psnr:
        return f"the PSNR is only {errors.psnr:.3f} dB"
    if settings.max_error is not None and not errors.worst <= settings.max_error:
        return f"a voxel is off by {errors.worst:g}"
    if choice.mode == "lossy" and not errors.tissue_rms <= _NOISE_LIMIT * errors.noise:
        return "the error is above a third of the noise"
    if choice.mode == "lossy" and not (found.zeros_kept and found.maximum_kept):
        return "its zeros or its maximum were not kept"
    return ""
