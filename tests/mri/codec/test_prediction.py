"""The lossless coder's stages, against NumPy or the entropy of what they are given."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, stats

from mri.codec import Lossless
from mri.codec.entropy.rans import VALUE_BITS, student
from mri.codec.entropy.stream import Stream
from mri.codec.parts.keys import index_keys
from mri.codec.prediction.coder import read_predicted, write_predicted
from tests.mri.codec.cases import picture, round_trip

seeds = st.integers(0, 2**32 - 1)


def bits_per_voxel(voxels):
    decoded, size = round_trip(voxels, Lossless())
    assert decoded.tobytes() == voxels.tobytes()
    return 8 * size / voxels.size


def noise_bits(deviation):
    """The entropy of rounded Gaussian noise."""
    return math.log2(2 * math.pi * math.e * (deviation**2 + 1 / 12)) / 2


@settings(max_examples=60)
@given(
    st.tuples(st.integers(1, 6), *[st.integers(1, 5) | st.sampled_from([17, 50])] * 3),
    st.integers(0, VALUE_BITS),
    st.sampled_from([0, 0.5, 0.99]),
    seeds,
)
def test_any_values_read_back(shape, bits, blank, seed):
    rng = np.random.default_rng(seed)
    shape = (shape[0], min(shape[1], 5), *shape[2:])
    values = rng.integers(1 << bits, size=shape) >> rng.integers(bits + 1, size=shape)
    values[rng.random(shape) < blank] = values.flat[0]
    code = write_predicted(writer := Stream.writer(8192), values)
    assert np.array_equal(read_predicted(Stream.reader(writer.finish()), code, shape), values)


def test_the_contexts_start_from_students_law():
    t = np.linspace(-40, 40, 321)
    assert np.allclose(student(t), stats.t.cdf(t, 6), rtol=0, atol=1e-14)


@given(st.sampled_from(["u1", "u2", "u4", "u8"]), st.integers(1, 300), seeds)
def test_keys_are_indexed_as_numpy_does(dtype, count, seed):
    rng = np.random.default_rng(seed)
    keys = rng.choice(rng.integers(np.iinfo(dtype).max, size=count, dtype=dtype), (20, 30))
    palette, places = index_keys(keys, count)
    assert np.array_equal(palette, np.unique(keys))
    assert np.array_equal(palette[places], keys)
    assert index_keys(keys, len(palette) - 1) is None


@pytest.mark.parametrize("deviation", [1, 20, 3000])
def test_white_noise_costs_about_its_entropy(deviation):
    noise = np.random.default_rng(0).normal(0, deviation, (64, 60, 30))
    assert 0 < bits_per_voxel(np.rint(noise).astype("i2")) - noise_bits(deviation) < 0.15


def test_a_series_of_low_rank_costs_little_more_than_its_noise():
    rng = np.random.default_rng(0)
    mixtures, courses = rng.normal(0, 300, (40, 40, 6, 3)), rng.normal(0, 1, (3, 60))
    voxels = np.rint(mixtures @ courses + rng.normal(0, 4, (40, 40, 6, 60))).astype("i2")
    entropy = noise_bits(4) + 3 / 60 * math.log2(300 * math.sqrt(60) / 4)  # with the mixtures
    assert entropy < bits_per_voxel(voxels) < entropy + 0.5


def test_thick_slices_cost_the_same_along_any_axis():
    noise = np.random.default_rng(0).normal(0, 900, (64, 64, 12))
    voxels = np.rint(ndimage.gaussian_filter(noise, (1, 1, 0))).astype("i2")
    sizes = [bits_per_voxel(np.moveaxis(voxels, 2, axis)) for axis in range(3)]
    assert max(sizes) < 1.01 * min(sizes)


@pytest.mark.parametrize("padding", [0, -30_000, 30_000])
def test_padding_costs_little_whatever_its_value(padding):
    voxels = np.rint(picture((64, 64, 16), noise=3)).astype("i2")
    x, y = np.ogrid[-32:32, -32:32]
    inside = x * x + y * y < 700
    padded = np.where(inside[..., None], voxels, np.int16(padding))
    assert bits_per_voxel(padded) < 1.2 * inside.mean() * bits_per_voxel(voxels)


def test_a_mask_that_leaves_both_zeros_costs_only_their_signs():
    values, inside = (picture((48, 48, 16), seed=seed) for seed in range(2))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], values.shape)
    one, both = (np.where(inside > 500, values, zero).astype("f4") for zero in (0.0, 0.0 * signs))
    assert bits_per_voxel(both) < bits_per_voxel(one) + 1.2


def test_a_thresholded_map_costs_less_than_its_voxels_above_the_threshold():
    values = (picture((48, 48, 24), noise=1) - 500).astype("f4")
    kept = np.abs(values) > 380
    assert bits_per_voxel(values * kept) < 26 * kept.mean()


@pytest.mark.parametrize("stretch", [1.3, 16])
def test_unused_values_cost_nothing(stretch):
    voxels = np.rint(picture((48, 48, 24))).astype("i2")
    assert bits_per_voxel(np.rint(voxels * stretch).astype("i2")) < 1.02 * bits_per_voxel(voxels)


@pytest.mark.parametrize("shape", [(70_000,), (1, 1, 1, 1, 30, 900), (9000, 1, 1, 7), (2, 3, 4000)])
def test_shapes_without_slices_are_coded_well(shape):
    noise = np.random.default_rng(0).normal(1000, 20, shape)
    assert bits_per_voxel(np.rint(noise).astype("i2")) < noise_bits(20) + 0.4
