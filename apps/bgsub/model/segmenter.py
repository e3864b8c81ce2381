"""Deciding which pixels are foreground.

A low threshold gives the pixels, and a high one the seeds, without which a blob is dropped. The
threshold rises beside a strong object, which trims its blur and its soft shadow. While the
background's history is short, `salience` has a say too.
"""

import cv2
import numpy as np

from bgsub.model import blobs
from bgsub.model.background import Background
from bgsub.model.filters import as_mask, grow, middle, smooth
from bgsub.model.kernels import f32, pixelwise
from bgsub.model.salience import Salience
from bgsub.model.scoring import FINE, ROUGH, Scores

SEED = 2.0  # strength at which a blob is foreground
BROAD_RADIUS = 0.04  # share of the frame's side
BROAD_DISCOUNT = 0.9  # taken off the seed's strength for a broad object amid noise
EDGE_SHARE = 0.25  # an outline lies where the score has fallen to this share of its peak
SHADOW_SHARE = 0.5  # a shadow scores less than this share of what casts it
SHADOW_REACH = 0.1  # share of the frame's side

RESTLESS = 0.5  # levels by which the typical patch of a restless background differs
DOUBT = 1.5  # per such level, the rise in the strength that a seed needs
SALIENT_DISCOUNT = 0.8  # share of the threshold that a salient pixel is let off,
SALIENT_CHANGE = 3.0  # if it differs this many times more than the typical pixel,
TEXTURE = 0.08  # and by this share of the contrast, which a codec may redraw behind an object


class Segmenter:
    """Its methods take the frame's `difference` from the mean, in luma, and its scores."""

    def __init__(self, background: Background, median: int) -> None:
        self._background = background
        self._median = median
        self._salience = Salience()
        self._restlessness = 0.0
        self._young_frames = 0

    def mature(self, difference: np.ndarray, scores: Scores) -> np.ndarray:
        """The mask, by the statistics of each pixel's past."""
        return self._objects(difference, scores, self._seeds(scores), scores.score)

    def young(
        self,
        difference: np.ndarray,
        scores: Scores,
        luma: np.ndarray,
        motion: np.ndarray,
        *,
        coarse: bool,
    ) -> np.ndarray:
        """The mask, where that past is short. `motion` is the distance from the last frame."""
        change = np.abs(difference)
        usual = middle(change[::4, ::4])
        # White noise would leave a fifth of its size in the mean of 25 pixels.
        patchy = middle(np.abs(smooth(difference, 2)[::4, ::4])) - usual / 5
        self._young_frames += 1
        self._restlessness += max(0.2, 1 / self._young_frames) * (patchy - self._restlessness)
        salient = self._salience.find(luma, change, motion)
        if self.is_restless():
            seeds = as_mask(
                scores.strength > int(min(FINE * SEED * (1 + DOUBT * self._restlessness), 255))
            )
            mask = self._objects(difference, scores, seeds, scores.score)
            if salient:
                mask |= blobs.objects(*salient, scores.score, self._median, gap=2)
            return mask
        if not salient:
            return self.mature(difference, scores)
        least = np.maximum(TEXTURE * self._background.scorer.contrast, SALIENT_CHANGE * usual)
        seeds, favoured = self._seeds(scores), scores.score.copy()
        favoured[salient.pixels.view(bool) & (change > least)] /= 1 - SALIENT_DISCOUNT
        if not coarse:  # or else a codec's ringing would be what stands out
            seeds |= salient.seeds
        return self._objects(difference, scores, seeds, favoured)

    def is_restless(self) -> bool:
        return self._restlessness > RESTLESS

    def _seeds(self, scores: Scores) -> np.ndarray:
        broad = smooth(scores.capped, max(2, round(BROAD_RADIUS * scores.capped.size**0.5)))
        seeds = np.empty_like(broad)
        _mark_seeds(scores.strength, broad, self._background.scorer.noisiness, seeds)
        return seeds

    def _objects(
        self, difference: np.ndarray, scores: Scores, seeds: np.ndarray, evidence: np.ndarray
    ) -> np.ndarray:
        """The seeded blobs whose `evidence` passes the threshold."""
        if not cv2.countNonZero(seeds):
            return seeds
        coarse = scores.strength[::4, ::4].copy()
        nearby = grow(coarse, max(1, round(SHADOW_REACH * coarse.size**0.5)))
        nearby = cv2.resize(nearby, seeds.shape[::-1])
        peaks, pixels = grow(scores.rough, 2), np.empty_like(seeds)
        shadows = self._background.scorer.shadow_score
        _mark_pixels(evidence, peaks, nearby, shadows, difference, pixels)
        return blobs.objects(pixels, seeds, scores.score, self._median)


@pixelwise
def _mark_seeds(
    strength: np.ndarray, broad: np.ndarray, noisiness: np.ndarray, seeds: np.ndarray
) -> None:
    for i in range(len(seeds)):
        discounted = f32(broad[i]) + f32(FINE * BROAD_DISCOUNT) * noisiness[i]
        seeds[i] = max(f32(strength[i]), discounted) > f32(FINE * SEED)


@pixelwise
def _mark_pixels(
    evidence: np.ndarray,
    peaks: np.ndarray,
    nearby: np.ndarray,
    shadow_score: np.ndarray,
    difference: np.ndarray,
    pixels: np.ndarray,
) -> None:
    """The threshold is 1, or more in the blur and the soft shadows around a strong object."""
    for i in range(len(pixels)):
        shadow = min(f32(SHADOW_SHARE / FINE) * f32(nearby[i]), shadow_score[i])
        edge = f32(EDGE_SHARE / ROUGH) * f32(peaks[i])
        pixels[i] = evidence[i] > max(edge, shadow * f32(difference[i] < f32(0)), f32(1))
