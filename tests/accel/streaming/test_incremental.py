import pickle

import numpy as np
import pytest
import tensorly
from hypothesis import given
from hypothesis import strategies as st

import accel
from eval.core import tensors
from tests.accel.reference import assert_orthonormal, exact_hosvd, frozen


def scatter(model):
    """The weighted scatter matrix that the model stands for."""
    components = tensorly.tenalg.multi_mode_dot(model.core, model.factors)
    rows = components.reshape(-1, components.shape[-1])
    return rows @ rows.T


@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=3),
    st.lists(st.integers(1, 4), min_size=2, max_size=5),
    st.sampled_from([1.0, 0.9, 0.5]),
)
def test_with_enough_rank_it_is_the_weighted_batch(shape, counts, forgetting):
    total, first = sum(counts), counts[0]
    x = frozen(np.random.default_rng(0).normal(5, 1, (*shape, total)))
    start = accel.rhosvd(x[..., :first], (*shape, first))
    model = accel.IncrementalTucker(*start, forgetting=forgetting, ranks=(*shape, total))
    for block in np.split(x, np.cumsum(counts)[:-1], axis=-1)[1:]:
        model.update(block)

    weights = forgetting ** np.minimum(np.arange(total)[::-1], total - first)
    mean = x @ weights / weights.sum()
    rows = (x - mean[..., None]).reshape(-1, total)
    np.testing.assert_allclose(model.mean, mean, atol=1e-10)
    np.testing.assert_allclose(scatter(model), rows * weights @ rows.T, atol=1e-9)
    np.testing.assert_allclose(model.reconstruct(x), x, atol=1e-8)


@pytest.mark.parametrize("shape", [(12, 10), (270, 300)])
def test_factors_match_the_batch_decomposition(shape):
    ranks = (3, 4, 5)
    low = tensorly.random.random_tucker((*shape, 25), ranks, full=True, random_state=0)
    x = low + np.random.default_rng(1).normal(size=(*shape, 1))
    mean = x[..., :15].mean(axis=-1)
    model = accel.IncrementalTucker(*accel.rhosvd(x[..., :15] - mean[..., None], ranks), mean=mean)
    for index in range(15, 25):
        model.update(x[..., index])
    _, expected = exact_hosvd(x - x.mean(axis=-1, keepdims=True), ranks)
    for factor, reference in zip(model.factors, expected[:2], strict=True):
        np.testing.assert_allclose(abs(np.sum(factor * reference, axis=0)), 1, atol=1e-6)


def test_it_forgets_an_old_scene():
    old, new = (tensors.decaying((10, 9, 2), seed=seed) for seed in (1, 2))
    rng = np.random.default_rng(0)
    errors = []
    for forgetting in (1.0, 0.8):
        start = accel.rhosvd(old @ rng.normal(size=(2, 200)), (10, 9, 2))
        model = accel.IncrementalTucker(*start, forgetting)
        for _ in range(60):
            model.update(new @ rng.normal(size=2))
        errors.append(np.linalg.norm(model.reconstruct(new) - new) / np.linalg.norm(new))
    assert errors[0] > 0.3
    assert errors[1] < 0.01


def test_100_000_updates_keep_it_orthonormal_and_the_same_size():
    rng = np.random.default_rng(0)
    model = accel.IncrementalTucker(*accel.rhosvd(rng.normal(size=(6, 15)), 3), forgetting=0.98)
    model.update(rng.normal(size=6))
    size = len(pickle.dumps(model))
    for column in rng.normal(size=(100_000, 6)):
        model.update(column)
    assert_orthonormal(model.factors, 1e-13)
    assert len(pickle.dumps(model)) == size


def test_a_still_stream_is_its_mean():
    still = np.arange(20.0).reshape(4, 5)
    model = accel.IncrementalTucker(*accel.rhosvd(np.dstack([still] * 3), 2), forgetting=0.5)
    for _ in range(5):
        model.update(still)
    np.testing.assert_allclose(model.reconstruct(still + 9 * np.eye(4, 5)), still, atol=1e-9)


@pytest.mark.parametrize(
    ("slices", "message"),
    [
        (np.ones((5, 4)), r"shape \(4, 5\)"),
        (np.full((4, 5), np.nan), "20 NaN"),
        (np.ma.masked_equal(np.eye(4, 5), 1), "masked"),
    ],
)
def test_a_bad_update_changes_nothing(slices, message):
    model = accel.IncrementalTucker(*accel.rhosvd(tensors.decaying((4, 5, 6)), 2))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.update(slices)
    assert pickle.dumps(model) == before


def test_bad_arguments():
    core, factors = accel.rhosvd(tensors.decaying((4, 5, 6)), 2)
    with pytest.raises(ValueError, match="forgetting"):
        accel.IncrementalTucker(core, factors, forgetting=0)
    with pytest.raises(ValueError, match="do not fit"):
        accel.IncrementalTucker(core, factors[:2])
