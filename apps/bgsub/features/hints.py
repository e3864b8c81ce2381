"""A plane of evidence from the features of a pretrained network, where pixels alone cannot tell.

DINOv2 describes the patches of every second frame, and only while the background is new or lively.
`accel.rhosvd` and `accel.IncrementalTucker` keep a subspace of the background's features. A patch
scores by its residual from that, by DINOv2's attention and by the pixels' change, and like patches
are made to score alike. Optical flow carries the score to the next frame.
"""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

import accel
from _appkit.errors import InputError
from accel.devices import Device
from bgsub.model import align
from bgsub.model.evidence import LIMIT
from bgsub.model.scene import Scene
from bgsub.planes import Planes
from bgsub.settings import Settings

SETTLED_AGE = 50.0  # updates, after which a background that is not
LIVELY = 8.0  # this noisy, in levels, needs no learned features
KEY_FRAMES = 20  # over which patches are compared
FEATURE_RANK = 16
FEATURE_RIDGE = 0.003
UNATTENDED = 0.8  # share of the patches, least attended first, that may teach the subspace
RESIDUAL_WEIGHT = 1.5  # against attention and change
STANDS_OUT = 0.7  # score of a patch that draws in those like it


class _Key(NamedTuple):
    features: np.ndarray  # (patches, length), of unit length
    gram: np.ndarray
    interest: np.ndarray  # per patch: the logarithm of the attention times the change


class Learned:
    def __init__(self, settings: Settings, device: Device) -> None:
        try:
            from bgsub.features.dino import Dino
        except ImportError as error:
            raise InputError(
                f"learned features need {error.name}; in a clone, pip install '.[learned]'"
            ) from None
        self._dino = Dino(
            settings.weights, device.name if device.name.startswith("cuda") else "cpu"
        )
        self._settings, self._device = settings, device
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self._scene: Scene | None = None
        self._subspace: accel.IncrementalTucker | None = None
        self._keys: deque[_Key] = deque(maxlen=KEY_FRAMES)
        self._key: tuple[np.ndarray, np.ndarray] | None = None  # the last frame's luma and score

    def hint(self, planes: Planes, scene: Scene, luma: np.ndarray) -> np.ndarray | None:
        """For a frame that the scene has compared, with `luma` at the model's size: about 1 on
        what stands out and -1 elsewhere, in the frame's view. None where pixels tell enough."""
        if scene is not self._scene:
            self._scene, self._subspace = scene, None
            self._keys.clear()
        background, key, self._key = scene.background, self._key, None
        settled = background.age.mean() > SETTLED_AGE
        calm = np.median(background.noise[::4, ::4]) < LIVELY
        if (settled and calm) or not background.differing.any():
            return None
        if key is None or not self._keys:
            change = np.abs(luma - align.warp(background.expected[0], scene.view))
            score = self._score(
                _rgb(planes.full_range()), change, align.warp(scene.mask, scene.view)
            )
            score = cv2.resize(score, luma.shape[::-1], interpolation=cv2.INTER_CUBIC)
            self._key = luma, score
        else:
            score = self._carried(*key, luma)
        return np.clip(2 * score - 1, -LIMIT, LIMIT)

    def _score(self, rgb: np.ndarray, change: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Per patch: about 1 on the main object, and about 0 on the background."""
        features, attention = self._dino.describe(rgb)
        features = features.reshape(attention.size, -1)
        features = features / np.linalg.norm(features, axis=1, keepdims=True)
        change, cover = (
            cv2.resize(plane, attention.shape[::-1], interpolation=cv2.INTER_AREA)
            for plane in (change, mask.astype(np.float32))
        )
        interest = np.log((attention / attention.mean() + 0.3) * (change + 1.5)).ravel()
        self._keys.append(_Key(features, features.T @ features, interest))
        # The last frame's foreground counts as attended.
        order = np.argsort((attention + (cover > 0)).ravel())
        plain = order[: round(UNATTENDED * np.count_nonzero(cover == 0))]
        subspace = self._learn(features[plain if len(plain) > FEATURE_RANK else ...])
        score = _standing_out(self._keys, subspace)
        return score.reshape(attention.shape) / max(score.max(), 1e-3)

    def _learn(self, features: np.ndarray) -> accel.IncrementalTucker:
        if self._subspace is None:
            mean, ranks = features.mean(axis=0), (FEATURE_RANK,) * 2
            centred = np.ascontiguousarray((features - mean).T)
            core, factors = accel.rhosvd(centred, ranks=ranks, seed=0, device=self._device)
            per_patch = self._settings.forgetting ** (1 / len(features))
            self._subspace = accel.IncrementalTucker(core, factors, per_patch, mean=mean)
        else:
            self._subspace.update(features.T)
        return self._subspace

    def _carried(self, before: np.ndarray, score: np.ndarray, luma: np.ndarray) -> np.ndarray:
        """The last frame's score, moved to where its pixels now are."""
        if min(luma.shape) < 48:  # too small for the flow's pyramid
            return score
        flow = self._flow.calc(luma, before, None)  # type: ignore[call-overload]
        y, x = np.indices(luma.shape, np.float32)
        x, y = x + flow[..., 0], y + flow[..., 1]
        return cv2.remap(score, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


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
    precision = np.linalg.inv(scatter + FEATURE_RIDGE * np.eye(len(mean), dtype=np.float32))

    def scaled(values: np.ndarray) -> np.ndarray:
        values = values - np.median(values)
        return values / (np.median(values.reshape(len(keys), -1).max(axis=1)) + 1e-6)

    def by_likeness(values: np.ndarray) -> np.ndarray:
        """What a ridge regression on the features keeps of `values`: like patches score alike."""
        return scaled(features @ (precision @ ((values - values.mean()) @ features)))

    centred = features - subspace.mean.astype(np.float32)
    explained = centred @ subspace.factors[0].astype(np.float32)
    residual = np.square(centred).sum(axis=1) - np.square(explained).sum(axis=1)
    interest = by_likeness(np.concatenate([key.interest for key in keys]))
    score = scaled(interest + RESIDUAL_WEIGHT * scaled(np.log(residual + 0.03)))
    for _ in range(3):  # the patches that stand out draw in those like them
        score = (score + by_likeness(np.clip(5 * (score - STANDS_OUT) + 0.5, 0, 1))) / 2
    return score[-len(keys[-1].interest) :]
