"""A chunk's values through the model, volume after volume."""

import bisect
import math
from collections.abc import Iterator

import numpy as np

from mri.codec.arrays.lanes import aligned_zeros
from mri.codec.entropy.rans import RansStream
from mri.codec.entropy.stream import Stream
from mri.codec.prediction.linear import UNIT, Linear
from mri.codec.prediction.model import FIRST_VOLUMES, ORDERS, Model, choose_model
from mri.codec.prediction.network import ONE, Network
from mri.codec.prediction.planes import CHANGE, PLANES, PRIOR
from mri.codec.prediction.time import advance
from mri.codec.prediction.wavefront import GROUP_TAPS, Volume, code_volume

_NOISE_MEMORY = 16  # volumes


def write_predicted(stream: Stream, values: np.ndarray) -> bytes:
    """Writes the model of a (t, z, y, x) chunk, whose least value is 0, and returns its code."""
    model, rows = choose_model(values)
    model.write(stream)
    symbols = RansStream.writer(rows.size)
    _code_rows(symbols, model, rows)
    return symbols.finish()


def read_predicted(stream: Stream, code: bytes, shape: tuple[int, ...]) -> np.ndarray:
    model = Model.read(stream, shape)
    fold, order = model.fold, ORDERS[model.order]
    rows = np.full((model.volumes, fold.rows * fold.width), model.span.background, np.int32)
    _code_rows(RansStream.reader(code), model, rows)
    turned = rows[:, : math.prod(shape) // model.volumes].reshape([shape[axis] for axis in order])
    return turned.transpose(np.argsort(order))


def traits(model: Model, t: int) -> list[int]:
    """The network's inputs that are the same for all of volume `t`."""
    gap = abs(model.span.origin - model.span.background)
    return [ONE, ONE * (t > 0), ONE // t if t else 0, ONE * gap // (gap + 8)]


def _code_rows(symbols: RansStream, model: Model, rows: np.ndarray) -> None:
    for volume, linear, net in volumes(model, rows):
        code_volume(symbols.tables, symbols.words, volume, model.fold, model.span, linear, net)


def volumes(model: Model, rows: np.ndarray) -> Iterator[tuple[Volume, Linear, Network]]:
    """Each must be coded before the next is drawn, since they share their planes."""
    fold = model.fold
    planes = aligned_zeros(PLANES * fold.area)
    change, prior = (planes.reshape(PLANES, -1)[plane] for plane in (CHANGE, PRIOR))
    factor, gains = (model.time.transpose(0, 2, 1) * UNIT).astype(np.float32, order="C")
    mixtures = aligned_zeros(factor.shape[1] * fold.area)
    linears = [Linear.of(weights, fold) for weights in model.weights]
    offsets = fold.offsets(GROUP_TAPS)
    for t, values in enumerate(rows):
        if t:
            advance(change, gains[t - 1], mixtures, factor[t], prior)
        rate = 1 / min(max(t, 1), _NOISE_MEMORY) if len(rows) > 1 else 0.0
        linear = linears[bisect.bisect(FIRST_VOLUMES, t) - 1]
        yield Volume(values, planes, offsets, rate), linear, Network.of(fold, traits(model, t))
