"""One scene's model, and the foreground that it leaves in each frame.

Every frame is subtracted, scored and segmented. One in a few is a *check*, which lets go of ghosts
and of what has rested for too long. Every second check is a *lesson*, which the model learns from.
The camera and the light are sought only for a lesson, or when a frame is unlike the last ones.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from accel.devices import Device
from bgsub.model import camera
from bgsub.model.background import Background
from bgsub.model.blobs import touching
from bgsub.model.cuts import CutWatch
from bgsub.model.filters import as_mask, grow, middle, smooth
from bgsub.model.former import Former
from bgsub.model.ghosts import MARGIN, find_ghosts
from bgsub.model.light import fit_light
from bgsub.model.residuals import coarseness_of, excuse_warp, powers_of
from bgsub.model.resting import Clocks, Flutter
from bgsub.model.scoring import FINE, FINEST
from bgsub.model.scouting import BRIEF, Survey
from bgsub.model.segmenter import Segmenter
from bgsub.model.storage import Arrays, take
from bgsub.model.subspace import Subspace
from bgsub.model.tracking import Tracker
from bgsub.settings import Settings

CHECK_FRAMES = 4  # resting objects are checked once in so many frames,
CHECK_SECONDS = 0.15  # or more often where frames are far apart
SUBSPACE_LESSONS = 2  # of the mean's, for each one that the subspace takes
SHARPENING_LESSONS = 10  # in which a warped mean regains its fine lines
LANDMARK_LESSONS = 8  # between renewals of the edges that the camera is tracked by
SURE = 3 * FINE  # a strength of 3, at which a blob cannot be noise
STILL_SECONDS = 0.2
COARSE_SECONDS = 1.0  # in which the allowance for a codec's blotches halves
HASTE = 0.3  # seconds; what has been still for less must be twice as plainly a ghost
FAMILIAR = 0.1  # the ghost test's margin, for what was the background before
SUSPECT = 0.5  # and for where an object stood at a cut, once it has been still for twice as long,
SUSPECT_SECONDS = 60.0  # and for so long after the cut
LIVELY = 10.0  # levels of noise at the median pixel, as on open water
OBJECT = 12.0  # levels; a patch that is this much lighter or darker is not just shaken


class _Comparison(NamedTuple):
    image: np.ndarray  # in the model's view
    excused: np.ndarray  # the same, less what a warp may have caused
    difference: np.ndarray  # of the image's luma from the mean
    residual: np.ndarray  # what the mean and the subspace leave of the excused luma
    unrest: float


class Scene:
    """The stages run in the model's view: register, relight, subtract, segment, learn.

    Attributes:
        history: Seconds for which the average pixel has been in view.
    """

    def __init__(self, background: Background, settings: Settings, device: Device) -> None:
        luma = background.expected[0]
        self.background = background
        self.history = 0.0
        self._foreseen = 0.0  # seconds yet to come that the history counts already
        self._settings, self._device = settings, device
        self._subspace = Subspace(luma.shape, settings, device)
        self._segmenter = Segmenter(background, settings.median)
        self._tracker = Tracker(luma)
        self._clocks = Clocks(luma)
        self._flutter = Flutter(luma.shape)
        self._former = Former(background.mean)
        self._cuts = CutWatch(background.expected)
        self._coarseness = 0.0
        self._clear = np.ones(luma.shape, np.uint8)  # far from the last frame's foreground
        self._unseen = np.zeros_like(self._clear)  # outside the last frame
        self._suspect = np.zeros_like(self._clear)  # where the first frame may show an object
        self._last_luma = luma
        self._strength = np.zeros_like(self._clear)
        self._checks = self._lessons = 0
        self._sharp_from = 0  # the lesson by which the mean has recovered from its last warp
        self._unchecked_frames = 0
        self._unchecked_seconds = 0.0

    @classmethod
    def from_survey(cls, survey: Survey, settings: Settings, device: Device) -> Scene:
        scene = cls(survey.background, settings, device)
        scene.history, scene._checks = survey.seconds, len(survey.residuals)
        scene._foreseen = survey.ahead
        scene._cuts = CutWatch()
        scene._sharp_from = SHARPENING_LESSONS if survey.warped else 0
        for residual in survey.residuals:
            scene._subspace.learn(residual, survey.background.mean[0])
        return scene

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: Settings, device: Device) -> Scene:
        scene = cls(Background.from_arrays(arrays), settings, device)
        scene.history = float(take(arrays, "history", np.zeros(())))
        scene._clocks.restore(arrays)
        scene._former.restore(arrays)
        if scene._subspace.restore(arrays):
            scene._checks = settings.initial_frames
        return scene

    def after_cut(self, image: np.ndarray) -> Scene:
        """The scene that begins with `image`. A switch to infrared leaves objects in place."""
        scene = Scene(Background.from_image(image), self._settings, self._device)
        if self._clear.mean() > 0.5:  # or else the mask was of the change itself
            scene._suspect = grow(self.in_frame(self._clear ^ 1), 3)
        return scene

    def arrays(self) -> Arrays:
        parts = self.background.arrays() | self._subspace.arrays() | self._clocks.arrays()
        return (
            parts | self._former.arrays(self.background.light) | {"history": np.array(self.history)}
        )

    def apply(self, image: np.ndarray, seconds: float) -> np.ndarray | None:
        """The mask of a frame that came `seconds` after the last, or None after a cut."""
        background = self.background
        due = self._tick(seconds)
        lesson = due and self._is_lesson_next()
        image, excused, difference, residual, unrest = self._compare(image, thorough=lesson)
        powers = powers_of(excused, background.expected, residual)
        self._coarseness = max(
            coarseness_of(powers, background.noise, self._clear),
            self._coarseness * 0.5 ** (seconds / COARSE_SECONDS),
        )
        sensitivity, match = self._settings.sensitivity, self._tracker.match
        scores = background.scorer.scores(powers, unrest, self._coarseness, sensitivity)
        if self._cuts.is_cut(image, background.expected[0], scores.differing, match, seconds):
            return None
        if self._cuts.in_doubt:
            return np.zeros_like(self._clear)

        if self._is_young():
            motion, coarse = cv2.absdiff(image[0], self._last_luma), self._coarseness > FINEST
            mask = self._segmenter.young(difference, scores, image[0], motion, coarse=coarse)
        else:
            mask = self._segmenter.mature(difference, scores)
        self._clear, self._last_luma, self._strength = grow(mask, 2) ^ 1, image[0], scores.strength
        if due:
            self._flutter.look(residual, scores.score)
            still = self._let_go(image, mask)
            if lesson:
                self._learn(image, powers, touching(mask, as_mask(scores.strength > SURE)) | still)
        return self.in_frame(mask) if cv2.countNonZero(mask) else mask

    def change(self) -> np.ndarray:
        """How far each pixel of the last frame is from the background, in levels of luma."""
        return self.in_frame(cv2.absdiff(self._last_luma, self.background.expected[0]))

    def sure(self) -> np.ndarray:
        """The mask of the last frame's pixels that cannot be noise."""
        return as_mask(self.in_frame(self._strength) > SURE)

    def is_unsettled(self) -> bool:
        """Whether the background is too new or too lively for its pixels to tell much."""
        return self._is_young() or middle(self.background.noise[0, ::4, ::4]) > LIVELY**2

    def is_calm(self) -> bool:
        """Whether the background, though new, is still."""
        return self._is_young() and not self._segmenter.is_restless()

    def in_frame(self, plane: np.ndarray) -> np.ndarray:
        """A plane of the model, as the last frame shows it."""
        return camera.warp(plane, self._tracker.view) if self._tracker.has_moved else plane

    def _is_young(self) -> bool:
        return self.history < BRIEF

    def _is_warped(self) -> bool:
        """Whether a warp has blurred the frame, or lately the mean."""
        return self._tracker.has_moved or self._lessons < self._sharp_from

    def _is_lesson_next(self) -> bool:
        """Whether the next check will teach the model. After the start, every second one does."""
        starting = self._is_young() or self._checks < self._settings.initial_frames
        return starting or self._checks % 2 == 1

    def _tick(self, seconds: float) -> bool:
        """Let time pass, and say whether a check is due."""
        self.history += max(0.0, seconds - self._foreseen)
        self._foreseen = max(0.0, self._foreseen - seconds)
        self._unchecked_frames += 1
        self._unchecked_seconds += seconds
        return (
            self._unchecked_frames >= CHECK_FRAMES
            or self._unchecked_seconds >= CHECK_SECONDS
            or self._checks < self._settings.initial_frames
        )

    def _compare(self, image: np.ndarray, *, thorough: bool) -> _Comparison:
        background = self.background
        if not thorough and not self._is_warped():
            # Most frames show that neither the camera nor the light has changed.
            as_it_is = self._subtract(image)
            if as_it_is.unrest <= 1 and abs(cv2.mean(as_it_is.difference, self._clear)[0]) < 1:
                return as_it_is

        image = self._register(image)
        hidden = (self._clear ^ 1) | self._unseen
        light = fit_light(background.mean, image, background.light, hidden)
        background.follow(light, image, hidden)
        if self._tracker.has_moved:
            for expected, plane in zip(background.expected, image, strict=True):
                cv2.copyTo(expected, self._unseen, plane)
        return self._subtract(image, wary=True)

    def _register(self, image: np.ndarray) -> np.ndarray:
        """The frame in the model's view, after turning the model if it is time to."""
        tracker = self._tracker
        view = tracker.search(image[0])
        # Waves can pass for a moving camera, but not if the subspace explains them as well.
        if tracker.is_dubious(view) and self._subtract(image).unrest <= 1:
            view = camera.IDENTITY
        if (turn := tracker.follow(view, self.history, young=self._is_young())) is not None:
            self._turn(turn, image)
        if not tracker.has_moved:
            self._unseen.fill(0)
            return image
        back = camera.inverse(tracker.view)
        self._unseen = camera.entering(back, image.shape)
        return camera.warp_image(image, back)

    def _subtract(self, image: np.ndarray, *, wary: bool = False) -> _Comparison:
        """If `wary`, a warp's blur is excused, and what may be a new object is not unrest."""
        excused, expected = image, self.background.expected[0]
        residual = difference = image[0] - expected
        if wary and self._is_warped():
            excused = excuse_warp(image, self.background.expected)
            residual = excused[0] - expected
        residual = self._subspace.remove_from(residual, self._clear)
        clear = self._clear & (np.abs(smooth(residual, 3)) < OBJECT) if wary else self._clear
        unrest = self.background.scorer.unrest(residual, clear)
        return _Comparison(image, excused, difference, residual, unrest)

    def _let_go(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Absorb ghosts and what has rested for too long. Returns the mask of all that is still."""
        background, clocks = self.background, self._clocks
        clocks.advance(image[0], mask, self._unchecked_seconds)
        self._unchecked_frames, self._unchecked_seconds = 0, 0.0
        self._checks += 1
        # Ghosts are likeliest in a new background, so there they are looked for at once.
        still = as_mask(clocks.rested > (STILL_SECONDS if self.history > BRIEF else 0))
        if cv2.countNonZero(still):
            margins = MARGIN * (1 + HASTE / (clocks.rested + STILL_SECONDS))
            margins[self._former.seen_in(image, background.light, still).view(bool)] = FAMILIAR
            gone = find_ghosts(image, background.expected, mask, still, margins, lighting=True)
            gone |= self._ghosts_of_the_cut(image, mask)
            gone |= as_mask(clocks.rested > self._settings.hold + 2 * CHECK_SECONDS)
            if cv2.countNonZero(gone):
                gone = grow(gone, 2) & (still | (mask ^ 1))
                self._former.keep(background.mean, gone, self.history)
                background.absorb(image, gone)
        return still

    def _ghosts_of_the_cut(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """What the objects in view at a cut have uncovered, even if they still touch it."""
        if self.history > SUSPECT_SECONDS or not cv2.countNonZero(self._suspect):
            return np.zeros_like(mask)
        still = self._suspect & (self._clocks.rested > 2 * STILL_SECONDS)
        margins = np.full(mask.shape, SUSPECT, np.float32)
        return find_ghosts(image, self.background.expected, mask, still, margins, lighting=False)

    def _learn(self, image: np.ndarray, powers: np.ndarray, sure: np.ndarray) -> None:
        background, tracker = self.background, self._tracker
        self._lessons += 1
        # What never rests and never leaves, such as a screen, is background in the end.
        endless = as_mask(self._clocks.covered > 2 * self._settings.hold + 10)
        endless |= self._flutter.mask()
        unsure = ((grow(sure, 3) | self._unseen) ^ 1) | endless
        lesson = background.learn(image, powers, self._clear | endless, unsure)
        if self._checks <= self._settings.initial_frames or self._lessons % SUBSPACE_LESSONS == 0:
            self._subspace.learn(lesson, background.mean[0])
        slipping = tracker.has_moved and tracker.match < 1
        if slipping or self._lessons % LANDMARK_LESSONS == 0:
            tracker.renew(background.expected[0])

    def _turn(self, view: np.ndarray, image: np.ndarray) -> None:
        """Move the whole model by `view`, to that of `image`."""
        fresh = camera.entering(view, image.shape)
        self.background.turn(view, image, fresh)
        self._clocks.turn(view)
        self._flutter = Flutter(fresh.shape)
        self._former = Former(self.background.mean)
        self._subspace.forget()
        self._sharp_from = self._lessons + SHARPENING_LESSONS
        self.history *= 1 - cv2.countNonZero(fresh) / fresh.size
        self._clear = camera.warp(self._clear, view)
        self._suspect = camera.warp(self._suspect, view, 0)
        self._last_luma = camera.warp(self._last_luma, view)
        self._tracker.renew(self.background.expected[0])
