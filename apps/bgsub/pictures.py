"""The single pictures of a run: the region of interest, and the background going in or out."""

from __future__ import annotations

import logging
from pathlib import Path

import cv2
import numpy as np

from _appkit.errors import InputError
from _appkit.outputs import atomic_output
from bgsub.sources.pixels import Converter, describe_size
from bgsub.sources.stills import read_picture

WHITE = 243  # the least level of white paint, after JPEG compression
GLARE = 230  # the least level in the clip that may have been white in the painted frame
MOSTLY_PAINT = 0.9  # of a white patch, which is then paint throughout
PATCH = 5  # pixels a side

# The shares of red and blue in luma. The keys are the matrices of ITU-T H.273.
_BT601 = (0.299, 0.114)
_LUMA_SHARES = {1: (0.2126, 0.0722), 4: (0.3, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}

_log = logging.getLogger(__name__)


def read_roi(path: Path, frame: np.ndarray) -> np.ndarray:
    """True where to watch: the white of a painted frame, or the brighter of a mask's two levels.

    So masks of 0 and 1, of one colour, with transparency, and in JPEG files all work. `frame`
    is the clip's first luma, which tells paint from what is white in the scene.
    """
    picture = read_picture(path)
    converter = Converter(picture)
    _check_size(path, converter.shape, frame.shape)
    if picture.format.name.startswith("gray1"):
        level = converter.turn(picture.to_ndarray(format="gray16le"))
        whiteness = level >> 8
    else:
        bgra = picture.to_ndarray(format="bgra")
        level = converter.turn(np.minimum(bgra[..., :3].max(axis=2), bgra[..., 3]))
        whiteness = converter.turn(bgra.min(axis=2))
    if not level.any():
        raise InputError(f"{path} is all black; paint the region to watch white")
    bright = level > level.max() // 2
    is_white = whiteness >= WHITE
    # A mask has other shades only along its edges, and a frame has patches of them.
    paint = is_white if is_white.any() else level > 0.8 * level.max()
    if (
        not _patches(bright & ~paint).any()
        and not _patches(~bright & (level > level.max() // 4)).any()
    ):
        return bright
    if not (painted := _patches(is_white)).any():
        raise InputError(f"{path} has no patch of pure white; paint the region to watch white")
    return _without_glare(path, painted, frame)


def _without_glare(path: Path, white: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Where the scene is white too, as in a burnt-out sky, only what lies amid paint is paint."""
    paint = _patches(white & (frame < GLARE))
    if not paint.any():  # then the white itself must be meant
        return white
    kept = np.zeros_like(white)
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(white.view(np.uint8))
    for label in range(1, count):
        left, top, width, height, area = boxes[label]
        box = np.s_[top : top + height, left : left + width]
        own = labels[box] == label
        sure = (own & paint[box]).view(np.uint8)
        if np.count_nonzero(sure) < MOSTLY_PAINT * area:
            hull = np.zeros_like(sure)
            if sure.any():
                cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(sure)), 1)
            own &= hull != 0
        kept[box] |= own
    if (glare := _patches(white & ~kept)).any():
        left, top, width, height = cv2.boundingRect(glare.view(np.uint8))
        _log.warning(
            "%s: the white within %d,%d,%d,%d is the scene's own, and is not watched; "
            "to watch it, paint the rest of the picture black",
            *(path, left, top, left + width, top + height),
        )
    return kept


def _patches(pixels: np.ndarray) -> np.ndarray:
    """Without specks and thin lines, such as highlights and a burnt-in clock."""
    square = np.ones((PATCH, PATCH), np.uint8)
    return cv2.morphologyEx(pixels.astype(np.uint8), cv2.MORPH_OPEN, square) != 0


def read_background(path: Path, clip: Converter) -> np.ndarray:
    """A picture of the empty scene, in the colours and levels in which the model sees the clip."""
    picture = read_picture(path)
    converter = Converter(picture)
    _check_size(path, converter.shape, clip.shape)
    converter.stretch = clip.stretch
    luma, cb, cr = converter(picture).full_range()
    if cb is None or cr is None:
        return luma
    chroma = [cv2.resize(plane, luma.shape[::-1]) for plane in (cr, cb)]
    image = cv2.cvtColor(cv2.merge([luma, *chroma]), cv2.COLOR_YCrCb2BGR)
    return cv2.transform(image, _as_the_model_sees(clip))


def write_background(path: Path, image: np.ndarray, clip: Converter) -> None:
    image = cv2.transform(image, np.linalg.inv(_as_the_model_sees(clip)))
    with atomic_output(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())


def _as_the_model_sees(clip: Converter) -> np.ndarray:
    """The matrix from true BGR to the model's, which takes the planes of every clip for BT.601."""
    shares = _LUMA_SHARES.get(clip.colours.matrix, _BT601)
    return np.linalg.solve(_to_ycbcr(*_BT601), _to_ycbcr(*shares))


def _to_ycbcr(red: float, blue: float) -> np.ndarray:
    """The matrix from BGR to Y, Cb, Cr for luma with these shares of red and blue."""
    luma = np.array([blue, 1 - red - blue, red])
    return np.array([luma, ([1, 0, 0] - luma) / (2 - 2 * blue), ([0, 0, 1] - luma) / (2 - 2 * red)])


def _check_size(path: Path, picture: tuple[int, ...], clip: tuple[int, ...]) -> None:
    if picture != clip:
        raise InputError(
            f"{path} is {describe_size(picture)}, but the frames are "
            f"{describe_size(clip)}; draw it at their size"
        )
