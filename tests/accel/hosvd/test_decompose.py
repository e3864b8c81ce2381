import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import tensorly
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel.engines.cpu import NumpyEngine
from accel.hosvd import ranges
from accel.hosvd.operand import ResidentArray
from eval.core import tensors
from tests.accel.reference import (
    assert_near_exact,
    assert_orthonormal,
    exact_error,
    exact_hosvd,
    frozen,
    true_error,
    with_phases,
)

SAMPLED = (150, 100, 90)  # large enough that the first mode is sampled at rank 8


@st.composite
def cases(draw):
    shape = draw(st.lists(st.integers(1, 7), min_size=2, max_size=5))
    ranks = [draw(st.integers(1, length) | st.none()) for length in shape]
    dtype = draw(st.sampled_from(["f2", "f4", "f8", ">f4", "u1", "i2", "i8", "?", "c8", ">c16"]))
    values = np.random.default_rng(draw(st.integers(0, 99))).uniform(1, 100, shape)
    if "c" in dtype:
        values = values * np.exp(1j * values)
    return frozen(np.asarray(values, dtype, order=draw(st.sampled_from("CF")))), ranks


@pytest.fixture
def draws(monkeypatch):
    """The mode of each sample that is drawn."""
    seen, sample = [], ResidentArray.sample
    monkeypatch.setattr(
        ResidentArray, "sample", lambda *args: seen.append(args[1]) or sample(*args)
    )
    return seen


@settings(max_examples=150)
@given(cases(), st.sampled_from(["auto", "kronecker"]), st.booleans())
def test_any_shape_type_and_layout(case, method, refine):
    x, ranks = case
    result = accel.rhosvd(x, ranks=ranks, method=method, refine=refine)
    assert result.shape == x.shape
    assert not np.shares_memory(result.core, x)
    for factor, rank, length in zip(result.factors, ranks, x.shape, strict=True):
        assert factor.shape == (length, rank) if rank else np.array_equal(factor, np.eye(length))
    assert_orthonormal(result.factors)
    assert result.error == pytest.approx(true_error(x, result), rel=3e-3, abs=2e-6)
    np.testing.assert_allclose(result.to_tensor(), tensorly.tucker_to_tensor(result), atol=1e-3)


@given(cases(), st.floats(-12, -0.1))
def test_a_tolerance_is_never_exceeded(case, exponent):
    x, _ = case
    assert true_error(x, accel.rhosvd(x, tol=10**exponent)) <= 10**exponent


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", tensors.MAKERS)
def test_error_is_near_the_exact_one(name, order, draws):
    x = frozen(np.asarray(tensors.MAKERS[name](SAMPLED), order=order))
    assert_near_exact(x, accel.rhosvd(x, (8, 8, 8)), (8, 8, 8))
    assert draws


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [
        ((3000, 40), (6, 6)),
        ((700, 600), (20, 20)),
        ((3, 400, 300), (3, 12, 12)),
        ((40, 30, 20, 25), (10, 20, 5, 6)),
        ((128, 128, 30), (64, 64, 17)),
        ((10, 2000, 10), (10, 12, 5)),
        ((300, 200, 3), (60, 50, 2)),
    ],
)
def test_other_shapes_are_near_exact(shape, ranks):
    x = frozen(tensors.decaying(shape))
    assert_near_exact(x, accel.rhosvd(x, ranks), ranks)


@pytest.mark.parametrize("shape", [(200, 150, 100), (1500, 1200), (900, 100, 100)])
@pytest.mark.parametrize("weaker", [0.5, 0.7, 0.9])
def test_a_plateau_behind_the_rank(shape, weaker):
    rng = np.random.default_rng(0)
    terms = [np.linalg.qr(rng.normal(size=(length, 96)))[0] for length in shape]
    weights = np.repeat([1, weaker], [32, 64])
    x = tensorly.cp_to_tensor((weights, terms)).astype(np.float32)
    best = np.linalg.norm(weights[32:]) / np.linalg.norm(weights)
    assert true_error(x, accel.rhosvd(x, 32)) < 1.02 * best


@pytest.mark.parametrize(
    ("shape", "terms", "offset", "noise", "dtype", "ranks"),
    [
        ((4, 2, 8, 116), 1, 1000, 0.05, "f8", (4, 2, 5, 29)),  # the order of the modes matters
        ((585, 48, 10), 20, 30, 0, "f8", (3, 16, 3)),  # a sketch far wider than its rank
        ((12, 112, 380), 300, 1000, 0.001, "f4", (12, 42, 68)),  # flat, and lost in a Gram matrix
    ],
)
def test_flat_spectra_on_an_offset(shape, terms, offset, noise, dtype, ranks):
    rng = np.random.default_rng(0)
    x = tensorly.cp_to_tensor((None, [rng.normal(size=(length, terms)) for length in shape]))
    x = np.asarray(x / x.std() + offset + noise * rng.normal(size=shape), dtype, order="F")
    assert_near_exact(x, accel.rhosvd(x, ranks), ranks)


@pytest.mark.parametrize("options", [{"ranks": 16}, {"tol": 1e-9}])
@pytest.mark.parametrize("shape", [(600, 500), (2000, 20), (400, 60, 50)])
def test_rounding_is_no_reason_to_widen_a_sketch(monkeypatch, shape, options):
    widths, orthonormalise = [], NumpyEngine.orthonormalise
    monkeypatch.setattr(
        NumpyEngine,
        "orthonormalise",
        lambda engine, matrix: widths.append(matrix.shape[1]) or orthonormalise(engine, matrix),
    )
    x = tensorly.random.random_cp(shape, 5, full=True, random_state=0)
    assert true_error(x, accel.rhosvd(x, **options)) < 1e-13
    assert max(widths) <= 48


@given(
    st.sampled_from([(124, 48, 26), (7, 203, 232), (86, 233, 4)]),
    st.sampled_from(["f4", "f8"]),
    st.floats(5, 9),
    st.floats(0.6, 1),
)
def test_a_tolerance_holds_within_noise_that_a_gram_matrix_barely_resolves(
    shape, dtype, exponent, share
):
    noise = np.sqrt(np.finfo(dtype).eps * np.exp(exponent), dtype=float)
    x = np.random.default_rng(0).normal(1.3, 1.3 * noise, shape).astype(dtype)
    assert true_error(x, accel.rhosvd(x, tol=share * noise)) <= share * noise


def test_the_check_on_a_sample_is_what_finds_hidden_fibres(monkeypatch, draws):
    x = tensors.hidden_fibres((150, 200, 200))
    found = accel.rhosvd(x, 28).error
    assert found < 0.0021  # the noise alone
    assert draws.count(0) > 1
    monkeypatch.setattr(ranges, "_UNEVENNESS", np.inf)
    assert accel.rhosvd(x, 28).error > 1.5 * found


def test_samples_that_keep_failing_give_way_to_the_whole_tensor(monkeypatch):
    monkeypatch.setattr(ranges, "_UNEVENNESS", -1.0)
    x = tensors.hidden_fibres(SAMPLED)
    assert_near_exact(x, accel.rhosvd(x, 8), (8, 8, 8))


@pytest.mark.parametrize("side", [48, 150])
@pytest.mark.parametrize("make", [tensors.function, tensors.hilbert])
def test_the_papers_tensors_go_below_what_a_gram_matrix_resolves(make, side):
    x = make((side,) * 3)
    result = accel.rhosvd(x, 32)
    assert result.core.dtype == np.float32
    assert true_error(x, result) < 3e-6
    assert result.error < 3e-6


@pytest.mark.parametrize("side", [40, 120])
def test_float64_keeps_its_digits(side):
    x = 1 / (sum(np.indices((side,) * 3)) + 1.0)
    assert true_error(x, accel.rhosvd(x, 13)) < 1.02 * exact_error(x, (13,) * 3) < 1e-8


@pytest.mark.parametrize("tol", [0.5, 0.1, 0.03, 0.004])
def test_a_tolerance_gives_ranks_that_are_hardly_too_large(tol):
    x = tensors.decaying(SAMPLED, noise=0.001)
    result = accel.rhosvd(x, tol=tol)
    assert true_error(x, result) <= tol
    assert exact_error(x, [max(1, rank - 3) for rank in result.ranks]) > tol


@pytest.mark.parametrize("tol", [0.0505, 0.06, 0.09])
def test_a_tolerance_above_the_noise_finds_the_true_ranks(tol):
    rng = np.random.default_rng(0)
    factors = [np.linalg.qr(rng.normal(size=pair))[0] for pair in ((100, 5), (90, 6), (80, 7))]
    x = tensorly.tucker_to_tensor((rng.normal(size=(5, 6, 7)), factors))
    x += 0.05 * x.std() * rng.normal(size=x.shape)
    assert accel.rhosvd(x, tol=tol).ranks == (5, 6, 7)


def test_factors_are_the_singular_vectors_strongest_first():
    x = tensors.decaying((20, 15, 10)).astype(float)
    _, expected = exact_hosvd(x, x.shape)
    for factor, reference in zip(accel.rhosvd(x, x.shape).factors, expected, strict=True):
        np.testing.assert_allclose(abs(np.sum(factor * reference, axis=0)), 1, atol=1e-8)


@pytest.mark.parametrize(
    ("make", "shape", "rank"),
    [
        (tensors.decaying, SAMPLED, 8),
        (tensors.hidden_fibres, SAMPLED, 8),
        (tensors.decaying, (3000, 40), 6),
        (tensors.slowly_falling, (700, 600), 20),
        (tensors.decaying, (300, 200, 3), 3),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_complex_tensors_on_every_route(make, shape, rank, order):
    x = frozen(np.asarray(with_phases(make(shape)), order=order))
    result = accel.rhosvd(x, rank)
    assert result.core.dtype == np.complex64
    assert_near_exact(x, result, (rank,) * x.ndim)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e37])
def test_complex_values_keep_their_digits_at_any_scale(scale):
    x = with_phases(tensors.hilbert((60, 50, 40))) * np.float32(scale)
    assert true_error(x, accel.rhosvd(x, 20)) < 3e-6
    assert true_error(x, accel.rhosvd(x, tol=1e-6)) <= 1e-6


def test_a_kept_axis_is_left_as_it_is():
    x = frozen(tensors.decaying((40, 30, 20)))
    result = accel.rhosvd(x, (5, 6, None))
    first, second, _ = result.factors
    np.testing.assert_allclose(
        result.core, np.einsum("ijk,ia,jb->abk", x, first, second), atol=1e-3
    )
    assert result.error < 1.02 * exact_error(x, (5, 6, 20))
    assert accel.rhosvd(np.zeros((4, 5)), (None, 2)).ranks == (4, 2)


def test_a_long_kept_axis_takes_no_room_for_its_identity():
    x = tensors.gaussian((300_000, 3))
    result = accel.rhosvd(x, (None, 3))
    np.testing.assert_array_equal(result.factors[0][:4, :5], np.eye(4, 5))
    np.testing.assert_allclose(result.to_tensor(), x, atol=1e-5)


def mirrored(shape):
    """Every singular vector is even or odd, so that its largest entries tie."""
    x = tensors.decaying(shape, noise=0)
    return x + x[::-1, ::-1, ::-1]


@pytest.mark.parametrize(
    "make", [tensors.decaying, tensors.hilbert, mirrored, lambda s: with_phases(mirrored(s))]
)
def test_signs_do_not_flip_with_seed_layout_or_precision(make):
    x = make(SAMPLED)
    expected = accel.rhosvd(x, 4).factors
    for variant, seed in ((x, 1), (np.asfortranarray(x), 2), (x * np.ones(1), 3), (-x, 4)):
        for factor, first in zip(
            accel.rhosvd(variant, 4, seed=seed).factors, expected, strict=True
        ):
            assert (np.sum(factor * first.conj(), axis=0).real > 0.9).all()


def test_the_first_factors_of_positive_data_are_positive():
    assert all((f[:, 0] > 0).all() for f in accel.rhosvd(tensors.hilbert((9, 8, 7)), 3).factors)


class Variable:
    """Stands as a netCDF4 variable does: it converts to a masked array."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.mark.parametrize(
    "wrap",
    [Variable, list, tuple, lambda x: [list(s) for s in x], lambda x: [Variable(s) for s in x]],
)
def test_masked_values_are_refused_however_they_arrive(wrap):
    x = np.ma.masked_array(tensors.decaying((5, 4, 3)), mask=False)
    assert accel.rhosvd(wrap(x), 2).error == accel.rhosvd(x.data, 2).error
    x[-1, -1, -1] = np.ma.masked
    with pytest.raises(ValueError, match=r"masked values.*accel\.complete"):
        accel.rhosvd(wrap(x), 2)


def test_kronecker_power_steps_lower_the_error():
    x = tensors.decaying((60, 50, 40))
    errors = [accel.rhosvd(x, 8, method="kronecker", power_steps=q).error for q in (0, 1, 4)]
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 1.05 * exact_error(x, (8, 8, 8))


def test_the_seed_alone_decides_the_result():
    x = tensors.decaying(SAMPLED)
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, again, other = (accel.rhosvd(x, 8, seed=seed) for seed in (1, 1, 2))
    assert pickle.dumps(first) == pickle.dumps(again)
    assert not np.array_equal(first.core, other.core)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002
    assert pickle.loads(pickle.dumps(first)).error == first.error


@pytest.mark.parametrize("shape", [(9, 8, 7), SAMPLED])
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("f4", 1e-41), ("f4", 1e-22), ("f4", 1e19), ("f4", 1e36), ("f8", 1e-300), ("f8", 1e300)],
)
def test_scale_does_not_matter(shape, dtype, scale):
    x = tensors.decaying(shape).astype(float)
    scaled = (x * scale).astype(dtype)
    result = accel.rhosvd(scaled, 4)
    assert true_error(scaled, result) == pytest.approx(result.error, rel=1e-3)
    assert result.error == pytest.approx(accel.rhosvd(x, 4).error, rel=0.01)


@pytest.mark.parametrize("shape", [(9, 8, 7), SAMPLED])
@pytest.mark.parametrize(
    "options", [{"ranks": 5}, {"tol": 0.1}, {"ranks": 5, "method": "kronecker"}]
)
@pytest.mark.parametrize("filled", [np.s_[:0], np.s_[1, 2, 3], np.s_[...]])
def test_zero_and_rank_one_tensors(shape, options, filled):
    x = np.zeros(shape, np.float32)
    x[filled] = 3
    result = accel.rhosvd(x, **options)
    assert_orthonormal(result.factors)
    np.testing.assert_allclose(result.to_tensor(), x, atol=1e-4)
    assert result.error < 1e-5


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        np.asfortranarray,
        lambda x: x.transpose(1, 2, 0),
        lambda x: x[::-1, :, 1:],
        lambda x: (x * 100).astype(np.int16),
    ],
    ids=["C", "Fortran", "permuted", "sliced", "int16"],
)
def test_the_input_is_not_copied(view):
    x = frozen(view(tensors.decaying((230, 240, 250))))
    tracemalloc.start()
    result = accel.rhosvd(x, 8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.size * 4 / 4
    assert result.error == pytest.approx(true_error(x, result), rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranks": (2, 0, 2)}, "axis 1"),
        ({"ranks": (2, 2.5, 2)}, "axis 1"),
        ({"ranks": (2, 2, 7)}, "rank 7 is larger than axis 2"),
        ({"ranks": (2, 2)}, "2 ranks for a tensor with 3 axes"),
        ({}, "either ranks or tol"),
        ({"ranks": 2, "tol": 0.1}, "either ranks or tol"),
        ({"tol": float("nan")}, "tol must be"),
        ({"tol": 1e-17}, "error floor"),
        ({"ranks": 2, "method": "fast"}, "unknown method"),
        ({"tol": 0.1, "method": "kronecker"}, "needs ranks"),
        ({"ranks": 2, "power_steps": 1}, "power_steps"),
        ({"ranks": 2, "device": "tpu"}, "unknown device"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        accel.rhosvd(np.ones((4, 5, 6)), **options)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones(4), "at least 2 axes"),
        (np.ones((3, 0)), "axis 1 is empty"),
        (np.full((3, 3), "a"), "must hold numbers"),
        (scipy.sparse.eye(3), "sparse"),
        (np.ma.masked_equal(np.eye(3), 0), "masked"),
    ],
)
def test_bad_tensors(x, message):
    with pytest.raises(ValueError, match=message):
        accel.rhosvd(x, 1)


@pytest.mark.parametrize("shape", [(9, 8, 7), SAMPLED])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(
    "options", [{"ranks": 5}, {"tol": 0.1}, {"ranks": 5, "method": "kronecker"}]
)
def test_values_that_are_not_finite_are_counted(shape, dtype, options):
    x = np.ones(shape, dtype)
    x[0, 0, 0], x[3, 2, 1], x[-1, -1, -1] = np.nan, np.inf, -np.inf
    with pytest.raises(ValueError, match="3 NaN or infinite values"):
        accel.rhosvd(x, **options)


def test_accel_needs_numpy_alone():
    script = """
import sys, numpy.random
before = set(sys.modules)
import accel
accel.IncrementalTucker(*accel.rhosvd(numpy.eye(9), 2)).update(numpy.ones(9))
loaded = {name.split(".")[0] for name in set(sys.modules) - before}
print(*loaded - sys.stdlib_module_names - {"numpy"})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["accel"]


def test_ranks_may_be_an_array_but_not_a_word():
    tensor = np.random.default_rng(0).random((4, 5, 6))
    assert accel.rhosvd(tensor, np.array([2, 3, 4])).ranks == (2, 3, 4)
    with pytest.raises(ValueError, match="whole number from 1, not 'same'"):
        accel.rhosvd(tensor, "same")
