"""The clip as H.264, with objects outlined, tracks numbered, and the lines and zones drawn."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import cv2
import numpy as np

from _appkit.outputs import atomic_output
from bgsub.outputs.videos import State, VideoWriter, to_picture
from bgsub.results.filenames import OVERLAY_FORMATS
from bgsub.sources.source import Frame, Source
from bgsub.tracking.blobs import BODY_X, LEFT
from bgsub.tracking.marks import Marks
from bgsub.tracking.tracker import Findings

Colour = tuple[int, int, int]  # Y, Cb, Cr, all light enough to bear black text
TRACK_COLOURS = ((170, 60, 50), (200, 30, 150), (150, 175, 200), (180, 165, 35), (155, 55, 195))
LEFT_OUT, LINE, ZONE, BORDER = (150, 128, 128), (235, 128, 128), (175, 180, 105), (110, 105, 190)
STROKE_PIXELS = 400  # of the frame's shorter side, for each pixel of a stroke's width
FONT = cv2.FONT_HERSHEY_SIMPLEX


class Overlay:
    """Keeps the first frame's size, and stretches any other to it. `resume` is a `state`."""

    def __init__(
        self, path: Path, source: Source, marks: Marks, like: Path | None, resume: State | None
    ) -> None:
        self._shape, self._marks = source.converter.shape, marks
        resume = resume or {}
        self._counts = Counter[str](resume.get("counts"))
        with ExitStack() as files:
            partial = files.enter_context(atomic_output(path, like=like))
            self._video = VideoWriter(
                partial, OVERLAY_FORMATS[path.suffix.lower()], resume.get("origin")
            )
            files.callback(self._video.close)
            self._video.add_h264(source, self._shape)
            if resume:
                self._video.take_over(path, resume["count"])
            self._files = files.pop_all()

    @property
    def state(self) -> State:
        return self._video.state | {"counts": dict(self._counts)}

    def write(self, frame: Frame, mask: np.ndarray, found: Findings) -> None:
        picture, canvases = to_picture(frame.planes, self._shape)
        self._counts.update(crossing.line for crossing in found.crossings)
        self._draw_marks(_Pen(canvases, (1.0, 1.0)))
        if found.blobs:
            scale = (self._shape[1] / mask.shape[1], self._shape[0] / mask.shape[0])
            _draw_objects(_Pen(canvases, scale), mask, found)
        try:
            self._video.add(picture, frame.seconds)
        except OSError as error:
            with suppress(OSError):  # an MP4 with a hole in it is of no use: have it removed
                self._files.__exit__(type(error), error, None)
            raise

    def close(self) -> None:
        self._files.close()

    def _draw_marks(self, pen: _Pen) -> None:
        for polygon in (*self._marks.regions, *self._marks.ignored):
            pen.outline(polygon, BORDER, is_thin=True)
        for name, polygon in self._marks.zones:
            pen.outline(polygon, ZONE)
            pen.label(name, min(polygon, key=sum), ZONE)
        for name, ends in self._marks.lines:
            pen.outline(ends, LINE)
            pen.label(f"{name}: {self._counts[name]}", min(ends), LINE)


def _draw_objects(pen: _Pen, mask: np.ndarray, found: Findings) -> None:
    """What is not known to be real gets a thin grey outline, and no number."""
    colours = {t.number: TRACK_COLOURS[t.number % len(TRACK_COLOURS)] for t in found.subjects}
    boxes = (tuple(blob[LEFT:BODY_X]) for blob in found.blobs)
    numbers = dict(zip(boxes, found.numbers, strict=True))
    for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if number := numbers.get(tuple(cv2.boundingRect(contour))):  # a hole has none
            pen.outline(contour, colours.get(number, LEFT_OUT), is_thin=number not in colours)
    for track in found.subjects:
        pen.label(str(track.number), (track.x, track.box[1]), colours[track.number])


class _Pen:
    """Draws on a picture's luma, and on its chroma of half the size."""

    def __init__(self, planes: list[np.ndarray], scale: tuple[float, float]) -> None:
        self._planes, self._scale = planes, scale
        self._stroke = max(1, round(min(planes[0].shape) / STROKE_PIXELS))

    def outline(
        self, points: Sequence[Sequence[float]] | np.ndarray, colour: Colour, is_thin: bool = False
    ) -> None:
        corners = [np.rint(np.reshape(points, (-1, 2)) * self._scale).astype(np.int32)]
        stroke = 1 if is_thin else self._stroke
        for index, (plane, level) in enumerate(zip(self._planes, colour, strict=True)):
            width = max(1, stroke // 2) if index else stroke
            cv2.polylines(plane, corners, True, level, width, shift=min(index, 1))

    def label(self, text: str, corner: Sequence[float], colour: Colour) -> None:
        """A tag that stands on `corner`, or as near to it as fits."""
        height, width = self._planes[0].shape
        size = max(0.35, min(height, width) / 1400)
        text = text.encode("ascii", "replace").decode()  # all that every OpenCV can draw
        (across, down), _ = cv2.getTextSize(text, FONT, size, 1)
        across, down = across + 6, down + 6
        left = max(0, min(round(corner[0] * self._scale[0]), width - across)) // 2 * 2
        top = max(0, min(round(corner[1] * self._scale[1]), height) - down) // 2 * 2
        for plane, level, step in zip(self._planes, colour, (1, 2, 2), strict=True):
            plane[top // step : (top + down) // step, left // step : (left + across) // step] = (
                level
            )
        cv2.putText(
            self._planes[0], text, (left + 3, top + down - 4), FONT, size, 16, 1, cv2.LINE_AA
        )
