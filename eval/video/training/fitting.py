"""Gradient descent on crops of examples."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from eval.video.training.pool import Crops
from eval.video.training.unet import UNet

# Number, and height and width in tiles. The network is run on boxes of every size.
CROPS = ((40, 3, 3), (16, 6, 6), (8, 8, 10), (24, 4, 5), (16, 5, 7), (8, 8, 10))
# Where the processor lacks bfloat16, it is many times slower than float32.
FLOAT = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
MOMENTUM = 0.95
DECAY = 0.02
CHANNELS = torch.tensor([3.0] * 4 + [1.0] * 4)[:, None, None]  # weights of foreground and staleness
DICE = 0.8
MISS = 0.5  # how much more a missed pixel costs than a false one
HOLD = 2.7  # the weight of an anchor's answers


class Anchor(NamedTuple):
    """An earlier network, and crops on which its answers are to be kept."""

    network: UNet
    crops: Crops

    def loss_of(self, network: UNet, count: int, down: int, across: int) -> Tensor:
        planes = self.crops(count // 3, down, across)[0]
        with torch.no_grad():
            wanted = _odds(self.network, planes).sigmoid()
        return HOLD * _entropy(_odds(network, planes), wanted, torch.ones(()))


def _odds(network: UNet, planes: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=FLOAT is torch.bfloat16):
        return network.maps(planes.to(FLOAT))["odds1"].float().contiguous()


def _entropy(odds: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(odds, wanted, weights * CHANNELS)


def loss_of(odds: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, and each crop's Dice loss, by which a small object counts as a large one.

    Both have the network's own layout, in which a pixel stands for a 2x2 square.
    """
    known, wanted = (targets >= 0).float(), targets.clamp(min=0) / 127
    found, real = odds[:, :4].sigmoid() * known[:, :4], wanted[:, :4]
    sizes = found.sum((1, 2, 3)) + real.sum((1, 2, 3))
    dice = (sizes - 2 * (found * real).sum((1, 2, 3))) / (sizes + 30)
    weights = torch.cat([known[:, :4] * (1 + MISS * real), known[:, 4:]], dim=1)
    return 2 * _entropy(odds, wanted, weights) + DICE * dice.mean()


def _orthogonal(step: Tensor) -> Tensor:
    """The step with all its singular values near 1, by Newton-Schulz rounds (Jordan's Muon)."""
    matrix = step.flatten(1).to(FLOAT)
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix.view(step.shape)


def fit(network: UNet, crops: Crops, rates: Iterable[float], anchor: Anchor | None) -> float:
    """Take a step at each of the rates. Returns the last steps' loss."""
    layout: dict[str, Any] = {"memory_format": torch.channels_last}
    network.to(**layout)
    hidden = [weight for weight in network.parameters() if weight.ndim > 1][:-1]
    others = [each for each in network.parameters() if all(each is not h for h in hidden)]
    velocities = [torch.zeros_like(weight) for weight in hidden]
    adam, losses = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True), []
    for rate, shape in zip(rates, cycle(CROPS)):
        planes, targets = crops(*shape)
        loss = loss_of(_odds(network, planes), functional.pixel_unshuffle(targets.contiguous(), 2))
        if anchor:
            loss = loss + anchor.loss_of(network, *shape)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        adam.param_groups[0]["lr"] = rate / 3
        adam.step()
        with torch.no_grad():
            for weight, velocity in zip(hidden, velocities, strict=True):
                assert weight.grad is not None
                velocity.lerp_(weight.grad, 1 - MOMENTUM)
                change = _orthogonal(weight.grad.lerp(velocity, MOMENTUM))
                weight.sub_(change.add(weight, alpha=DECAY), alpha=rate)
        losses.append(loss.item())
    return sum(losses[-500:]) / len(losses[-500:])
