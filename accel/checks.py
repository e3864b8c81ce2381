"""Arguments that cannot be decomposed, and what to tell the caller."""

from __future__ import annotations  # a PYNQ-Z2 has NumPy 1.21, which cannot subscript a dtype

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from accel.storage import STORED_PANEL_ELEMENTS, boxes, panel_edges, read


def check_shape(shape: Sequence[int]) -> None:
    if len(shape) < 2:
        raise ValueError(f"a tensor needs at least 2 axes; this has {len(shape)}")
    if any(length != length for length in shape):
        raise ValueError("this Dask array's shape is unknown; call compute_chunk_sizes() first")
    if 0 in shape:
        raise ValueError(f"axis {shape.index(0)} is empty in a tensor of shape {tuple(shape)}")


def checked_ranks(
    ranks: int | Iterable[int | None], shape: Sequence[int]
) -> tuple[int | None, ...]:
    """One rank for each axis, or None to keep it; a single number stands for all of them."""
    plain: Any = ranks.tolist() if hasattr(ranks, "tolist") else ranks  # as of a torch tensor
    is_list = np.iterable(plain) and not isinstance(plain, str)
    listed: list[Any] = list(plain) if is_list else [plain] * len(shape)
    if len(listed) != len(shape):
        raise ValueError(f"{len(listed)} ranks for a tensor with {len(shape)} axes; give one each")
    for axis, (rank, length) in enumerate(zip(listed, shape, strict=True)):
        if rank is None:
            continue
        if not is_count(rank):
            raise ValueError(f"the rank of axis {axis} must be a whole number from 1, not {rank!r}")
        if rank > length:
            raise ValueError(
                f"rank {rank} is larger than axis {axis}, which has length {length}; "
                f"use at most {length}"
            )
    return tuple(None if rank is None else int(rank) for rank in listed)


def core_shape(ranks: Sequence[int | None], shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(rank or length for rank, length in zip(ranks, shape, strict=True))


def is_count(number: Any) -> bool:
    return isinstance(number, int | np.integer) and not isinstance(number, bool) and int(number) > 0


def working_type(dtype: np.dtype[Any]) -> type[np.inexact]:
    """The float or complex type that holds every value of `dtype`, or comes nearest."""
    if dtype.kind not in "biufc":
        raise ValueError(f"a tensor must hold numbers, not {dtype}")
    narrow, wide = (np.complex64, np.complex128) if dtype.kind == "c" else (np.float32, np.float64)
    return narrow if np.can_cast(dtype, narrow) else wide


def finite_peak(array: Any, name: str = "the tensor", remedy: str = "replace them first") -> float:
    """The largest magnitude in an array, which must hold no NaN or infinity."""
    peak, bad = 0.0, 0
    for box in boxes(panel_edges(array, None, STORED_PANEL_ELEMENTS)):
        magnitudes = abs(read(array, box) * 1.0)
        bad += int((~(magnitudes < np.inf)).sum())
        peak = max(peak, float(magnitudes.max()))
    if bad:
        plural = "value" if bad == 1 else "values"
        raise ValueError(f"{name} holds {bad} NaN or infinite {plural}; {remedy}")
    return peak
