"""Any bytes either decode or raise CorruptPartError."""

import os
from contextlib import suppress
from functools import cache
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mri.codec import CorruptPartError, Decoder, Lossless, MaxError, Psnr, Ranks, Unbiased
from mri.codec.arrays import chunks
from mri.codec.arrays.chunks import Chunking
from mri.codec.parts.head import Head, write_head
from mri.codec.rate import control
from mri.codec.transform import postfilter
from tests.bounds import run_with_bounds_checks
from tests.mri.codec.cases import parts_of, picture

EXAMPLES = int(os.environ.get("MRI_FUZZ_EXAMPLES", "80"))


@cache
def samples():
    series = picture((14, 13, 9, 3))
    holed = np.where(series > 850, np.nan, series * (series > 200)).astype("f4")
    cases = [
        (series[..., 0].astype("i2"), Psnr(40)),
        (holed, Psnr(30, 40)),
        (series.astype("u8"), MaxError(20)),
        (holed, Unbiased(3, keep_zeros=True)),
        (series, Ranks((4, 4, 3))),
        (holed, Ranks((4, 4, 3, 2), 100)),
        (series.astype("i2"), Lossless()),
        (series.astype(">f4"), Lossless()),
        ((series > 500) * 7.5, Lossless()),
        (holed[..., 0], Lossless()),
    ]
    with mock.patch.multiple(postfilter, _LEAST_GAIN=0, _LEAST_SHARE=0):
        found = [(voxels.shape, voxels.dtype, parts_of(voxels, goal)) for voxels, goal in cases]
        with (
            mock.patch.object(chunks, "_LONGEST_RUN", 2),
            mock.patch.object(control, "_FEWEST_BASED", 2),
        ):
            return [*found, (series.shape, series.dtype, parts_of(series, Psnr(35)))]


@settings(max_examples=EXAMPLES)
@given(
    st.integers(0, 10), st.integers(0, 1), st.integers(0, 3000), st.binary(max_size=40), st.data()
)
def test_damaged_parts_decode_or_are_refused(case, which, place, noise, data):
    shape, dtype, parts = samples()[case]
    part = parts[which]
    place %= len(part) + 1
    rest = data.draw(st.sampled_from([part[place + len(noise) :], b"", b"\xff" * 500, noise * 99]))
    damaged = [part[:place] + noise + rest if i == which else parts[i] for i in range(2)]
    shape = data.draw(st.sampled_from([shape, shape, shape, shape[::-1], (*shape[:2], 1)]))
    with suppress(CorruptPartError):
        voxels = Decoder(shape, dtype, lambda i: damaged[min(i, 1)]).read()
        assert (voxels.shape, voxels.dtype) == (shape, dtype)


def test_no_kernel_reads_out_of_bounds(tmp_path):
    run_with_bounds_checks(test_damaged_parts_decode_or_are_refused, tmp_path)


def test_a_head_cannot_ask_for_huge_chunks():
    shape = (1, 4096, 4096, 4096)
    head = write_head(Head(Chunking(shape, shape)))
    with pytest.raises(CorruptPartError, match="larger than the format allows"):
        Decoder(shape[:0:-1], np.dtype("u1"), lambda _: head)
