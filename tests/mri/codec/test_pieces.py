"""The layers, each against a few lines of NumPy or a known bound."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from mri.codec.arrays.chunks import LONGEST_TILE
from mri.codec.arrays.products import product
from mri.codec.bands.pyramid import NOTHING, Pyramid
from mri.codec.entropy.integers import LARGEST, code_integers
from mri.codec.entropy.labels import code_labels
from mri.codec.entropy.rangecoder import small_level_of
from mri.codec.entropy.stream import Stream
from mri.codec.transform.factors import Factor
from mri.codec.transform.filling import fill
from mri.codec.transform.lapped import ONE, Basis, Transform, cosine_transform, cosines
from tests.mri.codec import reference

seeds = st.integers(0, 2**32 - 1)
shapes = st.tuples(*[st.integers(1, 6)] * 4)


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 50) | st.integers(7000, 70_000), seeds)
def test_product_is_the_float32_sum_in_order(rows, taps, count, seed):
    rng = np.random.default_rng(seed)
    matrix, array = (rng.standard_normal(s, np.float32) for s in ((rows, taps), (taps, count)))
    expected = np.zeros((rows, count), np.float32)
    for column, row in zip(matrix.T, array, strict=True):
        expected += column[:, None] * row
    assert np.array_equal(product(matrix, array), expected)
    if rows <= taps:
        assert np.array_equal(product(matrix, array, array[:rows]), expected)


def test_both_ways_to_a_level_agree():
    means = [(k << bits) - less for bits in range(21) for k in range(1, 9) for less in (0, 1)]
    assert [small_level_of.py_func(mean) for mean in means] == list(map(reference.level, means))


@given(st.lists(st.integers(1 - 2**31, 2**31 - 1) | st.integers(-3, 3), max_size=300))
def test_numbers_read_back(values):
    writer = Stream.writer(len(values))
    writer.numbers(values)
    assert Stream.reader(writer.finish()).numbers(np.zeros(len(values))).tolist() == values


def test_a_code_past_the_last_token_reads_as_that_token():
    assert Stream.reader(b"\xff" * 99).numbers(np.zeros(1))[0] == 1 - 2**31


@pytest.mark.parametrize("scale", [0.3, 5, 400])
def test_numbers_cost_about_their_entropy(scale):
    values = np.rint(np.random.default_rng(0).laplace(0, scale, 100_000)).astype(int)
    shares = np.unique(values, return_counts=True)[1] / len(values)
    writer = Stream.writer(len(values))
    writer.numbers(values)
    assert 8 * len(writer.finish()) / len(values) == pytest.approx(-shares @ np.log2(shares), 0.02)


@given(shapes, st.sampled_from([1, 40, LARGEST]), seeds)
def test_integers_and_labels_read_back(shape, largest, seed):
    values = np.random.default_rng(seed).integers(-largest, largest + 1, shape)
    writer = Stream.writer(2 * values.size + 64)
    code_integers(writer, values)
    code_labels(writer, values % 3, 2)
    reader, blank = Stream.reader(writer.finish()), np.zeros(shape, int)
    assert np.array_equal(code_integers(reader, blank), values)
    assert np.array_equal(code_labels(reader, blank, 2), values % 3)


@pytest.mark.parametrize("shift", [0.0, 0.5])
def test_no_cosine_is_near_a_rounding_boundary(shift):
    for length in range(1, LONGEST_TILE + 1):
        exact = ONE * fft.dct(np.eye(length), 4 if shift else 2, norm="ortho")
        assert np.array_equal(cosines(length, shift), np.rint(exact))
        assert np.abs(exact % 1 - 0.5).min() > 1e-6


def test_tiles_without_overlap_are_block_cosine_transforms():
    volume = np.random.default_rng(0).standard_normal((4, 6, 16), np.float32)
    transform = Transform(tuple(Basis(cosines(n), 0) for n in (2, 3, 8)), volume.shape)
    blocks = fft.dctn(volume.reshape(2, 2, 2, 3, 2, 8), axes=(1, 3, 5), norm="ortho")
    expected = blocks.transpose(1, 0, 5, 4, 3, 2).reshape(transform.padded)
    assert np.allclose(transform.analyse(volume), expected, atol=2e-3)


@given(st.tuples(*[st.integers(1, 16)] * 3), st.tuples(*[st.integers(1, 40)] * 3))
def test_synthesis_undoes_analysis_and_a_constant_has_only_means(tile, shape):
    transform = cosine_transform(tile, shape)
    volume = np.random.default_rng(0).standard_normal(shape, np.float32)
    assert np.allclose(transform.synthesise(transform.analyse(volume)), volume, atol=1e-4)
    flat = transform.analyse(np.ones(shape, np.float32))
    transform.means(flat)[...] = 0
    assert np.abs(flat).max() < 1e-4


@pytest.mark.parametrize("spacing", [0.25, 1e-3, 1e-7])
def test_a_rounded_factor_is_orthonormal_and_near_the_exact_one(spacing):
    columns = np.linalg.qr(np.random.default_rng(0).standard_normal((30, 12)))[0]
    writer = Stream.writer(1000)
    Factor.near(columns, np.full(12, spacing)).write(writer)
    matrix = Factor.read(Stream.reader(writer.finish()), 30, 12).matrix
    assert np.allclose(matrix.T @ matrix, np.eye(12), atol=1e-12)
    assert np.std(matrix * np.sign((matrix * columns).sum(0)) - columns) < spacing


@pytest.mark.parametrize(("plain", "gap"), [(True, 1.8), (False, 0.95)])
def test_white_noise_costs_what_theory_says(plain, gap):
    """Decibels above the rate-distortion bound: 1.53 for rounding, about 0.5 for the trellis."""
    transform = Transform((Basis(cosines(4), 0),) * 3, (32, 64, 64))
    coefficients = 10 * np.random.default_rng(0).standard_normal(transform.padded, np.float32)
    writer = Stream.writer(coefficients.size)
    levels = Pyramid(transform, plain=plain).code(writer, coefficients, 1.0)
    data = writer.finish()
    assert np.array_equal(
        Pyramid(transform, plain=plain).code(Stream.reader(data), NOTHING, 1.0), levels
    )
    decibels = 10 * np.log10(100 / np.mean((levels - coefficients) ** 2))
    assert gap - 0.5 < 6.02 * 8 * len(data) / levels.size - decibels < gap


def test_filling_keeps_known_voxels_and_leaves_no_edge():
    ramp = np.broadcast_to(np.linspace(1, 2, 21, dtype=np.float32), (1, 9, 10, 21))
    unknown = np.zeros(ramp.shape, bool)
    unknown[:, 2:7, 3:8, 6:15] = True
    values = np.ascontiguousarray(np.where(unknown, np.nan, ramp), np.float32)
    fill(values, unknown)
    assert np.array_equal(values[~unknown], ramp[~unknown])
    assert np.abs(values - ramp).max() < 0.12
