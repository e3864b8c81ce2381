"""Fit the lossless coder's network to some scans. Needs the `torch` extra.

    python -m eval.mri.training.lossless SCAN... --out weights.npz

The result takes the place of apps/mri/codec/prediction/weights.npz, which is part of the archive
format: other weights make another format. The network's inputs do not depend on its weights, so
they are recorded once, from pieces of the scans that are changed as scanners and pipelines would.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from eval.mri.peers import stored_voxels
from mri.codec.arrays.lanes import LANES, load, octaves, store
from mri.codec.arrays.layers import WEIGHT_ONE
from mri.codec.arrays.source import Source
from mri.codec.entropy.rans import EVEN_ODDS, RansStream, student
from mri.codec.parts.keys import to_keys
from mri.codec.parts.lossless import split_keys
from mri.codec.prediction import coder, wavefront
from mri.codec.prediction.linear import Linear
from mri.codec.prediction.model import choose_model
from mri.codec.prediction.network import HIDDEN, INPUTS, ONE, TRAITS, Network
from mri.codec.prediction.planes import ERROR, LIVE, PLANES, PRIOR, Fold

CHANGES = ("none",) * 4 + ("coarse", "wide", "masked", "padded", "centred", "float", "smooth")
RARE_CHANGES = ("noise", "significant", "clipped", "sparse")  # each scan gets one
PIECE_VOXELS = 600_000
PIECE_VOLUMES = 24
GROUPS_PER_PIECE = 1200
BATCH = 2048


def changed(piece: np.ndarray, change: str, rng: np.random.Generator) -> np.ndarray:
    values = piece.astype(np.float32) - piece.min()
    blurred = ndimage.gaussian_filter(values.mean(0), (1, 3, 3))
    inside = blurred > np.quantile(blurred, rng.uniform(0.3, 0.7))
    if change == "coarse":
        values /= max(values.max() / rng.uniform(40, 300), 1.5)
    elif change == "wide":
        dither = rng.random(values.shape, np.float32) * (values > 0)
        values = (values + dither) * 2 ** rng.uniform(2, 8) + rng.choice([0, 2e4]) * (values > 0)
    elif change == "masked":
        values *= inside
    elif change == "padded":
        values = np.where(inside, values, -rng.uniform(100, 2000))
    elif change == "centred":
        values = (values - np.median(values[:, inside])) * inside
    elif change == "noise":
        values = rng.standard_normal(values.shape) * 2 ** rng.uniform(-2.3, 1) * (1 + inside)
    elif change == "significant":
        values = ndimage.gaussian_filter(
            rng.standard_normal(values.shape, np.float32), (0, 1, 2, 2)
        )
        return values * (np.abs(values) > values.std() * rng.uniform(0.5, 2))
    elif change == "clipped":
        values = values.clip(0, np.quantile(values[:, inside], rng.uniform(0.3, 0.9)))
    elif change == "sparse":
        values *= rng.random(values.shape) < 2 ** rng.uniform(-7, -2)
    elif change in ("float", "smooth"):
        values = ndimage.gaussian_filter(values, (0, *rng.uniform(0.3, 0.9, 3)))
        if change == "float":
            return values * inside
        values *= 2 ** rng.uniform(-1, 4)
    return piece if change == "none" else np.rint(values).astype(np.int32)


def pieces(path: Path, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The tops of slabs of a scan, mirrored, turned and changed."""
    source = Source(stored_voxels(path))
    volumes, depth, *plane = source.shape
    count = min(volumes, PIECE_VOLUMES)
    slices = min(depth, max(4, PIECE_VOXELS // math.prod(plane) // count))
    for change in (*CHANGES, rng.choice(RARE_CHANGES)):
        start = rng.integers(depth // 10, max(depth * 9 // 10 - slices, depth // 10) + 1)
        piece = source.read((slice(count), slice(start, start + slices)))
        piece = piece[:, :: rng.choice([-1, 1]), :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        piece = changed(piece.swapaxes(2, 3) if rng.random() < 0.5 else piece, change, rng)
        yield split_keys(to_keys(np.ascontiguousarray(piece)), piece.dtype.kind).tops


@numba.njit
def look_again(
    before: np.ndarray,
    after: np.ndarray,
    starts: np.ndarray,
    span: wavefront.Range,
    linear: Linear,
    net: Network,
) -> np.ndarray:
    """The network's inputs, in pairs, and their unit, at the groups that begin at `starts`.

    Cells are coded in order, so a group saw the planes as they are `after` the volume up to its
    start, and from there on as they were `before`, which is overwritten.
    """
    seen, done = np.zeros((len(starts), len(net.inputs) + LANES), np.float32), 0
    for row, at in zip(seen, starts):  # noqa: B905
        before[:, done:at], done = after[:, done:at], at
        prior = load(before[PRIOR], at)
        unit = wavefront.look(before.reshape(-1), at, prior, span, linear, net)[2]
        row[:-LANES] = net.inputs
        store(row, len(net.inputs), unit)
    return seen


def groups_of(fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    """The first cell of each group, in order, and for each cell whether it holds a voxel."""
    row, x = np.ogrid[: fold.rows, : fold.width]
    step = x + fold.skew * row
    cells, holds = fold.margin + fold.lanes * step + row, np.zeros(fold.area, bool)
    holds[cells] = True
    return np.unique(cells - (row - step // fold.skew - 1) % LANES), holds


def record(tops: np.ndarray) -> np.ndarray:
    """For a sample of voxels: traits, inputs, unit, the linear error, and whether it is live."""
    model, rows = choose_model(tops)
    fold, symbols, seen = model.fold, RansStream.writer(rows.size), []
    busy = max(int(np.sum(rows != model.span.background)), rows.size // 2)
    every = busy // (LANES * GROUPS_PER_PIECE) + 1 | 1
    starts, holds = groups_of(fold)
    groups = starts[:, None] + np.arange(LANES)
    for t, (volume, linear, net) in enumerate(coder.volumes(model, rows)):
        planes = volume.planes.reshape(PLANES, -1)
        before = planes.copy()
        wavefront.code_volume(symbols.tables, symbols.words, volume, fold, model.span, linear, net)
        cells = groups[planes[LIVE, groups].any(1)][::every]
        found = look_again(before, planes, cells[:, 0].copy(), model.span, linear, net)
        found = found.reshape(-1, INPUTS // 2 + 1, LANES).transpose(0, 2, 1)[holds[cells]]
        inputs, cells = found[:, :-1].copy().view(np.int16), cells[holds[cells]]
        traits = np.tile(coder.traits(model, t), (len(cells), 1))
        outcomes = found[:, -1], planes[ERROR, cells], planes[LIVE, cells]
        seen.append(np.column_stack([traits / ONE, inputs / ONE, *outcomes]).astype(np.float32))
    return np.concatenate(seen)


def nats(outputs: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """For each voxel, by the laws that the coder's contexts start from."""
    (shift, spread, odds), (unit, error, live, unit_octaves) = outputs.T, rows[:, -4:].T
    sharpness = torch.exp2(-(unit_octaves + spread).clamp(-3, 18))
    miss = (error - shift * unit).abs()
    cell = torch.maximum(torch.tensor(0.5), 0.01 / sharpness.detach())
    share = torch.sub(*(student((end - miss) * sharpness, torch.sqrt) for end in (cell, -cell)))
    flag = functional.softplus(odds * math.log(2) * (2 * live - 1))
    # A flag takes time, and none is coded below the least odds.
    delay = 0.004 * torch.sigmoid(odds + (EVEN_ODDS - 1) / 3)
    return flag + delay - live * torch.log(share.clamp(0) + 3e-5)


def train(recorded: np.ndarray, steps: int) -> dict[str, np.ndarray]:
    rows = torch.tensor(np.column_stack([recorded, octaves(recorded[:, -3].copy())]))
    inputs = rows[:, 1 : TRAITS + INPUTS]
    mean, deviation = inputs.mean(0), inputs.std(0) + 0.01
    inputs.sub_(mean).div_(deviation)
    first, last = torch.nn.Linear(len(mean), HIDDEN), torch.nn.Linear(HIDDEN, 3)
    last.weight.data *= 0.1
    last.bias.data[:] = torch.tensor([0, 0, -4])
    optimiser = torch.optim.Adam([*first.parameters(), *last.parameters()], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.015, steps, pct_start=0.1)
    rows = rows[torch.randperm(len(rows))]
    for start in torch.randint(len(rows) - BATCH, (steps,)).tolist():
        batch = rows[start : start + BATCH]
        optimiser.zero_grad()
        nats(last(first(batch[:, 1 : TRAITS + INPUTS]).relu()), batch).mean().backward()
        optimiser.step()
        schedule.step()
    scaled = first.weight.data / deviation
    return {
        "hidden": as_integers(first.bias.data - scaled @ mean, scaled.T),
        "output": as_integers(last.bias.data, last.weight.data.T),
    }


def as_integers(constants: torch.Tensor, weights: torch.Tensor) -> np.ndarray:
    """A layer as the codec keeps it: (1 or input, unit)."""
    layer = (torch.vstack([constants, weights]) * WEIGHT_ONE).round()
    assert layer.abs().max() < 1 << 15
    return layer.short().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=20_000)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    recorded = [record(tops) for path in options.scans for tops in pieces(path, rng)]
    np.savez(options.out, **train(np.concatenate(recorded), options.steps))  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
