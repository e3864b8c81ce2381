"""A whole clip: frames -> model -> writers, each stage on a thread of its own."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from _appkit.errors import InputError
from _appkit.outputs import check_output
from _appkit.progress import progress_bar
from accel.cores import core_count
from accel.devices import Device, open_device
from bgsub import pictures
from bgsub.destination import MASK_VIDEO, Outputs
from bgsub.interrupts import Interrupts
from bgsub.report import Interrupted, Report
from bgsub.settings import SCOUT_FRAMES, SCOUT_SECONDS, Settings
from bgsub.sources import open_source
from bgsub.sources.source import Frame, Source
from bgsub.sources.timing import TIMEOUT, Timing
from bgsub.stages import ReadAhead, WriteBehind, batched
from bgsub.writers import Writer
from bgsub.writers.png import PngWriter
from bgsub.writers.videos import MaskVideo, Overlay

if TYPE_CHECKING:  # these load Numba, which no refusal should wait for
    from bgsub.subtractor import Subtractor
    from bgsub.writers.tables import Tables

BATCH_PIXELS = 1_000_000  # small frames change threads in batches, since each change costs
MAX_BATCH = 16
QUEUED_BATCHES = 4
SCOUTED_PIXELS = 40_000_000  # of frames that may wait for the model to load

T = TypeVar("T")
PathLike = str | os.PathLike[str]
Masked = tuple[list[Frame], list[np.ndarray]]


def subtract(
    clip: PathLike | int,
    out: PathLike,
    *,
    masks: str = "png",
    overlay: PathLike | None = None,
    save_background: PathLike | None = None,
    save_model: PathLike | None = None,
    overwrite: bool = False,
    start: float = 0.0,
    end: float = float("inf"),
    fps: float | None = None,
    timeout: float = TIMEOUT,
    skip_damage: bool = False,
    roi: PathLike | None = None,
    background: PathLike | None = None,
    load_model: PathLike | None = None,
    device: str | Device = "cpu",
    progress: bool = False,
    **settings: Any,
) -> Report:
    """Write a clip's masks and tables into the folder `out`, as the `bgsub` command does.

    `clip` is a video file, a folder of stills, a camera index, a URL, or "-" for stdin. The other
    arguments are the command's options, with times in seconds; `settings` are those of `Settings`.

    Raises ValueError or OSError for what cannot be read or written, and `Interrupted` at Ctrl-C.
    Either way the outputs are whole, and hold the frames up to there.
    """
    began = time.perf_counter()
    Settings(**settings)
    timing = Timing(start, end, fps)
    outputs = Outputs(Path(out), masks, _path(overlay), _path(save_background), _path(save_model))
    sources = [Path(path) for path in (clip, roi, background) if path and not isinstance(path, int)]
    outputs.check([path for path in sources if os.path.lexists(path)], overwrite=overwrite)
    if load_model is not None:
        if background is not None:
            raise InputError("a saved model has its own background; drop --background")
        for path in filter(None, (outputs.overlay, outputs.background)):
            check_output(path, overwrite=overwrite, sources=[Path(load_model)])
    device = open_device(device)

    with closing(open_source(clip, timing, timeout=timeout, skip_damage=skip_damage)) as source:
        region = None if roi is None else pictures.read_roi(Path(roi), source.converter)
        options = {"fps": source.fps, "device": device, "roi": region, **settings}
        if background is not None:
            options["background"] = pictures.read_background(Path(background), source.converter)
        model = _start_model(source, load_model, options)
        with Interrupts() as interrupts:
            run = _Run(source, model, outputs)
            run.stream(interrupts, progress=progress)

    height, width = source.converter.shape
    report = Report(
        input=source.name,
        output=str(out),
        width=width,
        height=height,
        fps=source.fps,
        first_frame=run.first_frame,
        frames=run.frames,
        events=run.tables.event_count if run.tables else 0,
        gaps=source.gaps,
        elapsed_seconds=round(time.perf_counter() - began, 3),
        interrupted=interrupts.received,
        device_report=device.report(),
    )
    if report.interrupted:
        raise Interrupted(report)
    return report


def _path(name: PathLike | None) -> Path | None:
    return None if name is None else Path(name)


def _start_model(source: Source, saved: PathLike | None, options: dict[str, Any]) -> Subtractor:
    """From a saved model, a picture, or scouted frames, which are decoded while the model loads."""
    count = 0 if saved is not None or "background" in options else SCOUT_FRAMES
    depth = max(2, SCOUTED_PIXELS // math.prod(source.converter.shape))
    with _ahead(source.scout(count, SCOUT_SECONDS), depth) as frames:
        from bgsub.subtractor import Subtractor

        model = Subtractor(**options) if saved is None else Subtractor.load(saved, **options)
        samples = ((_model_time(source, frame), frame.planes) for frame in frames)
        model.scout(samples)
    return model


def _model_time(source: Source, frame: Frame) -> float:
    """To the millisecond, which every container can store, so that all give the same masks."""
    return round(frame.seconds - source.timing.start + 1e-7, 3)


@contextmanager
def _ahead(items: Generator[T], depth: int) -> Iterator[Iterable[T]]:
    stage = ReadAhead(items, depth) if depth and core_count() > 1 else items
    with closing(stage):
        yield stage


class _Run:
    """One pass over a source. Nothing on disk changes until the first mask is there to write."""

    def __init__(self, source: Source, model: Subtractor, outputs: Outputs) -> None:
        self._source, self._model, self._outputs = source, model, outputs
        self._writers: list[Writer] = []
        self.tables: Tables | None = None
        self.first_frame = self.frames = 0

    def stream(self, interrupts: Interrupts, *, progress: bool) -> None:
        source, model = self._source, self._model
        height, width = source.converter.shape
        size = 1 if source.is_live else min(MAX_BATCH, max(1, BATCH_PIXELS // (height * width)))
        writing = WriteBehind(self._write, QUEUED_BATCHES if core_count() > 1 else 0)
        with (
            ExitStack() as files,
            closing(writing),
            _ahead(
                batched(source.frames(), size), 0 if source.is_live else QUEUED_BATCHES
            ) as batches,
            progress_bar(source.name, source.expected_frames, "frame", quiet=not progress) as bar,
        ):
            for batch in interrupts.until_signal(batches):
                masks = [model.apply_planes(f.planes, _model_time(source, f)) for f in batch]
                if self.tables is None:
                    self.first_frame = batch[0].number
                    self._open(files)
                writing.put((batch, masks))
                bar.update(len(batch))

    def _open(self, files: ExitStack) -> None:
        from bgsub.writers.tables import Tables

        source, outputs = self._source, self._outputs

        def add(writer: Writer) -> None:
            self._writers.append(files.enter_context(closing(writer)))

        outputs.prepare()
        files.callback(self._save_model)  # after a failure too: the frames before it were good
        if outputs.masks == "png":
            add(PngWriter(outputs.folder, source.converter.shape))
        elif outputs.masks == "video":
            add(MaskVideo(outputs.folder / MASK_VIDEO, source))
        self.tables = files.enter_context(closing(Tables(outputs.folder, source.fps, source.began)))
        if outputs.overlay is not None:
            add(Overlay(outputs.overlay, source))

    def _write(self, masked: Masked) -> None:
        assert self.tables is not None
        for frame, mask in zip(*masked, strict=True):
            for writer in self._writers:
                writer.write(frame, mask)
        self.tables.write(*masked)
        self.frames += len(masked[0])

    def _save_model(self) -> None:
        if (path := self._outputs.background) is not None:
            pictures.write_background(path, self._model.background(), self._source.converter)
        if self._outputs.model is not None:
            self._model.save(self._outputs.model)
