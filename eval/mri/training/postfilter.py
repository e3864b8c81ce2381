"""Fit the hidden layers of the lossy coder's post-filter to some scans. Needs the `torch` extra.

    python -m eval.mri.training.postfilter SCAN... --out weights.npz

The result takes the place of apps/mri/codec/transform/weights.npz, which is part of the archive
format: other weights make another format. Each scan gets an output layer of its own, as each
volume does in an archive.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from eval.mri.training.bands import pieces
from eval.mri.training.lossless import as_integers
from mri.codec.entropy.stream import Stream
from mri.codec.parts.tiled import Tiles
from mri.codec.transform.postfilter import REACH, TAPS, UNITS

VOXELS_PER_PIECE = 20_000
BATCH = 1024
INPUT_SCALE = 2.5  # brings the inputs' deviation near 1
OWN_SHARE = 0.3  # how fast a scan's output layer leaves the common one


def record(path: Path, rng: np.random.Generator) -> np.ndarray:
    """For voxels where the filter's gate is open: the inputs, then the error, in steps."""
    rows = []
    for lossy, values, step in (*pieces(path, rng), *pieces(path, rng)):
        exact = values.mean(0, keepdims=True)
        tiles = Tiles(lossy, exact, None)
        found = tiles.write(Stream.writer(2 * exact.size), step, 1)[0] / step
        padded = np.pad(found, REACH, "edge")
        across, down = (
            np.abs(ndimage.correlate1d(found, [-1, 0, 0, 0, 1], axis, mode="nearest"))
            for axis in (2, 1)
        )
        places = rng.permutation(np.argwhere(across + down > 0.25))[:VOXELS_PER_PIECE]
        here = tuple(places.T)
        gaps = (
            padded[tuple(np.moveaxis(places[:, None] + TAPS + REACH, 2, 0))] - found[here][:, None]
        )
        errors = exact[0][here] / step - found[here]
        rows.append(np.column_stack([2 * gaps / (np.abs(gaps) + 2), errors]))
    return np.concatenate(rows).astype(np.float32)


def train(scans: list[np.ndarray], steps: int) -> dict[str, np.ndarray]:
    order = torch.randperm(sum(map(len, scans)))
    rows = torch.tensor(np.concatenate(scans))[order]
    numbers = torch.tensor(np.repeat(range(len(scans)), list(map(len, scans))))[order, None]
    first, second = torch.nn.Linear(len(TAPS), UNITS), torch.nn.Linear(UNITS, UNITS)
    common = torch.nn.Parameter(0.02 * torch.randn(UNITS, 1))
    own = torch.nn.Parameter(torch.zeros(UNITS, len(scans)))
    optimiser = torch.optim.Adam(
        [*first.parameters(), *second.parameters(), common, own], fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.008, steps, pct_start=0.1)
    for start in torch.randint(len(rows) - BATCH, (steps,)).tolist():
        batch, which = rows[start : start + BATCH], numbers[start : start + BATCH]
        units = second(first(batch[:, :-1] * INPUT_SCALE).relu()).relu()
        corrections = (units @ (common + OWN_SHARE * own)).gather(1, which)
        optimiser.zero_grad()
        (corrections - batch[:, -1:]).square().mean().backward()
        optimiser.step()
        schedule.step()
    # The second layer's units are made alike in size, so that one rounding suits all their weights.
    with torch.no_grad():
        units = second(first(rows[::16, :-1] * INPUT_SCALE).relu()).relu()
        sizes = 2 * units.square().mean(0).sqrt().clamp(0.25)
    return {
        "first": as_integers(first.bias.data, first.weight.data.T * INPUT_SCALE),
        "second": as_integers(second.bias.data / sizes, second.weight.data.T / sizes),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=30_000)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    scans = [record(path, np.random.default_rng(0)) for path in options.scans]
    np.savez(options.out, **train(scans, options.steps))  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
