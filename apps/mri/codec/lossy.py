"""A lossy chunk: which voxels are special, an approximation of the rest, and corrections to it.

NaN, infinities and a constant background are coded as a map of classes, and the approximation sees
smooth values in their place.
"""

import math
from collections.abc import Callable

import numpy as np

from mri.codec.chunks import Box, shape_of, slabs
from mri.codec.filling import fill
from mri.codec.head import Lossy
from mri.codec.integers import code_integers
from mri.codec.labels import code_labels
from mri.codec.scale import Scale
from mri.codec.stream import Stream
from mri.codec.tiled import read_tiles

LOSSY = b"\2"  # the first byte of a part
ORDINARY, BACKGROUND, NOT_A_NUMBER, INFINITY, MINUS_INFINITY = range(5)
_SPECIAL_VALUES = (math.nan, math.inf, -math.inf)  # of the last three classes


def classify(voxels: np.ndarray, background: float | None) -> np.ndarray | None:
    """Each voxel's class, or None if all are ordinary."""
    finite = voxels.dtype.kind != "f" or np.isfinite(voxels).all()
    if finite and background is None:
        return None
    classes = np.zeros(voxels.shape, np.uint8)
    if background is not None:
        np.equal(voxels, voxels.dtype.type(background), out=classes.view(bool))
    if not finite:
        classes[np.isnan(voxels)] = NOT_A_NUMBER
        classes[voxels == math.inf] = INFINITY
        classes[voxels == -math.inf] = MINUS_INFINITY
    return classes if classes.any() else None


def prepare(
    voxels: np.ndarray, scale: Scale, background: float | None
) -> tuple[np.ndarray | None, np.ndarray]:
    """The voxels' classes, and their values on the unit scale with the special ones filled in."""
    classes, values = classify(voxels, background), np.empty(voxels.shape, np.float32)
    for slab in slabs(voxels.shape):
        values[slab] = scale.to_unit(voxels[slab])
    if classes is not None:
        fill(values, classes != 0)
    return classes, values


def _on_grid(scale: Scale, values: np.ndarray) -> np.ndarray:
    """In float64, within the range and, for integer types, at the nearest integer."""
    values = values.astype(np.float64)
    values.clip(0, scale.span, out=values)
    if scale.is_integer:
        values *= 2.0**scale.exponent
        np.rint(values, out=values)
        values *= 2.0**-scale.exponent
    return values


def write_lossy(
    lossy: Lossy,
    voxels: np.ndarray,
    classes: np.ndarray | None,
    approximate: Callable[[Stream], np.ndarray],
) -> tuple[bytes, np.ndarray]:
    """The part, and what it decodes to. `approximate` writes the tiles or the core."""
    stream = Stream.writer(2 * voxels.size + len(voxels) ** 2 + (1 << 16))
    if stream.number(classes is not None, 0, 1) and classes is not None:
        code_labels(stream, classes, MINUS_INFINITY)
    values = approximate(stream)
    corrections = None
    if lossy.width:
        corrections = np.empty(voxels.shape, np.int32)
        for slab in slabs(voxels.shape):
            steps = lossy.scale.to_unit(voxels[slab], np.float64)
            steps -= _on_grid(lossy.scale, values[slab])
            steps /= lossy.width
            if classes is not None:
                np.putmask(steps, classes[slab], 0)
            corrections[slab] = np.rint(steps, out=steps)
        code_integers(stream, corrections)
    return LOSSY + stream.finish(), _restore(lossy, classes, values, corrections)


def read_lossy(part: bytes, lossy: Lossy, box: Box) -> np.ndarray:
    stream, blank = Stream.reader(part[1:]), np.broadcast_to(0, shape_of(box))
    most = BACKGROUND if lossy.scale.is_integer else MINUS_INFINITY
    classes = code_labels(stream, blank, most) if stream.number(0, 0, 1) else None
    if lossy.whole:
        values = lossy.whole.code(stream, box) + np.float32(lossy.scale.whole_origin)
    else:
        values = read_tiles(stream, lossy, blank.shape)
    corrections = code_integers(stream, blank) if lossy.width else None
    return _restore(lossy, classes, values, corrections)


def _restore(
    lossy: Lossy, classes: np.ndarray | None, values: np.ndarray, corrections: np.ndarray | None
) -> np.ndarray:
    scale = lossy.scale
    voxels = np.empty(values.shape, scale.dtype)
    background = scale.dtype.type(lossy.background or 0)
    kinds = 0 if classes is None else int(classes.max())
    for slab in slabs(values.shape):
        found = values[slab]
        if corrections is not None:
            found = _on_grid(scale, found)
            found += corrections[slab] * lossy.width
        found = scale.from_unit(found)
        if lossy.stand_in is not None:
            np.putmask(found, found == background, lossy.stand_in)
        if classes is not None:
            for kind, value in enumerate([background, *_SPECIAL_VALUES][:kinds], BACKGROUND):
                np.putmask(found, classes[slab] == kind, value)
        voxels[slab] = found
    return voxels
