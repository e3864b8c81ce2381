"""Whether a track is a real thing, and if not, what it is.

Real things stay, and move by a few of their own sizes a second; or they are opaque, in focus, and
keep a course. What is near the lens is fast, blurred, and lit, so that it only adds light.
A track that has once been found real stays so.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from bgsub.sources.timing import LAPSE_SECONDS
from bgsub.tracking.blobs import Blob
from bgsub.tracking.linking import Box, Sighting, Track

REAL = ""
FLICKER, STREAK, SNOW = "flicker", "insect or drop", "rain or snow"
CLOCK, LIGHT, STILL = "clock", "light", "still"

MEMORY_FRAMES = 12  # over which a track's looks are averaged
STEADY_SPEED = 9.0  # sizes a second
STEADY_SECONDS = 0.4  # at no more than that, for something that moves
RESTING_SECONDS = 1.0  # for something that does not
STRIDES = 10  # more than a clock or a speck takes as it jumps from place to place
ERRATIC = 0.45  # the share of a step that was not foreseen
FALLING_SPEED = 2.0  # lengths a second
SHOWER_FLAKES, SHOWER_SECONDS = 5.0, 3.0  # so many in about so long are weather
SPECK, SMALL, LARGE = 0.007, 0.015, 0.03  # sizes, as shares of the frame's diagonal
# Bounds on the measures of looks.py:
LIT, SEE_THROUGH, LETTERED = 0.8, 0.5, 5.5
FORMLESS, BLURRED, SHARP = 0.3, 0.5, 0.85
UNSEEN, FAINT, BOLD, GLARING = 8.0, 12.0, 45.0, 60.0
LEAST_SIZE, LEAST_TRAVEL = 3.0, 8.0  # pixels that mean something
LEAST_DIAGONAL = 400.0  # pixels; in smaller frames, sizes are judged as in these
COMPACT = 0.2  # the area over the square of the box's longer side


@dataclass(slots=True)
class Evidence:
    """What is known of a track that has not yet been found real."""

    origin: Box
    verdict: str = FLICKER
    frames: int = 0
    steady_frames: int = 0
    steady_seconds: float = 0.0
    across: float = 0.0  # pixels from its origin
    down: float = 0.0
    farthest: float = 0.0
    strides: int = 0  # times that it has got farther
    is_flake: bool = False
    # Running means:
    contrast: float = 0.0
    brighter: float = 0.0
    sharpness: float = 0.0
    clearness: float = 0.0
    lettering: float = 0.0
    compactness: float = 0.0
    step: float = 0.0
    surprise: float = 0.0

    @property
    def travel(self) -> float:
        return math.hypot(self.across, self.down)

    @property
    def is_lit(self) -> bool:
        return self.brighter > LIT

    @property
    def is_crisp(self) -> bool:
        return self.compactness >= COMPACT and self.contrast >= FAINT and self.sharpness >= SHARP


@dataclass(slots=True)
class Judge:
    diagonal: float
    flakes: float = 0.0  # bright specks that have lately fallen or flown by

    def pass_time(self, elapsed: float) -> None:
        self.flakes *= math.exp(-elapsed / SHOWER_SECONDS)

    def weigh(self, known: Evidence, sighting: Sighting, period: float) -> None:
        """Add a sighting to the evidence, and bring its verdict up to date."""
        if sighting.blob is not None:
            _note(known, sighting, sighting.blob, period)
            known.verdict = self._verdict(known, sighting.track, sighting.blob, period)

    def _verdict(self, known: Evidence, track: Track, blob: Blob, period: float) -> str:
        size, age = track.size, track.last - track.first
        is_erratic = known.step > 0.1 * size + 1 and known.surprise > ERRATIC * known.step
        if known.lettering >= LETTERED and (known.strides < STRIDES or is_erratic):
            return CLOCK
        if known.clearness > SEE_THROUGH or known.sharpness < FORMLESS:
            return LIGHT if 2 * known.steady_frames >= known.frames - 1 else STREAK
        if known.contrast < UNSEEN and known.strides < max(STRIDES, known.frames / 3):
            return LIGHT  # what keeps going may differ in colour alone

        share = size / max(self.diagonal, LEAST_DIAGONAL)
        falls = known.down > 0.3 * abs(known.across)
        is_quick = known.travel > FALLING_SPEED * max(blob.width, blob.height) * age
        if known.is_lit and known.frames >= 3 and share < LARGE and falls and is_quick:
            self.flakes += not known.is_flake
            known.is_flake = True
            if self.flakes > SHOWER_FLAKES:
                return SNOW

        is_steady = (
            known.steady_seconds >= max(STEADY_SECONDS, age / 2)
            and known.steady_frames >= (5 if known.is_lit else 3)
            and not (is_erratic and known.is_lit and known.sharpness < SHARP)
        )
        progresses = known.strides >= min(STRIDES, known.frames / 2)
        if is_steady and progresses and known.travel >= max(LEAST_TRAVEL, size / 2):
            return REAL
        if is_steady and known.steady_seconds >= RESTING_SECONDS:
            is_glow = known.is_lit and known.sharpness < BLURRED
            is_plain = share >= SMALL and known.contrast >= 2 * FAINT
            is_plain |= share >= LARGE and known.is_crisp
            return REAL if is_plain and not is_glow and not is_erratic else STILL
        return _by_looks(known, size, share, period >= LAPSE_SECONDS, is_erratic)


def _by_looks(known: Evidence, size: float, share: float, is_lapse: bool, is_erratic: bool) -> str:
    """The verdict on a track that is too brief or too fast to be judged by staying."""
    if is_lapse and share >= SPECK and (known.is_crisp or not known.is_lit):
        return REAL
    is_bold = known.is_crisp and known.contrast >= (GLARING if known.is_lit else BOLD)
    if known.is_lit and not (is_bold and share >= SPECK):
        return STREAK if known.frames > 1 or share >= SPECK else FLICKER
    if is_bold and share >= LARGE and not is_erratic:
        return REAL
    if known.frames < (3 if share >= SMALL else 4) or known.travel < 2 * size or size < LEAST_SIZE:
        return FLICKER
    return STREAK if is_erratic or known.sharpness < BLURRED else REAL


def _note(known: Evidence, sighting: Sighting, blob: Blob, period: float) -> None:
    known.frames += 1
    left, top, right, bottom = sighting.track.box
    known.across = _travel(known.origin[::2], left, right)
    known.down = _travel(known.origin[1::2], top, bottom)
    if known.travel >= known.farthest + 1:
        known.farthest, known.strides = known.travel, known.strides + 1
    weight = 1 / min(known.frames, MEMORY_FRAMES)
    known.contrast += weight * (blob.contrast - known.contrast)
    known.brighter += weight * (blob.brighter - known.brighter)
    known.sharpness += weight * (min(blob.sharpness, 1.5) - known.sharpness)
    known.clearness += weight * (blob.clearness - known.clearness)
    known.lettering += weight * (blob.lettering - known.lettering)
    compactness = blob.area / max(blob.width, blob.height) ** 2
    known.compactness += weight * (compactness - known.compactness)
    if known.frames > 2:  # the first step cannot be foreseen
        weight = 1 / min(known.frames - 2, MEMORY_FRAMES)
        known.step += weight * (sighting.step - known.step)
        known.surprise += weight * (sighting.surprise - known.surprise)
    if (
        known.frames > 1
        and sighting.step <= 1 + STEADY_SPEED * sighting.track.size * sighting.elapsed
    ):
        known.steady_frames += 1
        known.steady_seconds += min(sighting.elapsed, 2 * period)


def _travel(origin: tuple[float, ...], start: float, end: float) -> float:
    """How far both ends of a span have moved the same way, so that growing is not moving."""
    first, second = start - origin[0], end - origin[1]
    return min(first, second, key=abs) if first * second > 0 else 0.0
