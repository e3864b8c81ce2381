"""Smooth values for voxels that are restored some other way, so that tiles see no edge there."""

import numpy as np

from _appkit.jit import outer


def fill(values: np.ndarray, unknown: np.ndarray) -> None:
    """Overwrite the `unknown` entries of C-ordered (t, z, y, x) `values`, volume by volume."""
    for volume, missing in zip(values, unknown, strict=True):
        if missing.any():
            known = ~missing
            _spread(volume, known, known)


def _spread(values: np.ndarray, known: np.ndarray, weights: np.ndarray) -> None:
    """Make the values that are not known a blur of the means on a grid half as fine."""
    shape = [(length + 1) // 2 for length in values.shape]
    means, counts = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    _add_cubes(values, weights, means, counts)
    means /= np.maximum(counts, 1)
    if means.size > 1 and not counts.all():
        _spread(means, counts > 0, counts)
    _relax(values, known, means, np.empty_like(values))


@outer
def _relax(values: np.ndarray, known: np.ndarray, coarse: np.ndarray, spare: np.ndarray) -> None:
    """Unknown values start from `coarse`, and then twice become the mean of their neighbours."""
    nz, ny, nx = values.shape
    for z in range(nz):
        for y in range(ny):
            row, keep, parent = values[z, y], known[z, y], coarse[z >> 1, y >> 1]
            for x in range(nx):
                row[x] = row[x] if keep[x] else parent[x >> 1]
    source, target = values, spare
    for _ in range(2):
        for z in range(nz):
            for y in range(ny):
                row, out, keep = source[z, y], target[z, y], known[z, y]
                up, down = source[max(z - 1, 0), y], source[min(z + 1, nz - 1), y]
                front, back = source[z, max(y - 1, 0)], source[z, min(y + 1, ny - 1)]
                out[0], out[nx - 1] = (
                    row[0] + row[min(1, nx - 1)],
                    row[nx - 1] + row[max(nx - 2, 0)],
                )
                middle, right = out[1:], row[2:]
                for x in range(nx - 2):
                    middle[x] = row[x] + right[x]
                for x in range(nx):
                    mean = (out[x] + up[x] + down[x] + front[x] + back[x]) * np.float32(1 / 6)
                    out[x] = row[x] if keep[x] else mean
        source, target = target, source


@outer
def _add_cubes(
    values: np.ndarray, weights: np.ndarray, sums: np.ndarray, counts: np.ndarray
) -> None:
    nz, ny, nx = values.shape
    zero = np.float32(0)
    for z in range(nz):
        for y in range(ny):
            row, weight = values[z, y], weights[z, y]
            total, count = sums[z >> 1, y >> 1], counts[z >> 1, y >> 1]
            for x in range(nx // 2):
                a, b = np.float32(weight[2 * x]), np.float32(weight[2 * x + 1])
                first, second = row[2 * x] * a, row[2 * x + 1] * b
                total[x] += (first if a else zero) + (second if b else zero)
                count[x] += a + b
            if nx % 2 and weight[nx - 1]:
                total[nx // 2] += row[nx - 1] * weight[nx - 1]
                count[nx // 2] += weight[nx - 1]
