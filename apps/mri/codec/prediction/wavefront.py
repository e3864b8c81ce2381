"""Codes one volume, 16 voxels at a time. `planes` says in what order."""

from typing import NamedTuple

import numpy as np

from _appkit.jit import as_int, inlined, outer
from mri.codec.arrays.lanes import (
    LANES,
    Lanes,
    larger,
    load,
    octaves,
    positives,
    smaller,
    spread,
    store,
)
from mri.codec.entropy import rans
from mri.codec.prediction import linear, network
from mri.codec.prediction.planes import CHANGE, ERROR, LIMIT, LIVE, NOISE, PRIOR, Fold

# Whether these are live in any lane gives the context of the flag for a group of background alone.
GROUP_TAPS = np.array([(LIVE, 0, 0, 1), (LIVE, 1, 0, 0), (LIVE, 0, 0, 0)])


class Range(NamedTuple):
    """Of a chunk's values, which start at 0."""

    most: int
    background: int  # a value that has flags of its own, and so is cheap wherever it clusters
    origin: int  # what predictions count from, and see in place of the background


class Volume(NamedTuple):
    values: np.ndarray  # row after row; a reader's start as the background
    planes: np.ndarray
    group_offsets: np.ndarray
    noise_rate: float  # the share of this volume's errors in NOISE


@inlined
def _clip(values: Lanes, most: int) -> Lanes:
    return smaller(larger(values, 0), most)


@inlined
def look(
    planes: np.ndarray,
    at: int,
    prior: Lanes,
    span: Range,
    model: linear.Linear,
    net: network.Network,
) -> tuple[Lanes, Lanes, Lanes]:
    """Fill in the network's inputs. Returns the linear prediction of the change and of the value,
    and the inputs' unit."""
    change, activity, bright = linear.predict(model, planes, at)
    change = smaller(larger(change, -LIMIT), LIMIT)
    guess = change + prior + span.origin
    unit = network.gather(net, planes, at, change, activity, bright, guess - span.background)
    return change, guess, unit


@inlined
def _forecast(
    tables: rans.Tables, guess: Lanes, unit: Lanes, span: Range, net: network.Network
) -> None:
    """Tell `tables` what to expect."""
    shift, width, odds = network.run(net)
    store(tables.quarters, 0, _clip((guess + shift * unit) * 4 + 2, 4 * span.most + 2))
    level = (octaves(unit) + width) * 4 + rans.UNIT_LEVEL
    store(tables.levels, 0, _clip(level, rans.LEVELS - 1))
    store(tables.odds, 0, _clip(odds * 3 + rans.EVEN_ODDS, rans.ODDS - 1))


@outer
def code_volume(
    tables: rans.Tables,
    words: np.ndarray,
    volume: Volume,
    fold: Fold,
    span: Range,
    model: linear.Linear,
    net: network.Network,
) -> None:
    values, planes, area, reading = volume.values, volume.planes, fold.area, tables.cursor[0]
    stride = fold.width - fold.skew
    for step in range(fold.steps):
        top = step // fold.skew + 1
        for row in range(top - fold.lanes, top, LANES):
            x = step - fold.skew * row  # both are those of lane 0
            first = max(-row, (x - fold.width) // fold.skew + 1 if x >= fold.width else 0)
            last = min(fold.rows - row, LANES)
            if first >= last:
                continue
            at, place = fold.margin + fold.lanes * step + row, row * fold.width + x
            context, differences = as_int(rans.ODDS), as_int(0)
            for j in range(len(GROUP_TAPS)):
                context += (positives(load(planes, at + volume.group_offsets[j])) > 0) << j
            store(tables.values, 0, spread(span.background))
            for i in range(first, first if reading else last):
                tables.values[np.uint64(i)] = value = values[np.uint64(place + i * stride)]
                differences |= value ^ span.background
            is_blank = rans.code_flag(tables, words, as_int(differences == 0), context)
            prior, change = load(planes, PRIOR * area + at), spread(0)
            if not is_blank:
                change, guess, unit = look(planes, at, prior, span, model, net)
                _forecast(tables, guess, unit, span, net)
                rans.code_group(tables, words, (1 << last) - (1 << first), span.background)
                for i in range(first, last if reading else first):
                    values[np.uint64(place + i * stride)] = tables.values[np.uint64(i)]
            found = load(tables.values, 0)
            live = smaller(abs(found - span.background), 1)
            found = (found - span.origin) * live - prior
            error = (found - change) * live
            store(planes, CHANGE * area + at, found)
            store(planes, ERROR * area + at, error)
            store(planes, LIVE * area + at, live)
            if volume.noise_rate:
                noise = load(planes, NOISE * area + at)
                store(planes, NOISE * area + at, noise + (abs(error) - noise) * volume.noise_rate)
