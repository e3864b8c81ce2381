"""The part of the slow decoder that follows "Predicted tops" in docs/archive-format.md."""

import bisect
import itertools
import math
from collections import defaultdict
from importlib.resources import files

import numpy as np

F = np.float32
LIMIT = F(2**22)  # NumPy 1 would widen float32 to meet so large an integer
SQUARE = sorted(itertools.product(range(-5, 6), repeat=2), key=lambda s: s[0] ** 2 + s[1] ** 2)
CODED = [(y, x) for y, x in SQUARE if y >= 0 and x + 3 * y > 0]


def load_weights(folder):
    with np.load(str(files("mri.codec") / folder / "weights.npz")) as stored:
        return dict(stored)


def layer(weights, inputs, ones):
    """`inputs` is (input, voxel), and `ones` multiply the first rows of `weights`."""
    inputs = np.trunc(inputs).astype(np.int64)
    weights = weights.astype(np.int64)
    totals = (ones @ weights[: len(ones)])[:, None] + weights[len(ones) :].T @ inputs
    return totals.astype(np.int32).astype(F)


def units(totals):
    return (totals / 1024).clip(0, 32767)


def lg(a):
    return a.view(np.int32).astype(F) / F(2**23) - 127


class Context:
    def __init__(self, phase, level):
        shift = max(level // 4 - 4, 0)
        d = (9 + 2 * (level % 4)) * 2.0 ** (level // 4 - 6 - shift)
        t = (np.arange(63) - 31.5 - (0 if shift else (phase - 1.5) / 4)) / d
        q = 6 + t * t
        below = 0.5 + t / np.sqrt(q) * (0.5 + 6 / q * (0.25 + 0.1875 * (6 / q)))
        shares = [*np.diff(below), below[0] + 1 - below[62]]
        self.counts = [math.floor(24576 * share) + 1 for share in shares]
        self.refresh()

    def refresh(self):
        total = sum(self.counts)
        sums = enumerate(itertools.accumulate(self.counts, initial=0))
        self.bounds = [(n * ((32705 << 32) // total + 1) >> 32) + k for k, n in sums]
        self.countdown = total // 2048
        self.counts = [count >> (total > 2**21) for count in self.counts]


class Symbols:
    def __init__(self, code):
        self.states = np.frombuffer(code[:32], "<u8").tolist()
        self.words, self.contexts = iter(np.frombuffer(code[32:], "<u4").tolist()), {}
        odds = [(7 + 2 * (j % 3)) * 2.0 ** (j // 3) for j in [*range(-32, 32)] + [0] * 8]
        self.flags = [math.floor(2**22 * o / (o + 6)) for o in odds]

    def take(self, start, width, n):
        state = self.states.pop(0)
        state, bits = divmod(width * (state >> 15) + state % 2**15 - start, 2**n)
        self.states.append(state if state >= 2**31 else state << 32 | next(self.words))
        return bits

    def flag(self, context):
        split = self.flags[context] >> 7 | 1
        flag = self.states[0] % 2**15 < split
        self.take(*((0, split) if flag else (split, 2**15 - split)), 0)
        self.flags[context] += (flag * (2**22 - 1) - self.flags[context]) >> 7
        return flag

    def value(self, quarters, level, flagged):
        shift = max(level // 4 - 4, 0)
        key = (0 if shift else quarters % 4, level, flagged)
        context = self.contexts[key] = self.contexts.get(key) or Context(*key[:2])
        k = bisect.bisect(context.bounds, self.states[0] % 2**15) - 1
        bits = self.take(context.bounds[k], context.bounds[k + 1] - context.bounds[k], shift)
        context.counts[k] += 256
        context.countdown -= 1
        if context.countdown <= 0:
            context.refresh()
        if k == 62:
            return self.take(0, 2**15, 11) * 2048 + self.take(0, 2**15, 11)
        return quarters // 4 - (63 << shift) // 2 + (k << shift) + bits


def before(plane, first, last):
    return [(plane, 0, *step) for step in CODED[first:last]]


def around(plane, z, first, last):
    return [(plane, z, *step) for step in SQUARE[first:last]]


TAPS = [*before("C", 0, 36), *around("C", 1, 0, 9), ("C", 2, 0, 0)]
TAPS += [("C", 0, 0, 0), ("C", 0, 0, -1), ("C", 0, -1, 0), *around("P", 0, 0, 9)]
TAPS += [("P", 1, 0, 0), ("P", -1, 0, 0)]
SIZES = [before("E", *each) for each in [(0, 1), (1, 2), (2, 6), (6, 18)]]
SIZES += [
    around(*each) for each in [("E", 1, 0, 1), ("E", 1, 1, 9), ("N", 0, 0, 1), ("N", 0, 1, 5)]
]
LIVES = [before("L", *each) for each in [(0, 1), (1, 2), (2, 3), (3, 10)]]
LIVES += [around("L", *each) for each in [(1, 0, 1), (1, 1, 5), (0, 0, 1)]]
NETWORK = load_weights("prediction")


def forecast(at, weights, traits, most, background, origin):
    """`at` gives a tap's value for each lane."""
    steps = [(0, 1), (0, 2), (1, 1), (1, 0), (1, -1), (2, 0), (2, -1)]
    w, ww, nw, n, ne, nn, nne = (at(("C", 0, *step)) for step in steps)
    h, v = abs(w - ww) + abs(n - nw) + abs(n - ne), abs(w - nw) + abs(n - nn) + abs(ne - nne)
    a, prior = h + v + 2, at(("P", 0, 0, 0))
    bright = lg(abs((w + n) / 2 + prior) + 1) / 4 - F(1.5)
    sums = np.outer(weights[0], np.ones(16, F))
    for tap, row in zip(TAPS, weights[1:], strict=True):
        sums += np.outer(row, at(tap))
    c = sums[0] + (lg(a) / 4 - F(1.5)) * sums[1] + bright * sums[2] + (h - v) / a * sums[3]
    c = c.clip(-LIMIT, LIMIT)
    g = c + prior + F(origin)

    def sq(value, unit):
        return value / (unit / 256 + abs(value) / 1024)

    s, lives = (
        [sum(abs(at(t)) for t in p) * F(1 / len(p)) for p in each] for each in (SIZES, LIVES)
    )
    u = ((s[0] + s[1]) / 2 + s[2] + s[3] + s[5] + s[6] + a / 64) / 4 + F(0.125)
    above, inputs = g - F(background), []
    for size, second in zip(s, [*(256 * live for live in lives), sq(above, 2 * u)], strict=True):
        inputs += [sq(size, u), second]
    for _, *step in [*before("", 0, 5), ("", 1, 0, 0)]:
        inputs += [sq(at(("E", *step)), u), sq(at(("C", *step)) - c, 2 * u)]
    inputs += [sq(abs(above), F(2)), sq(u, F(2)), 128 * lg(a / u), 128 * (4 * bright - lg(u))]
    hidden = units(layer(NETWORK["hidden"], inputs, traits))
    shift, width, odds = layer(NETWORK["output"], hidden, [256]) / F(2**18)
    found = [
        ((g + shift * u) * 4 + 2).clip(0, F(4 * most + 2)),
        ((lg(u) + width) * 4 + 12).clip(0, 83),
        (odds * 3 + 32).clip(0, 63),
    ]
    return c, *(each.astype(int).tolist() for each in found)


def predicted(reader, code, shape):
    order, volumes, height, width, rank, most, background, origin = reader.numbers(8, 64)
    time = np.reshape(reader.numbers(2 * rank * volumes, 4096), (2, rank, volumes))
    (factor, gains), sets = (time / 2**14).astype(F), []
    for _ in range(sum(first < volumes for first in (0, 1, 4))):
        weights = np.array(reader.numbers(4 * 61, 1))
        weights[weights != 0] = reader.numbers(np.count_nonzero(weights), 1024)
        sets.append((weights.reshape(4, 61).T / 2**14).astype(F))
    size, symbols = math.prod(shape) // volumes, Symbols(code)
    rows = -(-size // width)
    n = 16 * max(1, min(width // 3, rows // 4) // 16)
    skew, slice_rows = max(-(-width // n), 3), height * (height < rows)
    planes = {name: defaultdict(F) for name in "CELPN"}
    mixtures, values = defaultdict(lambda: np.zeros(rank, F)), np.empty((volumes, rows, width), int)
    gap = abs(origin - background)
    for t in range(volumes):
        for cell, change in planes["C"].items():
            mixtures[cell] += gains[:, t - 1] * change
            planes["P"][cell] = F(np.clip(sum(factor[:, t] * mixtures[cell], F(0)), -LIMIT, LIMIT))
        traits = [256, 256 * (t > 0), t and 256 // t, 256 * gap // (gap + 8)]
        for k, j in itertools.product(range(skew * (rows - 1) + width), range(0, n, 16)):
            group = [
                (r, k - skew * r) for r in range(k // skew - n + 1 + j, k // skew - n + 17 + j)
            ]
            voxels = [i for i, (r, x) in enumerate(group) if 0 <= r < rows and x < width]
            if not voxels:
                continue

            def at(tap, group=group):
                plane, z, y, back = tap
                cells = (
                    (n * skew + 1) * (r - z * slice_rows - y) + n * (x - back) for r, x in group
                )
                return np.array([planes[plane].get(cell, 0) for cell in cells], F)

            near = [at(("L", *step)).any() for step in [(0, 0, 1), (1, 0, 0), (0, 0, 0)]]
            found, c = dict.fromkeys(voxels, background), np.zeros(16, F)
            if not symbols.flag(64 + near[0] + 2 * near[1] + 4 * near[2]):
                weights = sets[(t >= 1) + (t >= 4)]
                c, quarters, levels, odds = forecast(at, weights, traits, most, background, origin)
                for i in [i for i in voxels if not (odds[i] and symbols.flag(odds[i]))]:
                    found[i] = symbols.value(quarters[i], levels[i], odds[i] > 0)
            for i, value in found.items():
                (r, x), live = group[i], F(value != background)
                cell, values[t, r, x] = (n * skew + 1) * r + n * x, value
                change = F(value - origin) * live - planes["P"][cell]
                error, noise = (change - c[i]) * live, planes["N"][cell]
                planes["C"][cell], planes["E"][cell], planes["L"][cell] = change, error, live
                if volumes > 1:
                    planes["N"][cell] = noise + (abs(error) - noise) * F(1 / min(max(t, 1), 16))
    axes = [0, *list(itertools.permutations((1, 2, 3)))[order]]
    turned = values.reshape(volumes, -1)[:, :size].reshape([shape[axis] for axis in axes])
    return turned.transpose(np.argsort(axes))
