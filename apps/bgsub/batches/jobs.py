"""The clips among a command's inputs, each as a job with an output folder of its own."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from _appkit.access import mirror_folder
from _appkit.batches import Batch, released, rule, workers
from _appkit.batches.attempts import Result, failure
from _appkit.batches.records import Record
from _appkit.batches.stamps import hash_existing
from _appkit.errors import InputError
from _appkit.jobs import Job, Outcome
from _appkit.tree import absolute
from accel.devices import open_device
from bgsub.batches.indexes import recording_order, write_indexes
from bgsub.batches.mirror import choose_folders
from bgsub.batches.search import clips_in, is_one_clip
from bgsub.results.destination import record_in
from bgsub.results.filenames import results_in
from bgsub.runs import Order
from bgsub.sources.names import is_live, redact
from bgsub.tracking.marks import Marks

EXTRA_OPTIONS = {"overlay": "--overlay", "background": "--save-background", "model": "--save-model"}


def run_clips(
    inputs: Sequence[str], order: Order, *, scheduler: str | None, as_json: bool, quiet: bool
) -> None:
    """Many clips as one batch, which exits with 1 if any failed."""
    out, order = order.destination.folder, _for_any_worker(order, is_local=not scheduler)
    clips, base = _find_clips(inputs, out)
    batch = _Clips(out, base, overwrite=order.overwrite, as_json=as_json, quiet=quiet)
    with batch:
        jobs = batch.plan(clips, order)
        try:
            batch.run(jobs, scheduler=scheduler, parallel=order.device not in ("cuda", "fpga"))
        finally:  # after Ctrl-C, the other clips' events are still wanted
            write_indexes(batch, page=order.destination.clips)


def _for_any_worker(order: Order, *, is_local: bool) -> Order:
    """With absolute paths. Fails once for what every clip would fail on."""
    for name, path in order.destination.extras.items():
        if len(path.parts) != 1:
            raise InputError(
                f"with many clips, {EXTRA_OPTIONS[name]} is written in each clip's folder; "
                f"give a bare name such as {path.name}"
            )
    if is_local:  # a cluster's workers have their own devices
        open_device(order.device, bitstream=order.bitstream)
    recipe = order.recipe
    paths: dict[str, Any] = {name: path.absolute() for name, path in recipe.files.items()}
    if weights := recipe.settings.get("weights"):
        paths["settings"] = recipe.settings | {"weights": str(Path(weights).absolute())}
    bitstream = order.bitstream and order.bitstream.absolute()
    return replace(order, recipe=replace(recipe, **paths), bitstream=bitstream)


def _find_clips(inputs: Sequence[str], out: Path) -> tuple[dict[Path, Path], Path]:
    """Each clip as it was named, by its absolute path; and the folder that holds all the inputs."""
    clips: list[Path] = []
    tops: list[Path] = []
    for name in dict.fromkeys(inputs):
        if is_live(name) or (redact(name) != name and not os.path.lexists(name)):
            raise InputError(f"{redact(name)} is not a file; run one bgsub for each live source")
        path, is_clip = Path(name), is_one_clip(name, out)
        clips += [path] if is_clip else clips_in(path, out)
        tops.append(absolute(path).parent if is_clip else absolute(path))
    return {absolute(clip): clip for clip in clips}, Path(os.path.commonpath(tops))


class _Clips(Batch):
    """Its journal says whose each folder is. What is in the folder is for its ledger to say."""

    def plan(self, clips: dict[Path, Path], order: Order) -> list[Job]:
        targets = choose_folders(clips, self.base, self.root, self.records)
        for place, target in targets.items():
            if target not in self.records and not results_in(self.root / target):
                self.records[target] = Record(target, str(place))  # so that a part is listed too
        folders = {record.source: record.target for record in self.records.values()}
        folders |= {str(place): target for place, target in targets.items()}

        jobs = []
        before: Path | None = None  # with --continue: the last video, of this run or an earlier one
        for place in map(Path, sorted(filter(None, folders), key=recording_order)):
            is_next = before is not None and before.parent == place.parent and not place.is_dir()
            if place in clips:
                previous = self.root / folders[str(before)] if is_next else None
                work = partial(_run_in_folder, order=order, previous=previous)
                follows = is_next and before in clips
                jobs.append(Job(clips[place], self.root / targets[place], work, follows=follows))
            before = place if order.recipe.continues and not place.is_dir() else before
        self._order = order
        return jobs

    def _task(self, job: Job) -> workers.Task:
        assert job.target is not None
        target = os.path.relpath(job.target, self.root)
        return partial(_attempt, job, self.root, target, self.records.get(target), self._order)


def _attempt(job: Job, root: Path, target: str, old: Record | None, order: Order) -> Result:
    folder = root / target
    try:
        if old and _is_left_by_release(root, old, job.source, order):
            return Result("skipped", Outcome("", old.fields | {"output": str(folder)}), old)
        mirror_folder(folder.parent, job.source.parent)
        outcome = job.work(job.source, folder)
    except Exception as error:
        return failure(job.source, error)
    return Result(outcome.fields["status"], outcome, Record(target))


def _run_in_folder(clip: Path, folder: Path, *, order: Order, previous: Path | None) -> Outcome:
    extras: dict[str, Any] = {k: folder / path for k, path in order.destination.extras.items()}
    order = replace(order, destination=replace(order.destination, folder=folder, **extras))
    report = order.run(clip, has_page=False, previous=previous)
    fields = report.as_dict()
    del fields["input"]  # the batch gives it as the user named it
    return Outcome("" if report.skipped else str(report), fields)


def _is_left_by_release(root: Path, old: Record, clip: Path, order: Order) -> bool:
    """Whether 0.2.0 has done this clip as it is asked for now, and nothing has changed since."""
    recipe, destination = order.recipe, order.destination
    if not old.recipe or order.overwrite or record_in(root / old.target):
        return False
    if destination.clips or recipe.continues or recipe.marks != Marks():
        return False
    options = {
        "masks": destination.masks,
        "overlay": destination.overlay,
        "save_background": destination.background,
        "save_model": destination.model,
        "roi": recipe.roi,
        "background": recipe.background,
        "load_model": recipe.load_model,
        "timeout": recipe.timeout,
        "skip_damage": recipe.skip_damage,
        **vars(recipe.timing),
        "device": order.device,
        "bitstream": order.bitstream,
        **recipe.settings,
    }
    inputs = [*recipe.files.values(), *filter(None, [order.bitstream])]
    if edit := rule.edit_in(root, old, found := hash_existing(root, old.outputs)):
        raise InputError(edit)
    return (
        bool(found)
        and found == old.outputs
        and old.settings == repr(sorted(options.items()))
        and released.is_unchanged(old, clip, inputs)
    )
