"""Gradient descent on crops of examples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from bgsub.settings import TILE
from eval.video.training.examples import STEPS, UNLABELLED, Example
from eval.video.training.unet import UNet

# Height, width and number. The network is run on boxes of every size.
CROPS = ((48, 48, 48), (64, 96, 24), (96, 96, 16), (96, 96, 16), (128, 160, 8), (128, 160, 8))
MOMENTUM = 0.95

Pool = Sequence[Sequence[Example]]  # a group is drawn, and then an example of it


def batch(pools: Sequence[Pool], rng: Generator) -> tuple[Tensor, Tensor]:
    """Planes and targets, in equal shares from each pool."""
    height, width, count = CROPS[rng.integers(len(CROPS))]
    planes = np.zeros((count, height, width, pools[0][0][0].planes.shape[2]), np.int8)
    targets = np.full((count, height, width, 2), UNLABELLED, np.int8)
    for index, draws in enumerate(rng.random((count, 5))):
        pool = pools[index % len(pools)]
        group = pool[int(draws[0] * len(pool))]
        example = group[int(draws[1] * len(group))]
        y, x = example.spots[int(draws[2] * len(example.spots))].tolist()
        top = _start(y, height, example.planes.shape[0], draws[3])
        left = _start(x, width, example.planes.shape[1], draws[4])
        for source, target in ((example.planes, planes[index]), (example.targets, targets[index])):
            part = source[top : top + height, left : left + width]
            target[: len(part), : part.shape[1]] = part
    both = torch.from_numpy(planes), torch.from_numpy(targets)
    if rng.random() < 0.5:
        both = both[0].flip(2), both[1].flip(2)
    return both[0].permute(0, 3, 1, 2).bfloat16().mul_(1 / STEPS), both[1].permute(0, 3, 1, 2)


def _start(spot: int, length: int, whole: int, draw: float) -> int:
    """Where a crop begins, on a tile's edge, so that it holds the spot."""
    start = (spot // TILE - int(draw * (length // TILE))) * TILE
    return max(0, min(start, whole - length))


def loss_of(odds: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, and each crop's Dice loss, by which a small object counts as a large one."""
    known, wanted = (targets >= 0).float(), targets.clamp(min=0) / 127
    entropy = functional.binary_cross_entropy_with_logits(odds, wanted, known, reduction="none")
    found, real = odds[:, 0].sigmoid() * known[:, 0], wanted[:, 0]
    dice = ((found - real).square().sum((1, 2))) / (
        (found.square() + real.square()).sum((1, 2)) + 10
    )
    return 3 * entropy[:, 0].mean() + entropy[:, 1].mean() + dice.mean()


def _orthogonal(step: Tensor) -> Tensor:
    """The step with all its singular values near 1, by Newton-Schulz rounds (Jordan's Muon)."""
    matrix = step.flatten(1).bfloat16()
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix.view(step.shape)


def fit(network: UNet, pools: Sequence[Pool], steps: int, rate: float, rng: Generator) -> float:
    """Train at a rate that warms up and then falls to nothing. Returns the last steps' loss."""
    layout: dict[str, Any] = {"memory_format": torch.channels_last}
    network.to(**layout)
    hidden = [w for w in network.parameters() if w.ndim > 1 and w is not network.head.weight]
    others = [each for each in network.parameters() if all(each is not h for h in hidden)]
    adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True)
    velocities, losses = [torch.zeros_like(weight) for weight in hidden], []
    for step in range(steps):
        now = rate * min(1, (step + 1) / 50, 1.5 * (1 - step / steps))
        planes, targets = batch(pools, rng)
        with torch.autocast("cpu"):
            odds = network(planes)
        loss = loss_of(odds.float(), targets)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        adam.param_groups[0]["lr"] = now / 3
        adam.step()
        with torch.no_grad():
            for weight, velocity in zip(hidden, velocities, strict=True):
                assert weight.grad is not None
                velocity.lerp_(weight.grad, 1 - MOMENTUM)
                weight.mul_(1 - 0.02 * now).sub_(
                    _orthogonal(weight.grad.lerp(velocity, MOMENTUM)), alpha=now
                )
        losses.append(loss.item())
    return float(np.mean(losses[-300:]))
