"""A clean start, from frames sampled across a file.

The samples between the cuts on either side of the start are brought to its view and its light. Each
region's background is the median of its stillest samples. The ghost test then removes what rested
there, and the clean parts of the samples give the noise and the tensor that the subspace starts
from. Samples from before the start have negative times, and serve only if the camera is fixed.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from bgsub.model import camera
from bgsub.model.background import FIRST_NOISE, Background
from bgsub.model.filters import as_mask, grow, middle, smooth, thin
from bgsub.model.ghosts import MARGIN, find_ghosts
from bgsub.model.grid import as_image
from bgsub.model.landmarks import Landmarks
from bgsub.model.light import Light, blown, fit_light

BRIEF = 6.0  # seconds; over less, slow objects are as still as the background
REGION = 0.05  # radius of a region, as a share of the frame's side
STILLER = 1.3  # samples that move this much more than a region's stillest one count as still
COARSE_PIXELS = 5_000  # motion is judged at about this size
BETTER = 0.95  # the misfit that registering the samples must cut theirs to
CHANGE = 14  # levels
OTHER_LIGHT = 40.0  # levels, at white
ENOUGH = 8  # samples
CLEAN = 3.0  # times the distance of a region's nearest samples
NEAREST = 0.1  # share of the samples
PRIOR = 2.0  # samples that the common noise counts for at each pixel
STEADY = 1.5  # times the usual change between samples, which bounds that distance
FIRST_MARGIN = 0.8  # of the ghost test, for what is still in the first samples
LONE_MARGIN = 3.0  # and for what only the first sample shows


class Survey(NamedTuple):
    background: Background  # in the first frame's view
    residuals: list[np.ndarray]  # of luma, in time order; zero where something hid the background
    seconds: float  # for which the average pixel was in view
    ahead: float  # those of them that come after the start
    warped: bool  # whether the camera moved, so that the samples had to be


def _as_sample(image: np.ndarray) -> np.ndarray:
    return np.stack([cv2.convertScaleAbs(p, beta=128 * bool(i)) for i, p in enumerate(image)])


def survey(times: Sequence[float], frames: Sequence[np.ndarray], residual_count: int) -> Survey:
    """Find the background of the scene that `frames` show at the start, which is time 0."""
    start = min(bisect_left(times, 0), len(times) - 1)
    scene = _scene_around(start, frames)
    times, frames, start = times[scene], frames[scene], start - scene.start
    samples, seconds = np.stack(frames), times[-1] - times[0]
    ahead = times[-1] - times[start]
    seen = np.ones(samples[:, 0].shape, bool)
    typical = _typical(samples, seen, seconds)
    # Large things that pass close by look like a moving camera. Keep the better explanation.
    warped = False
    if (registered := _registered(samples, seconds)) is not None:
        rival = _typical(*registered, seconds)
        if _misfit(rival, *registered) < BETTER * _misfit(typical, samples, seen):
            if start:
                return survey(times[start:], frames[start:], residual_count)
            typical, (samples, seen), warped = rival, registered, True
    lights = _lights(samples, typical)
    # Another light clips other colours, so samples in the start's are best if there are enough.
    alike = np.array([light.distance(lights[start]) < OTHER_LIGHT for light in lights])
    if ENOUGH <= alike.sum() < len(alike) * 2 / 3:
        samples, seen, start = samples[alike], seen[alike], int(alike[:start].sum())
        typical = _typical(samples, seen, seconds)
        lights = _lights(samples, typical)
    in_view = seconds * float(seen.mean())
    for sample, shown, light in zip(samples, seen, lights, strict=True):
        if light.white > lights[start].white + CHANGE:
            shown &= blown(as_image(sample)) == 0
        if light.distance(Light()) > 2:
            sample[:] = _as_sample(Light().on(light.off(as_image(sample))))
    if max(light.distance(Light()) for light in lights) > CHANGE:
        typical = _typical(samples, seen, seconds)
    _drop_ghosts(typical, samples, seen)
    clean = _clean(typical, samples, seen)
    background = _statistics(typical, samples, clean)
    wanted = np.linspace(0, len(samples) - 1, residual_count).round().astype(int)
    residuals = [(samples[i, 0] - background.mean[0]) * clean[i] for i in wanted]
    return Survey(background, residuals, in_view, min(in_view, ahead), warped)


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """How far apart two samples are at each pixel, in levels summed over the channels."""
    total, *others = (cv2.absdiff(a, b) for a, b in zip(first, second, strict=True))
    for other in others:
        total = cv2.add(total, other)
    return total


def _thinned(samples: np.ndarray, stride: int) -> np.ndarray:
    return samples[..., ::stride, ::stride].copy()


def _scene_around(start: int, frames: Sequence[np.ndarray]) -> slice:
    """The frames that no cut parts from the one at `start`."""
    stop = start + _first_cut(frames[start:])
    first = stop - _first_cut(frames[stop - 1 :: -1]) if start else 0
    return slice(min(first, start), stop)


def _first_cut(frames: Sequence[np.ndarray]) -> int:
    """The number of frames before a sudden change after which most of the picture is new."""
    if len(frames) < 3:
        return len(frames)
    thumbs = np.stack([as_image(np.stack([cv2.resize(p, (24, 18)) for p in f])) for f in frames])
    thumbs *= 128 / (np.median(thumbs[:, :1], axis=(2, 3), keepdims=True) + 1)
    steps = np.median(np.abs(np.diff(thumbs, axis=0)).sum(axis=1), axis=(1, 2))
    for last in np.flatnonzero(steps > max(CHANGE / 2, 3 * np.quantile(steps, 0.8))):
        apart = np.abs(thumbs[: last + 1, None] - thumbs[last + 1 :]).sum(axis=2)
        if np.median(apart, axis=(2, 3)).min() > steps[last] / 2:
            return int(last) + 1
    return len(frames)


def _registered(samples: np.ndarray, seconds: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The samples in the first one's view, and what each shows of it. None if nothing moved."""
    landmarks = Landmarks(samples[0, 0].astype(np.float32))
    anchor = view = guess = camera.IDENTITY
    backs: list[np.ndarray] = [camera.IDENTITY]
    for sample in samples[1:]:
        luma = sample[0].astype(np.float32)
        found, fit = landmarks.match(luma, guess)
        guess = view = found if fit > 0 else view
        total = view @ anchor
        backs.append(camera.inverse(total))
        # Samples close in time match their neighbours best, and are too few to drift.
        stepped = seconds < BRIEF and view is not camera.IDENTITY
        if stepped or fit <= 0 or camera.has_drifted(view, luma.shape):
            landmarks, anchor, view = Landmarks(luma), total, camera.IDENTITY
            guess = guess if stepped else view  # a pan goes on
    if np.allclose(backs, camera.IDENTITY):
        return None
    shape = samples.shape[2:]
    moved = [camera.warp_image(sample, back) for sample, back in zip(samples, backs, strict=True)]
    return np.stack(moved), np.stack([camera.entering(back, shape) == 0 for back in backs])


def _misfit(typical: np.ndarray, samples: np.ndarray, seen: np.ndarray) -> float:
    """How badly the detail of the samples matches the background's."""
    some = np.s_[:: max(1, len(samples) // 12)]
    residuals = samples[some, 0] - typical[0].astype(np.float32)
    errors = np.stack([np.abs(residual - smooth(residual, 2)) for residual in residuals])
    return float(np.minimum(errors, 8)[seen[some]].mean())


def _lights(samples: np.ndarray, typical: np.ndarray) -> list[Light]:
    """The light of each sample, relative to the background's."""
    lights = [Light()]
    reference, hidden = as_image(typical), np.zeros_like(typical[0])
    for sample in samples:
        lights.append(fit_light(reference, as_image(sample), lights[-1], hidden))
    return lights[1:]


def _typical(samples: np.ndarray, seen: np.ndarray, seconds: float) -> np.ndarray:
    """For each pixel, the median of the samples in which its region moved least."""
    chosen = seen if seconds < BRIEF or len(samples) < 3 else _stillest(samples, seen)
    luma = samples[:, 0] | (as_mask(chosen) - 1)  # the others count as white
    median = _ranked(luma, (np.maximum(_count(chosen), 1) - 1) // 2)
    typical = samples[0].copy()
    for sample, where in zip(samples, as_mask(chosen & (luma == median)), strict=True):
        for plane, own in zip(sample, typical, strict=True):  # the median brings its own chroma
            cv2.copyTo(plane, where, own)
    return typical


def _count(conditions: np.ndarray) -> np.ndarray:
    return as_mask(conditions).sum(axis=0, dtype=np.min_scalar_type(len(conditions)))


def _ranked(planes: np.ndarray, rank: np.ndarray | int) -> np.ndarray:
    """For each pixel, the level of that rank, from 0. Bisection is ten times as fast as a sort."""
    level = np.zeros_like(planes[0])
    for bit in reversed(range(8)):
        level |= as_mask(_count(planes < (level | 1 << bit)) <= rank) * np.uint8(1 << bit)
    return level


def _stillest(samples: np.ndarray, seen: np.ndarray) -> np.ndarray:
    shape = samples.shape[2:]
    stride = max(1, round((samples[0, 0].size / COARSE_PIXELS) ** 0.5))
    coarse = _thinned(samples, stride)
    radius = max(1, round(REGION * coarse[0, 0].size ** 0.5))
    # Relative to brightness, or else a dark coat would be the stillest thing in view.
    luma = coarse[:, 0] + np.float32(20)
    steps = np.array([_distance(a, b) for a, b in pairwise(coarse)]) / (luma[1:] + luma[:-1])
    steps = [smooth(step, radius) for step in np.sqrt(steps)]
    motion = np.add([steps[0], *steps], [*steps, steps[-1]])
    motion[~seen[:, ::stride, ::stride]] = np.inf
    still = motion <= STILLER * motion.min(axis=0) + 0.02
    still = still.repeat(stride, axis=2).repeat(stride, axis=1)
    return still[:, : shape[0], : shape[1]] & seen


def _drop_ghosts(typical: np.ndarray, samples: np.ndarray, seen: np.ndarray) -> None:
    """Replace what rested long enough to pass for background, by what a sample shows behind it."""
    if len(samples) < 3:
        return
    calm = [as_mask(smooth(_distance(a, b), 1) < CHANGE // 2) for a, b in pairwise(samples)]
    # What arrived by moving is foreground, so the first frame has the benefit of the doubt.
    trials = [(0, as_mask(seen[0]), LONE_MARGIN), (0, calm[0] & calm[1], FIRST_MARGIN)]
    trials += [(i, calm[i - 1] & calm[i] & seen[i], MARGIN) for i in range(1, len(calm), 2)]
    for index, still, margin in trials:
        changed = cv2.medianBlur(as_mask(_distance(samples[index], typical) > CHANGE), 3)
        changed = thin(grow(changed, 1), 1)
        images = as_image(samples[index]), as_image(typical)
        margins = np.full(still.shape, margin, np.float32)
        ghosts = find_ghosts(*images, changed, still, margins, lighting=False)
        if cv2.countNonZero(ghosts):
            np.copyto(typical, samples[index], where=(grow(ghosts, 2) & still).view(bool))


def _clean(typical: np.ndarray, samples: np.ndarray, seen: np.ndarray) -> list[np.ndarray]:
    """For each sample, the mask of the regions in which it shows the background."""
    apart = np.stack([smooth(_distance(sample, typical), 2) for sample in samples])
    apart[~seen] = 255
    nearest = _ranked(apart[:, ::3, ::3].copy(), round(NEAREST * len(samples)))
    if len(samples) > 2:
        # Where something rests for most of the time, even the nearest samples may show it.
        steps = [smooth(_distance(a, b), 1) for a, b in pairwise(_thinned(samples, 3))]
        step = _ranked(np.array(steps), len(steps) // 2)
        nearest = np.minimum(nearest, cv2.convertScaleAbs(step, alpha=STEADY))
    usual = cv2.resize(smooth(np.minimum(nearest, 20), 1), apart.shape[:0:-1])
    limit = cv2.convertScaleAbs(usual, alpha=CLEAN, beta=4)
    return [thin(as_mask(distance < limit), 1) for distance in apart]


def _statistics(typical: np.ndarray, samples: np.ndarray, clean: list[np.ndarray]) -> Background:
    """The mean and noise of the `clean` parts of the samples, with `typical` as one more."""
    sums = typical.astype(np.float32)
    squares = np.square(sums)  # whole numbers, which float32 holds exactly for 258 samples
    for sample, where in zip(samples, clean, strict=True):
        for plane, total, total_square in zip(sample, sums, squares, strict=True):
            cv2.accumulate(plane, total, where)
            cv2.accumulateSquare(plane, total_square, where)
    lessons = _count(np.array(clean)) + np.float32(1)
    mean = sums / lessons
    variance = np.maximum(squares / lessons - np.square(mean), 0)
    # A pixel that was seldom seen is taken to be as noisy as most.
    for plane in variance:
        common = middle(plane[::3, ::3]) + FIRST_NOISE**2
        plane[:] = (plane * lessons + PRIOR * common) / (lessons + PRIOR)
    variance[1:2] += variance[2:]
    return Background(as_image(mean), variance[:2], lessons)
