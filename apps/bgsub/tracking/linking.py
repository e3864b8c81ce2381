"""Links each frame's blobs to the tracks so far, through gaps, merges and splits.

A track is expected where its speed would have taken it. The best pairs of a track and a blob are
made first. A track left over shares the blob that covers it, or goes on unseen for a while. A blob
left over is a piece of the track that covers it, or starts a new one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from _appkit.jit import outer
from bgsub.tracking.blobs import AREA, BODY_X, BODY_Y, HEIGHT, LEFT, LEVEL, TOP, WIDTH, Blob

GAP_SECONDS = 1.0  # for which a track may go unseen
HIDDEN = 3.0  # times as long, behind something much larger
SETTLED_FRAMES = 5  # after which a track's size and speed are trusted
SPLIT_SECONDS = 0.4  # for which a large piece stays apart before it gets a track of its own
SPEED_SECONDS = 0.15  # over which the speed is averaged
LARGE_PIECE = 0.25  # of the area of the largest
PIECE_GAP = 0.6  # the widest between the pieces of one object, in its sizes
DRAIN = 0.1  # of an object's area, passing from one piece to another
GROWTH = 4.0  # the most by which a settled track's area changes from one frame to the next
SWERVE = 6.0  # sizes a second by which a track may stray from its course
LEAP = 0.3  # the longest step, as a share of the frame's diagonal
OTHER_SHADE = 40.0  # grey levels by which a blob is unlike a track
CHOICES = 3  # blobs that are considered for each track

Box = tuple[float, float, float, float]  # left, top, right, bottom; the last two lie outside it


@dataclass(slots=True)
class Track:
    """As it was last seen."""

    number: int
    x: float
    y: float
    box: Box
    area: float
    level: float  # of grey
    first: float  # seconds
    last: float
    vx: float = 0.0  # pixels a second
    vy: float = 0.0
    frames: int = 1  # in which it was seen
    alone: float = 0.0  # seconds for which it had a blob to itself
    shared: float = 0.0  # seconds for which it has now shared one
    apart: float = 0.0  # seconds for which it has now been in large pieces
    balance: float = 0.0  # the first piece's share of them, at the start of that time
    is_hidden: bool = False  # behind a larger blob, since it was last seen
    parent: int = 0  # the track that it split from

    @property
    def size(self) -> float:
        return math.sqrt(self.area)


class Sighting(NamedTuple):
    track: Track
    blob: Blob | None  # its largest, or None if it shares that with another track
    elapsed: float  # seconds since the track was last seen
    step: float  # pixels from there
    surprise: float  # pixels from where it was expected


class Linker:
    def __init__(self, shape: tuple[int, int], tracks: list[Track], count: int) -> None:
        self._height, self._width = shape
        self.tracks, self.count = tracks, count

    def expire(self, seconds: float, period: float) -> list[Track]:
        """Remove the tracks that have been unseen for too long: longer than they were seen."""
        kept: list[Track] = []
        ended: list[Track] = []
        for track in self.tracks:
            patience = min(track.alone, GAP_SECONDS) * (HIDDEN if track.is_hidden else 1)
            (ended if seconds - track.last > patience + 2.5 * period else kept).append(track)
        self.tracks = kept
        return ended

    def link(
        self, table: np.ndarray, seconds: float, period: float
    ) -> tuple[list[int], list[Sighting]]:
        """Take the rows of a frame's blobs. Returns each one's track, and the tracks in view.

        `period` is the usual time between frames.
        """
        blobs = [Blob(*row) for row in table.tolist()]
        tracks = self.tracks
        pairs, covering, covered = self._candidates(table, seconds, period)
        owners: dict[int, list[Track]] = {}  # by blob
        pieces: dict[int, list[int]] = {}  # by track, its own blob first
        for t, b in pairs:
            if t not in pieces and b not in owners:
                pieces[t], owners[b] = [b], [tracks[t]]

        for t, track in enumerate(tracks):
            if t in pieces:
                continue
            b = covering[t] if track.frames >= SETTLED_FRAMES else -1
            if b in owners and _can_share(track, owners[b][0], blobs[b], seconds, period):
                owners[b].append(track)
            else:
                track.is_hidden |= b >= 0 and not track.shared
        for b, t in enumerate(covered):
            if b in owners or t not in pieces or len(owners[pieces[t][0]]) > 1:
                continue
            if _gap(blobs[b], blobs[pieces[t][0]]) <= PIECE_GAP * tracks[t].size:
                pieces[t].append(b)

        parents: dict[int, int] = {}
        numbers, seen = [0] * len(blobs), []
        for t, own in pieces.items():
            track, main = tracks[t], blobs[own[0]]
            if len(owners[own[0]]) > 1:
                seen += self._share(owners[own[0]], main, seconds)
            else:
                large = [b for b in own[1:] if blobs[b].area > LARGE_PIECE * main.area]
                if splits := _has_parted(track, [blobs[b] for b in (own[0], *large)], seconds):
                    parents |= dict.fromkeys(large, track.number)
                    own = [b for b in own if b not in large]
                seen.append(_follow(track, [blobs[b] for b in own], seconds, jumps=splits))
            for b in own:
                numbers[b] = track.number

        for b, blob in enumerate(blobs):
            if not numbers[b]:
                numbers[b] = self.count = self.count + 1
                place = (blob.body_x, blob.body_y, _box(blob), blob.area, blob.level)
                track = Track(self.count, *place, seconds, seconds, parent=parents.get(b, 0))
                self.tracks.append(track)
                seen.append(Sighting(track, blob, 0.0, 0.0, 0.0))
        return numbers, seen

    def _candidates(
        self, table: np.ndarray, seconds: float, period: float
    ) -> tuple[list[tuple[int, int]], list[int], list[int]]:
        """Pairs of track and blob, the best first; the blob over each track; and the reverse."""
        if not self.tracks or not len(table):
            return [], [-1] * len(self.tracks), [-1] * len(table)
        known = np.array(
            [
                (t.x, t.y, *t.box, t.area, t.vx, t.vy, seconds - t.last, t.frames, t.level)
                for t in self.tracks
            ]
        )
        costs = np.full((len(known), CHOICES), np.inf)
        choices = np.empty(costs.shape, np.int64)
        covering, covered = np.full(len(known), -1), np.full(len(table), -1)
        view = (float(self._width), float(self._height), period)
        _compare(known, table, view, costs, choices, covering, covered, np.zeros(len(table)))
        order = costs.argsort(axis=None, kind="stable")[: np.count_nonzero(costs < np.inf)]
        pairs = zip((order // CHOICES).tolist(), choices.ravel()[order].tolist(), strict=True)
        return list(pairs), covering.tolist(), covered.tolist()

    def _share(self, tracks: list[Track], blob: Blob, seconds: float) -> list[Sighting]:
        """Move tracks that have merged. Each side of the blob belongs to the outermost of them."""
        boxes = [
            _moved(t.box, t.vx * (seconds - t.last), t.vy * (seconds - t.last)) for t in tracks
        ]
        whole = _box(blob)
        across = _fit([box[::2] for box in boxes], *whole[::2], self._width)
        down = _fit([box[1::2] for box in boxes], *whole[1::2], self._height)
        seen = []
        for track, (left, right), (top, bottom) in zip(tracks, across, down, strict=True):
            old, elapsed = track.box, seconds - track.last
            x = left + (track.x - old[0]) * (right - left) / (old[2] - old[0])
            y = top + (track.y - old[1]) * (bottom - top) / (old[3] - old[1])
            x, y = min(max(x, whole[0]), whole[2] - 1), min(max(y, whole[1]), whole[3] - 1)
            track.box, track.shared = (left, top, right, bottom), track.shared + elapsed
            seen.append(_advance(track, None, x, y, seconds, elapsed / (elapsed + 1)))
        return seen


def _can_share(track: Track, owner: Track, blob: Blob, seconds: float, period: float) -> bool:
    """Not if it is far smaller, or had only just come apart, as the pieces of one object do."""
    is_kin = track.parent == owner.number or owner.parent == track.number
    young = min(track.alone, owner.alone) < 2 * SPLIT_SECONDS
    is_recent = seconds - track.last <= max(SPLIT_SECONDS, 2.5 * period)
    return (
        is_recent
        and not (is_kin and young)
        and blob.area < 2 * GROWTH * track.area
        and track.shared < 2 * min(track.alone, owner.alone)
    )


def _has_parted(track: Track, pieces: list[Blob], seconds: float) -> bool:
    """Whether its large pieces have lasted. Behind a pole, one grows as the other shrinks."""
    if len(pieces) == 1:
        track.apart = track.balance = 0.0
        return False
    balance = min(pieces, key=lambda p: p.x + p.y).area / sum(piece.area for piece in pieces)
    track.apart += seconds - track.last
    if abs(balance - track.balance) > DRAIN:
        track.apart, track.balance = 0.0, balance
    return track.apart > SPLIT_SECONDS


def _follow(track: Track, pieces: list[Blob], seconds: float, *, jumps: bool) -> Sighting:
    """Move a track to its own blobs. If it `jumps`, the step is no guide to its speed."""
    main, elapsed = pieces[0], seconds - track.last
    x, y, track.box, track.area = main.body_x, main.body_y, _box(main), main.area
    if len(pieces) > 1:
        total = sum(piece.area**2 for piece in pieces)
        x = sum(piece.area**2 * piece.body_x for piece in pieces) / total
        y = sum(piece.area**2 * piece.body_y for piece in pieces) / total
        lefts, tops, rights, bottoms = zip(*map(_box, pieces), strict=True)
        track.box = (min(lefts), min(tops), max(rights), max(bottoms))
        track.area = sum(piece.area for piece in pieces)
    gain = max(1 / track.frames, elapsed / (elapsed + SPEED_SECONDS))
    gain, track.shared = 0.0 if jumps or track.shared else gain, 0.0
    track.level += (main.level - track.level) / min(track.frames, SETTLED_FRAMES)
    track.alone += min(elapsed, GAP_SECONDS)
    return _advance(track, main, x, y, seconds, gain)


def _advance(
    track: Track, blob: Blob | None, x: float, y: float, seconds: float, gain: float
) -> Sighting:
    elapsed = max(seconds - track.last, 1e-3)
    dx, dy = x - track.x, y - track.y
    off_x, off_y = dx - track.vx * elapsed, dy - track.vy * elapsed
    track.vx += gain * off_x / elapsed
    track.vy += gain * off_y / elapsed
    track.x, track.y, track.last, track.frames = x, y, seconds, track.frames + 1
    track.is_hidden = False
    return Sighting(track, blob, elapsed, math.hypot(dx, dy), math.hypot(off_x, off_y))


def _fit(
    spans: list[tuple[float, ...]], start: float, end: float, length: int
) -> list[tuple[float, float]]:
    """Along one axis, fit spans into a blob's. At the frame's edge they may run on beyond it."""
    lowest, highest = min(span[0] for span in spans), max(span[1] for span in spans)
    fitted = []
    for low, high in spans:
        extent = min(high - low, end - start)
        at_start = start > 0 and (low == lowest or low < start)
        at_end = end < length and (high == highest or high > end)
        if at_start and at_end:
            fitted.append((start, end))
        elif at_start:
            fitted.append((start, start + extent))
        else:
            fitted.append((end - extent, end) if at_end else (low, high))
    return fitted


def _gap(one: Blob, other: Blob) -> float:
    first, second = _box(one), _box(other)
    return max(
        first[0] - second[2], second[0] - first[2], first[1] - second[3], second[1] - first[3]
    )


def _box(blob: Blob) -> Box:
    return blob.left, blob.top, blob.left + blob.width, blob.top + blob.height


def _moved(box: Box, dx: float, dy: float) -> Box:
    return box[0] + dx, box[1] + dy, box[2] + dx, box[3] + dy


@outer
def _compare(
    known: np.ndarray,
    blobs: np.ndarray,
    view: tuple[float, float, float],
    costs: np.ndarray,
    choices: np.ndarray,
    covering: np.ndarray,
    covered: np.ndarray,
    best_cover: np.ndarray,
) -> None:
    """Fill in each track's cheapest blobs, and which box covers most of which."""
    width, height, period = view
    leap = LEAP * math.sqrt(width * width + height * height)
    for t in range(len(known)):
        row = known[t]
        area, elapsed, frames = row[6], row[9], row[10]
        dx, dy = row[7] * elapsed, row[8] * elapsed
        x, y, size = row[0] + dx, row[1] + dy, math.sqrt(area)
        left, top = max(row[2] + dx, 0.0), max(row[3] + dy, 0.0)
        right, bottom = min(row[4] + dx, width), min(row[5] + dy, height)
        own = max(right - left, 0.0) * max(bottom - top, 0.0)
        # Unseen, a track is taken to keep its course; between frames far apart, it need not.
        reach = (
            2 + size * (0.7 + SWERVE * min(elapsed, period)) + 0.4 * math.sqrt(dx * dx + dy * dy)
        )
        reach = min(reach, leap)
        may_be_entering = frames < SETTLED_FRAMES and dx * dx + dy * dy < area
        growth = np.inf if may_be_entering else GROWTH * (1 + SWERVE * period)
        pad, best = 2 + 0.35 * size, 0.5
        farthest = leap if frames == 1 and elapsed < 1.5 * period else reach
        for b in range(len(blobs)):
            blob = blobs[b]
            across = min(right, blob[LEFT] + blob[WIDTH]) - max(left, blob[LEFT])
            down = min(bottom, blob[TOP] + blob[HEIGHT]) - max(top, blob[TOP])
            if across < -farthest or down < -farthest:
                continue
            box, common = blob[WIDTH] * blob[HEIGHT], max(across, 0.0) * max(down, 0.0)
            if common > best * own:
                best, covering[t] = common / own, b
            near = min(max(across + pad, 0.0), blob[WIDTH]) * min(
                max(down + pad, 0.0), blob[HEIGHT]
            )
            if near > max(0.5, best_cover[b]) * box and frames > 1 and elapsed < 1.5 * period:
                best_cover[b], covered[b] = near / box, t

            distance = math.sqrt((blob[BODY_X] - x) ** 2 + (blob[BODY_Y] - y) ** 2)
            ratio = max(blob[AREA] / area, area / blob[AREA])
            shade = abs(blob[LEVEL] - row[11]) / OTHER_SHADE
            if common > 0.3 * min(own, box) and ratio < growth:
                cost = min(distance / reach, 1.0) + 1 - common / (own + box - common)
            elif distance < reach and ratio < GROWTH and shade < 2:
                cost = distance / reach + 1
            elif distance < farthest and ratio < 2 and shade < 1:  # its speed is not known yet
                cost = 4 + distance / size
            else:
                continue
            cost += 0.4 * math.log(ratio) + min(shade, 2.0) / 2 + 1 / frames
            cost += 0.5 * (elapsed > 1.5 * period)
            place = CHOICES
            while place and cost < costs[t, place - 1]:
                place -= 1
                if place + 1 < CHOICES:
                    costs[t, place + 1], choices[t, place + 1] = costs[t, place], choices[t, place]
                costs[t, place], choices[t, place] = cost, b
