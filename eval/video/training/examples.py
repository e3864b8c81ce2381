"""Examples to learn from: the planes that the real model lays out, while a network drives it.

So the network meets the backgrounds that its own mistakes lead to.
"""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

import accel
from bgsub.features.hints import Learned
from bgsub.model import align, evidence, scouting
from bgsub.model.background import Background
from bgsub.model.grid import as_image
from bgsub.model.network import Network, boxes_around
from bgsub.model.scene import Scene
from bgsub.model.tuning import STALE_RATE, SURE_CHANGE, TURNED_AGE
from bgsub.planes import Planes
from bgsub.settings import SCOUT_FRAMES, SCOUT_SECONDS, TILE, Settings
from bgsub.sources import open_source
from data.scenes.textures import between
from eval.video.labels import footage_of
from eval.video.training.clips import PASSING, UNEXPLAINED, UNKNOWN, UNMOVED, Clip, marked

HINTED_FRAMES = 40
UNLABELLED = 255
SPOTS = 12
REHEARSED = 0.07  # share of the scouted samples that become examples


class Example(NamedTuple):
    planes: np.ndarray  # (height, width, planes)
    targets: np.ndarray  # (height, width, 2): foreground and staleness out of 127, or UNLABELLED
    spots: np.ndarray  # (SPOTS, 2): rows and columns worth looking at
    boxes: list[evidence.Box]  # in which the model ran the network


def by_threshold(planes: np.ndarray) -> np.ndarray:
    """A network to begin with."""
    telling = planes[..., [evidence.PLANES.index(name) for name in ("residual", "tint")]]
    change = cv2.blur(np.abs(telling - np.float32(evidence.EVEN)).sum(axis=2), (2, 2))[1::2, 1::2]
    odds = np.zeros((*change.shape, 8), np.uint8)
    odds[..., :4] = cv2.convertScaleAbs(change, None, 0.5, 90)[..., None]
    return odds


class _Watched(Scene):
    """Keeps the planes of the whole frame, when asked to."""

    wanted = False
    truth: np.ndarray | None = None  # if given, a frame that it shows to be wrong is wanted too
    planes: np.ndarray | None = None

    def __init__(self, *arguments: Any, note: Callable[[Any], None], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._note = note

    def recall(self, cover: np.ndarray, luma: np.ndarray) -> None:
        """Make believe that the last frames showed this luma in the `cover`."""
        self.background.recent += cover * (luma - self.background.recent)
        if self._luma is not None:
            self._luma = (self._luma + cover * (luma - self._luma)).astype(np.uint8)

    def rehearse(self, *arguments: Any) -> None:
        self.wanted = True
        super().rehearse(*arguments)
        self._note(self)

    def decide(self, sample: np.ndarray, *others: Any) -> None:
        super().decide(sample, *others)
        if self.truth is not None:
            truth = align.warp(self.truth, align.inverse(self.view))
            self.wanted |= int(np.count_nonzero(_wrong(self.mask, truth))) > 5
        if self.wanted:
            height, width = (TILE * length for length in self.background.differing.shape)
            rarity = evidence.rarities(sample[0])
            self.planes = evidence.planes_of(
                self.frame, self.background, rarity, (0, 0, height, width)
            )
            offsets = as_image(self.frame.sample) - self.background.expected
            self.change = np.abs(offsets).sum(axis=0)
            self.offset = np.max([np.abs(cv2.blur(plane, (3, 3))) for plane in offsets], axis=0)
            self.seen = align.covered(align.inverse(self.view), sample.shape)


def _wrong(mask: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Where two masks differ, but for the truth's outline."""
    return (truth ^ mask) > cv2.morphologyEx(truth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))


def collect(
    clip: Clip, network: Network, settings: Settings, count: int, rng: Generator, mistakes: int = 0
) -> list[Example]:
    """Run a clip, scouted or not, and keep up to `count` of its labelled frames. Of those, so many
    are frames on which the network makes `mistakes`."""
    examples, labelled = list[Example](), marked(clip.notes)
    numbers = {clip.samples[index, 0, ::4].tobytes(): index for index in labelled}

    def rehearsed(scene: _Watched) -> None:
        index = numbers.get(scene.frame.sample[0, ::4].tobytes())  # unless the camera has moved
        if index is not None and len(examples) < 2 and rng.random() < REHEARSED:
            examples.append(_example(scene, clip.covers[index], clip.notes[index], True, rng))

    device = accel.open_device("cpu")
    begin = partial(_Watched, settings=settings, device=device, network=network, note=rehearsed)
    scouted = rng.random() < 0.6
    if scouted:
        scene = _scouted(clip, int(rng.choice([20, SCOUT_FRAMES])), begin)
    else:
        scene = begin(Background(as_image(clip.samples[0])))
    wanted = set(rng.permutation(labelled)[: max(count - mistakes - len(examples), 0)].tolist())
    ages = clip.lasting and rng.random() < 0.6  # most of a model's life is long after its start
    haunted = np.zeros(clip.covers.shape[1:], bool)
    ghost_at = rng.integers(len(clip.samples)) if mistakes else None
    for index in range(len(clip.samples) if mistakes else max(wanted, default=-1) + 1):
        scene.wanted, scene.planes = index in wanted, None
        looking = len(examples) + sum(i >= index for i in wanted) < count
        looking &= mistakes > 0 and (index == ghost_at or rng.random() < 12 / len(clip.samples))
        moved = clip.notes[index] & UNMOVED == 0
        scene.truth = ((clip.covers[index] > 127) & moved).view(np.uint8) if looking else None
        if ages and scene.updates == settings.initial_frames:
            scene.background.age[scene.background.age > 2 * TURNED_AGE] += between(rng, 60, 500)
        if index == ghost_at or ({index, index + 3} & wanted and rng.random() < 0.15):
            haunted |= _haunt(scene, clip, rng)
        hint = None if clip.hints is None else clip.hints[index]
        if scene.apply(clip.samples[index], 1 / clip.fps, hints=lambda *_, h=hint: h) is None:
            scene = begin(Background(as_image(clip.samples[index])))
        elif scene.planes is not None and scene.background.differing.any():
            notes = np.where(haunted, clip.notes[index] & (UNKNOWN | UNMOVED), clip.notes[index])
            examples.append(_example(scene, clip.covers[index], notes, scouted, rng))
    return examples


def _haunt(scene: _Watched, clip: Clip, rng: Generator) -> np.ndarray:
    """Put some frame's objects into the background, as if they had left just now or some updates
    ago. Real ghosts are too brief to learn from."""
    background = scene.background
    index, shift = rng.choice(marked(clip.notes)), rng.integers(0, clip.covers.shape[1:])
    shift *= rng.random() < 0.7
    cover = np.roll(clip.covers[index], shift, (0, 1)) / np.float32(255)
    cover *= cover.mean() < 0.3
    image = np.roll(as_image(clip.samples[index]), shift, (1, 2))
    gains, offsets = background.light.T[..., None, None]
    change = cover * ((image - offsets) / np.maximum(gains, 0.25) - background.mean)
    updates = int(rng.integers(-2, 3))
    left = (1 - STALE_RATE) ** max(updates, 0)
    background.mean += left * change
    if updates < 0:
        scene.recall(cover, image[0])
    else:
        background.arrival[:] = np.maximum(background.arrival, min(2 * left, 1) * np.abs(change[0]))
    return cover > 0.5


def with_hints(clip: Clip, folder: Path, network: Network) -> Clip:
    """The first frames of a labelled clip, with the hints of real learned features."""
    settings, device = Settings(), accel.open_device("cpu")
    begin = partial(Scene, settings=settings, device=device, network=network)
    scene, learned = _scouted(clip, SCOUT_FRAMES, begin), Learned(settings, device)
    samples, covers, notes = (planes[:HINTED_FRAMES] for planes in clip[:3])
    hints = np.zeros(covers.shape, np.float32)

    def noted(planes: Planes, kept: np.ndarray, scene: Scene, luma: np.ndarray) -> np.ndarray:
        if (hint := learned.hint(planes, scene, luma)) is not None:
            kept[:] = hint
        return kept

    with closing(open_source(footage_of(folder))) as source:
        for sample, kept, frame in zip(samples, hints, source.frames(), strict=False):
            if scene.apply(sample, 1 / clip.fps, hints=partial(noted, frame.planes, kept)) is None:
                scene = begin(Background(as_image(sample)))
    return Clip(samples, covers, notes, clip.fps, False, hints)


def _scouted(clip: Clip, count: int, begin: Callable[[Background], Scene]) -> Any:
    last = min(len(clip.samples) - 1, SCOUT_SECONDS * clip.fps)
    chosen = np.unique(np.linspace(0, last, count).astype(int))
    samples = list(clip.samples[chosen])
    return scouting.survey(list(chosen / clip.fps), samples, Settings.initial_frames, begin)


def _example(
    scene: _Watched, cover: np.ndarray, notes: np.ndarray, scouted: bool, rng: Generator
) -> Example:
    assert scene.planes is not None
    back = align.inverse(scene.view)
    cover = _widened(align.warp(cover, back))
    notes = align.warp(notes, back, cv2.INTER_NEAREST)
    differs = cv2.medianBlur((scene.change > SURE_CHANGE).view(np.uint8), 3) > 0
    # What has never moved cannot be told from the scene, unless scouting has seen behind it.
    unknown = (notes & UNKNOWN > 0) | (scene.seen == 0)
    unmoved = notes & UNMOVED > 0
    if unmoved.any() and not (scouted and differs[unmoved].mean() > 0.4):
        unknown |= unmoved
    if not scene.frame.unaligned.size:
        unknown |= _invisible(scene, cover)
    near = cv2.dilate(cover, np.ones((3, 3), np.uint8)) > 0
    is_off = differs & (scene.offset > 1.5 * scene.background.noise + 1)  # noise averages out
    stale = np.where(is_off & ~near & (notes & PASSING == 0), 127, 0)
    stale[(notes & UNEXPLAINED > 0) & ~near & differs] = UNLABELLED

    height, width = cover.shape
    targets = np.full((*scene.planes.shape[:2], 2), UNLABELLED, np.uint8)
    targets[:height, :width] = np.where(
        unknown[..., None], UNLABELLED, np.dstack([cover // 2, stale])
    )
    real = cover > 127
    telling = [each & ~unknown for each in (_wrong(scene.mask, real.view(np.uint8)), real, differs)]
    telling = [each for each in telling if each.any()] or [np.ones_like(real)]
    spots = [_spots(each, SPOTS // len(telling), rng) for each in telling]
    boxes = boxes_around(scene.background.differing)[0]
    return Example(scene.planes, targets, np.concatenate(spots), boxes)


def _invisible(scene: _Watched, cover: np.ndarray) -> np.ndarray:
    """The objects that are lost in the noise, which would only teach the network to guess."""
    count, labels = cv2.connectedComponents((cover > 0).view(np.uint8))
    shows = scene.change > np.minimum(2 * scene.background.noise + 3, SURE_CHANGE)
    hidden = np.bincount(labels.ravel(), shows.ravel() - 0.15, count) < 0
    hidden[0] = False
    return hidden[labels.view(np.int32)]


def _widened(cover: np.ndarray) -> np.ndarray:
    """The cover with its smallest objects grown until the median filter leaves some of them."""
    _, labels, boxes, _ = cv2.connectedComponentsWithStats((cover > 60).view(np.uint8))
    gains = np.interp(boxes[:, cv2.CC_STAT_AREA], [4, 12, 28], [3.5, 2.2, 1]).astype(np.float32)
    grown = cv2.GaussianBlur(cover * (gains * (gains > 1))[labels.view(np.int32)], (3, 3), 0)
    return np.maximum(cover, cv2.convertScaleAbs(grown))


def _spots(where: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Some of the squares of 8 pixels that hold any of a mask, so that small parts count too."""
    squares = np.maximum.reduceat(where, range(0, len(where), 8))
    places = np.argwhere(np.maximum.reduceat(squares, range(0, where.shape[1], 8), axis=1))
    return 8 * places[rng.integers(len(places), size=count)] + 4
