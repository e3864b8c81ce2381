"""Where to watch: the regions less what is ignored, within any painted picture."""

from __future__ import annotations

import logging

import cv2
import numpy as np

from _appkit.errors import InputError
from bgsub.sources.pixels import describe_size
from bgsub.tracking.marks import Marks, Shape

_log = logging.getLogger(__name__)


def watched(
    marks: Marks,
    drawn_for: tuple[int, int],
    painted: np.ndarray | None = None,
    shape: tuple[int, int] | None = None,
) -> np.ndarray | None:
    """True where to watch in frames of `shape`, or None for everywhere.

    The marks and the `painted` picture are for frames of `drawn_for`. Raises InputError for a mark
    that could never have an effect, since its coordinates must be for another camera.
    """
    region = np.full(drawn_for, not marks.regions)
    for polygon in marks.regions:
        _check_in_view(_label("region", polygon), pixels := _inside(polygon, drawn_for))
        region |= pixels
    for polygon in marks.ignored:
        if not (pixels := _inside(polygon, drawn_for)).any():
            size = describe_size(drawn_for)
            _log.warning("%s lies outside the %s frames", _label("ignore", polygon), size)
        region &= ~pixels
    if not region.any():
        raise InputError("--ignore covers all that would be watched; make it smaller")
    if painted is not None and not (region := region & painted).any():
        raise InputError("--roi is white only where --region or --ignore say not to watch")
    for option, named, cover in (("zone", marks.zones, _inside), ("line", marks.lines, _on_line)):
        for name, points in named:
            _check_in_view(f"--{option} {name}", pixels := cover(points, drawn_for))
            if not region[pixels].any():
                _log.warning("--%s %s lies outside the watched part of the picture", option, name)
    if region.all():
        return None
    height, width = shape or drawn_for
    return cv2.resize(region.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST) != 0


def _inside(polygon: Shape, shape: tuple[int, int]) -> np.ndarray:
    """The pixels whose centres it encloses. So 0,0,10,10 is ten by ten, as a slice would be."""
    height, width = shape
    flips = np.zeros((height, width + 1), np.uint8)
    centres = np.arange(height) + 0.5
    for (x0, y0), (x1, y1) in zip(polygon, (*polygon[1:], polygon[0]), strict=True):
        (rows,) = np.nonzero((y0 <= centres) != (y1 <= centres))
        xs = x0 + (centres[rows] - y0) * (x1 - x0) / (y1 - y0 or 1)
        flips[rows, np.clip(np.ceil(xs - 0.5), 0, width).astype(int)] ^= 1
    return np.bitwise_xor.accumulate(flips, axis=1)[:, :width] != 0


def _on_line(ends: Shape, shape: tuple[int, int]) -> np.ndarray:
    """The pixels beside a line, which may run along the frame's edge."""
    start, end = ((round(x), round(y)) for x, y in ends)
    return cv2.line(np.zeros(shape, np.uint8), start, end, 1, thickness=2) != 0


def _check_in_view(label: str, pixels: np.ndarray) -> None:
    if not pixels.any():
        raise InputError(
            f"{label} covers no pixel of the frames, which are {describe_size(pixels.shape)}; "
            "give its points in their pixels, from the top left"
        )


def _label(option: str, polygon: Shape) -> str:
    return f"the --{option} that starts at {polygon[0][0]:g},{polygon[0][1]:g}"
