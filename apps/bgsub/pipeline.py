"""One pass over a clip: source -> model -> tracking and outputs, each on a thread of its own."""

from __future__ import annotations

import logging
import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import cv2
import numpy as np

from _appkit.progress import progress_bar
from accel.cores import core_count
from accel.devices import Device
from bgsub import pictures
from bgsub.interrupts import Interrupts
from bgsub.model.grid import Grid
from bgsub.recipe import Recipe
from bgsub.results.checkpoints import Checkpoint, StaleCheckpointError, Start
from bgsub.results.destination import Destination
from bgsub.settings import SCOUT_FRAMES, SCOUT_SECONDS
from bgsub.sources import open_source
from bgsub.sources.pixels import describe_size
from bgsub.sources.source import Frame
from bgsub.stages import ReadAhead, WriteBehind, batched
from bgsub.tracking.regions import watched

if TYPE_CHECKING:  # it loads Numba, which no refusal should wait for
    from bgsub.subtractor import Subtractor

BATCH_PIXELS = 8_500_000  # frames change threads in batches, since each change costs
MAX_BATCH = 16
QUEUED_BATCHES = 3
LIGHT_PIXELS = 150_000  # smaller masks take less time to write than a thread would contend for
SCOUTED_PIXELS = 40_000_000  # of frames that may wait for the model to load
CHECKPOINT_SECONDS = (1.0, 60.0)  # the least and the most between checkpoints,
CHECKPOINT_SHARE = 0.02  # within which they take this much of the time
SEEK_MARGIN = 0.001  # seconds before the frame to resume at, so that rounding cannot hide it

T = TypeVar("T")
Decided = tuple[Frame, Callable[[], np.ndarray], bool]  # what gives its mask; whether it is a cut

_log = logging.getLogger(__name__)


class Pass:
    """Nothing on disk changes until the first mask is there to write.

    No output is more readable than the file `like`. `begin` is called just before the first
    write. `keep` is called just after it and then now and then, with all outputs up to date.
    """

    def __init__(
        self,
        clip: str | int | os.PathLike[str],
        recipe: Recipe,
        destination: Destination,
        device: Device,
        start: Start,
        like: Path | None,
    ) -> None:
        self._clip, self._recipe, self._destination = clip, recipe, destination
        self._device, self._start, self._like = device, start, like
        self.has_begun = False
        self.is_interrupted = False
        self.is_sound = True  # false once a failed write may have left outputs out of step

    def run(self, begin: Callable[[], None], keep: Callable[[], None], *, progress: bool) -> None:
        """Raises ValueError or OSError for what cannot be read or written, with outputs closed."""
        recipe, destination, start = self._recipe, self._destination, self._start
        timing = recipe.timing
        if start.resume is not None:
            timing = replace(timing, start=max(0.0, start.resume.last_seconds - SEEK_MARGIN))
        opened = open_source(
            self._clip, timing, timeout=recipe.timeout, skip_damage=recipe.skip_damage
        )
        with closing(opened) as self.source:
            height, width = shape = opened.converter.shape
            drawn_for = start.after.drawn_for if start.after else list(shape)
            self._reached = start.resume or Checkpoint(
                width, height, opened.fps, drawn_for, list(shape)
            )
            # The model's. It differs where a recording changes size between two files.
            self._shape = _pair(start.after.shape) if start.after and start.model else shape
            self._painted = self._read_roi()
            self._first_model()
            from bgsub.outputs.recorder import Recorder  # once scouting is no longer held up by it

            self._recorder = Recorder(
                destination.folder,
                opened,
                recipe.marks,
                masks=destination.masks,
                overlay=destination.overlay,
                clips=destination.clips,
                resume=start.resume.recorder if start.resume else None,
                after=start.after.recorder if start.after else None,
                like=self._like,
            )
            with Interrupts() as interrupts:
                try:
                    self._stream(interrupts, begin, keep, progress=progress)
                finally:
                    was_sound, self.is_sound = self.is_sound, False
                    self._recorder.close()
                    self.is_sound = was_sound
            self.is_interrupted = interrupts.received

    def checkpoint(self) -> Checkpoint:
        reached = replace(self._reached, gaps=self._reached.gaps + self.source.gaps)
        if not self.has_begun:
            return reached
        summary = self._recorder.summary._asdict()
        return replace(reached, summary=summary, recorder=self._recorder.state())

    def save_background(self, path: Path) -> None:
        pictures.write_background(path, self.model.background(), self.source.converter)

    def _stream(
        self,
        interrupts: Interrupts,
        begin: Callable[[], None],
        keep: Callable[[], None],
        *,
        progress: bool,
    ) -> None:
        source = self.source
        size = min(MAX_BATCH, max(1, BATCH_PIXELS // math.prod(self._shape)))
        size, depth = (1, 0) if source.is_live else (size, QUEUED_BATCHES)
        may_stall = self._destination.overlay or self._destination.clips or source.is_live
        is_heavy = core_count() > 1 and (may_stall or math.prod(self._shape) > LIGHT_PIXELS)
        due = 0.0
        with (
            closing(WriteBehind(self._write, QUEUED_BATCHES if is_heavy else 0)) as writing,
            _ahead(batched(self._samples(), size), depth) as batches,
            progress_bar(source.name, source.expected_frames, "frame", quiet=not progress) as bar,
        ):
            for batch in interrupts.until_signal(batches):
                if self.has_begun and (now := time.monotonic()) >= due:
                    writing.wait()
                    keep()
                    gap = (time.monotonic() - now) / CHECKPOINT_SHARE
                    due = now + np.clip(gap, *CHECKPOINT_SECONDS)
                decided = [self._decide(*each) for each in batch]
                if not self.has_begun:
                    begin()
                    self.has_begun = True
                writing.put(decided)
                bar.update(len(batch))

    def _samples(self) -> Generator[tuple[Frame, np.ndarray]]:
        """Frames are shrunk by the thread that reads them, since the model's has the most to do."""
        grid_of, detail = cache(Grid), self.model.settings.detail
        with closing(self._new_frames()) as frames:
            for frame in frames:
                yield frame, grid_of(frame.planes.luma.shape, detail).shrink(frame.planes)

    def _new_frames(self) -> Generator[Frame]:
        """The source's frames, less those up to the checkpoint."""
        with closing(self.source.frames()) as frames:
            if (reached := self._start.resume) is None:
                yield from frames
                return
            last = next((f for f in frames if f.number >= reached.last_frame), None)
            if last is None or last.number != reached.last_frame:
                raise StaleCheckpointError
            if abs(last.seconds - reached.last_seconds) > SEEK_MARGIN:
                raise StaleCheckpointError
            yield from frames

    def _decide(self, frame: Frame, sample: np.ndarray) -> Decided:
        if is_resized := frame.planes.luma.shape != self._shape:
            self._resize(frame)
        mask = self.model.advance(frame.planes, self._model_time(frame), sample)
        return frame, mask, self.model.cut or is_resized

    def _write(self, decided: list[Decided]) -> None:
        self.is_sound = False
        frames, masks, cuts = zip(*decided, strict=True)
        self._recorder.write(frames, (mask() for mask in masks), cuts)
        reached = self._reached
        self._reached = replace(
            reached,
            first_frame=reached.first_frame or frames[0].number,
            last_frame=frames[-1].number,
            last_seconds=frames[-1].seconds,
            frames=reached.frames + len(frames),
            shape=list(frames[-1].planes.luma.shape),
        )
        self.is_sound = True

    def _first_model(self) -> None:
        """From a saved model, a picture, or scouted frames, which are decoded while it loads."""
        recipe, source = self._recipe, self.source
        saved = self._start.model or recipe.load_model
        options = self._model_options() | recipe.settings
        if saved is None and recipe.background is not None:
            options["background"] = pictures.read_background(recipe.background, source.converter)
        count = 0 if saved is not None or "background" in options else SCOUT_FRAMES
        depth = max(2, SCOUTED_PIXELS // math.prod(self._shape))
        self._origin = source.timing.start
        with _ahead(source.scout(count, SCOUT_SECONDS), depth) as frames:
            from bgsub.subtractor import Subtractor

            self.model: Subtractor = (
                Subtractor(**options) if saved is None else Subtractor.load(saved, **options)
            )
            self._scout(frames)

    def _resize(self, frame: Frame) -> None:
        height, width = frame.planes.luma.shape
        _log.warning(
            "%s: the frame size changes from %s to %s at frame %d; a new model begins there",
            self.source.name,
            describe_size(self._shape),
            describe_size((height, width)),
            frame.number,
        )
        self._shape, self._origin = (height, width), frame.seconds
        self.model = type(self.model)(**self._model_options(), **asdict(self.model.settings))
        self._scout(self.source.scout(SCOUT_FRAMES, SCOUT_SECONDS, at=frame))

    def _model_options(self) -> dict[str, Any]:
        drawn_for = _pair(self._reached.drawn_for)
        region = watched(self._recipe.marks, drawn_for, self._painted, self._shape)
        return {"fps": self.source.fps, "device": self._device, "roi": region}

    def _read_roi(self) -> np.ndarray | None:
        if self._recipe.roi is None:
            return None
        first = self.source.converter.fork()(self.source.first_picture).full_range().luma
        return pictures.read_roi(self._recipe.roi, cv2.resize(first, self._reached.drawn_for[::-1]))

    def _scout(self, frames: Iterable[Frame]) -> None:
        self.model.scout((self._model_time(frame), frame.planes) for frame in frames)

    def _model_time(self, frame: Frame) -> float:
        """To the millisecond, which every container can store, so that all give the same masks."""
        return round(frame.seconds - self._origin + 1e-7, 3)


def _pair(shape: list[int]) -> tuple[int, int]:
    return shape[0], shape[1]


@contextmanager
def _ahead(items: Generator[T], depth: int) -> Iterator[Iterable[T]]:
    stage = ReadAhead(items, depth) if depth and core_count() > 1 else items
    with closing(stage):
        yield stage
