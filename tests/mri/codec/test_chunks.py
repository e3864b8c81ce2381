"""Scans of many chunks."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accel.cores import THREADS_VARIABLE
from mri.codec import Decoder, Lossless, MaxError, Psnr, Size
from mri.codec.arrays import chunks
from mri.codec.arrays.chunks import choose_chunking, exact_chunking
from tests.mri.codec.cases import decoder_of, parts_of, picture, psnr, round_trip


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("shape", [(30, 28, 41), (100, 90, 2), (7000,), (20, 18, 19, 3, 3)])
def test_regions_and_the_stream_agree_with_the_whole(shape):
    voxels = picture(shape).astype(">i2")
    decoder = decoder_of(voxels, parts_of(voxels, MaxError(9)))
    whole = decoder.read()
    assert decoder.chunk_count > 1
    assert np.abs(whole - voxels).max() <= 9
    assert b"".join(block.tobytes("F") for block in decoder.stream()) == whole.tobytes("F")
    rng = np.random.default_rng(0)
    for _ in range(20):
        region = tuple(slice(*sorted(rng.integers(n + 1, size=2))) for n in shape)
        assert np.array_equal(decoder.read(region), whole[region])


@pytest.mark.usefixtures("small_chunks")
def test_a_volume_reads_only_its_own_run_and_only_once():
    voxels = picture((20, 18, 19, 16)).astype("i2")
    parts, asked = parts_of(voxels, Lossless()), []
    decoder = Decoder(voxels.shape, voxels.dtype, lambda i: asked.append(i) or parts[i])
    for t in (4, 5, 6):
        volume = decoder.read((slice(None),) * 3 + (slice(t, t + 1),))
        assert np.array_equal(volume[..., 0], voxels[..., t])
    assert len(asked) == 1 + decoder.chunk_count // 4


@pytest.mark.usefixtures("small_chunks")
def test_goals_are_met_over_chunks_that_differ():
    voxels = picture((30, 28, 40)) * np.linspace(-0.3, 1, 40).clip(0)
    assert 40 <= psnr(voxels, round_trip(voxels, Psnr(40))[0]) < 40.15
    assert 4800 < round_trip(voxels, Size(5000))[1] <= 5000


@pytest.mark.usefixtures("small_chunks")
def test_a_mapped_file_and_one_thread_give_the_same_parts(tmp_path, monkeypatch):
    voxels = picture((20, 18, 19, 6)).astype("f4")
    (tmp_path / "raw").write_bytes(voxels.tobytes("F"))
    monkeypatch.setenv(THREADS_VARIABLE, "3")
    expected = parts_of(np.ascontiguousarray(voxels), Psnr(35))
    monkeypatch.setenv(THREADS_VARIABLE, "1")
    mapped = np.memmap(tmp_path / "raw", "f4", "r", shape=voxels.shape, order="F")
    assert parts_of(mapped, Psnr(35)) == expected


@settings(max_examples=60)
@given(
    st.tuples(*[st.integers(0, 20).flatmap(lambda n: st.integers(1, 2**n))] * 4),
    st.sampled_from([1, 2, 3, 4, 8, 32]),
    st.tuples(*[st.sampled_from([1, 6, 12])] * 3),
    st.booleans(),
)
def test_any_shape_is_cut_within_the_limits_of_the_format(shape, itemsize, tile, whole_volumes):
    assert choose_chunking(shape, itemsize, tile, whole_volumes=whole_volumes).within_limits(
        itemsize
    )
    assert exact_chunking(shape, itemsize).within_limits(itemsize)


def test_a_volume_of_a_long_series_is_a_small_part_of_it():
    chunking = choose_chunking((1300, 72, 104, 104), 2)
    assert chunking.row_length <= chunking.count / 15
    assert math.prod(chunking.chunk) * chunking.row_length * 2 < 200e6


def test_more_runs_of_a_quiet_series_cost_almost_nothing(monkeypatch):
    voxels = picture((30, 28, 14, 24), noise=3).astype("i2")
    in_one_run = round_trip(voxels, Psnr(40))[1]
    monkeypatch.setattr(chunks, "_LONGEST_RUN", 4)
    decoded, size = round_trip(voxels, Psnr(40))
    assert 40 <= psnr(voxels, decoded) < 40.15
    assert size < 1.1 * in_one_run
    assert 2850 < round_trip(voxels, Size(3000))[1] <= 3000
