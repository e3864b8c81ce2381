"""A slow decoder that follows docs/archive-format.md. Of the codec it uses only the weights."""

import itertools
import math
from collections import defaultdict

import numpy as np
import zstandard

from tests.mri.codec.reference_predicted import layer, load_weights, predicted, units

F = np.float32
AXES = [(1, 0, 0), (0, 1, 0), (0, 0, 1)]
WEIGHTS = {name: value.astype(F) for name, value in load_weights("bands").items()}
FILTER = load_weights("transform")


def clip(value, least, most):
    return min(max(value, least), most)


def level(a):
    e = (a | 4).bit_length() - 1
    return clip(4 * (e - 12) + (a >> (e - 2) & 3) + 36, 0, 95)


def times(matrix, array, axis):
    array, matrix = np.moveaxis(array.astype(F), axis, 0), matrix.astype(F)
    total = np.zeros((len(matrix), *array.shape[1:]), F)
    for column, part in zip(matrix.T, array, strict=True):
        total += np.multiply.outer(column, part)
    return np.moveaxis(total, 0, axis)


class Context:
    def __init__(self, number):
        m = (9 + 2 * (number % 4)) * 2.0 ** (number % 96 // 4 - 12)
        least = np.array([k if k < 8 else (2 + k % 2) << (k // 2 - 2) for k in range(64)])
        s = np.append(np.square(np.square(np.square(1 / (1 + least / (8 * m + 4))))), 0)
        s[1:] *= min(1, m / (1 + m) / s[1])
        self.counts = [int(24576 * (a - b)) + 1 for a, b in itertools.pairwise(s)]
        self.refresh()

    def refresh(self):
        total = sum(self.counts)
        sums = enumerate(itertools.accumulate(self.counts, initial=0))
        self.bounds = [(n * (((2**20 - 64) << 32) // total) >> 32) + k for k, n in sums]
        self.countdown = total // 12288
        self.counts = [count >> (total > 2**23) for count in self.counts]


class Reader:
    def __init__(self, data):
        self.data = itertools.chain(data, itertools.repeat(0))
        self.code = int.from_bytes(bytes(itertools.islice(self.data, 5)), "big")
        self.range, self.contexts, self.flags = 2**40, {}, defaultdict(lambda: [0, 0])

    def narrow(self, start, width):
        self.code, self.range = self.code - start, width
        while self.range < 2**32:
            self.code, self.range = self.code << 8 | next(self.data), self.range << 8

    def bits(self, n):
        width = self.range >> n
        value = self.code // width
        self.narrow(value * width, width)
        return value

    def flag(self, context):
        n0, n1 = counts = self.flags[context]
        split = (self.range >> 20) * (((4 * n0 + 1) << 20) // (4 * (n0 + n1) + 2))
        flag = int(self.code >= split)
        self.narrow(*((split, self.range - split) if flag else (0, split)))
        counts[flag] += 1
        if counts[1] > 255 or n0 > 65536 or min(n0, n1) > 127:
            counts[:] = counts[0] >> 1, counts[1] >> 1
        return flag

    def magnitude(self, number):
        context = self.contexts[number] = self.contexts.get(number) or Context(number)
        unit, bounds = self.range >> 20, context.bounds
        k = sum(unit * bound <= self.code for bound in bounds[1:64])
        self.narrow(unit * bounds[k], unit * (bounds[k + 1] - bounds[k]))
        context.counts[k] += 1024
        context.countdown -= 1
        if context.countdown <= 0:
            context.refresh()
        return k if k < 8 else ((2 + k % 2) << (k // 2 - 2)) + self.bits(k // 2 - 2)

    def sign(self, size):
        return -size if size and self.bits(1) else size

    def numbers(self, count, m):
        a, values = m << 12, []
        for i in range(count):
            values.append(self.sign(self.magnitude(level(a))))
            a += ((abs(values[-1]) << 12) + 256 - a) // min(i + 2, 12)
        return values

    def number(self, lo, hi):
        return lo + self.numbers(1, max(1, min(hi - lo, 16384) // 2))[0]

    def scalar(self, dtype):
        dtype = np.dtype(dtype).newbyteorder("<")
        return np.frombuffer(bytes(self.numbers(dtype.itemsize, 64)), dtype).item()

    def factor(self, n, r):
        bits = list(itertools.accumulate(self.numbers(r, 4)))
        parameters, matrix = self.numbers(sum(n - k - 1 for k in range(r)), 4), -np.eye(n, r)
        for k in reversed(range(r)):
            v = np.array(
                [1, *reversed([parameters.pop() * 2.0 ** -bits[k] for _ in range(n - k - 1)])]
            )
            matrix[k:, k:] -= np.outer(v, sum(v[:, None] * matrix[k:, k:]) * (2 / sum(v * v)))
        return matrix


def distances(neighbours, shape):
    strides = [math.prod(shape[axis + 1 :]) for axis in range(4)]
    return [
        1 if any(np.not_equal(n, 0) & np.equal(shape, 1)) else max(int(np.dot(n, strides)), 1)
        for n in neighbours
    ]


def integers(reader, shape):
    least, most = reader.numbers(2, 256)
    if least == most:
        return np.full(shape, least)
    cross = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]
    near = [(0, 0, 0, 2), (0, 0, 0, 3), *((0, 0, y, x) for y in (1, 2) for x in range(-2, 3))]
    near += [(0, 1, *c) for c in [*cross, (1, 1), (1, -1)]] + [(1, 0, *c) for c in cross]
    near += [(0, 2, 0, 0), (1, 1, 0, 0), (2, 0, 0, 0), (3, 0, 0, 0), (4, 0, 0, 0)]
    steps = distances([(0, 0, 0, 1), *(n for n in near if all(np.abs(n) < shape))], shape)
    weights = reader.numbers(len(steps), 64)
    seen = [(0, 0, 0, 1), (0, 0, 1, 0), (0, 0, 1, -1), (0, 0, 1, 1)]
    seen += [(0, 1, 0, 0), (0, 1, -1, 0)] if shape[1] > 1 else seen[:2]
    seen += [(1, 0, 0, 0), (1, 0, -1, 0)] if shape[0] > 1 else seen[:2]
    contexts, values, sizes = distances(seen, shape), defaultdict(int), defaultdict(int)
    for i in range(math.prod(shape)):
        u = sum(sizes[i - d] for d in contexts)
        e = reader.sign(reader.magnitude(384 + level(u >> 1)))
        total = 256 + sum(w * values[i - d] for w, d in zip(weights, steps, strict=True))
        values[i] = e + clip(total >> 9, least, most)
        sizes[i] = (5 * u + 24576 * min(abs(e), 2**20)) >> 6
    return np.reshape([values[i] for i in range(math.prod(shape))], shape)


def labels(reader, shape):
    near = [(0, 0, 0, 1), (0, 0, 1, 0), (0, 1, 0, 0), (0, 0, 1, -1), (0, 1, -1, 0), (0, 1, 0, -1)]
    near += [(0, 0, 1, 1), (0, 1, 0, 1), (0, 1, 1, 0), (0, 0, 0, 2), (0, 0, 2, 0), (1, 0, 0, 0)]
    steps, values, repeats, i = distances(near, shape), defaultdict(int), 0, 0
    a, b = steps[3], steps[4] if steps[4] > 1 else steps[3]
    for t, z, _ in np.ndindex(shape[:3]):
        end, singly, repeats = i + shape[3], i, reader.flag(4096 + repeats)
        while i < end:
            around, count = [values[i - d] for d in steps], 1
            if repeats:
                value = values[i - math.prod(shape[1 if t else 2 if z else 3 :])]
            else:
                value = None
                if len(set(around)) == 1 and i >= singly:
                    singly = i + 1
                    while singly < min(i + min(a, b, 24), end) and (
                        values[singly - a] == values[singly - b] == around[0]
                    ):
                        singly += 1
                    if reader.flag(4098):
                        value, count = around[0], singly - i
                for offer in dict.fromkeys(around[:6]):
                    if value is None and reader.flag(
                        sum((v == offer) << j for j, v in enumerate(around))
                    ):
                        value = offer
                value = reader.magnitude(0) if value is None else value
            values.update(dict.fromkeys(range(i, i + count), value))
            i += count
    return np.reshape([values[i] for i in range(math.prod(shape))], shape)


def inflate(data, dtype):
    raw = np.frombuffer(zstandard.ZstdDecompressor().decompressobj().decompress(data), np.uint8)
    return np.frombuffer(raw.reshape(dtype.itemsize, -1).T.tobytes(), dtype)


def keys_of_version_1(part, shape, word):
    end = 5 + int.from_bytes(part[1:5], "little")
    words, reader = inflate(part[5:end], word), Reader(part[end:])
    entries, shift, flat = reader.numbers(3, 16)
    tops = (labels if flat else integers)(reader, shape).ravel()
    if entries > 1:
        return np.cumsum(words[:entries], dtype=word)[tops]
    keys = (tops.astype(word) + words[0]) << word.type(shift)
    if shift:
        keys[np.argsort(tops != np.bincount(tops).argmax(), kind="stable")] += words[1:]
    return keys


def keys_of(part, shape, word):
    middle = 9 + int.from_bytes(part[1:5], "little")
    end = middle + int.from_bytes(part[5:9], "little")
    reader, words = Reader(part[9:middle]), inflate(part[middle:end], word)
    coding, entries, shift, common = reader.numbers(4, 16)
    if coding == 0:
        return words
    tops = (labels(reader, shape) if coding == 1 else predicted(reader, part[end:], shape)).ravel()
    if entries > 1:
        keys = np.cumsum(words[:entries], dtype=word)[tops]
    else:
        keys = words[0] + (tops.astype(word) << word.type(shift))
    if shift:
        keys[np.argsort(tops != common, kind="stable")] += words[entries:]
    return keys


def lossless(part, shape, dtype):
    if part[0] == 0:
        return inflate(part[1:], dtype).reshape(shape)
    size = dtype.itemsize // (1 + (dtype.kind == "c"))
    if not (is_number := dtype.kind in "iufc" and size <= 8):
        size = 1 if dtype.itemsize <= 4 else math.gcd(dtype.itemsize, 8)
    n, word = dtype.itemsize // size, np.dtype(f"<u{size}")
    keys = (keys_of if part[0] == 3 else keys_of_version_1)(part, (n * shape[0], *shape[1:]), word)
    top = word.type(1 << (8 * word.itemsize - 1))
    if is_number and dtype.kind != "u":
        keys = np.where((keys < top) & (dtype.kind != "i"), ~keys, keys ^ top)
    keys = np.moveaxis(keys.reshape(shape[0], n, -1), 1, 2).astype(
        word.newbyteorder(dtype.byteorder if is_number else "<")
    )
    return np.frombuffer(keys.tobytes(), dtype).reshape(shape)


def cosines(n, h):
    basis = np.cos(np.pi * np.outer(np.arange(n) + 0.5, np.arange(n) + h) / n)
    return np.rint(4096 * basis / np.linalg.norm(basis, axis=0)).astype(np.int64)


def synthesis(basis, tiles):
    (factor, m), size = basis, len(basis[0])

    def matrix(count):
        seams = 4096 * np.eye(count * size, dtype=np.int64)
        for edge in range(size, count * size * (m > 0), size):
            v = (cosines(m, 0.5) @ np.diag([3] + [4] * (m - 1)) @ cosines(m, 0).T) >> 14
            eye = np.eye(m, dtype=np.int64)
            p, j = (4096 * eye + v[::-1, ::-1]) >> 1, eye[::-1]
            a, near = 4096 * eye - p, slice(edge - m, edge + m)
            seams[near, near] = np.block([[j @ p @ j, j @ a], [a @ j, p]])
        return seams @ np.kron(np.eye(count, dtype=np.int64), factor)

    return matrix(tiles) / np.tile(np.sqrt((matrix(3)[:, size : 2 * size] ** 2).sum(0)), tiles)


def plus(a, b, sign=1):
    return a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2]


def network(name, inputs, traits):
    def dot(weights, values):
        return np.cumsum(weights * np.array(values, F), axis=1)[:, -1]

    hidden, n = WEIGHTS[f"{name}_hidden"], len(inputs)
    units = np.maximum(0, dot(hidden[:, :n], inputs) + dot(hidden[:, n:], traits))
    return dot(WEIGHTS[f"{name}_output"], [1, *units])


STENCILS = [
    (offset, marks)
    for offset, each in [
        ((0, 0, 0), "..+ .+. +.."),
        ((0, 0, -1), "... ..- .-. -.. ..+ .-+"),
        ((0, -1, 0), "... .-. ..- -.. .+. .+-"),
        ((-1, 0, 0), "... -.. .-. ..-"),
        *(((0, -1, u), "... ..+ .+.") for u in (-1, 1)),
        *((offset, "...") for offset in [(-1, -1, 0), (-1, 1, 0), (-1, 0, -1), (-1, 0, 1)]),
        *((offset, "...") for offset in [(0, 0, -2), (0, -2, 0)]),
    ]
    for marks in each.split()
]
GROUPS = [(0, 0, 0), *AXES, (1, 1, 0), (1, 0, 1), (0, 1, 1)]
MEANS = (0, 0, 0)


class Volumes:
    """Reads the component volumes of one size in turn."""

    def __init__(self, reader, factors, shape, plain):
        self.reader, self.factors, self.shape, self.plain = reader, factors, shape, plain
        self.tile = tuple(len(factor) for factor, _ in factors)
        self.grid = tuple(-(-n // b) for n, b in zip(shape, self.tile, strict=True))
        self.upper = None
        if math.prod(self.grid) > (256 if plain else 16):
            pairs = [(cosines(min(n, 2), 0), min(n, 2) // 2) for n in self.grid]
            self.upper = Volumes(reader, pairs, self.grid, plain)
        self.own, self.wide, self.value = defaultdict(int), defaultdict(int), defaultdict(F)
        self.leanings = defaultdict(lambda: np.zeros(7, F))

    def read(self):
        self.last_own, self.last_wide, self.last_value = self.own, self.wide, self.value
        self.own, self.wide, self.value = defaultdict(int), defaultdict(int), defaultdict(F)
        self.around, self.usual, self.state = defaultdict(int), 4096, 0
        self.means()
        for band in sorted(np.ndindex(self.tile), key=sum)[1:]:
            (self.plain_band if self.plain else self.band)(band)
        array = np.zeros(np.multiply(self.grid, self.tile), F)
        for band, tile in itertools.product(np.ndindex(self.tile), np.ndindex(self.grid)):
            array[tuple(np.multiply(tile, self.tile) + band)] = self.value[band, tile]
        for axis in (2, 1, 0):
            matrix = synthesis(self.factors[axis], self.grid[axis])
            array = times(matrix[: self.shape[axis]], array, axis)
        return array

    def means(self):
        if self.upper is None:
            means = 2 * np.reshape(self.reader.numbers(math.prod(self.grid), 32), self.grid)
        else:
            pairs = zip(self.factors, self.tile, self.grid, strict=True)
            gains = [abs(math.fsum(synthesis(f, 3)[:, b])) / b**0.5 for f, b, n in pairs if n > 1]
            means = self.upper.read() / F(math.prod(gains))
        for tile, mean in np.ndenumerate(np.pad(means.astype(F), 1, "edge")):
            self.value[MEANS, plus(tile, (1, 1, 1), -1)] = mean
        (self.plain_start if self.plain else self.start)()

    def plain_start(self):
        for tile in np.ndindex(self.grid):
            mean = self.value[MEANS, tile]
            z, y, x = (abs(mean - self.value[MEANS, plus(tile, axis, -1)]) for axis in AXES)
            self.own[MEANS, tile] = int(min((z + x + y) / F(4), F(511)))
        self.close(MEANS, dict.fromkeys(np.ndindex(self.grid), 0), self.own)

    def start(self):
        for tile in np.ndindex(self.grid):
            c, g, mean = F(0), [], self.value[MEANS, tile]
            for axis in AXES:
                before, after = (self.value[MEANS, plus(tile, axis, s)] for s in (-1, 1))
                c += abs(mean - before) + abs(after - mean)
                g.append(after - before)
            c, n = min(c / F(8), F(511)), g[0] * g[0] + g[1] * g[1] + g[2] * g[2] + F(32)
            self.own[MEANS, tile] = self.around[MEANS, tile] = int(c)
            self.wide[MEANS, tile] = int(32 * c)
            self.leanings[tile] *= F(0.25)
            self.leanings[tile][3:6] += np.array([g[0] * g[1], g[0] * g[2], g[1] * g[2]]) / (n + n)

    def beside(self, band, tile, axes=AXES):
        return sum(self.own[band, plus(tile, axis, sign)] for axis in axes for sign in (-1, 1))

    def set(self, band, tile, size, prediction=0):
        self.own[band, tile], self.value[band, tile] = min(abs(size), 511), F(size) + F(prediction)

    def expectations(self, band):
        share, tiles = 256 // sum(map(bool, band)), np.ndindex(self.grid)
        return {t: sum(self.wide[plus(band, a, -1), t] for a in AXES) * share >> 8 for t in tiles}

    def plain_band(self, band):
        reader, e = self.reader, self.expectations(band)
        near = [(0, -1, -1), (0, 0, -1), (0, 0, -1), (0, 1, -1), (-1, 0, 0), (-1, 0, 1)]
        for z, x in np.ndindex(self.grid[::2]):
            row = {}
            for t in ((z, y, x) for y in range(self.grid[1])):
                b = (3 * e[t] + 10 * sum(self.own[band, plus(t, step)] for step in near)) >> 2
                last = min(self.last_wide[band, t], 2 * b)
                row[t] = (b + last) >> 1 if last else b
            hope = sum(b + 1 for b in row.values() if b < 8)
            every = hope and reader.magnitude(96 + level(16 * hope))
            for t, b in row.items():
                if every or b >= 8:
                    self.set(band, t, 2 * reader.sign(reader.magnitude(192 + level(32 * b))))
        self.close(band, e, self.value)

    def band(self, band):
        reader, e = self.reader, self.expectations(band)
        colour = {t: 2 * (sum(t) % 2) + t[1] % 2 for t in np.ndindex(self.grid)}
        tiles = sorted(colour, key=lambda t: (colour[t], t[0], t[2], t[1]))
        if quiet := [t for t in tiles if e[t] < 20]:
            i, n = 0, reader.magnitude(96 + level(self.usual))
            self.usual += ((n << 12) + 64 - self.usual) >> 2
            for k in range(n):
                i += reader.magnitude(96 + level(((len(quiet) - i) << 12) // (n - k + 1)))
                self.set(band, quiet[i], reader.sign(2 + 2 * reader.magnitude(191)))
                i += 1
        for c, strong in itertools.product(range(4), (True, False)):
            live = [t for t in tiles if colour[t] == c and e[t] >= 20]
            listed = [t for t in live if (e[t] >= 64) == strong]
            for start in range(0, len(listed), 240):
                batch = {t: self.forecast(band, t, c, e[t]) for t in listed[start : start + 240]}
                for t, (context, prediction, groups) in batch.items():
                    odd = self.state % 2
                    j = reader.magnitude(192 + 96 * odd + context)
                    self.set(band, t, reader.sign(j and 2 * j - odd), prediction)
                    self.state = int(("07162534", "25340716")[j % 2][self.state])
                    if strong:
                        d, g = self.value[band, t] - groups[0], groups[1:]
                        self.leanings[t] += g * (d / (F(2) + d * d + g * g))
        self.close(band, e, self.value)

    def close(self, band, e, values):
        for t in e:
            around = self.around[band, t] = self.beside(band, t)
            size = int(F(12) * min(abs(values[band, t]), F(511)))
            self.wide[band, t] = (5 * e[t] >> 3) + size + 2 * around

    def forecast(self, band, tile, colour, e):
        own, wide = self.own, self.wide
        inputs = [p[plus(band, a, -1), tile] for p in (own, self.around, wide) for a in AXES]
        for plane, *offsets in [
            (own, (0, -2, 0), (0, 0, -2)),
            (own, (0, -1, -1), (0, -1, 1)),
            (own, (-1, 1, 0), (-1, 0, 1)),
            (wide, (0, -1, 1), (0, -2, 1)),
            (wide, (-1, 1, 0), (-1, 0, 1)),
        ]:
            inputs.append(sum(plane[plus(band, offset), tile] for offset in offsets))
        inputs += [self.last_own[band, tile], self.last_wide[band, tile]]
        inputs = np.sqrt(np.array(inputs + [self.beside(band, tile, [a]) for a in AXES], F))
        traits = [*np.divide(band, self.tile), *np.equal(band, 0), *np.equal(band, 1)]
        traits += [*np.sqrt(self.tile) / 4, *np.equal(sum(band), [1, 2, 3]), *np.eye(4)[colour]]
        prediction, doubt, groups = F(0), F(0), None
        if e >= 64:
            prediction, doubt, groups = self.predict(band, tile, network("weigher", inputs, traits))
        size = network("sizer", [*inputs, np.sqrt(abs(prediction)), np.sqrt(doubt)], traits)
        return int(clip(size[0], 0, 95)), prediction, groups

    def stencil(self, band, tile, marks):
        axis = next((axis for axis, mark in enumerate(marks) if mark != "."), None)
        if axis is None:
            return self.value[band, tile]
        rest = "." * (axis + 1) + marks[axis + 1 :]
        after, before = (self.stencil(band, plus(tile, AXES[axis], s), rest) for s in (1, -1))
        return after + before if marks[axis] == "+" else after - before

    def predict(self, band, tile, weights):
        groups = np.zeros(8, F)
        for weight, (offset, marks) in zip(weights, STENCILS, strict=False):
            if plus(band, offset) != MEANS or "-" in marks:
                turn = sum(k for k, mark in zip(band, marks, strict=True) if mark != ".")
                group = tuple((k + (m == "-")) % 2 for k, m in zip(offset, marks, strict=True))
                stencil = F((-1) ** turn) * self.stencil(plus(band, offset), tile, marks)
                groups[GROUPS.index(group)] += weight * stencil
        groups[7] = weights[-1] * self.last_value[band, tile]
        near = sum(self.leanings[plus(tile, AXES[a], s)] for a in (1, 2, 0) for s in (-1, 1))
        leans = WEIGHTS["gates"] * (self.leanings[tile] + F(0.25) * near)
        held = groups[1:] / (1 + np.abs(leans))
        prediction = np.cumsum(np.append(groups[0], held * leans))[-1]
        prediction = F(np.rint(16 * clip(float(prediction), -(2**22), 2**22)) / 16)
        return prediction, np.cumsum(np.abs(held))[-1], groups


def filtered(reader, volume):
    if not reader.number(0, 1):
        return volume
    weights, padded = np.array([0, *reader.numbers(32, 16)])[:, None], np.pad(volume, 6, "edge")

    def at(*step):
        return padded[
            tuple(slice(6 + s, 6 + s + n) for s, n in zip(step, volume.shape, strict=True))
        ].ravel()

    steps = itertools.product((-1, 0, 1), range(-6, 7), range(-6, 7))
    taps = [
        s
        for s in steps
        if s[1] ** 2 + s[2] ** 2 in ((0, 1) if s[0] else (1, 2, 4, 5, 8, 16, 18, 36))
    ]
    d = np.array([at(*tap) - at(0, 0, 0) for tap in taps])
    first = units(layer(FILTER["first"], d / (abs(d) + 2) * 2048, [1024]))
    output = layer(weights, units(layer(FILTER["second"], first, [1024])), [1024])[0]
    gate = ((abs(at(0, 0, 2) - at(0, 0, -2)) + abs(at(0, 2, 0) - at(0, -2, 0))) * 8 - 2).clip(0, 1)
    return volume + (output / F(2**18) * gate).reshape(volume.shape)


def from_tiles(reader, shape, factors, style):
    q = reader.number(0, 22528)
    time = reader.factor(shape[0], reader.number(0, shape[0])) if shape[0] > 1 else np.eye(1)
    tile, order = [len(factor) for factor, _ in factors], [0, 1, 2]
    if 2 * min(tile) < tile[0]:
        order[0], order[tile.index(min(tile))] = tile.index(min(tile)), 0
    volumes = Volumes(
        reader, [factors[a] for a in order], [shape[1 + a] for a in order], style == 1
    )
    components = np.zeros((time.shape[1], *shape[1:]), F)
    for component in components:
        volume = volumes.read()
        component[...] = (filtered(reader, volume) if style == 2 else volume).transpose(order)
    return times(time, components, 0) * F((1 + q % 1024 / 1024) * 2.0 ** (q // 1024 - 15))


class Head:
    def __init__(self, part, shape, dtype, version):
        reader, self.dtype = Reader(part), dtype
        self.chunk = [reader.number(1, min(n, 2**24)) for n in shape]
        self.kind = reader.number(0, 3)
        if self.kind == 0:
            return
        self.low, self.high = reader.scalar(dtype), reader.scalar(dtype)
        self.background, self.stand_in, self.width = (
            reader.scalar(each) if reader.number(0, 1) else None for each in (dtype, dtype, "f8")
        )
        if self.kind != 2:
            self.style, self.factors = reader.number(0, 2), []
            for length in self.chunk[1:]:
                b = reader.number(1, min(length, 16))
                factor, overlap = cosines(b, 0), min(b // 2, max(4, 3 * b // 8))
                if version == 1:
                    q = 4096 * np.eye(b, dtype=np.int64)
                    q[1:, 1:] = np.rint(4096 * reader.factor(b - 1, b - 1))
                    factor, overlap = (factor @ q + 2048) >> 12, min(b // 2, 4)
                self.factors.append((factor, overlap))
            if self.kind == 3:
                self.base = from_tiles(reader, (1, *shape[1:]), self.factors, self.style)[0]
        else:
            self.ranks = tuple(reader.number(1, min(n, 2**30)) for n in shape)
            self.step, axes = reader.scalar(F), [1, 2, 3] + [0] * (self.ranks[0] < shape[0])
            self.factors = {axis: reader.factor(shape[axis], self.ranks[axis]) for axis in axes}
            shared = 0 in axes or self.chunk[1:] != list(shape[1:])
            self.core = integers(reader, self.ranks) if shared else None

    def from_core(self, reader, box, shape):
        if self.core is None:
            core = integers(reader, (shape[0], *self.ranks[1:]))
        else:
            core = (times(self.factors[0], self.core, 0) if 0 in self.factors else self.core)[
                box[0]
            ]
        for axis in (1, 3, 2):
            core = times(self.factors[axis][box[axis]], core, axis)
        return core * F(self.step)

    def lossy(self, part, box, shape):
        reader, low, high, is_float = Reader(part[1:]), self.low, self.high, self.dtype.kind == "f"
        classes = labels(reader, shape) if reader.number(0, 1) else np.zeros(shape)
        e = math.frexp(high - low)[1]
        o = -low * 2.0**-e
        s = o + high * 2.0**-e if is_float else (high - low) * 2.0**-e
        if self.kind != 2:
            v = from_tiles(reader, shape, self.factors, self.style)
            v = v + self.base[box[1:]] if self.kind == 3 else v
        else:
            v = self.from_core(reader, box, shape) + F(o if abs(o) < 256 else 0)
        v = v.astype(float).clip(0, s)
        if self.width:
            v = v if is_float else np.rint(v * 2.0**e) * 2.0**-e
            v = (v + integers(reader, shape) * self.width).clip(0, s)
        if is_float:
            voxels = ((v - o) * 2.0**e).clip(low, high).astype(self.dtype)
        else:
            voxels = (low + np.minimum(np.rint(v * 2.0**e), high - low)).astype(self.dtype)
        if self.stand_in is not None:
            voxels[voxels == self.background] = self.stand_in
        for kind, value in enumerate([self.background, np.nan, np.inf, -np.inf, high], 1):
            if (classes == kind).any():
                voxels[classes == kind] = value
        return voxels


def decode(parts, file_shape, dtype, version=2):
    shape = (math.prod(file_shape[3:]), *(*file_shape, 1, 1)[2::-1])
    head, voxels = Head(parts[0], shape, dtype, version), np.empty(shape, dtype)
    cuts = [
        [slice(a, a + c) for a in range(0, n, c)] for n, c in zip(shape, head.chunk, strict=True)
    ]
    for part, box in zip(parts[1:], itertools.product(*cuts), strict=True):
        chunk = voxels[box]
        chunk[...] = (
            head.lossy(part, box, chunk.shape)
            if part[0] == 2
            else lossless(part, chunk.shape, dtype)
        )
    return voxels.T.reshape(file_shape, order="F")
