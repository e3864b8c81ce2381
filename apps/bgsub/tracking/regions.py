"""Where to watch: the regions less what is ignored, within any painted picture."""

from __future__ import annotations

import cv2
import numpy as np

from _appkit.errors import InputError
from bgsub.sources.pixels import describe_size
from bgsub.tracking.marks import Marks, Shape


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
    _check_in_view(marks, drawn_for)
    if painted is None and not marks.regions and not marks.ignored:
        return None
    region = np.full(drawn_for, not marks.regions)
    for polygon in marks.regions:
        region |= _inside(polygon, drawn_for)
    for polygon in marks.ignored:
        region &= ~_inside(polygon, drawn_for)
    if painted is not None:
        region &= painted
    if not region.any():
        raise InputError("--region, --ignore and --roi together leave nothing to watch")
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


def _check_in_view(marks: Marks, shape: tuple[int, int]) -> None:
    frame = (0, 0, shape[1] + 1, shape[0] + 1)
    unseen = [("a --region", p) for p in marks.regions if not _inside(p, shape).any()]
    unseen += [(f"--zone {name}", p) for name, p in marks.zones if not _inside(p, shape).any()]
    for name, ends in marks.lines:
        start, end = ((round(x), round(y)) for x, y in ends)
        if not cv2.clipLine(frame, start, end)[0]:
            unseen.append((f"--line {name}", ends))
    if unseen:
        raise InputError(
            f"{unseen[0][0]} lies outside the frames, which are {describe_size(shape)}; "
            "give its points in their pixels"
        )
