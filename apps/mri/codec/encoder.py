"""Voxels to parts: what each goal does with the codec's layers.

- `Lossless` predicts each voxel, and codes what the prediction misses.
- `Psnr` and `Size` code trellis-quantised tiles, at steps that a search finds, or the exact voxels
  where those take no more bytes. Past about 100 dB, `Psnr` is met by a bound on every voxel.
- `MaxError` codes tiles, then a correction to each voxel that is too far off. `Psnr` and `Ranks`
  can add that layer.
- `Unbiased` codes plainly rounded tiles. The error in tissue is measured in every volume, and a
  chunk that misses is coded again.
- `Ranks` codes one Tucker decomposition of the whole scan.

A constant scan is coded exactly, and so is one whose error rounding to its type would swallow.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from accel import Device
from mri.codec.arrays.chunks import Chunking, choose_chunking, exact_chunking
from mri.codec.arrays.scale import Scale, is_real
from mri.codec.arrays.source import Source, Survey, survey
from mri.codec.entropy.stream import Stream
from mri.codec.errors import UnreachableGoalError
from mri.codec.goals import Goal, Lossless, MaxError, Psnr, Ranks, Size, Unbiased
from mri.codec.parts.head import PLAIN, Head, Lossy, write_head
from mri.codec.parts.lossless import encode_lossless
from mri.codec.parts.lossy import classify, prepare, write_lossy
from mri.codec.parts.tiled import COARSEST_STEP, FINEST_STEP
from mri.codec.rate.control import KEPT_BYTES, RateControl
from mri.codec.rate.ranks import fit_whole, four_ranks
from mri.codec.transform.fitting import Fitter

_NARROWEST = 2.0**-28  # correction, on the unit scale, whose multiples still fit the coder
_STEP_PER_WIDTH = 0.75  # under a bound alone, this step gives the fewest bytes
_STEP_PER_RMS = 2.5  # a first guess
_STEP_AT_ONE_BIT = 0.0042  # a first guess, on the unit scale, for one bit a voxel
_SLICES_OVERSTATE = 2  # their share of a scan's exact size, at most, for want of neighbours
_FIXED_BYTES = 256  # of a lossless part, at most, however few its voxels
_WORTH_ROUNDING = 0.45  # RMS error in stored integers, below which exact values cost no more
_UNBIASED_TRIES = 5
_MARGIN = 1 - 1e-5  # errors are measured in float32


@dataclass(frozen=True)
class Encoding:
    """The head is part 0. The chunks, coded as they are drawn, are parts 1 to `chunk_count`."""

    head: bytes
    chunk_count: int
    chunks: Iterator[bytes]


def encode(voxels: np.ndarray, goal: Goal, device: str | Device = "cpu") -> Encoding:
    """Code `voxels`, which may be a read-only memory map and are fastest in Fortran order."""
    source = Source(voxels)
    if isinstance(goal, Lossless):
        return _lossless(source)
    if not is_real(voxels.dtype):
        raise UnreachableGoalError(f"voxels of type {voxels.dtype} can only be kept exactly")
    ranks = four_ranks(goal.ranks, voxels.shape) if isinstance(goal, Ranks) else ()
    found = survey(source, find_smallest=isinstance(goal, Unbiased) and goal.keep_zeros)
    fitter = Fitter(device)
    if isinstance(goal, Size):
        return _to_size(source, found, goal, fitter)
    if found is None:
        return _lossless(source)
    if isinstance(goal, Unbiased):
        return _unbiased(source, found, goal, fitter)
    if isinstance(goal, MaxError):
        return _bounded(source, found.scale, goal.max_error, fitter)
    width = 0.0 if goal.max_error is None else _width(found.scale, goal.max_error)
    if width is None:
        return _lossless(source)
    lossy = Lossy(found.scale, width=width)
    if isinstance(goal, Psnr):
        return _to_psnr(source, found, lossy, goal, fitter)
    return _at_ranks(source, lossy, ranks, fitter)


def _encoding(head: bytes, chunking: Chunking, code: Callable[[int], bytes]) -> Encoding:
    return Encoding(head, chunking.count, chunking.map(code, range(chunking.count)))


def _lossless(source: Source) -> Encoding:
    chunking = exact_chunking(source.shape, source.dtype.itemsize)
    head = write_head(Head(chunking))
    return _encoding(head, chunking, lambda i: encode_lossless(source.read(chunking.box(i))))


def _width(scale: Scale, bound: float) -> float | None:
    """The widest correction that keeps to `bound`, or None if values are best kept exactly."""
    if scale.is_integer and not scale.resolution:
        width = 2 * scale.units(math.floor(min(bound, 2.0**64))) + scale.units(1)
        return width if bound >= 1 and width >= _NARROWEST else None
    width = 2 * (scale.units(bound) - 2 * scale.resolution - scale.is_integer * scale.units(1))
    return width if width >= _NARROWEST else None


def _bounded(source: Source, scale: Scale, bound: float, fitter: Fitter) -> Encoding:
    width = _width(scale, bound)
    if width is None:
        return _lossless(source)
    step = _STEP_PER_WIDTH * width
    control = RateControl(source, Lossy(scale, width=width), max(step, FINEST_STEP), fitter)
    return _encoding(control.head, control.chunking, lambda i: control.code(i, step)[0])


def _at_ranks(source: Source, lossy: Lossy, ranks: tuple[int, ...], fitter: Fitter) -> Encoding:
    scale = lossy.scale
    chunking = choose_chunking(source.shape, source.dtype.itemsize, whole_volumes=True)
    whole = fit_whole(source, scale, ranks, chunking, fitter)
    lossy, origin = replace(lossy, whole=whole), np.float32(scale.whole_origin)

    def code(index: int) -> bytes:
        box = chunking.box(index)
        voxels = source.read(box)

        def approximate(stream: Stream) -> np.ndarray:
            centred = None if whole.shared else prepare(voxels, lossy)[1] - origin
            return whole.code(stream, box, centred) + origin

        return write_lossy(lossy, voxels, classify(voxels, lossy), approximate)[0]

    return _encoding(write_head(Head(chunking, lossy)), chunking, code)


def _to_psnr(source: Source, found: Survey, lossy: Lossy, goal: Psnr, fitter: Fitter) -> Encoding:
    scale = found.scale
    rms = scale.span * 10 ** (-max(goal.decibels, -100) / 20)
    coarsest = min(_STEP_PER_WIDTH * lossy.width or COARSEST_STEP, COARSEST_STEP)
    if rms > FINEST_STEP / 4 and coarsest > FINEST_STEP:
        control = RateControl(source, lossy, min(_STEP_PER_RMS * rms, coarsest), fitter)
        limit = rms**2 * found.finite * _MARGIN
        ends = (FINEST_STEP, coarsest)
        if trials := control.search("error", limit, ends):
            head = control.head
            exact = _lossless_within(source, len(head) + sum(trial.size for trial in trials), 0)
            return exact or Encoding(head, len(trials), control.parts(trials))
    bound = math.ldexp(rms * _MARGIN, scale.exponent - 2) * 4
    return _bounded(source, scale, min(bound, goal.max_error or math.inf), fitter)


def _to_size(source: Source, found: Survey | None, goal: Size, fitter: Fitter) -> Encoding:
    if exact := _lossless_within(source, goal.limit, goal.part_overhead):
        return exact
    if found is not None:
        bits = 8 * max(goal.limit, 1) / math.prod(source.shape)
        guess = max(_STEP_AT_ONE_BIT / bits * 2 ** ((1 - bits) / 2), FINEST_STEP)
        control = RateControl(source, Lossy(found.scale), min(guess, 1), fitter)
        limit = goal.limit - (control.chunking.count + 1) * goal.part_overhead
        if trials := control.search("size", limit, (COARSEST_STEP, FINEST_STEP)):
            return Encoding(control.head, len(trials), control.parts(trials))
    raise UnreachableGoalError(f"the voxels do not fit in {goal.limit} bytes")


def _lossless_within(source: Source, limit: int, part_overhead: int) -> Encoding | None:
    """The exact voxels, if they fit. That is tried only if a few of their slices nearly do."""
    slices = source.some_slices()
    share = slices.size / math.prod(source.shape)
    if len(encode_lossless(slices)) > _SLICES_OVERSTATE * share * limit + _FIXED_BYTES:
        return None
    encoding, parts = _lossless(source), []
    size = len(encoding.head) + part_overhead
    for part in encoding.chunks:
        if (size := size + len(part) + part_overhead) > limit:
            return None
        if size <= KEPT_BYTES:
            parts.append(part)
    return replace(encoding, chunks=iter(parts)) if size <= KEPT_BYTES else _lossless(source)


def _unbiased(source: Source, found: Survey, goal: Unbiased, fitter: Fitter) -> Encoding:
    scale = found.scale
    rms = scale.units(goal.rms)
    # Rounding to even levels leaves a variance of step² / 3, and then to integers 1 / 12 more.
    step = math.sqrt(3 * max(rms**2 - scale.is_integer * scale.units(1) ** 2 / 12, 0)) * 0.96
    if step < FINEST_STEP or (scale.is_integer and goal.rms < _WORTH_ROUNDING):
        return _lossless(source)
    zero = 0 if goal.keep_zeros else None
    lossy = Lossy(scale, zero, found.smallest, goal.keep_maximum, style=PLAIN)
    control = RateControl(source, lossy, step, fitter)
    tissue = np.broadcast_to(True, source.shape[1:])
    if goal.tissue is not None:
        tissue = goal.tissue.reshape(source.shape[:0:-1], order="F").T

    def code(index: int) -> bytes:
        inside, own_step = tissue[control.chunking.box(index)[1:]], step
        for _ in range(_UNBIASED_TRIES):
            part, voxels, decoded = control.code(index, own_step)
            counted = np.broadcast_to(inside, voxels.shape)
            if not scale.is_integer:
                counted = counted & np.isfinite(voxels)
            errors = scale.squared_errors(voxels, decoded, counted)
            worst = np.max(errors / np.maximum([np.count_nonzero(c) for c in counted], 1)) / rms**2
            if worst <= _MARGIN:
                return part
            own_step *= 0.98 / math.sqrt(worst)
        return encode_lossless(voxels)

    return _encoding(control.head, control.chunking, code)
