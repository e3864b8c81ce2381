"""Slow and plain references, and tensors to try them on."""

import numpy as np
import tensorly


def frozen(array):
    array.flags.writeable = False
    return array


def doubled(array):
    array = array.numpy(force=True) if hasattr(array, "numpy") else np.asarray(array)
    return array.astype(complex if np.iscomplexobj(array) else float)


def with_phases(x):
    """A complex tensor with the spectra of `x`, as k-space is of an image."""
    return np.fft.fftn(x * np.exp(0.3j), norm="ortho").astype(np.result_type(x, np.complex64))


def true_error(x, result):
    core, factors = result
    full = tensorly.tucker_to_tensor((doubled(core), [doubled(f) for f in factors]))
    x = doubled(x)
    peak = abs(x).max()
    return np.linalg.norm((full - x) / peak) / np.linalg.norm(x / peak)


def exact_hosvd(x, ranks):
    """Sequentially truncated, by LAPACK's SVD in float64."""
    core, factors = doubled(x), []
    for mode, rank in enumerate(ranks):
        triangle = np.linalg.qr(tensorly.unfold(core, mode).T, "r")
        factors.append(np.linalg.svd(triangle.T)[0][:, :rank])
        core = tensorly.tenalg.mode_dot(core, factors[-1].conj().T, mode)
    return core, factors


def exact_error(x, ranks):
    return true_error(x, exact_hosvd(x, ranks))


def assert_orthonormal(factors, tolerance=1e-5):
    for factor in factors:
        factor = doubled(factor)
        gram = factor.conj().T @ factor
        np.testing.assert_allclose(gram, np.eye(len(gram)), atol=tolerance)


def assert_near_exact(x, result, ranks):
    error = true_error(x, result)
    assert tuple(result.core.shape) == tuple(ranks)
    assert error <= 1.02 * exact_error(x, ranks)
    np.testing.assert_allclose(result.error, error, rtol=3e-3)
    assert_orthonormal(result.factors)
