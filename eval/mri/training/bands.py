"""Fit the two networks that code tile coefficients to some scans. Needs the `torch` extra.

    python -m eval.mri.training.bands SCAN... --out weights.npz

The result takes the place of apps/mri/codec/bands/weights.npz, which is part of the archive format:
other weights make another format. Each round codes random pieces of the scans with the weights so
far, records what the networks saw, and trains on that.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numba
import numpy as np
import torch
from torch.nn import Linear, functional

from eval.mri.peers import stored_voxels
from mri.codec.arrays.source import Source, survey
from mri.codec.bands import forecast, trellised
from mri.codec.bands.contexts import BATCH as CODED
from mri.codec.bands.contexts import INPUTS, TRAITS
from mri.codec.bands.forecast import HIDDEN, ROW_GROUPS, ROW_LEANING, ROW_MEAN, ROW_STENCILS, ROWS
from mri.codec.bands.stencils import GATES, GROUP_OF, STENCILS, stencil_number
from mri.codec.entropy.rangecoder import LEVELS_PER_OCTAVE, UNIT_LEVEL
from mri.codec.entropy.stream import Stream
from mri.codec.parts.head import TRELLIS, Lossy
from mri.codec.parts.lossy import prepare
from mri.codec.parts.tiled import Tiles
from mri.codec.rate.sample import TILES, Sample, choose_tile
from mri.codec.transform.fitting import Fitter
from mri.codec.transform.lapped import tile_basis

STEPS = (600, 1200, 1800, 4000)  # of Adam, in each round
BATCH = 2048
ROWS_PER_PIECE = 12_000
EVERY = 8  # one coefficient in so many is recorded
PIECE_VOXELS = 1 << 20
PIECE_VOLUMES = 24
DECIBELS = (36, 40, 40, 45, 50)  # of the pieces of each scan in a round
INPUT_SCALE = torch.tensor([0.5] * 6 + [0.125] * 3 + [0.25] * (INPUTS - 9))

Weights = dict[str, np.ndarray]


def first_weights() -> Weights:
    """They predict nothing, but give each gate a direction and each coefficient a rough level."""
    sizer_hidden, sizer_output = np.zeros((HIDDEN, INPUTS + 2 + TRAITS)), np.zeros((1, HIDDEN + 1))
    sizer_hidden[:2, 6:9], sizer_hidden[1, -4:], sizer_output[0, :3] = 1 / 3, -4, (14, 4, -3.3)
    weigher_output = np.zeros((STENCILS, HIDDEN + 1))
    for band in ((-1, 0, 0), (0, -1, 0), (0, 0, -1), (-1, 1, 0), (-1, 0, 1), (0, -1, 1)):
        weigher_output[stencil_number(band, "..."), 0] = 0.2
    weigher_output[-1, 0] = 0.2
    return {
        "sizer_hidden": sizer_hidden,
        "sizer_output": sizer_output,
        "weigher_hidden": np.zeros((HIDDEN, INPUTS + TRAITS)),
        "weigher_output": weigher_output,
        "gates": np.zeros(GATES),
    }


class Networks(torch.nn.Module):
    """mri.codec.bands.forecast, with gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.weigher_hidden = Linear(INPUTS + TRAITS, HIDDEN, bias=False)
        self.weigher_output = Linear(HIDDEN, STENCILS)
        self.sizer_hidden = Linear(INPUTS + 2 + TRAITS, HIDDEN, bias=False)
        self.sizer_output = Linear(HIDDEN, 2)  # octaves of the mean index; a scale for the loss
        self.gates = torch.nn.Parameter(torch.full((GATES,), 2.0))
        self.weigher_output.weight.data *= 0.02
        self.weigher_output.bias.data[:] = torch.tensor(first_weights()["weigher_output"][:, 0] / 2)
        self.groups = torch.eye(GATES + 1)[GROUP_OF]

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        """Nats per coefficient."""
        inputs, traits = rows[:, :INPUTS] * INPUT_SCALE, rows[:, -TRAITS:]
        is_strong, wanted = rows[:, ROWS, None], rows[:, ROWS + 1]
        weights = self.weigher_output(self.weigher_hidden(torch.cat([inputs, traits], 1)).relu())
        totals = (weights * rows[:, ROW_STENCILS:ROW_GROUPS] * is_strong) @ self.groups
        leanings = rows[:, ROW_LEANING:ROW_MEAN] * self.gates
        closed = totals[:, 1:] / (1 + leanings.abs())
        mean = totals[:, 0] + (closed * leanings).sum(1)
        sizes = (torch.stack([mean.abs(), closed.abs().sum(1)], 1) + 1e-4).sqrt()
        hidden = self.sizer_hidden(torch.cat([inputs, sizes, traits], 1)).relu()
        octaves, log_scale = self.sizer_output(hidden).T
        # The mean learns from a logistic law over the quantiser's cell, which is smooth in it. The
        # level learns from a geometric law of the index, which is what the coder starts from.
        error, sharpness = (wanted - mean).abs(), torch.exp(-log_scale.clamp(-2.5, 6))
        cell = sum(functional.logsigmoid((1 + sign * error) * sharpness) for sign in (-1, 1))
        cell = cell + torch.log(-torch.expm1(-2 * sharpness))
        index, log_mean = (error.detach() / 2 + 0.33).floor(), octaves * math.log(2)
        geometric = functional.softplus(log_mean) + index * functional.softplus(-log_mean)
        return (geometric - cell).mean() / 2

    def weights(self) -> Weights:
        found = {"gates": self.gates.data.clone()}
        for name in ("weigher", "sizer"):
            hidden, output = getattr(self, f"{name}_hidden"), getattr(self, f"{name}_output")
            found[f"{name}_hidden"] = hidden.weight.data.clone()
            found[f"{name}_hidden"][:, :INPUTS] *= INPUT_SCALE
            found[f"{name}_output"] = torch.cat([output.bias.data[:, None], output.weight.data], 1)
        found["sizer_output"] = found["sizer_output"][:1] * LEVELS_PER_OCTAVE
        found["sizer_output"][0, 0] += UNIT_LEVEL
        return {name: value.numpy().astype(np.float16) for name, value in found.items()}


def pieces(path: Path, rng: np.random.Generator) -> Iterator[tuple[Lossy, np.ndarray, float]]:
    """Slabs of a scan, mirrored and turned, with tiles at or next to those that suit it."""
    source = Source(stored_voxels(path))
    found = survey(source, find_smallest=False)
    assert found is not None, f"{path} is constant"
    sample, (_, depth, *plane) = Sample(source, found.scale), source.shape
    for decibels in DECIBELS:
        step = 2 * found.scale.span * 10 ** (-decibels / 20)
        background = sample.background(step)
        z, y, _ = (TILES.index(n) for n in choose_tile(sample.volumes(background), step))
        z, y = (TILES[np.clip(k + rng.choice([-1, 0, 0, 1]), 0, len(TILES) - 1)] for k in (z, y))
        slices = min(depth, max(3 * z, PIECE_VOXELS // math.prod(plane)))
        start = rng.integers(depth - slices + 1)
        box = (slice(PIECE_VOLUMES), slice(start, start + slices))
        values = prepare(source.read(box), Lossy(found.scale, background))[1]
        values = values[:, :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
        values = values.swapaxes(2, 3) if rng.random() < 0.5 else values
        tiles = tuple(map(tile_basis, map(min, (z, y, y), values.shape[1:])))
        yield Lossy(found.scale, bases=tiles, style=TRELLIS), values.copy(), step


@cache
def from_python(kernel: Any) -> Callable[..., Any]:
    """A kernel that was compiled for other kernels alone."""
    return numba.njit(lambda *arguments: kernel(*arguments))


def record(paths: list[Path], weights: Weights, rng: np.random.Generator) -> torch.Tensor:
    """Rows of the forecaster's work array, whether it predicted, the coefficient and the traits.

    The codec's own loop over the bands runs in Python, so that each batch can be looked at.
    """
    seen: list[np.ndarray] = []
    code = from_python(trellised.code_cells)

    def code_cells(
        coding: trellised.Coding, band: int, colour: int, strong: bool, cells: Any, state: int
    ) -> int:
        state, tables = code(coding, band, colour, strong, cells, state), coding.tables
        rows = coding.model.work.reshape(ROWS, CODED).T[: len(cells) : EVERY]
        places = tables.band_places[band] + tables.places[cells[::EVERY]]
        wanted = coding.coefficients[places] * coding.scale
        traits = np.tile(tables.traits[band, colour], (len(rows), 1))
        seen.append(np.column_stack([rows, np.full(len(rows), strong), wanted, traits]))
        return state

    kept, fitter = [], Fitter("cpu")
    singles = {name: value.astype(np.float32) for name, value in weights.items()}
    with (
        mock.patch.multiple(
            trellised,
            code_bands=trellised.code_bands.py_func,
            open_band=from_python(trellised.open_band),
            code_cells=code_cells,
            close_band=from_python(trellised.close_band),
        ),
        mock.patch.object(forecast, "load_layers", lambda *_: singles),
    ):
        for path in paths:
            for lossy, values, step in pieces(path, rng):
                time = fitter.time_factor(values, step) if len(values) > 1 else None
                tiles = Tiles(lossy, values, time)
                tiles.write(Stream.writer(2 * values.size), step, tiles.outline.rank(step))
                rows = np.concatenate(seen)
                kept.append(rows[rng.permutation(len(rows))[:ROWS_PER_PIECE]])
                seen.clear()
    return torch.tensor(np.concatenate(kept))


def train(networks: Networks, rows: torch.Tensor, steps: int) -> float:
    optimiser = torch.optim.Adam(networks.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.012, steps, pct_start=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        networks(rows[torch.randint(len(rows), (BATCH,))]).backward()
        torch.nn.utils.clip_grad_norm_(networks.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        return float(networks(rows[::8]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    networks, weights, rng = Networks(), first_weights(), np.random.default_rng(0)
    for number, steps in enumerate(STEPS, 1):
        loss = train(networks, record(options.scans, weights, rng), steps)
        weights = networks.weights()
        print(f"round {number}: {loss:.4f} nats a coefficient", flush=True)
    np.savez(options.out, **weights)  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
