"""A clean start, from frames sampled across a file.

The samples of the start's scene are brought to its view and to one light. Each region's background
is the median of its stillest samples. Some of the samples then take the path that every frame
takes, towards the start: the network clears what rested long enough to pass for background, and
the rest gives the noise and the tensor that the subspace starts from.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import pairwise

import cv2
import numpy as np

from bgsub.model import align, tuning
from bgsub.model.align import IDENTITY, Aligner
from bgsub.model.background import Background, noise_of
from bgsub.model.cuts import is_another_scene
from bgsub.model.grid import NEUTRAL, as_image
from bgsub.model.light import fit_light, plain_light
from bgsub.model.scene import Scene
from bgsub.model.storage import NOWHERE

_COARSE_PIXELS = 5_000  # motion is judged at about this size


def survey(
    times: Sequence[float],
    frames: Sequence[np.ndarray],
    count: int,
    begin: Callable[[Background], Scene],
) -> Scene:
    """The scene that `frames` show at time 0, after learning from `count` of them."""
    start = min(bisect_left(times, 0), len(times) - 1)
    before, after = _views(frames, range(start, -1, -1)), _views(frames, range(start, len(frames)))
    views = dict(sorted((before | after).items()))
    backs = [align.inverse(view) for view in views.values()]
    samples = np.stack([align.warp(frames[i], back) for i, back in zip(views, backs, strict=True)])
    seen = np.stack([align.covered(back, samples.shape) for back in backs]).view(bool)

    still = _stillest(samples, seen)
    relit, greys = _in_one_light(samples, seen, as_image(_median(samples, still)))
    first = list(views).index(start)
    # Another light has other shadows and clips other highlights, so the start's own is preferred.
    alike = np.abs(greys - greys[first]) < tuning.ALIKE * greys[first]
    if 1 / 4 <= alike.mean() < 1:
        samples, seen, relit, first = samples[alike], seen[alike], relit[alike], alike[:first].sum()
        still = _stillest(samples, seen)
    typical = _median(relit, still)
    background = Background(as_image(typical))
    apart = np.stack([cv2.absdiff(luma, typical[0]) for luma in relit[:, 0]])
    background.noise[:] = cv2.blur(_median(apart[:, None], still)[0] + np.float32(0.3), (3, 3))
    steps = np.stack([cv2.absdiff(a, b) for a, b in pairwise([*relit[:, 0], relit[0, 0]])])
    background.activity[:] = _median(steps[:, None], seen)[0] + np.float32(0.3)
    background.age[:] = np.minimum(_count(seen), np.float32(count))

    scene = begin(background)
    order = sorted(range(len(samples)), key=lambda index: -abs(index - first))
    for place in np.linspace(len(order) - 1, 0, count).round().astype(int)[::-1]:
        index = order[place]
        neighbour = index + 1 if index + 1 < len(samples) else index - 1
        scene.rehearse(samples[index].copy(), seen[index].view(np.uint8), samples[neighbour, 0])
    background.former.fill(NOWHERE)  # what the samples' objects covered was not yet clean
    if any(view is not IDENTITY for view in views.values()):
        scene.blurred_until = scene.updates + tuning.MEAN_MEMORY
    return scene


def _views(frames: Sequence[np.ndarray], indices: range) -> dict[int, np.ndarray]:
    """The view of each frame that is of the first one's scene, which may return after a cut."""
    views = {indices[0]: IDENTITY}
    aligner, anchor, guess = Aligner(frames[indices[0]][0]), IDENTITY, IDENTITY
    last, previous = indices[0], IDENTITY
    noise = noise_of(frames[last][0])
    for index in indices[1:]:
        sample = frames[index]
        view, misfit = aligner.find(sample[0], guess)
        if misfit > tuning.MATCHED and anchor is not views[last]:  # the last may be more like it
            aligner, anchor = Aligner(frames[last][0]), views[last]
            view, misfit = aligner.find(sample[0], previous)
        total = anchor if view is IDENTITY else view @ anchor
        step = IDENTITY if total is views[last] else total @ align.inverse(views[last])
        if _is_cut(align.warp(frames[last], step), sample, misfit, noise):
            continue
        views[index], last, guess, previous = total, index, view, step
        if align.has_turned(view, sample.shape, tuning.JOLT):
            aligner, anchor, guess = Aligner(sample[0]), total, step
    return views


def _is_cut(before: np.ndarray, sample: np.ndarray, misfit: float, noise: float) -> bool:
    stride = _stride(sample)
    before, sample = (each[:, ::stride, ::stride].copy() for each in (before, sample))
    background = Background(as_image(before), noise)
    background.compare(sample, np.zeros_like(sample[0]))
    return is_another_scene(background, sample, misfit)


def _stride(samples: np.ndarray) -> int:
    return max(1, round((samples.shape[-2] * samples.shape[-1] / _COARSE_PIXELS) ** 0.5))


def _stillest(samples: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each sample, where its region moves about as little as in any."""
    if len(samples) < 3:
        return seen
    stride = _stride(samples)
    coarse = samples[..., ::stride, ::stride].astype(np.float32)
    side = 2 * max(1, round(tuning.REGION * coarse[0, 0].size ** 0.5)) + 1
    # Relative to brightness, or else a dark coat would be the stillest thing in view.
    steps = [np.abs(a - b).sum(axis=0) / (a[0] + b[0] + 40) for a, b in pairwise(coarse)]
    steps = [cv2.blur(np.sqrt(step), (side, side)) for step in steps]
    motion = np.add([steps[0], *steps], [*steps, steps[-1]])
    motion[~seen[:, ::stride, ::stride]] = np.inf
    still = motion <= tuning.STILLER * motion.min(axis=0) + 0.02
    still = still.repeat(stride, axis=2).repeat(stride, axis=1)
    return still[:, : seen.shape[1], : seen.shape[2]] & seen


def _in_one_light(
    samples: np.ndarray, seen: np.ndarray, reference: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The samples in the light of `reference`, and the level at which each showed its grey."""
    relit, light, greys = np.empty_like(samples), plain_light(), []
    levels = np.arange(256) - np.array([[0], [NEUTRAL], [NEUTRAL]])
    for sample, shown, target in zip(samples, seen, relit, strict=True):
        fit_light(reference, sample, (~shown).view(np.uint8), light)
        greys.append(light[0] @ (NEUTRAL, 1))
        undone = (levels - light[:, 1:]) / np.maximum(light[:, :1], 1 / tuning.LIGHT_RANGE)
        tables = np.clip(np.rint(undone - levels[:, :1]), 0, 255).astype(np.uint8)
        for plane, table, out in zip(sample, tables, target, strict=True):
            cv2.LUT(plane, table, out)
    return relit, np.array(greys)


def _count(conditions: np.ndarray) -> np.ndarray:
    return conditions.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(len(conditions)))


def _median(samples: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each pixel from the chosen sample of median luma. Bisection is far faster than a sort."""
    luma = samples[:, 0] | (chosen.view(np.uint8) - 1)  # the others count as white
    rank, level = (np.maximum(_count(chosen), 1) - 1) // 2, np.zeros_like(luma[0])
    for bit in reversed(range(8)):
        level |= (_count(luma < (level | 1 << bit)) <= rank).view(np.uint8) * np.uint8(1 << bit)
    median = samples[0].copy()
    for sample, where in zip(samples, (chosen & (luma == level)).view(np.uint8), strict=True):
        for plane, target in zip(sample, median, strict=True):
            cv2.copyTo(plane, where, target)
    return median
