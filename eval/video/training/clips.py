"""Clips to train on, at the model's size: generated ones, labelled ones, and variants of those."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from bgsub.model.evidence import LIMIT
from bgsub.model.grid import Grid
from bgsub.planes import Planes
from bgsub.sources import open_source
from data.scenes import KINDS, PLAIN_KINDS, Shot, film, film_over, random_kinds
from data.scenes.textures import noise
from eval.video.labels import IGNORED, SHADOW, footage_of, labels_of, read_label

# Bits of a plane of notes.
UNKNOWN = 1  # the pixel has no label
UNMOVED = 2  # it is of an object that has yet to move
PASSING = 4  # it is background that is changed only for now
UNEXPLAINED = 8  # no label says whether that is so

LONG = 200  # frames of a labelled clip
SIZES = ((320, 240), (320, 240), (384, 224), (448, 256), (208, 144), (160, 128))
_WINDY = {"boughs": 0.55, "sway": 0.3, "flicker": 0.15, "curtain": 0.12, "passers": 0.6}
_RARE = dict.fromkeys(("followed", "pan", "swarm", "occluder", "giant", "water", "crowd"), 0.0)
_NOBODY = dict.fromkeys(("passers", "crowd", "tiny", "giant", "occluder", "swarm"), 0.0)
_NOBODY |= dict.fromkeys(("stopper", "lingerer", "apparition", "followed"), 0.0)
_RESTLESS = {"plain": 0.4, "sway": 0.3, "flicker": 0.3, "pan": 0.2, "raw": 0.5, "dissolve": 0.06}
_BUSY = {
    "traffic": 1.0,
    "shadows": 0.7,
    "low sun": 0.6,
    "noise": 0.8,
    "faint": 0.6,
    "passers": 0.15,
}
FAMILIES = {
    "rich": KINDS,
    "plain": PLAIN_KINDS,
    "long": KINDS | _WINDY | _RARE,
    "empty": KINDS | _NOBODY | _RESTLESS | {"water": 0.1, "boughs": 0.1, "curtain": 0.15},
    "traffic": {kind: share / 2 for kind, share in KINDS.items()} | _RARE | _NOBODY | _BUSY,
}
ADDITIONS = {
    "passers",
    "tiny",
    "stopper",
    "leaver",
    "faint",
    "shadows",
    "low sun",
    "overcast",
    "glare",
}
LIGHTS = {"exposure", "sun", "cloud", "beam", "haze", "grey", "night", "bright", "noise"}


class Clip(NamedTuple):
    samples: np.ndarray  # (frames, 3, height, width)
    covers: np.ndarray  # (frames, height, width): how much is foreground, out of 255
    notes: np.ndarray
    fps: float
    lasting: bool  # whether it could be a moment of a long watch, as a followed subject could not
    hints: np.ndarray | None = None  # (frames, height, width): of learned features, or zeros


def marked(notes: np.ndarray) -> np.ndarray:
    """The indices of the frames that have labels."""
    return np.flatnonzero((notes[:, ::8, ::8] & UNKNOWN == 0).any(axis=(1, 2)))


def generated(seed: int, family: str, *, followed: bool = False) -> Clip:
    """A "rich" scene, a "plain" one, or a "long" one, in which a model has time to settle."""
    rng = np.random.default_rng([seed, 1])
    size, fps = SIZES[rng.integers(len(SIZES))], float(rng.choice([2, 5, 7, 10, 15, 25, 30]))
    size = SIZES[rng.choice([0, -1, -1, -1])] if family in ("plain", "empty") else size
    frames = int(rng.integers(20, 64))
    if family == "long" or (family == "empty" and rng.random() < 0.25):  # every frame is an update
        size, fps, frames = SIZES[rng.choice([-2, -1])], 5.0, frames + 45
    if family == "traffic":
        size, fps, frames = SIZES[rng.choice([-2, -1])], float(rng.choice([5, 10, 15])), frames + 30
    kinds = random_kinds(rng, FAMILIES[family]) | ({"followed"} if followed else set())
    grid, shots = Grid(size[::-1]), film(seed, kinds, size, fps, frames)
    samples, covers, notes = zip(*(_shrunk(grid, shot) for shot in shots), strict=True)
    return Clip(np.stack(samples), np.stack(covers), np.stack(notes), fps, "followed" not in kinds)


def with_mock_hints(clip: Clip, rng: Generator) -> Clip:
    """Hints as learned features give them: coarse, misplaced, and now and then plain wrong."""
    size = clip.covers.shape[2], clip.covers.shape[1]
    coarse, hints = (26, 20), []
    trust = np.clip(1 + rng.uniform(0, 1) * noise(rng, coarse, 8), 0, 1.2)
    lure = np.maximum(noise(rng, coarse, rng.uniform(2, 6)) - rng.uniform(0.8, 2.5), 0)
    for cover in clip.covers:
        found = np.sqrt(
            cv2.resize(cover * np.float32(1), coarse, interpolation=cv2.INTER_AREA) / 255
        )
        score = trust * cv2.GaussianBlur(found, (3, 3), 0.6) + lure + 0.1 * noise(rng, coarse, 1.5)
        hints.append(2 * cv2.resize(score / max(score.max(), 0.1), size) - 1)
    return clip._replace(hints=np.clip(hints, -LIMIT, LIMIT))


def _shrunk(grid: Grid, shot: Shot) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    notes = UNMOVED * shot.unmoved | PASSING * shot.passing
    notes = cv2.resize(notes, grid.shape[::-1], interpolation=cv2.INTER_NEAREST)
    return grid.shrink(Planes.from_image(shot.frame)), grid.shrink_plane(shot.cover), notes


def labelled(folder: Path) -> Clip:
    with closing(open_source(footage_of(folder))) as source:
        grid = Grid(source.converter.shape)
        samples = np.stack([grid.shrink(frame.planes) for frame in source.frames()])
    covers = np.zeros_like(samples[:, 0])
    notes = np.full_like(covers, UNKNOWN | UNEXPLAINED)
    for number, path in labels_of(folder).items():
        label = read_label(path)
        known = ~np.isin(label, IGNORED)
        inside, share = (
            grid.shrink_plane(p * np.float32(1)) for p in (known & (label > 127), known)
        )
        covers[number - 1] = 255 * inside / np.maximum(share, 0.01)
        shaded = grid.shrink_plane((label == SHADOW) * np.float32(1)) > 0
        notes[number - 1] = np.where(shaded, PASSING, UNEXPLAINED) | UNKNOWN * (share < 0.5)
    return Clip(samples, covers, notes, source.fps, len(samples) > LONG)


def variant(clip: Clip, rng: Generator, most_frames: int, donor: Clip | None = None) -> Clip:
    """A stretch of a clip at another pace, size and light, perhaps backwards or with additions,
    which may be the objects of a `donor`."""
    step = int(rng.integers(1, 1 + np.clip(len(clip.samples) // 25, 1, 6)))
    middle = int(rng.choice(marked(clip.notes)))
    indices = np.arange(middle % step, len(clip.samples), step)
    first = np.clip(
        middle // step - rng.integers(most_frames), 0, max(len(indices) - most_frames, 0)
    )
    indices = indices[first : first + most_frames][:: rng.choice([1, -1])]
    height, width = clip.covers.shape[1:]
    scale = min(rng.choice([1, 2 ** rng.uniform(-0.7, 0.5)]), (50_000 / (height * width)) ** 0.5)
    size = round(width * scale), round(height * scale)
    frames = [cv2.resize(_bgr(clip.samples[i]), size) for i in indices]
    covers = np.stack([cv2.resize(clip.covers[i], size) for i in indices])
    notes = np.stack(
        [cv2.resize(clip.notes[i], size, None, 0, 0, cv2.INTER_NEAREST) for i in indices]
    )

    if donor is not None:
        _paste(donor, frames, covers, rng)
    if rng.random() < 0.5:
        mix = np.eye(3)[rng.permutation(3)] * rng.uniform(0.7, 1.2)
        frames = [cv2.transform(frame, mix) for frame in frames]
    if not covers[:, ::4, ::4].mean() > 25 and rng.random() < 0.15:
        frames = [255 - frame for frame in frames]
    hints = None
    if clip.hints is not None:
        hints = np.stack([cv2.resize(clip.hints[i].astype(np.float32), size) for i in indices])
    allowed = (ADDITIONS if hints is None and rng.random() < 0.4 else set()) | (
        LIGHTS if rng.random() < 0.6 else set()
    )
    samples = np.empty((len(frames), 3, *size[::-1]), np.uint8)
    for index, shot in enumerate(
        film_over(int(rng.integers(2**32)), random_kinds(rng) & allowed, frames)
    ):
        samples[index] = cv2.cvtColor(shot.frame, cv2.COLOR_BGR2YCrCb).transpose(2, 0, 1)[[0, 2, 1]]
        covers[index] = np.maximum(covers[index], shot.cover)
        notes[index] |= UNMOVED * shot.unmoved
        notes[index][shot.passing > 0] = (
            notes[index][shot.passing > 0] & (UNKNOWN | UNMOVED) | PASSING
        )
    fps = clip.fps / step * 2 ** rng.uniform(-1.4, 0.5)
    return Clip(samples, covers, notes, fps, clip.lasting, hints)


def _paste(donor: Clip, frames: list[np.ndarray], covers: np.ndarray, rng: Generator) -> None:
    """Lay a clip's objects over the frames, moved, turned and lit otherwise."""
    labelled, step = marked(donor.notes), rng.integers(1, 5)
    if np.median(np.diff(labelled)) > 1:  # they would jump
        return
    places = rng.integers(len(labelled)) + step * np.arange(len(frames))
    places = np.abs(places % (2 * len(labelled) - 2) - len(labelled) + 1)  # to and fro
    size, own = np.array(covers.shape[:0:-1]), np.array(donor.covers.shape[:0:-1])
    scale = size[1] / own[1] * 2 ** rng.uniform(-1.5, 0.7)
    view = cv2.getRotationMatrix2D((0, 0), rng.normal(0, 12), scale) * (rng.choice([-1, 1]), 1, 1)
    view[:, 2] = rng.uniform(0.2, 0.8, 2) * size - view[:, :2] @ own / 2
    colours = 0.0 if (frames[0][..., 0] == frames[0][..., 2]).all() else rng.uniform(0.3, 1.2)
    mix = (colours * np.eye(3)[rng.permutation(3)] + (1 - colours) / 3) * 2 ** rng.uniform(-1, 0.4)
    for frame, cover, index in zip(frames, covers, labelled[places], strict=True):
        picture, alpha = (
            cv2.warpAffine(each, view, size.tolist())
            for each in (cv2.transform(_bgr(donor.samples[index]), mix), donor.covers[index])
        )
        share = alpha / np.float32(255)
        frame[:] = cv2.blendLinear(picture, frame, share, 1 - share)
        np.maximum(cover, alpha, out=cover)


def _bgr(sample: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.merge([sample[0], sample[2], sample[1]]), cv2.COLOR_YCrCb2BGR)
