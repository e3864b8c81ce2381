"""Seeded float32 test tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


def decaying(shape: Shape, noise: float = 0.02, seed: int = 0) -> Array:
    """Up to 64 directions in each mode, the k-th of strength 1 / k, and relative white noise."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal([min(64, length) for length in shape], np.float32)
    for length in shape:
        basis = np.linalg.qr(rng.standard_normal((length, len(x))))[0]
        x = np.tensordot(x, (basis / np.arange(1, len(x) + 1)).astype(np.float32), axes=(0, 1))
    x /= np.sqrt(np.mean([np.square(part).mean() for part in x]))
    for part in x:
        part += noise * rng.standard_normal(part.shape, np.float32)
    return x


def gaussian(shape: Shape) -> Array:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def function(shape: Shape) -> Array:
    """The paper's equation 13, with x = 5."""
    return np.asarray(sum((index + 1.0) ** 5 for index in _indices(shape)) ** -0.2, np.float32)


def hilbert(shape: Shape) -> Array:
    """The paper's equation 14."""
    return np.asarray(1 / (sum(_indices(shape)) + 1.0), np.float32)


def bright_slices(shape: Shape) -> Array:
    """Nearly all the energy is in one slice along each mode."""
    x = decaying(shape)
    for mode, length in enumerate(shape):
        np.moveaxis(x, mode, 0)[length // 3] *= 300
    return x


def bright_fibres(shape: Shape) -> Array:
    """Ten fibres along each mode, each in a direction of its own, outweigh all the rest."""
    x, rng = decaying(shape), np.random.default_rng(1)
    strength = np.sqrt(x.size / max(shape))
    for mode, length in enumerate(shape):
        fibres = np.moveaxis(x, mode, -1)
        for _ in range(10):
            fibres[tuple(rng.integers(fibres.shape[:-1]))] += strength * rng.standard_normal(length)
    return x


def hidden_fibres(shape: Shape) -> Array:
    """A few fibres matter for their direction, though their energy is no more than the others'."""
    x, rng = 0.002 * gaussian(shape) + 1, np.random.default_rng(1)
    for mode, length in enumerate(shape):
        fibres = np.moveaxis(x, mode, -1)
        for _ in range(8):
            fibres[tuple(rng.integers(fibres.shape[:-1]))] = rng.choice([-1, 1], length)
    return x


def slowly_falling(shape: Shape) -> Array:
    """A sum of orthogonal rank-one terms, each nearly as strong as the one before."""
    rng, terms = np.random.default_rng(0), min(96, *shape)
    first, *middle, last = (
        np.linalg.qr(rng.standard_normal((n, terms), np.float32))[0] for n in shape
    )
    x = first * 0.985 ** np.arange(terms, dtype=np.float32)
    for factor in middle:
        x = x[..., None, :] * factor
    return x @ last.T


def _indices(shape: Shape) -> tuple[Array, ...]:
    return np.indices(shape, sparse=True)


MAKERS: dict[str, Callable[[Shape], Array]] = {
    "decaying spectrum": decaying,
    "slowly falling spectrum": slowly_falling,
    "Gaussian": gaussian,
    "function": function,
    "Hilbert": hilbert,
    "bright slices": bright_slices,
    "bright fibres": bright_fibres,
    "hidden fibres": hidden_fibres,
}
