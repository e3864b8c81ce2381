"""One chunk to bytes, for either library."""

import numpy as np

from mri import codec
from mri.formats.arrays import decode_array, encode_array
from mri.policy.settings import Settings, as_number

NAME = "rhosvd"


def goal_of(psnr: float | None, max_error: float | None) -> codec.Goal:
    """Raises ValueError for what the command would refuse."""
    asked = Settings(psnr=as_number("psnr", psnr), max_error=as_number("max_error", max_error))
    if asked.max_error == 0 or asked.mode == "lossless":
        return codec.Lossless()
    if asked.psnr is not None:
        return codec.Psnr(asked.psnr, asked.max_error)
    assert asked.max_error is not None
    return codec.MaxError(asked.max_error)


def encode_chunk(chunk: np.ndarray, goal: codec.Goal) -> bytes:
    """A chunk that should be exact is decoded and compared before it is given out."""
    encoded = encode_array(chunk, goal, reverse=_x_is_last(chunk.shape))
    if isinstance(goal, codec.Lossless) and decode_array(encoded).tobytes() != chunk.tobytes():
        raise ValueError("a chunk did not decode to its own values, and was not stored")
    return encoded


def _x_is_last(shape: tuple[int, ...]) -> bool:
    """nibabel's arrays start with x and y, and most others end with them. They are the longer."""
    return min(shape[-2:], default=0) >= min(shape[:2], default=0)
