"""Takes a clip's frames and masks, tracks what is in them, and writes all that a run leaves."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from _appkit.access import Access
from _appkit.outputs import atomic_output
from bgsub.outputs.clips import Clips
from bgsub.outputs.masks import MaskVideo, PngWriter
from bgsub.outputs.overlay import Overlay
from bgsub.outputs.tables import Began, Tables
from bgsub.results.filenames import CLIPS, SUMMARY
from bgsub.sources.source import Frame, Source
from bgsub.tracking.marks import Marks
from bgsub.tracking.tracker import Findings, Tracker

State = dict[str, Any]


class Summary(NamedTuple):
    events: int  # without one that only goes on from the clip before
    tracks: int  # that were real
    left_out: dict[str, int]  # the other tracks, by reason
    crossings: dict[str, int]  # by line


class Recorder:
    """Touches no file until the first `write`.

    `like` is a file than which none of the outputs is more readable. With `resume`, a `state` of
    this same clip, tables and videos are cut back to that state and go on. With `after`, the last
    state of the clip before, its tracks and its event go on into this one.
    """

    def __init__(
        self,
        folder: Path,
        source: Source,
        marks: Marks,
        *,
        masks: str = "png",
        overlay: Path | None = None,
        clips: bool = False,
        like: Path | None = None,
        resume: State | None = None,
        after: State | None = None,
    ) -> None:
        self._folder, self._source, self._marks, self._like = folder, source, marks, like
        self._wanted = (masks, overlay, clips)
        self._tracker = Tracker(source.fps, marks, (resume or after or {}).get("tracker"))
        own = self._resume = resume or {}
        self._span: list[float] = list(own.get("span", ()))  # the first frame's time and the last's
        self._lengths: dict[str, int] = own.get("tables", {})
        events, tracks, left_out, crossings = own.get("summary", (0, 0, {}, {}))
        self._events, self._tracks, self._left_out = events, tracks, Counter(left_out)
        self._crossings = {name: crossings.get(name, 0) for name, _ in marks.lines}
        self._files = ExitStack()
        self._tables: Tables | None = None
        self._masks: PngWriter | MaskVideo | None = None
        self._overlay: Overlay | None = None
        self._clips: Clips | None = None
        self._final: State | None = None

    @property
    def summary(self) -> Summary:
        left_out = dict(self._left_out.most_common())
        return Summary(self._events, self._tracks, left_out, dict(self._crossings))

    def state(self) -> State:
        """Values that JSON can hold. After `close`, those from just before the closing rows."""
        return self._final or {
            "tracker": self._tracker.state(),
            "span": list(self._span),
            "tables": self._lengths,
            "summary": list(self.summary),
            "masks": self._masks.state if isinstance(self._masks, MaskVideo) else None,
            "overlay": self._overlay and self._overlay.state,
        }

    def write(
        self, frames: Sequence[Frame], masks: Iterable[np.ndarray], cuts: Sequence[bool]
    ) -> None:
        """Take the next frames, with their masks and whether each begins a new scene."""
        tables = self._tables or self._open(frames[0])
        events = self._events
        for frame, mask, cut in zip(frames, masks, cuts, strict=True):
            if self._masks is not None:
                self._masks.write(frame, mask)
            found = self._tracker.add(frame.number, frame.seconds, frame.planes.luma, mask, cut=cut)
            self._span[1] = frame.seconds
            tables.add_frame(frame, found, cut=cut)
            self._report(tables, found)
            if self._overlay is not None:
                self._overlay.write(frame, mask, found)
            if self._clips is not None:
                self._clips.write(frame, found, self._tracker.events)
        self._lengths = tables.flush()
        if self._events > events:
            self._write_summary()

    def close(self) -> None:
        """Leave whole files, in which the tracks and the event under way have their rows."""
        with self._files:
            if self._tables is None or self._final is not None:
                return
            self._lengths = self._tables.flush()
            self._final = self.state()
            found = self._tracker.finish()
            self._report(self._tables, found)
            if self._clips is not None:
                self._clips.finish(found.events)
            self._write_summary()

    def _open(self, first: Frame) -> Tables:
        folder, source, like, keep = (
            self._folder,
            self._source,
            self._like,
            self._files.enter_context,
        )
        masks, overlay, clips = self._wanted
        if not self._span:
            self._span = [first.seconds, first.seconds]
            self._tracker.next_clip(first.seconds)
        access = Access.of([like] if like else [])
        if masks == "png":
            self._masks = keep(closing(PngWriter(folder, access)))
        elif masks == "video":
            video = MaskVideo(folder, access, source.fps, self._resume.get("masks"))
            self._masks = keep(closing(video))
        self._began = Began(source.began or source.created or time.time(), source.began is None)
        self._tables = keep(
            closing(Tables(folder, self._marks, self._began, access, self._lengths))
        )
        if overlay is not None:
            drawn = Overlay(overlay, source, self._marks, like, self._resume.get("overlay"))
            self._overlay = keep(closing(drawn))
        if clips:
            self._clips = keep(closing(Clips(folder, source, like, self._tracker.events.count)))
        self._write_summary()
        return self._tables

    def _report(self, tables: Tables, found: Findings) -> None:
        tables.add_findings(found)
        self._events += sum(not event.continued for event in found.events)
        for ended in found.ended:
            if ended.left_out:
                self._left_out[ended.left_out] += 1
            else:
                self._tracks += 1
        for crossing in found.crossings:
            self._crossings[crossing.line] += 1

    def _write_summary(self) -> None:
        """What the page needs beyond events.csv, so that it need not read the long tables."""
        if self._clips is not None:
            summary = {**self._began._asdict(), "span": self._span, "left_out": self._left_out}
            with atomic_output(self._folder / CLIPS / SUMMARY, like=self._like) as partial:
                partial.write_text(json.dumps(summary))
