"""Foreground by the features of a pretrained network, where pixels alone cannot tell.

The network describes the patches of every second frame, and only while the scene is unsettled and
the pixel model sees something. `accel.rhosvd` and `accel.IncrementalTucker` keep a subspace of the
background's features. A patch scores by its residual from that, by the network's attention and by
the pixels' change, and like patches are made to score alike. Optical flow carries the score to the
next frame, and the pixels draw the outline.
"""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

import accel
from _appkit.errors import InputError
from accel.devices import Device
from bgsub.model.blobs import touching
from bgsub.model.filters import as_mask, grow, middle, thin
from bgsub.model.scene import Scene
from bgsub.planes import Planes
from bgsub.settings import Settings

KEY_EVERY = 2  # frames
KEYS = 20  # key frames over which patches are compared
PATIENCE = 25  # frames for which the network runs on, after the pixel model last saw something
RANK = 16
UNATTENDED = 0.8  # share of the patches, least attended first, that may teach the subspace
RESIDUAL_WEIGHT = 1.5
RIDGE = 0.003
ROUNDS = 3  # in which the patches that stand out draw in those like them
CORE = 0.7  # score of a patch that stands out
BULK = 0.55  # gain in score inside a large object, whose parts differ

# Weights of the pixels' evidence, against a patch score of 1.
CHANGE_WEIGHT = 0.12
MASK_WEIGHT = 0.3
LEVEL_WEIGHT = 0.22
THRESHOLD = 0.81
CHANGED = 1.2  # times the typical change, and one level more, which a parked car does not reach


class _Key(NamedTuple):
    features: np.ndarray  # (patches, length), of unit length
    gram: np.ndarray
    hint: np.ndarray  # per patch: the logarithm of the network's attention times the change


class Learned:
    def __init__(self, settings: Settings, device: Device) -> None:
        try:
            from bgsub.model.network import Network
        except ImportError as error:
            raise InputError(
                f"learned features need {error.name}; in a clone, pip install '.[learned]'"
            ) from None
        self._network = Network(settings.weights, "cuda" if device.name == "cuda" else "cpu")
        self._settings, self._device = settings, device
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self._scene: Scene | None = None
        self._subspace: accel.IncrementalTucker | None = None
        self._keys: deque[_Key] = deque(maxlen=KEYS)
        self._idle = PATIENCE
        self._age = KEY_EVERY  # frames since the last key frame

    def refine(
        self, mask: np.ndarray, scene: Scene, planes: Planes, luma: np.ndarray
    ) -> np.ndarray:
        """A better mask than the pixel model's `mask`, or that one where it is to be trusted."""
        if scene is not self._scene:
            self._scene, self._subspace, self._idle = scene, None, PATIENCE
            self._keys.clear()
        self._idle = 0 if cv2.countNonZero(mask) else self._idle + 1
        self._age += 1
        if self._idle >= PATIENCE or not scene.is_unsettled():
            return mask
        change, levels = scene.change(), cv2.convertScaleAbs(luma)
        if self._age >= KEY_EVERY or not self._keys:
            score = self._score(_rgb(planes), change, mask)
            score = cv2.resize(score, mask.shape[::-1], interpolation=cv2.INTER_CUBIC)
            self._key_score, self._key_levels, self._age = score, levels, 0
        else:
            score = self._carried(levels)
        found = _outlined(score, levels, change, mask, self._settings)
        if scene.is_calm():
            found |= touching(mask, scene.sure())
        return found

    def _score(self, rgb: np.ndarray, change: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Per patch of a key frame: about 1 on the main object, and about 0 on the background."""
        features, attention = self._network.describe(rgb)
        features = features.reshape(attention.size, -1)
        features = features / np.linalg.norm(features, axis=1, keepdims=True)
        change, cover = (
            cv2.resize(
                plane.astype(np.float32), attention.shape[::-1], interpolation=cv2.INTER_AREA
            )
            for plane in (change, mask)
        )
        hint = np.log((attention / attention.mean() + 0.3) * (change + 1.5)).ravel()
        self._keys.append(_Key(features, features.T @ features, hint))
        # The pixel model's foreground counts as attended.
        interest = (attention + (cover > 0.05)).ravel()
        plain = np.argsort(interest)[: round(UNATTENDED * np.mean(cover <= 0.05) * cover.size)]
        score = _standing_out(
            self._keys, self._learn(features[plain if len(plain) > RANK else ...])
        )
        score = score.reshape(attention.shape) / max(score.max(), 1e-3)
        return score + BULK * cv2.GaussianBlur((score > 0.4).astype(np.float32), (0, 0), 5)

    def _learn(self, features: np.ndarray) -> accel.IncrementalTucker:
        if self._subspace is None:
            mean = features.mean(axis=0)
            centred = np.ascontiguousarray((features - mean).T)
            core, factors = accel.rhosvd(centred, ranks=(RANK, RANK), seed=0, device=self._device)
            per_patch = self._settings.forgetting ** (1 / len(features))
            self._subspace = accel.IncrementalTucker(core, factors, per_patch, mean=mean)
        else:
            self._subspace.update(features.T)
        return self._subspace

    def _carried(self, levels: np.ndarray) -> np.ndarray:
        """The last key frame's score, moved to where its pixels now are."""
        if min(levels.shape) < 48:  # too small for the flow's pyramid
            return self._key_score
        flow = self._flow.calc(levels, self._key_levels, None)  # type: ignore[call-overload]
        y, x = np.indices(levels.shape, np.float32)
        x, y = x + flow[..., 0], y + flow[..., 1]
        return cv2.remap(self._key_score, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _rgb(planes: Planes) -> np.ndarray:
    if planes.cb is None or planes.cr is None:
        return cv2.cvtColor(planes.luma, cv2.COLOR_GRAY2RGB)
    cr, cb = (cv2.resize(plane, planes.luma.shape[::-1]) for plane in (planes.cr, planes.cb))
    return cv2.cvtColor(cv2.merge([planes.luma, cr, cb]), cv2.COLOR_YCrCb2RGB)


def _standing_out(keys: deque[_Key], subspace: accel.IncrementalTucker) -> np.ndarray:
    """A score for each patch of the last key frame."""
    features = np.concatenate([key.features for key in keys])
    mean = features.mean(axis=0)
    scatter = sum(key.gram for key in keys) / len(features) - np.outer(mean, mean)
    precision = np.linalg.inv(scatter + RIDGE * np.eye(len(mean), dtype=np.float32))

    def scaled(values: np.ndarray) -> np.ndarray:
        values = values - middle(values)
        return values / (np.median(values.reshape(len(keys), -1).max(axis=1)) + 1e-6)

    def by_likeness(values: np.ndarray) -> np.ndarray:
        """What a ridge regression on the features keeps of `values`: like patches score alike."""
        return scaled(features @ (precision @ ((values - values.mean()) @ features)))

    centred = features - subspace.mean.astype(np.float32)
    explained = centred @ subspace.factors[0].astype(np.float32)
    residual = np.square(centred).sum(axis=1) - np.square(explained).sum(axis=1)
    hints = by_likeness(np.concatenate([key.hint for key in keys]))
    score = scaled(hints + RESIDUAL_WEIGHT * scaled(np.log(residual + 0.03)))
    for _ in range(ROUNDS):
        score = (score + by_likeness(np.clip(5 * (score - CORE) + 0.5, 0, 1))) / 2
    return score[-len(keys[-1].hint) :]


def _outlined(
    score: np.ndarray, levels: np.ndarray, change: np.ndarray, mask: np.ndarray, settings: Settings
) -> np.ndarray:
    """The objects of a blurry score, cut along what tells their pixels from those around."""
    unit = levels.size**0.5 / 130
    threshold = THRESHOLD / settings.sensitivity**0.25
    near = score > 0.7 * threshold
    if not near.any():
        return np.zeros_like(mask)
    sharp = np.log(cv2.GaussianBlur(change, (0, 0), 0.7 * unit) + 1.5)
    score = score + CHANGE_WEIGHT * (sharp - sharp[near].mean()) + MASK_WEIGHT * (mask - 0.3)
    seeds = inside = as_mask(score > threshold)
    for _ in range(3):
        around = grow(inside, max(1, round(4 * unit))) - inside
        odds = np.log(_shares(levels, inside) / _shares(levels, around))
        odds = cv2.GaussianBlur(cv2.LUT(levels, odds), (0, 0), 0.6 * unit)
        inside = as_mask(score + LEVEL_WEIGHT * odds > threshold)
    pooled = cv2.GaussianBlur(change, (0, 0), 2 * unit)
    seeds = seeds & (pooled > CHANGED * middle(pooled) + 1)
    return thin(grow(touching(cv2.medianBlur(inside, settings.median), seeds), 1), 1)


def _shares(levels: np.ndarray, where: np.ndarray) -> np.ndarray:
    """For each level, the share of these pixels that are near it."""
    counts = cv2.calcHist([levels], [0], where, [256], [0, 256]).reshape(1, 256)
    return 8 * cv2.GaussianBlur(counts, (37, 1), 6) / max(counts.sum(), 1) + 0.008
