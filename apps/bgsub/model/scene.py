"""The one path that every frame takes: align, predict, lay out evidence, decide, filter, update."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from accel.devices import Device
from bgsub.model import align, evidence, on_fpga, tuning, upkeep
from bgsub.model.align import IDENTITY, Aligner
from bgsub.model.background import Background
from bgsub.model.cuts import CutWatch, is_another_scene
from bgsub.model.evidence import Comparison
from bgsub.model.network import Network, boxes_around
from bgsub.model.subspace import BLOCK, Subspace
from bgsub.settings import Settings

EVEN = 128  # the level of even odds in a plane of odds,
ODDS_LEVELS = 10  # and the levels for each unit of their logarithm
_MARGIN = np.ones((5, 5), np.uint8)  # around the foreground, in which nothing is learnt

Hints = Callable[["Scene", np.ndarray], np.ndarray | None]


def cover_of(odds: np.ndarray, sensitivity: float) -> np.ndarray:
    """How much of each pixel is foreground, out of 255. What is barely so must lie near more."""
    cover = cv2.LUT(odds, _cover_table(sensitivity))
    if cv2.countNonZero(cover):
        cover *= cv2.dilate(cover, np.ones((9, 9), np.uint8)) > tuning.SURE_COVER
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
        mask: Its foreground there.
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
        unaligned = None
        if moving and self._unaligned is not None:
            unaligned = align.warp(
                cv2.absdiff(sample[0], self._unaligned), align.inverse(self.view)
            )
        self._luma, self._unaligned = aligned[0], sample[0]

        if (hint := hints(self, sample[0]) if hints else None) is not None:
            hint = align.warp(hint, align.inverse(self.view))
        odds = self.decide(aligned, last, unaligned, hint)
        if other and hint is not None:  # the background tells nothing, so the hint alone must
            odds = np.maximum(odds, cv2.convertScaleAbs(hint, None, 4 * ODDS_LEVELS, EVEN))
        self._unlearnt += seconds
        due = (
            self._unlearnt >= tuning.UPDATE_SECONDS or self.updates < self._settings.initial_frames
        )
        if due if rate is None else rate > 0:
            self.update(self._unlearnt, rate)
            self._unlearnt = 0.0
        if self.view is IDENTITY:
            return odds
        return align.warp(odds, self.view) * align.covered(self.view, odds.shape)

    def rehearse(self, sample: np.ndarray, seen: np.ndarray, neighbour: np.ndarray) -> None:
        """Learn from a scouted sample, in the background's view, beside the next one's luma."""
        self._seen, self._hidden = seen, np.zeros_like(seen)
        background = self.background
        background.fill_in(sample, seen, self._hidden)
        # Nobody saw what differs arrive, so it is taken to have come at once.
        background.arrival = np.abs(sample[0] - background.expected[0])
        background.recent = neighbour.astype(np.float32)
        self.decide(sample, neighbour)
        self.update(0.0)
        background.recent = sample[0].astype(np.float32)

    def shows_in(self, sample: np.ndarray) -> bool:
        """Whether a frame is plainly of this scene."""
        return not self.recognise(sample)[2] and self.background.unlike < tuning.UNLIKE / 2

    def recognise(self, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        """A frame's view, the frame in the background's, and whether it is of another scene."""
        background, view, misfit, aligned = self.background, IDENTITY, 0.0, sample
        background.compare(sample, self._hidden)
        self._seen = None
        if self._guess is not IDENTITY or background.differing.mean() > tuning.STIRRED:
            view, misfit = self._aligner.find(sample[0], self._guess)
        if view is not IDENTITY:
            back = align.inverse(view)
            aligned, self._seen = align.warp(sample, back), align.covered(back, sample.shape)
            background.fill_in(aligned, self._seen, self._hidden)
        return view, aligned, is_another_scene(background, aligned, misfit)

    def decide(
        self,
        sample: np.ndarray,
        last_luma: np.ndarray,
        unaligned: np.ndarray | None = None,
        hint: np.ndarray | None = None,
    ) -> np.ndarray:
        """The median-filtered odds of foreground, for an aligned sample that has been compared."""
        background, luma = self.background, sample[0]
        odds, self._stale = np.zeros((2, *luma.shape), np.uint8)
        boxes, tiles = list[evidence.Box](), background.differing
        if tiles.any():
            boxes, tiles = boxes_around(tiles)
            rarity = evidence.rarities(luma)
        explained = self.subspace.explain(
            luma, background.expected[0], background.noise, self._hidden, tiles
        )
        self.frame = Comparison(sample, last_luma, explained, unaligned, hint)
        planes = (evidence.planes_of(self.frame, background, rarity, box) for box in boxes)
        for box, found in zip(boxes, on_fpga.odds_of(self._network, planes), strict=True):
            top, left, height, width = box
            part = np.s_[top : top + height, left : left + width]
            rows, columns = odds[part].shape
            foreground, wrong = found[:, :rows, :columns]
            levels = cv2.addWeighted(foreground, ODDS_LEVELS, wrong, 0, EVEN, dtype=cv2.CV_8U)
            odds[part], self._stale[part] = (
                cv2.medianBlur(levels, self._settings.median),
                wrong > 0.5,
            )
        self.mask = (odds > EVEN).view(np.uint8)
        self._hidden = cv2.dilate(self.mask, _MARGIN) if boxes else self.mask
        return odds

    def update(self, seconds: float, rate: float | None = None) -> None:
        """Learn from the frame that was last decided, which stands for so many `seconds`."""
        background, sample = self.background, self.frame.sample
        held = upkeep.time_objects(background, self.frame, self.mask, seconds, self._settings.hold)
        clear, stale = (
            cv2.dilate(held, _MARGIN).view(np.uint8) ^ 1,
            cv2.dilate(self._stale, _MARGIN[:3, :3]) & (held ^ 1),
        )
        if cv2.countNonZero(stale):
            stale &= background.is_off(sample)
        if self._seen is not None:
            clear &= self._seen
        if self.is_estranged and background.is_young:  # the camera has outrun the aligner
            stale.fill(1)
            self._aligner = Aligner(sample[0])
        residual = upkeep.learn(background, self.frame, clear, stale, rate, sudden=not seconds)
        self.subspace.learn(residual, background.expected[0])
        self.updates += 1
        if self.updates % BLOCK == 0 and not background.is_young:
            self._aligner = Aligner(background.expected[0].copy())
            background.adopt_light(1 / 3)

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
        self.background.turn(self.view, sample)
        self.background.compare(sample, self._hidden)
        self.subspace.forget()
        self._aligner = Aligner(sample[0])
        self.view = self._usual = IDENTITY
        self._seen = None
