import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import accel
from accel.streaming.batched import IncrementalSubspaces


def streams(seed, count=3, steps=12, length=9, rank=4):
    rng = np.random.default_rng(seed)
    mixed = rng.normal(size=(count, steps, rank)) @ rng.normal(size=(count, rank, length))
    return mixed.astype(np.float32)


def projector(directions):
    return directions.swapaxes(-1, -2) @ directions


@given(st.integers(0, 999), st.integers(1, 12), st.sampled_from([1.0, 0.9]))
def test_with_enough_rank_it_is_the_weighted_batch_svd(seed, block, forgetting):
    vectors = streams(seed)
    model = IncrementalSubspaces(3, 9, 4, forgetting)
    for start in range(0, 12, block):
        model.update(vectors[:, start : start + block])
    weights = forgetting ** np.arange(11, -1, -1)
    _, values, right = np.linalg.svd(vectors * np.sqrt(weights / weights.sum())[:, None])
    np.testing.assert_allclose(model.spreads, values[:, :4], rtol=1e-3)
    np.testing.assert_allclose(projector(model.directions), projector(right[:, :4]), atol=1e-3)


def test_each_stream_agrees_with_incremental_tucker():
    vectors = streams(0, steps=20)
    vectors[:, 1::2] = -vectors[:, ::2]  # so that every running mean is zero
    model = IncrementalSubspaces(3, 9, 4)
    model.update(vectors[:, :10])
    model.update(vectors[:, 10:])
    for stream, directions in zip(vectors, model.directions, strict=True):
        single = accel.IncrementalTucker(*accel.rhosvd(stream[:10].T, ranks=(4, 4)))
        single.update(stream[10:].T)
        np.testing.assert_allclose(projector(directions), projector(single.factors[0].T), atol=1e-3)


def test_directions_stay_orthonormal_over_a_long_stream():
    rng = np.random.default_rng(0)
    model = IncrementalSubspaces(2, 16, 3, 0.95)
    for _ in range(2000):
        model.update(rng.standard_normal((2, 2, 16), np.float32))
    products = model.directions @ model.directions.swapaxes(1, 2)
    np.testing.assert_allclose(products, np.broadcast_to(np.eye(3), products.shape), atol=1e-5)


@pytest.mark.parametrize(("rank", "forgetting"), [(0, 1), (4, 1), (1, 0), (1, 1.1)])
def test_bad_arguments_are_refused(rank, forgetting):
    with pytest.raises(ValueError, match="must be"):
        IncrementalSubspaces(2, 3, rank, forgetting)


def test_streams_that_are_left_out_gain_zeros():
    chosen, padded = (IncrementalSubspaces(3, 9, 4, 0.9) for _ in range(2))
    later = streams(1)
    later[1] = 0
    for model in (chosen, padded):
        model.update(streams(0))
    chosen.update(later[::2], np.array([0, 2]))
    padded.update(later)
    np.testing.assert_allclose(chosen.spreads, padded.spreads, rtol=1e-5)
    np.testing.assert_allclose(
        projector(chosen.directions), projector(padded.directions), atol=1e-4
    )
