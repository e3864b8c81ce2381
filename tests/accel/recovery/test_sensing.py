import tracemalloc

import numpy as np
import pytest
import scipy.fft
import scipy.sparse
import scipy.sparse.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from accel.recovery.operators import DenseOperator
from eval.core.sensing import ROOM, gaussian_operator, low_tubal_rank, radio_links, room
from tests.accel.reference import frozen

SHAPE = (20, 16, 4)
TRUTH = frozen(low_tubal_rank(SHAPE, 1))
OPERATOR = frozen(gaussian_operator(SHAPE, 0.5))


def error_of(result, x):
    return np.linalg.norm(np.asarray(result.to_tensor()) - x) / np.linalg.norm(x)


def recovered(operator, x, rank=1):
    return accel.recover(operator, operator @ x.ravel(), x.shape, rank)


@settings(max_examples=25)
@given(
    st.tuples(st.integers(6, 12), st.integers(6, 12), st.integers(1, 5)),
    st.integers(1, 2),
    st.sampled_from(["f4", "f8", "c16", "i1"]),
    st.sampled_from([1, 1 + 2j]),
    st.sampled_from("CF"),
)
def test_any_shape_type_and_layout(shape, rank, dtype, phase, order):
    x, operator = low_tubal_rank(shape, rank) * phase, 10 * gaussian_operator(shape, 1.2)
    operator = operator + 1j * operator[::-1, ::-1] if dtype == "c16" else operator
    result = recovered(frozen(np.asarray(operator, dtype, order=order)), x, rank)
    assert (result.shape, result.rank) == (shape, rank)
    assert error_of(result, x) < (1e-8 if dtype in ("f8", "c16") else 1e-4)
    slices = np.moveaxis(scipy.fft.dct(x, norm="ortho"), -1, 0)
    np.testing.assert_allclose(result.left @ result.right, slices, atol=1e-3)
    gram = result.left.conj().swapaxes(1, 2) @ result.left
    np.testing.assert_allclose(gram - np.eye(rank), 0, atol=1e-5)


def test_the_papers_setting_takes_few_passes(monkeypatch):
    passes, spans = [], DenseOperator._spans
    monkeypatch.setattr(DenseOperator, "_spans", lambda *args: passes.append(1) or spans(*args))
    x = low_tubal_rank((40, 40, 6), 1)
    assert error_of(recovered(gaussian_operator(x.shape, 0.2), x), x) < 1e-4
    assert len(passes) <= 7


@pytest.mark.parametrize(
    ("operator", "x", "rank"),
    [
        (OPERATOR[:380], TRUTH, 1),
        (OPERATOR > 0, TRUTH, 1),
        (np.random.default_rng(0).random(OPERATOR.shape), TRUTH, 1),
        (np.random.default_rng(0).random(OPERATOR.shape), TRUTH + 30, 2),
        (OPERATOR * np.logspace(0, -2, len(OPERATOR))[:, None], TRUTH, 1),
        (OPERATOR, TRUTH, 2),
        (OPERATOR, low_tubal_rank((20, 16, 1), 1) + np.zeros(SHAPE), 1),
        (OPERATOR * np.float32(1e-15), TRUTH * 1e-10, 1),
    ],
    ids=["scarce", "masks", "positive", "offset", "graded", "spare rank", "flat", "tiny"],
)
def test_hard_cases(operator, x, rank):
    assert error_of(recovered(operator, x, rank), x) < 1e-4


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil"])
@pytest.mark.parametrize("kind", [scipy.sparse.csr_matrix, scipy.sparse.csr_array])
def test_a_sparse_operator(layout, kind):
    operator = kind(OPERATOR * (abs(OPERATOR) > 2)).asformat(layout)
    assert error_of(recovered(operator, TRUTH), TRUTH) < 1e-4


def test_an_operator_that_is_only_two_functions():
    assert error_of(recovered(scipy.sparse.linalg.aslinearoperator(OPERATOR), TRUTH), TRUTH) < 1e-4


@pytest.mark.parametrize("form", ["dense", "fortran", "map", "int8", "sparse"])
def test_the_operator_is_not_copied(tmp_path, form):
    x = low_tubal_rank((50, 50, 4), 1)
    operator = np.random.default_rng(0).integers(-9, 10, (2400, x.size), np.int8)
    measured = np.array([row @ x.ravel() for row in operator])
    if form != "int8":
        operator = operator.astype(np.float32, order="F" if form == "fortran" else "C")
    if form == "map":
        np.save(tmp_path / "operator.npy", operator)
        operator = np.load(tmp_path / "operator.npy", mmap_mode="r")
    if form == "sparse":
        operator = scipy.sparse.csr_array(operator * (abs(operator) == 9))
        measured = operator @ x.ravel()
    tracemalloc.start()
    result = accel.recover(operator, measured, x.shape, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error_of(result, x) < 1e-4
    assert peak < 4 * operator.size / (1 if form == "sparse" else 2)  # a sparse one's values alone


def test_noise_costs_what_least_squares_must_pay_and_the_misfit_is_true():
    clean = OPERATOR @ TRUTH.ravel()
    measured = clean + 0.1 * clean.std() * np.random.default_rng(0).normal(size=len(clean))
    result = accel.recover(OPERATOR, measured, SHAPE, 1)
    unknowns = 4 * (20 + 16 - 1)
    assert error_of(result, TRUTH) < 1.2 * 0.1 * np.sqrt(unknowns / (len(clean) - unknowns))
    misfit = np.linalg.norm(OPERATOR @ result.to_tensor().ravel() - measured)
    assert result.error == pytest.approx(misfit / np.linalg.norm(measured), rel=1e-3)


def test_a_room_comes_out_far_better_than_by_plain_least_squares():
    x, links = room(), radio_links(ROOM, 8000)
    measured = links @ x.ravel() + np.random.default_rng(0).normal(0, 0.05, 8000)
    plain = scipy.sparse.linalg.lsqr(links, measured, damp=0.5)[0].reshape(ROOM)
    result = accel.recover(links, measured, ROOM, 5)
    assert error_of(result, x) < 0.4 * np.linalg.norm(plain - x) / np.linalg.norm(x)


def test_nothing_measured_is_a_zero_tensor():
    result = accel.recover(OPERATOR, np.zeros(len(OPERATOR)), SHAPE, 2)
    assert (result.shape, result.error, result.to_tensor().any()) == (SHAPE, 0, False)


def test_a_misfit_among_scarce_measurements_is_not_passed_off_as_noise():
    with pytest.warns(accel.ConvergenceWarning, match="too few measurements.* 1.1 for each"):
        accel.recover(OPERATOR[:150], OPERATOR[:150] @ TRUTH.ravel(), SHAPE, 1)


def without_a_row_of_the_tensor():
    operator = OPERATOR.copy()
    operator.reshape(-1, *SHAPE)[:, 7] = 0
    return operator


@pytest.mark.parametrize(
    "operator",
    [
        np.tile(OPERATOR[:100], (6, 1)),
        np.tile(OPERATOR[:139], (4, 1)),
        np.random.default_rng(0).normal(size=(640, 120)) @ OPERATOR[:120],
        without_a_row_of_the_tensor(),
        scipy.sparse.csr_array(without_a_row_of_the_tensor()),
    ],
    ids=["repeats", "one short", "mixtures", "unreached", "sparse"],
)
def test_a_fit_that_the_measurements_do_not_pin_down_is_not_passed_off_as_exact(operator):
    with pytest.warns(accel.ConvergenceWarning, match="other tensors|without repeats"):
        assert error_of(recovered(operator, TRUTH), TRUTH) > 0.01


def test_repeats_count_once_whatever_their_scale():
    rng = np.random.default_rng(0)
    operator = np.tile(OPERATOR[:210], (3, 1)) * rng.normal(size=(630, 1)).astype(np.float32)
    with pytest.warns(accel.ConvergenceWarning, match="without repeats there are 1.5 for each"):
        accel.recover(operator, operator @ TRUTH.ravel() + rng.normal(size=630), SHAPE, 1)
    assert error_of(recovered(np.tile(OPERATOR, (2, 1)), TRUTH), TRUTH) < 1e-4


def test_it_says_when_it_has_not_converged():
    with pytest.warns(accel.ConvergenceWarning, match="had not converged after 2 steps"):
        accel.recover(OPERATOR, OPERATOR @ TRUTH.ravel(), SHAPE, 1, max_steps=2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (20, 64)}, "three lengths"),
        ({"shape": (20, 16, 5)}, "1600 columns"),
        ({"rank": 17}, "from 1 to 16"),
        ({"rank": 6}, "too few measurements: there are 640, and rank 6 has 720 unknowns"),
        ({"measured": np.ones(9)}, "vector of 640 numbers"),
        ({"measured": np.full(640, np.nan)}, "measured holds 640 NaN"),
        ({"measured": np.ma.masked_all(640)}, "measured has masked values; leave out"),
        ({"operator": np.where(OPERATOR > 4, np.nan, OPERATOR)}, "operator holds NaN"),
    ],
)
def test_bad_arguments(change, message):
    arguments = {"operator": OPERATOR, "measured": np.ones(640), "shape": SHAPE, "rank": 1}
    with pytest.raises(ValueError, match=message):
        accel.recover(**arguments | change)


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["clone", "to_sparse", "to_sparse_csr"])
def test_a_torch_operator_gives_torch_tensors(layout):
    import torch

    dense = torch.tensor(OPERATOR * (abs(OPERATOR) > 2))
    measured = dense @ torch.tensor(TRUTH).float().ravel()
    result = accel.recover(getattr(dense, layout)(), measured, SHAPE, 1)
    assert isinstance(result.to_tensor(), torch.Tensor)
    assert error_of(result, TRUTH) < 1e-4
