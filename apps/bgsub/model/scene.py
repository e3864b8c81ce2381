"""The one path that every frame takes: align, predict, lay out evidence, decide, filter, update."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from accel.devices import Device
from bgsub.model import align, evidence, tuning, upkeep
from bgsub.model.align import IDENTITY, Aligner
from bgsub.model.background import Background
from bgsub.model.cuts import CutWatch, is_another_scene
from bgsub.model.evidence import EVEN, NO_HINT, ODDS_LEVELS, STILL, Comparison
from bgsub.model.network import Network, boxes_around, spread
from bgsub.model.storage import Arrays, take
from bgsub.model.subspace import BLOCK, Subspace
from bgsub.settings import Settings

_MARGIN = np.ones((5, 5), np.uint8)  # around the foreground, in which nothing is learnt

Hints = Callable[["Scene", np.ndarray], np.ndarray | None]


def cover_of(odds: np.ndarray, sensitivity: float) -> np.ndarray:
    """How much of each pixel is foreground, out of 255. What is barely so must lie near more."""
    cover = cv2.LUT(odds, _cover_table(sensitivity))
    left, top, width, height = cv2.boundingRect(cover)
    if (part := cover[top : top + height, left : left + width]).size:
        part *= cv2.dilate(part, np.ones((9, 9), np.uint8)) > tuning.SURE_COVER
    return cover


@cache
def _cover_table(sensitivity: float) -> np.ndarray:
    """No level of the odds is left near a half, which would enlarge to a speck."""
    odds = (np.arange(256) - EVEN - 0.5) / ODDS_LEVELS
    odds += tuning.SENSITIVITY_ODDS * (1 - 1 / sensitivity)
    cover = 127.5 + 127.5 * np.tanh(odds / 2 + np.sign(odds) / 3)
    cover[0] = 0  # where the network was not asked
    return np.where(cover < 16, 0, cover).round().astype(np.uint8)


class Scene:
    """One place's model.

    Attributes:
        view: Takes the background's pixels to the last frame's.
        frame: The last frame, in the background's view.
        odds: Of its foreground there, or `EVEN` if there was no last frame.
        mask: Where those are better than even.
        updates: How many frames have been learnt from.
        blurred_until: The count of those by which the mean has recovered from being warped.
        is_estranged: Whether the last frame seemed to be of another scene.
    """

    def __init__(
        self, background: Background, settings: Settings, device: Device, network: Network
    ) -> None:
        luma = background.expected[0]
        self.background, self.subspace = background, Subspace(luma.shape, settings, device)
        self.view = IDENTITY
        self.mask = np.zeros(luma.shape, np.uint8)
        self.odds = np.full_like(self.mask, EVEN)
        self.updates, self.blurred_until, self.is_estranged = 0, 0.0, False
        self._settings, self._network = settings, network
        self._aligner = Aligner(luma.copy())
        self._guess = IDENTITY  # at the next frame's view
        self._usual = IDENTITY  # the mean of the last few views
        self._cuts = CutWatch()
        self._hidden = self.mask  # the mask with its margin
        self._seen: np.ndarray | None = None  # of the background, if the last frame misses some
        self._luma: np.ndarray | None = None  # of the last frame, in the background's view,
        self._unaligned: np.ndarray | None = None  # and in its own
        self._unlearnt = 0.0  # seconds since the last update

    def apply(
        self,
        sample: np.ndarray,
        seconds: float,
        *,
        rate: float | None = None,
        hints: Hints | None = None,
    ) -> np.ndarray | None:
        """The plane of odds for a frame that came `seconds` after the last, or None at a cut.

        A `rate` makes the frame an update, in which the mean moves by that share; 0 freezes all.
        """
        view, aligned, other = self.recognise(sample)
        self.is_estranged = other
        last = aligned[0] if self._luma is None else self._luma
        if rate != 0:
            if self._cuts.is_cut(other, self.background.unlike, aligned[0], last, seconds):
                return None
            if self._cuts.in_doubt:
                return np.zeros_like(self.mask)
        moving = view is not IDENTITY or self.view is not IDENTITY or self._guess is not IDENTITY
        step, self.view, self._guess = view @ align.inverse(self.view), view, view
        if rate != 0 and self._has_turned():
            last = sample[0] if self._unaligned is None else align.warp(self._unaligned, step)
            aligned = sample
            self._turn(sample)
            self._guess = step  # a pan goes on
        if moving:
            self.blurred_until = self.updates + tuning.MEAN_MEMORY
        if self.updates < self.blurred_until:
            self.background.excuse_warp(aligned)
        unaligned = STILL
        if moving and self._unaligned is not None:
            unaligned = align.warp(
                cv2.absdiff(sample[0], self._unaligned), align.inverse(self.view)
            )
        self._luma, self._unaligned = aligned[0], sample[0]

        hint = hints(self, sample[0]) if hints else None
        hint = NO_HINT if hint is None else align.warp(hint, align.inverse(self.view))
        self.decide(aligned, last, unaligned, hint)
        odds = self.odds
        if other and hint.size:  # the background tells nothing, so the hint alone must
            odds = np.maximum(odds, cv2.convertScaleAbs(hint, None, 4 * ODDS_LEVELS, EVEN))
        self._unlearnt += seconds
        due = (
            self._unlearnt >= tuning.UPDATE_SECONDS or self.updates < self._settings.initial_frames
        )
        if due if rate is None else rate > 0:
            self._update(self._unlearnt, rate, tuning.STALE_RATE)
            self._unlearnt = 0.0
        if self.view is IDENTITY:
            return odds
        return align.warp(odds, self.view) * align.covered(self.view, sample.shape)

    def arrays(self) -> Arrays:
        last = {} if self._luma is None else {"last_luma": self._luma, "last_odds": self.odds}
        return self.background.arrays() | self.subspace.arrays() | last

    def restore(self, arrays: Arrays) -> None:
        """Take what was saved beside the background."""
        if self.subspace.restore(arrays):
            self.updates = self._settings.initial_frames
        if "last_luma" in arrays:
            self._luma, self.odds = (take(arrays, n, self.mask) for n in ("last_luma", "last_odds"))
            self.mask = (self.odds > EVEN).view(np.uint8)
            self._hidden = cv2.dilate(self.mask, _MARGIN)

    def rehearse(self, sample: np.ndarray, seen: np.ndarray, neighbour: np.ndarray) -> None:
        """Learn from a scouted sample, in the background's view, beside the next one's luma."""
        self._seen, self._hidden = seen, np.zeros_like(seen)
        background = self.background
        background.fill_in(sample, seen, self._hidden)
        # Nobody saw what differs arrive, so it is taken to have come at once.
        background.arrival[:] = np.abs(sample[0] - background.expected[0])
        background.recent[:] = neighbour
        self.decide(sample, neighbour)
        self._update(0.0, None, 1.0)
        background.recent[:] = sample[0]

    def shows_in(self, sample: np.ndarray) -> bool:
        """Whether a frame is plainly of this scene."""
        return not self.recognise(sample)[2] and self.background.unlike < tuning.UNLIKE / 2

    def recognise(self, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        """A frame's view, the frame in the background's, and whether it is of another scene."""
        background, view, misfit, aligned = self.background, IDENTITY, 0.0, sample
        self._seen, was_moving = None, self._guess is not IDENTITY
        if not was_moving:
            background.compare(sample, self._hidden)
        if was_moving or background.stirred > tuning.STIRRED:
            view, misfit = self._aligner.find(sample[0], self._guess)
        if view is not IDENTITY:
            back = align.inverse(view)
            aligned, self._seen = align.warp(sample, back), align.covered(back, sample.shape)
            background.fill_in(aligned, self._seen, self._hidden)
        elif was_moving:
            background.compare(sample, self._hidden)
        return view, aligned, is_another_scene(background, aligned, misfit)

    def decide(
        self,
        sample: np.ndarray,
        last_luma: np.ndarray,
        unaligned: np.ndarray = STILL,
        hint: np.ndarray = NO_HINT,
    ) -> None:
        """Find the median-filtered odds of an aligned sample that has been compared."""
        background, luma = self.background, sample[0]
        boxes, tiles = list[evidence.Box](), background.differing
        if background.stirred:
            boxes, tiles = boxes_around(tiles)
            rarity = evidence.rarities(luma)
        explained = self.subspace.explain(
            luma, background.expected[0], background.noise, self._hidden, tiles
        )
        self.frame = Comparison(sample, last_luma, self.odds, explained, unaligned, hint)
        planes = (evidence.planes_of(self.frame, background, rarity, box) for box in boxes)
        self.odds, self._staleness = answers = np.zeros((2, *luma.shape), np.uint8)
        for box, found in zip(boxes, self._network(planes), strict=True):
            top, left, height, width = box
            spread(found, top, left, answers)
            part = self.odds[top : top + height, left : left + width]
            part[:] = cv2.medianBlur(part, self._settings.median)
        self.mask = (self.odds > EVEN).view(np.uint8)
        self._hidden = cv2.dilate(self.mask, _MARGIN) if boxes else self.mask

    def _update(self, seconds: float, rate: float | None, stale_rate: float) -> None:
        """Learn from the frame that was last decided, which stands for so many `seconds`."""
        background, sample = self.background, self.frame.sample
        held = upkeep.time_objects(background, self.frame, self.mask, seconds, self._settings.hold)
        clear = cv2.dilate(held, _MARGIN).view(np.uint8) ^ 1
        stale = (cv2.dilate(self._staleness, _MARGIN[:3, :3]) > tuning.SURE_STALE) & clear
        if self._seen is not None:
            clear &= self._seen
        if self.is_estranged and background.is_young:  # the camera has outrun the aligner
            stale.fill(1)
            self._aligner = Aligner(sample[0])
        residual = upkeep.learn(background, self.frame, clear, stale, rate, stale_rate)
        self.subspace.learn(residual, background.expected[0])
        self.updates += 1
        if self.updates % BLOCK == 0 and not background.is_young:
            self._aligner = Aligner(background.expected[0].copy())
            background.adopt_light(tuning.LIGHT_ADOPTED)

    def _has_turned(self) -> bool:
        """Whether the camera has gone so far, or for so long, that the model must follow it."""
        if self.view is IDENTITY:
            self._usual = IDENTITY
            return False
        self._usual = self._usual + (self.view - self._usual) / BLOCK
        limits = (self._usual, tuning.DRIFT), (self.view, tuning.JOLT)
        return any(align.has_turned(view, self.mask.shape, limit) for view, limit in limits)

    def _turn(self, sample: np.ndarray) -> None:
        """Move the whole model to the view of `sample`."""
        self._hidden = align.warp(self._hidden, self.view, cv2.INTER_NEAREST)
        self.odds = align.warp(self.odds, self.view)
        self.background.turn(self.view, sample)
        self.background.compare(sample, self._hidden)
        self.subspace.forget()
        self._aligner = Aligner(sample[0])
        self.view = self._usual = IDENTITY
        self._seen = None
