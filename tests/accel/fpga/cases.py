"""Tensors for both cores, and a check that a device decomposes one."""

import numpy as np
from tensorly.tenalg import mode_dot

import accel
from tests.accel.reference import exact_error, true_error


def decaying(shape, seed=0):
    """A tensor whose singular values fall off as a power law in every mode."""
    rng = np.random.default_rng(seed)
    tensor = rng.normal(size=shape)
    for mode, length in enumerate(shape):
        basis = np.linalg.qr(rng.normal(size=(length, length)))[0]
        tensor = mode_dot(tensor, basis / np.arange(1, length + 1), mode)
    return np.ascontiguousarray(tensor)


TENSOR = decaying((300, 9, 8))


def decomposes(device):
    result = accel.rhosvd(TENSOR, 4, device=device)
    return true_error(TENSOR, result) < 1.03 * exact_error(TENSOR, (4, 4, 4))
