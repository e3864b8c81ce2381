"""Each unit of the C++, through the driver and pynq, against NumPy in double precision."""

import functools
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accel.fpga.boards import BOARDS
from accel.fpga.opening import open_simulated
from accel.hls.design import DESIGN
from accel.hls.sizes import BLOCKS_PER_SUM, CHUNK_BEATS, SIZES

pytestmark = pytest.mark.fpga

KV260 = SIZES["kv260"]
TILE = KV260.tile
EDGES = (1, TILE - 1, TILE, TILE + 1)
EPS = np.finfo(np.float32).eps


@functools.cache
def device(board):
    return open_simulated(DESIGN, BOARDS[board])


def run(operation, *arguments, board="kv260"):
    with device(board).engine(np.float32) as engine:
        operands = [engine.upload(a) if isinstance(a, np.ndarray) else a for a in arguments]
        result = getattr(engine, operation)(*operands)
        if isinstance(result, tuple):
            return [engine.download(part).astype(np.float64) for part in result]
        return engine.download(result).astype(np.float64)


def integers(*shape):
    """Small enough that every sum is exact, so a single misplaced term shows."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float64)


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32).astype(np.float64)


def check_products(shape, mode, width, board="kv260"):
    tensor, factor = integers(*shape), integers(shape[mode], width)
    product = np.moveaxis(np.tensordot(factor, tensor, (0, mode)), 0, mode)
    assert np.array_equal(run("mode_product", tensor, factor, mode, board=board), product)
    other = integers(*product.shape)
    rest = [axis for axis in range(len(shape)) if axis != mode]
    contraction = np.tensordot(tensor, other, (rest, rest))
    assert np.array_equal(run("contract", tensor, other, mode, board=board), contraction)


def check_qr(matrix, board="kv260"):
    q = run("orthonormalise", matrix, board=board)
    assert abs(q.T @ q - np.eye(q.shape[1])).max() < 16 * EPS
    spanned = q @ np.triu(q.T @ matrix)
    assert np.all(
        np.linalg.norm(matrix - spanned, axis=0) <= 16 * EPS * np.linalg.norm(matrix, axis=0)
    )
    return q


def check_eigen(matrix, count, board="kv260"):
    matrix = (np.triu(matrix) + np.triu(matrix, 1).T).astype(np.float32).astype(np.float64)
    values, vectors = run("eigenvectors", matrix, count, board=board)
    expected = np.linalg.eigvalsh(matrix)[::-1]
    tolerance = 16 * EPS * abs(expected).max()
    assert abs(values - expected).max() <= tolerance
    assert np.all(np.diff(values) <= 0)
    assert abs(matrix @ vectors - vectors * values[:count]).max() <= tolerance
    assert abs(vectors.T @ vectors - np.eye(count)).max() < 32 * EPS
    return values, expected


@pytest.mark.parametrize("length", EDGES)
@pytest.mark.parametrize("width", EDGES)
def test_products_at_the_edges_of_a_tile(length, width):
    for outer, inner in [*itertools.product(EDGES, [1]), *itertools.product([1, 3], EDGES[1:])]:
        check_products((outer, length, inner), 1, width)


@pytest.mark.parametrize("board", ["kv260", "xcvu9p"])
def test_results_that_leave_in_whole_bursts(board):
    burst = SIZES[board].burst_words
    check_products((5, 7, 3 * burst), 1, 3, board)  # tiles that cross from one slice to the next
    check_products((70, 3 * burst), 1, 3 * burst, board)  # along the last mode


@given(st.lists(st.integers(1, 7), min_size=1, max_size=6), st.integers(1, 9), st.data())
def test_products_along_any_mode_of_any_order(shape, width, data):
    check_products(tuple(shape), data.draw(st.integers(0, len(shape) - 1)), width)


@pytest.mark.parametrize("excess", [-1, 0, 1, TILE * BLOCKS_PER_SUM + 1])
def test_products_deeper_than_one_partial_sum(excess):
    depth = TILE * BLOCKS_PER_SUM + excess
    check_products((2, depth, 3), 1, 5)
    check_products((depth, 5), 1, 3)


def test_long_sums_keep_their_digits():
    # Equal terms round the same way each time: one float32 sum of these is off by 1%.
    tensor = np.full((2, 1 << 20), 0.1, np.float32)
    expected = tensor.shape[1] * float(tensor[0, 0]) ** 2
    assert run("contract", tensor, tensor, 0) == pytest.approx(np.full((2, 2), expected), rel=3e-5)
    assert run("squared_norm", tensor) == pytest.approx(2 * expected, rel=16 * EPS)


@pytest.mark.parametrize("size", [1, 3, 4, 5, *(CHUNK_BEATS * KV260.lanes + n for n in (-1, 0, 1))])
def test_squared_norm(size):
    tensor = integers(size, 1)
    assert run("squared_norm", tensor) == (tensor**2).sum()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_squared_norm_shows_a_bad_entry(value):
    tensor = np.ones((5, 7))
    tensor[4, 6] = value
    assert not np.isfinite(run("squared_norm", tensor)).any()


@pytest.mark.parametrize("mode", range(3))
@pytest.mark.parametrize("rank", [1, 5])
def test_squared_residual(mode, rank):
    tensor = integers(TILE + 1, 6, 7)
    factor = np.sign(integers(tensor.shape[mode], rank))
    reduced = np.take(tensor, range(rank), mode)
    restored = np.moveaxis(np.tensordot(factor, reduced, (1, mode)), 0, mode)
    assert (
        run("squared_residual", tensor, reduced, factor, mode) == ((tensor - restored) ** 2).sum()
    )


@pytest.mark.parametrize(
    ("length", "width"),
    [
        *((length, width) for length in EDGES for width in EDGES if width <= length),
        (KV260.max_rank + 9, KV260.max_rank),
        (KV260.max_qr_length - 1, 3),
        (KV260.max_qr_length, 8),
    ],
)
def test_qr_matches_lapack(length, width):
    matrix = normal(length, width)
    q, r = np.linalg.qr(matrix)
    assert abs(check_qr(matrix) - q * np.sign(np.diag(r))).max() < EPS * 16 * np.linalg.cond(matrix)


@pytest.mark.parametrize(
    "matrix",
    [
        np.zeros((9, 9)),
        np.ones((40, 40)),
        np.eye(12, 6)[:, [0, 0, 1, 1, 0, 2]],
        np.eye(12)[:, ::-1] * (np.arange(12) % 2),
        integers(70, 3) @ integers(3, 65),
        np.pad(integers(4, 20), ((0, 30), (0, 0))),
        np.vander(np.linspace(0, 1, 60, dtype=np.float32), 50).astype(np.float64) + 1e-20,
        normal(30, 6) * 2.0 ** np.array([120, -100, 0, 70, -70, 125]),
    ],
    ids=["zero", "ones", "repeats", "gaps", "rank 3", "zero rows", "Vandermonde", "extreme scales"],
)
def test_qr_stays_orthonormal_whatever_the_rank(matrix):
    check_qr(matrix)


@given(st.integers(1, 12), st.integers(0, 5), st.integers(0, 12))
def test_qr_of_any_small_rank(width, spare, rank):
    check_qr(integers(width + spare, rank) @ integers(rank, width))


@pytest.mark.parametrize("size", [2, 3, *EDGES, KV260.max_rank - 1, KV260.max_rank])
def test_eigenvectors(size):
    check_eigen(normal(size, size), size if size % 2 else size // 2)


@pytest.mark.parametrize(
    "matrix",
    [
        np.zeros((5, 5)),
        np.eye(6),
        np.ones((33, 33)),
        np.diag([1.0, 3, 2, 3, 0]),
        np.kron(np.eye(4), [[2.0, 1], [1, 2]]),
        1 / np.add.outer(np.arange(40.0), np.arange(1, 41)),
        normal(20, 20) * 1e36,
        normal(20, 20) * 1e-30,
    ],
    ids=["zero", "identity", "ones", "diagonal", "repeated", "Hilbert", "huge", "tiny"],
)
def test_eigenvectors_of_awkward_matrices(matrix):
    check_eigen(matrix, len(matrix))


def test_small_eigenvalues_of_a_graded_matrix_keep_their_digits():
    rows = np.logspace(0, -5, 24)[:, None] * normal(24, 200)
    values, expected = check_eigen(rows @ rows.T, 24)
    assert values == pytest.approx(expected, rel=1e-4, abs=0)


def test_eigenvalues_add_up_to_the_trace():
    # The error that a decomposition reports is a sum of eigenvalues, so they must have no drift.
    rows = 5 + normal(128, 300).cumsum(axis=0) / 10
    values, expected = check_eigen(rows @ rows.T, 1)
    assert values.sum() == pytest.approx(expected.sum(), rel=2 * EPS)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_eigenvalues_show_a_bad_entry(value):
    matrix = np.ones((5, 5))
    matrix[2, 2] = value
    assert not np.isfinite(run("eigenvectors", matrix, 5)[0]).all()


@pytest.mark.parametrize("board", sorted(BOARDS.keys() - {"kv260"}))
def test_the_other_boards(board):
    sizes = SIZES[board]
    for size in (1, sizes.tile - 1, sizes.tile + 1):
        for mode in range(3):
            check_products((3, size, sizes.tile + 1), mode, size, board)
    check_qr(integers(sizes.max_qr_length, 2) @ integers(2, 4), board)
    for size in (37, 2 * sizes.eigen_lanes + 5):  # the second spans two words of a row
        check_eigen(normal(size, size), size, board)
    check_eigen(np.kron(np.eye(sizes.max_rank // 4), normal(4, 4)), sizes.max_rank, board)
    assert run("squared_norm", np.ones((sizes.lanes + 1, 1)), board=board) == sizes.lanes + 1
