"""DINOv2-small (Oquab et al., 2023; Apache-2.0), run for its patch features.

Only `features="learned"` imports this module, and with it torch.
"""

import logging
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.nn import functional

from _appkit.errors import InputError
from accel.cores import core_count

REPOSITORY = "facebook/dinov2-small"
FILE = "model.safetensors"
PATCH = 14  # pixels
WIDTH = 384
HEADS = 6
LAYERS = 12
PATCHES = 520  # in a frame, whatever its size
RGB_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
RGB_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)


class Dino:
    def __init__(self, weights: str | None, device: str) -> None:
        self._weights = _load(weights, device)
        self._device = device
        torch.set_num_threads(min(torch.get_num_threads(), core_count()))

    @torch.inference_mode()
    def describe(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Features (rows, columns, WIDTH) of a uint8 picture, and its attention (rows, columns)."""
        aspect = rgb.shape[1] / rgb.shape[0]
        rows = min(max(round((PATCHES / aspect) ** 0.5), 2), PATCHES // 2)
        columns = PATCHES // rows
        method = cv2.INTER_AREA if rgb.shape[0] > rows * PATCH else cv2.INTER_CUBIC
        rgb = cv2.resize(rgb, (columns * PATCH, rows * PATCH), interpolation=method)
        pixels = torch.from_numpy((rgb / np.float32(255) - RGB_MEAN) / RGB_SPREAD)
        tokens = self._embedded(pixels.to(self._device).permute(2, 0, 1)[None])
        for layer in range(LAYERS):
            tokens, attention = self._block(tokens, f"encoder.layer.{layer}")
        features = self._normed(tokens, "layernorm")[0, 1:].reshape(rows, columns, WIDTH)
        return features.cpu().numpy(), attention[1:].reshape(rows, columns).cpu().numpy()

    def _embedded(self, pixels: torch.Tensor) -> torch.Tensor:
        patches = functional.conv2d(
            pixels, *self._pair("embeddings.patch_embeddings.projection"), stride=PATCH
        )
        positions = self._weights["embeddings.position_embeddings"]
        side = round((positions.shape[1] - 1) ** 0.5)
        grid = positions[:, 1:].reshape(1, side, side, WIDTH).permute(0, 3, 1, 2)
        patches = patches + functional.interpolate(grid, patches.shape[2:], mode="bicubic")
        summary = self._weights["embeddings.cls_token"] + positions[:, :1]
        return torch.cat([summary, patches.flatten(2).mT], dim=1)

    def _block(self, tokens: torch.Tensor, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        """The tokens after one layer, and how much its summary token attends to each."""
        normed = self._normed(tokens, f"{name}.norm1")
        query, key, value = (
            self._linear(normed, f"{name}.attention.attention.{part}")
            .unflatten(2, (HEADS, -1))
            .transpose(1, 2)
            for part in ("query", "key", "value")
        )
        attention = (query[:, :, :1] @ key.mT * key.shape[-1] ** -0.5).softmax(-1).mean((0, 1, 2))
        mixed = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
        mixed = self._linear(mixed.flatten(2), f"{name}.attention.output.dense")
        tokens = tokens + mixed * self._weights[f"{name}.layer_scale1.lambda1"]
        hidden = self._linear(self._normed(tokens, f"{name}.norm2"), f"{name}.mlp.fc1")
        hidden = self._linear(functional.gelu(hidden), f"{name}.mlp.fc2")
        return tokens + hidden * self._weights[f"{name}.layer_scale2.lambda1"], attention

    def _pair(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _linear(self, tokens: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(tokens, *self._pair(name))

    def _normed(self, tokens: torch.Tensor, name: str) -> torch.Tensor:
        return functional.layer_norm(tokens, (WIDTH,), *self._pair(name), eps=1e-6)


@lru_cache(maxsize=1)
def _load(folder: str | None, device: str) -> dict[str, torch.Tensor]:
    remedy = f"put the {FILE} of {REPOSITORY} in a folder, and name that with --weights"
    path = Path(folder) / FILE if folder else _download(remedy)
    try:
        weights = load_file(path, device=device)
    except (OSError, SafetensorError):
        raise InputError(f"{path} is missing or damaged; {remedy}") from None
    last = weights.get(f"encoder.layer.{LAYERS - 1}.layer_scale2.lambda1")
    if last is None or last.shape != (WIDTH,) or "embeddings.register_tokens" in weights:
        raise InputError(f"{path} holds another network; {remedy}")
    return {name: tensor.float() for name, tensor in weights.items()}


def _download(remedy: str) -> Path:
    """From the hub's local cache if it is there, so that only the first run needs the network."""
    if isinstance(cached := try_to_load_from_cache(REPOSITORY, FILE), str):
        return Path(cached)
    hub_log = logging.getLogger("huggingface_hub")
    level = hub_log.level
    hub_log.setLevel(logging.ERROR)  # it would log every retry
    try:
        return Path(hf_hub_download(REPOSITORY, FILE))
    except Exception:  # the hub's errors have no common base
        raise InputError(f"cannot download {REPOSITORY}; go online, or {remedy}") from None
    finally:
        hub_log.setLevel(level)
