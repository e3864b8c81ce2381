import numpy as np
import pytest
from tensorly.decomposition import tucker

import accel
from accel.hosvd import refinement
from eval.core import tensors
from tests.accel.reference import (
    assert_orthonormal,
    doubled,
    exact_error,
    frozen,
    true_error,
    with_phases,
)


def blobs(shape):
    """Overlapping balls, on which a HOSVD is about 1% from the best, as it is on scans."""
    rng, grid = np.random.default_rng(0), np.ogrid[tuple(slice(0, 1, n * 1j) for n in shape)]
    balls = (sum((axis - rng.random()) ** 2 for axis in grid) < 0.05 for _ in range(30))
    return sum(ball * rng.normal() for ball in balls).astype(np.float32)


@pytest.mark.parametrize(
    ("x", "ranks"),
    [
        (blobs((50, 40, 30)), (5, 5, 5)),
        (np.asfortranarray(blobs((60, 30, 20))), (6, 3, 2)),
        (blobs((20, 18, 16, 14)), (4, 3, 3, 14)),
        (with_phases(blobs((40, 30, 20))), (4, 5, 3)),
        (blobs((50, 40, 30)) + 1000, (6, 6, 6)),
    ],
)
def test_the_error_is_that_of_tensorlys_converged_tucker(x, ranks):
    best = true_error(x, tucker(doubled(x), ranks, tol=0, n_iter_max=30))
    result = accel.rhosvd(frozen(x), ranks, refine=True)
    assert true_error(x, result) < 1.001 * best < accel.rhosvd(x, ranks).error
    assert result.error == pytest.approx(true_error(x, result), rel=1e-3)
    assert_orthonormal(result.factors)


@pytest.mark.parametrize("ranks", [(20, 20), (20, None), (40, 20)])
@pytest.mark.parametrize("make", [tensors.slowly_falling, tensors.gaussian])
def test_a_matrix_gets_the_error_of_its_svd(make, ranks):
    x = make((500, 400))
    assert true_error(x, accel.rhosvd(x, ranks, refine=True)) < 1.0005 * exact_error(x, (20, 20))


def test_a_tolerance_keeps_its_ranks_and_gains_a_margin():
    x = blobs((50, 40, 30))
    plain, refined = (accel.rhosvd(x, tol=0.6, refine=refine) for refine in (False, True))
    assert refined.ranks == plain.ranks
    assert true_error(x, refined) < 0.999 * plain.error


def test_rounding_is_no_reason_to_go_on(monkeypatch):
    monkeypatch.setattr(refinement, "_MOST_PASSES", 6)
    x = tensors.hilbert((60, 50, 40))
    assert true_error(x, accel.rhosvd(x, 20, refine=True)) < 3e-6


def test_it_says_when_it_has_not_converged(monkeypatch):
    monkeypatch.setattr(refinement, "_MOST_PASSES", 2)
    with pytest.warns(accel.ConvergenceWarning, match="had not converged") as caught:
        accel.rhosvd(blobs((50, 40, 30)), 5, refine=True)
    assert caught[0].filename == __file__
