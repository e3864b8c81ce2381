"""One picture for each event: the frame that shows its subject best, with a box round it."""

from __future__ import annotations

from dataclasses import dataclass

import cv2

from bgsub.outputs.videos import to_picture, upright_aspect
from bgsub.sources.source import Frame, Source
from bgsub.tracking.events import GAP_SECONDS, Event
from bgsub.tracking.linking import Box, Track

WIDEST = 640  # pixels
CUT_OFF = 0.3  # how much a subject counts while it touches the frame's edge
BOX_COLOUR = (40, 230, 255)  # BGR
CLEARANCE = 5  # pixels between the box and the subject


@dataclass
class _Shot:
    """The best frame of a stretch that has no gap, and so lies in one event."""

    score: float
    frame: Frame
    box: Box
    until: float


class Thumbnails:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._shots: list[_Shot] = []

    def add(self, frame: Frame, subjects: list[Track]) -> None:
        if not subjects:
            return
        shape = frame.planes.luma.shape
        score, box = max((_score(track, shape), track.box) for track in subjects)
        if not self._shots or frame.seconds - self._shots[-1].until >= GAP_SECONDS:
            self._shots.append(_Shot(score, frame, box, frame.seconds))
        elif score > self._shots[-1].score:
            self._shots[-1] = _Shot(score, frame, box, frame.seconds)
        self._shots[-1].until = frame.seconds

    def forget_all_but_the_best(self, event: Event) -> None:
        """Of an event so far, so that a long one holds one frame."""
        own = [shot for shot in self._shots if shot.until <= event.end_seconds]
        if len(own) > 1:
            self._shots[: len(own)] = [max(own, key=lambda shot: shot.score)]

    def take(self, event: Event) -> bytes | None:
        """The JPEG of an event that is over; none if it was last seen before a run resumed."""
        self.forget_all_but_the_best(event)
        if not self._shots or self._shots[0].until > event.end_seconds:
            return None
        shot = self._shots.pop(0)
        height, width = shot.frame.planes.luma.shape
        across = min(WIDEST / width, upright_aspect(self._source))
        down = across / upright_aspect(self._source)
        shape = (max(1, round(height * down)), max(1, round(width * across)))
        picture, _ = to_picture(shot.frame.planes, shape)
        picture.colorspace = self._source.converter.colours.matrix
        image = picture.to_ndarray(format="bgr24", threads=1).copy()
        left, top, right, bottom = shot.box
        start = (max(1, round(left * across) - CLEARANCE), max(1, round(top * down) - CLEARANCE))
        end = (
            min(shape[1] - 2, round(right * across) + CLEARANCE),
            min(shape[0] - 2, round(bottom * down) + CLEARANCE),
        )
        cv2.rectangle(image, start, end, BOX_COLOUR, 2)
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def _score(track: Track, shape: tuple[int, ...]) -> float:
    left, top, right, bottom = track.box
    is_whole = left > 0 and top > 0 and right < shape[1] and bottom < shape[0]
    return track.area * (1 if is_whole else CUT_OFF) * (CUT_OFF if track.shared else 1)
