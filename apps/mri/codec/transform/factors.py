"""Orthonormal factors in few bits, and exactly the same on every machine.

Column k of an n-row factor is a Householder reflection with n - k - 1 rounded parameters, so the
columns stay orthonormal however coarsely they are sent.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mri.codec.entropy.stream import Stream

FINEST = 26  # parameters are multiples of 2**-bits, for at most so many bits


@dataclass(frozen=True, eq=False)
class Factor:
    length: int
    bits: tuple[int, ...]
    parameters: tuple[np.ndarray, ...]

    @classmethod
    def near(cls, columns: np.ndarray, spacings: np.ndarray) -> "Factor":
        """The factor nearest to orthonormal `columns`, up to their signs.

        The entries of column k are off by about `spacings[k]` / √3.
        """
        rest = columns.astype(np.float64)
        bits = np.rint(-np.log2(spacings.clip(2.0**-FINEST, 0.25))).astype(int).tolist()
        parameters = []
        for count in bits:
            first, column = rest[0, 0], rest[:, 0]
            length = np.copysign(np.linalg.norm(column) + abs(first) or 1.0, first)
            parameters.append(np.rint(np.ldexp(column[1:] / length, count)).astype(np.int64))
            rest = _reflect(parameters[-1], count, rest[:, 1:])[1:]
        return cls(len(columns), tuple(bits), tuple(parameters))

    @classmethod
    def read(cls, stream: Stream, length: int, rank: int) -> "Factor":
        bits = np.cumsum(stream.numbers(np.zeros(rank))).clip(0, FINEST).tolist()
        sizes = length - 1 - np.arange(rank)
        parameters = stream.numbers(np.zeros(sizes.sum()))
        return cls(length, tuple(bits), tuple(np.split(parameters, np.cumsum(sizes)[:-1])[:rank]))

    def write(self, stream: Stream) -> None:
        stream.numbers(np.diff(self.bits, prepend=0))
        stream.numbers(np.concatenate([np.zeros(0), *self.parameters]))

    @property
    def rank(self) -> int:
        return len(self.bits)

    def first(self, rank: int) -> "Factor":
        return Factor(self.length, self.bits[:rank], self.parameters[:rank])

    @cached_property
    def matrix(self) -> np.ndarray:
        """(length, rank). With all parameters zero it is the identity."""
        matrix = -np.eye(self.length, self.rank)
        for k in reversed(range(self.rank)):
            matrix[k:, k:] = _reflect(self.parameters[k], self.bits[k], matrix[k:, k:])
        return matrix


def _reflect(parameters: np.ndarray, bits: int, matrix: np.ndarray) -> np.ndarray:
    """(I - 2 v vᵀ / vᵀv) matrix. A cumulative sum, unlike `sum` or BLAS, has one order."""
    v = np.append(1.0, np.ldexp(parameters.astype(np.float64), -bits))[:, None]
    return matrix - v * (np.cumsum(v * matrix, axis=0)[-1] * (2 / np.cumsum(v * v)[-1]))
