"""Gradient descent on crops of examples."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from eval.video.training.pool import Crops
from eval.video.training.unet import UNet

# Number, and height and width in tiles. The network is run on boxes of every size.
CROPS = ((48, 3, 3), (24, 4, 6), (16, 6, 6), (8, 8, 10), (8, 8, 10))
GPU_BATCHES = 8  # a GPU takes so many of those in each step
MOMENTUM = 0.95
DECAY = 0.02


def loss_of(odds: Tensor, targets: Tensor, *, bold: bool) -> Tensor:
    """Cross-entropy, and each crop's Dice loss, by which a small object counts as a large one.

    Its squared form keeps the odds true. The `bold` form also marks a doubtful object, where that
    raises the F that can be expected.
    """
    known, wanted = (targets >= 0).float(), targets.clamp(min=0)
    entropy = functional.binary_cross_entropy_with_logits(odds, wanted, known, reduction="none")
    found, real = odds[:, 0].sigmoid() * known[:, 0], wanted[:, 0]
    if bold:
        dice = 1.5 * (found + real - 2 * found * real).sum((1, 2))
        dice = dice / ((found + real).sum((1, 2)) + 30)
    else:
        dice = (found - real).square().sum((1, 2))
        dice = dice / ((found.square() + real.square()).sum((1, 2)) + 10)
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


def _recorded(step: Callable[[], None]) -> Callable[[], None]:
    """The step as a CUDA graph, since its small kernels take less time than their launches."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    return graph.replay


def fit(network: UNet, crops: Crops, steps: int, rate: float, *, bold: bool = False) -> float:
    """Train at a rate that warms up and then falls to nothing. Returns the last steps' loss."""
    layout: dict[str, Any] = {"memory_format": torch.channels_last}
    network.to(**layout)
    hidden = [weight for weight in network.parameters() if weight.ndim > 1][:-1]
    others = [each for each in network.parameters() if all(each is not h for h in hidden)]
    velocities = [torch.zeros_like(weight) for weight in hidden]
    device, on_gpu = hidden[0].device, hidden[0].is_cuda
    now, third, mean_loss = (torch.zeros((), device=device) for _ in range(3))
    adam = torch.optim.Adam(others, third, (0.9, 0.99), fused=True, capturable=on_gpu)

    def step(count: int, height: int, width: int) -> None:
        planes, targets = crops(count * (GPU_BATCHES if on_gpu else 1), height, width)
        with torch.autocast(device.type, torch.bfloat16, cache_enabled=False):
            odds = network(planes)
        loss = loss_of(odds.float(), targets, bold=bold)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        third.copy_(now / 3)
        adam.step()
        with torch.no_grad():
            for weight, velocity in zip(hidden, velocities, strict=True):
                assert weight.grad is not None
                velocity.lerp_(weight.grad, 1 - MOMENTUM)
                change = _orthogonal(weight.grad.lerp(velocity, MOMENTUM))
                weight.addcmul_(change.add(weight, alpha=DECAY), now, value=-1)
            mean_loss.lerp_(loss, max(0.005, 5 / (steps + 5)))

    kinds: list[Callable[[], None]] = [partial(step, *shape) for shape in CROPS]
    if on_gpu:
        torch.backends.cudnn.benchmark = True
        kinds = list(map(_recorded, kinds))
    for index in range(steps):
        now.fill_(rate * min(1, (index + 1) / 50, 1.5 * (1 - index / steps)))
        kinds[index % len(kinds)]()
    return float(mean_loss)
