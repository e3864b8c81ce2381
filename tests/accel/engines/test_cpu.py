import numpy as np
import tensorly
from hypothesis import given
from hypothesis import strategies as st

from accel.engines.cpu import NumpyEngine
from tests.accel.reference import assert_orthonormal, frozen


@given(st.lists(st.integers(1, 6), min_size=2, max_size=4), st.integers(1, 4), st.data())
def test_each_operation_is_its_formula_on_the_unfolding(shape, rank, data):
    mode = data.draw(st.integers(0, len(shape) - 1))
    phase = data.draw(st.sampled_from([0, 1j]))
    engine = NumpyEngine(np.complex128 if phase else np.float64)
    engine.block_elements = data.draw(st.integers(1, 100))
    rng = np.random.default_rng(0)
    x, factor = (
        frozen(rng.normal(size=size) + phase * rng.normal(size=size))
        for size in (shape, (shape[mode], rank))
    )
    unfolded = tensorly.unfold(x, mode)
    residual = unfolded - factor @ factor.T @ unfolded
    gram = unfolded @ unfolded.conj().T
    numbers = np.array([0, unfolded.shape[1] - 1])

    reduced = engine.mode_product(x, factor, mode)
    pairs = [
        (tensorly.unfold(reduced, mode), factor.T @ unfolded),
        (engine.contract(x, x, mode), gram),
        (engine.contract(x, reduced, mode), gram @ factor.conj()),
        (engine.squared_norm(x), np.sum(abs(x) ** 2)),
        (engine.squared_residual(x, reduced, factor, mode), np.sum(abs(residual) ** 2)),
        (engine.fibre_energies(x, mode), np.sum(abs(unfolded) ** 2, axis=0)),
        (engine.residual_energies(x, reduced, factor, mode), np.sum(abs(residual) ** 2, axis=0)),
        (engine.take_fibres(x, mode, numbers, np.array([2, 3])).T, unfolded[:, numbers] * [2, 3]),
    ]
    if mode in (0, len(shape) - 1):
        moved = np.moveaxis(reduced, mode, 0 if mode else -1)
        pairs.append((engine.rotating_product(x, factor, mode), moved))
    for actual, expected in pairs:
        np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_a_long_float32_sum_keeps_its_digits():
    x = np.full(1 << 24, 0.1, np.float32)
    np.testing.assert_allclose(NumpyEngine(np.float32).squared_norm(x), 0.01 * x.size, rtol=1e-6)


@given(st.integers(0, 8), st.floats(0, 12))
def test_qr_is_orthonormal_at_any_rank_and_condition(rank, decades):
    rng = np.random.default_rng(0)
    graded = rng.normal(size=(30, rank)) * np.logspace(0, -decades, rank)
    matrix = (graded @ rng.normal(size=(rank, 8))).astype(np.float32)
    q = NumpyEngine(np.float32).orthonormalise(matrix)
    assert_orthonormal([q], 1e-6)
    np.testing.assert_allclose(q @ (q.T @ matrix), matrix, atol=1e-5)
