"""Which frames of a video to decode ahead, so that they are spread out and yet cheap."""

from __future__ import annotations

from bisect import bisect_right

from bgsub.sources.source import spread
from bgsub.sources.timing import Timing

BUDGET_SHARE = 0.2  # of a clip's frames may be decoded twice, within these bounds:
LEAST_PIXELS = 150_000_000  # 1,953 frames at 320x240, 72 at 1080p
MOST_PIXELS = 1_500_000_000
MAX_PACKETS = 30_000  # looked at, without being decoded
LEVEL_SAMPLES = 8  # frames from which the band of a thermal clip is taken


def affordable_frames(frames: int, pixels: int, count: int) -> int:
    """How many frames may be decoded to get `count`, from a clip of `frames` of `pixels` each."""
    return max(
        count, LEAST_PIXELS // pixels, min(int(BUDGET_SHARE * frames), MOST_PIXELS // pixels)
    )


def around(start: float, seconds: float, count: int, length: float) -> list[tuple[Timing, int]]:
    """The spans to scout before `start` and from it on, each with its share of `count` frames.

    Up to half of the `seconds` lie before, since what the run is to show may stay throughout it.
    The clip's `length` serves only to space the frames alike in both.
    """
    behind = min(start, seconds / 2)
    covered = min(seconds, behind + max(length - start, 0))
    earlier = min(max(int(count * behind / covered), 1), count - 1) if behind else 0
    ahead = Timing(start, start + seconds - behind), count - earlier
    return [(Timing(start - behind, start), earlier), ahead] if earlier else [ahead]


def plan(groups: list[list[float]], span: Timing, count: int, budget: int) -> list[set[int]]:
    """Choose up to `count` frames of `span`, as offsets into each group of frame times.

    A frame costs the decoding of its group up to it. Where `budget` frames do not pay for an even
    spread, the choice is made among the frames nearest to each group's key frame.
    """
    inside = [
        [
            offset
            for offset, time in enumerate(times)
            if not (span.is_early(time) or span.is_late(time))
        ]
        for times in groups
    ]

    def choose(depth: int) -> list[set[int]]:
        reachable = [(g, offset) for g, offsets in enumerate(inside) for offset in offsets[:depth]]
        chosen: list[set[int]] = [set() for _ in groups]
        for index in spread(len(reachable), count):
            group, offset = reachable[index]
            chosen[group].add(offset)
        return chosen

    def cost(depth: int) -> int:
        pairs = zip(choose(depth), inside, strict=True)
        return sum(max(chosen) - offsets[0] + 1 for chosen, offsets in pairs if chosen)

    deepest = max(map(len, inside), default=0)
    if cost(deepest) <= budget:
        return choose(deepest)
    return choose(max(1, bisect_right(range(1, deepest), budget, key=cost)))
