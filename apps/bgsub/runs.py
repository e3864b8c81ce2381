"""One clip into one folder: skipped, resumed, done in place, or replaced once it is whole."""

from __future__ import annotations

import filecmp
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from _appkit.access import Access
from _appkit.batches.staging import Stage
from _appkit.errors import InputError
from _appkit.tree import absolute
from accel.devices import Device, open_device
from bgsub.recipe import Recipe
from bgsub.report import Interrupted, Report
from bgsub.results.checkpoints import Checkpoint, StaleCheckpointError, Start
from bgsub.results.destination import Destination
from bgsub.results.filenames import CLIPS, PAGE
from bgsub.results.ledger import Ledger, files_of, has_event_clips
from bgsub.sources.names import is_live, redact
from bgsub.sources.timing import TIMEOUT, Timing
from bgsub.tracking.marks import Many, Marks

if TYPE_CHECKING:  # it loads NumPy, OpenCV and FFmpeg, which a skipped clip does without
    from bgsub.pipeline import Pass

PathLike = str | os.PathLike[str]


def subtract(
    clip: PathLike | int,
    out: PathLike,
    *,
    overwrite: bool = False,
    device: str | Device = "cpu",
    progress: bool = False,
    **options: Any,
) -> Report:
    """Write a clip's masks and tables into the folder `out`, as the `bgsub` command does.

    `clip` is a video file, a folder of stills, a camera index, a URL, or "-" for stdin. `options`
    are the command's, with underscores, and with times in seconds: `masks`, `clips`, `overlay`,
    `save_background`, `save_model`, `load_model`, `background`, `roi`, `region`, `ignore`, `zone`,
    `line`, `start`, `end`, `fps`, `timeout`, `skip_damage`, and the fields of `Settings`.

    Raises ValueError or OSError for what cannot be read, written or replaced, and `Interrupted` at
    Ctrl-C. Either way the outputs are whole, and hold the frames up to there.
    """
    run = Run(clip, *read_options(out, **options), device, progress=progress)
    return run.do(overwrite=overwrite)


def read_options(
    out: PathLike,
    *,
    masks: str = "png",
    clips: bool = False,
    overlay: PathLike | None = None,
    save_background: PathLike | None = None,
    save_model: PathLike | None = None,
    start: float = 0.0,
    end: float = float("inf"),
    fps: float | None = None,
    timeout: float = TIMEOUT,
    skip_damage: bool = False,
    roi: PathLike | None = None,
    region: Many = None,
    ignore: Many = None,
    zone: Many = None,
    line: Many = None,
    background: PathLike | None = None,
    load_model: PathLike | None = None,
    continues: bool = False,
    **settings: Any,
) -> tuple[Recipe, Destination]:
    recipe = Recipe(
        timing=Timing(start, end, fps),
        marks=Marks.parse(region, ignore, zone, line),
        timeout=timeout,
        skip_damage=skip_damage,
        roi=_path(roi),
        background=_path(background),
        load_model=_path(load_model),
        settings=settings,
        continues=continues,
    )
    extras = map(_path, (overlay, save_background, save_model))
    return recipe, Destination(Path(out), masks, clips, *extras)


def _path(name: PathLike | None) -> Path | None:
    return None if name is None else Path(name)


@dataclass(frozen=True)
class Order:
    """What the command asks for, of one clip or of each of many."""

    recipe: Recipe
    destination: Destination
    device: str
    bitstream: Path | None
    overwrite: bool

    def run(self, clip: str | Path, **options: Any) -> Report:
        device = open_device(self.device, bitstream=self.bitstream)
        run = Run(clip, self.recipe, self.destination, device, **options)
        return run.do(overwrite=self.overwrite)


class Run:
    """`previous` has the results of the file before this one, in one recording."""

    def __init__(
        self,
        clip: PathLike | int,
        recipe: Recipe,
        destination: Destination,
        device: str | Device,
        *,
        progress: bool = False,
        has_page: bool = True,
        previous: Path | None = None,
    ) -> None:
        self._began = time.perf_counter()
        self._clip, self._recipe, self._destination = clip, recipe, destination
        self._device, self._progress = open_device(device), progress
        self._has_page, self._previous = has_page, previous
        self._name = name = str(clip) if isinstance(clip, int) else os.fspath(clip)
        is_named = not isinstance(clip, int) and not (isinstance(clip, str) and is_live(name))
        if is_named and not os.path.exists(name):  # noqa: PTH110 (Path.exists raises on a long name)
            raise InputError(f"{redact(name)}: no such file or folder")
        self._sources = [Path(name)] if is_named else []
        self._files: dict[str, Path] = {}  # none of a camera, a stream or a pipe
        if is_named and (Path(name).is_file() or Path(name).is_dir()):
            self._files = files_of(Path(name), destination)
        files = self._files.values()
        self._like = min(files, key=lambda file: file.stat().st_mode & 0o044, default=None)
        self._access = Access.of([*self._sources, *files] if files else [])

    def do(self, *, overwrite: bool) -> Report:
        recipe, destination = self._recipe, self._destination
        if destination.clips or (not overwrite and has_event_clips(destination.folder)):
            page = destination.folder / PAGE if self._has_page else None
            destination = self._destination = replace(destination, clips=True, page=page)
        pictures = filter(None, (recipe.roi, recipe.background))
        destination.check([*self._sources, *pictures], recipe.load_model)
        with destination.held(self._access):
            ledger = self._ledger = Ledger(self._files, recipe, destination)
            if ledger.is_up_to_date and ledger.checkpoint:
                ledger.confirm()
                return self._report(ledger.checkpoint, skipped=True)
            if ledger.objection and not overwrite:
                raise InputError(ledger.objection)
            if resumption := ledger.resumption():
                with suppress(StaleCheckpointError):
                    return self._in_place(resumption)
                ledger = self._ledger = Ledger(self._files, recipe, destination)
            start = ledger.handed_on(self._previous) if self._previous else Start()
            if self._files and ledger.results and ledger.is_finished:
                return self._in_place_of(start, overwrite=overwrite)
            return self._in_place(start)

    def _in_place(self, start: Start) -> Report:
        ledger, destination = self._ledger, self._destination
        run = self._pass(destination, start)
        shown = 0  # when the event clips on a live source's page had last changed
        checkpoints = 0

        def begin() -> None:
            destination.prepare([] if start.resume else ledger.results)
            if self._files:
                ledger.note_running(run.checkpoint(), start.model if start.resume else None)
            else:
                ledger.forget()

        def keep_checkpoint() -> None:
            nonlocal checkpoints
            if checkpoints:
                ledger.note_running(run.checkpoint(), self._keep_model(run))
            elif not start.resume:  # only to vouch for the headers: a short clip saves no model
                ledger.note_running(replace(run.checkpoint(), frames=0), None)
            checkpoints += 1

        def refresh_page() -> None:
            nonlocal shown
            clips = destination.folder / CLIPS
            if destination.page and shown != (changed := clips.stat().st_mtime_ns):
                self._write(destination.page, partial(self._render_page, run, destination))
                shown = changed

        keep = keep_checkpoint if self._files else refresh_page
        finished = False
        try:
            run.run(begin, keep, progress=self._progress)
            finished = not run.is_interrupted
        finally:
            if run.has_begun:  # after a failure too: the frames before it were good
                self._write_extras(run, destination)
            if self._files and run.is_sound and (run.has_begun or finished):
                model = self._keep_model(run) if self._recipe.continues or not finished else None
                ledger.note_end(run.checkpoint(), model, finished=finished)
        return self._ended(run, run.checkpoint())

    def _in_place_of(self, start: Start, *, overwrite: bool) -> Report:
        """Finished results give way only to finished ones."""
        folder, extras = self._destination.folder, self._destination.extras
        stages = {name: Stage(path, folder) for name, path in extras.items()}
        main = Stage(folder / PAGE, folder)
        paths: dict[str, Any] = {name: stage.path for name, stage in stages.items()}
        staged = replace(self._destination, folder=main.folder, **paths)
        run = self._pass(staged, start)
        run.run(lambda: self._destination.prepare([]), lambda: None, progress=self._progress)
        reached = run.checkpoint()
        if run.is_interrupted:
            return self._ended(run, replace(reached, frames=0, gaps=0, summary={}))
        self._write_extras(run, staged)
        stale = set(self._ledger.results)
        if not overwrite:  # files were missing, and only what differs is touched
            if objection := Ledger(self._files, self._recipe, self._destination).objection:
                raise InputError(objection)  # such as an edit made while the run lasted
            for path, new in main.files().items():
                if path in stale and path.exists() and filecmp.cmp(path, new, shallow=False):
                    stale.remove(path)
                    new.unlink()
        main.commit(self._access, stale)
        for stage in stages.values():
            stage.commit(self._access)
        model = self._keep_model(run) if self._recipe.continues else None
        self._ledger.note_end(reached, model, finished=True)
        return self._ended(run, reached)

    def _pass(self, destination: Destination, start: Start) -> Pass:
        from bgsub.pipeline import Pass

        return Pass(self._clip, self._recipe, destination, self._device, start, self._like)

    def _keep_model(self, run: Pass) -> Path:
        path = self._ledger.model_path(run.checkpoint())
        self._write(path, run.model.save)
        return path

    def _write_extras(self, run: Pass, destination: Destination) -> None:
        for path, write in (
            (destination.background, run.save_background),
            (destination.model, run.model.save),
            (destination.page, partial(self._render_page, run, destination)),
        ):
            if path is not None:
                self._write(path, write)

    def _write(self, path: Path, write: Callable[[Path], None]) -> None:
        """Have a file written where nobody can read it, until it has the clip's permissions."""
        stage = Stage(path, self._destination.folder)
        write(stage.path)
        stage.commit(self._access)

    def _render_page(self, run: Pass, destination: Destination, path: Path) -> None:
        from bgsub.outputs.page import Entry, render_page

        name = str(absolute(Path(self._name))) if self._files else run.source.name
        path.write_text(render_page(destination.folder, [Entry(name, destination.folder)]), "utf-8")

    def _ended(self, run: Pass, reached: Checkpoint) -> Report:
        self._name = run.source.name
        report = self._report(reached, interrupted=run.is_interrupted)
        if report.interrupted:
            raise Interrupted(report)
        return report

    def _report(
        self, reached: Checkpoint, *, interrupted: bool = False, skipped: bool = False
    ) -> Report:
        return Report(
            input=self._name,
            output=str(self._destination.folder),
            width=reached.width,
            height=reached.height,
            fps=reached.fps,
            first_frame=reached.first_frame,
            frames=reached.frames,
            gaps=reached.gaps,
            elapsed_seconds=round(time.perf_counter() - self._began, 3),
            interrupted=interrupted,
            skipped=skipped,
            device_report=self._device.report(),
            **reached.summary,
        )
