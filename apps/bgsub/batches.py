"""The clips among a command's inputs, each as a job with an output folder of its own."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from _appkit.errors import InputError
from _appkit.jobs import Job, Outcome
from _appkit.tree import absolute
from accel.devices import open_device
from bgsub.sources.folders import clips_in, is_one_clip
from bgsub.sources.names import is_live, redact

EXTRA_INPUTS = ("roi", "background", "load_model", "bitstream")
EXTRA_OUTPUTS = ("overlay", "save_background", "save_model")


def run_clip(
    clip: str | Path, out: Path, *, quiet: bool, device: str, bitstream: Path | None, **options: Any
) -> Outcome:
    """One clip, in a process that is the command's own, so that its threads are ours to set."""
    import cv2

    from bgsub.pipeline import subtract

    cv2.setNumThreads(1)  # the stages already keep the cores busy
    opened = open_device(device, bitstream=bitstream)
    report = subtract(clip, out, device=opened, progress=not quiet, **options)
    return Outcome(str(report), report.as_dict())


def run_clips(
    inputs: Sequence[str],
    out: Path,
    options: dict[str, Any],
    *,
    scheduler: str | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
) -> None:
    """Many clips as one batch, which exits with 1 if any failed."""
    from _appkit.batch import run_batch

    jobs = _plan_jobs(inputs, out, options)
    _check_shared_needs(options, is_local=not scheduler)
    try:
        run_batch(
            jobs,
            out,
            overwrite=overwrite,
            as_json=as_json,
            quiet=quiet,
            scheduler=scheduler,
            parallel=options["device"] not in ("cuda", "fpga"),
        )
    except (SystemExit, KeyboardInterrupt):  # the other clips' events are still wanted
        _list_events(out, as_json=as_json, quiet=quiet)
        raise
    _list_events(out, as_json=as_json, quiet=quiet)


def _list_events(out: Path, *, as_json: bool, quiet: bool) -> None:
    from bgsub.event_list import gather_events

    summary = gather_events(out)
    if not quiet:
        print(summary, file=sys.stderr if as_json else sys.stdout)


def _plan_jobs(inputs: Sequence[str], out: Path, options: dict[str, Any]) -> list[Job]:
    """A job for each clip, mirrored into `out` from the folder that holds all the inputs."""
    for name in inputs:
        if is_live(name) or (redact(name) != name and not os.path.lexists(name)):
            raise InputError(f"{redact(name)} is not a file; run one bgsub for each live source")
    for option in EXTRA_OUTPUTS:
        if options[option] is not None and len(options[option].parts) != 1:
            raise InputError(
                f"with many clips, --{option.replace('_', '-')} is written in each clip's folder; "
                f"give a bare name such as {options[option].name}"
            )
    clips: list[Path] = []
    tops: list[Path] = []
    for name in dict.fromkeys(inputs):
        path, is_clip = Path(name), is_one_clip(name, out)
        clips += [path] if is_clip else clips_in(path, out)
        tops.append(absolute(path).parent if is_clip else absolute(path))
    unique = {absolute(clip): clip for clip in clips}
    root = Path(os.path.commonpath(tops))
    places = {place: place if place.is_dir() else place.with_suffix("") for place in unique}
    if root in places:  # stills that lie beside the other clips
        places[root] = root / root.name
    uses = Counter(str(place).casefold() for place in places.values())

    paths = {name: path.absolute() for name in EXTRA_INPUTS if (path := options[name]) is not None}
    weights = {"weights": str(Path(options["weights"]).absolute())} if "weights" in options else {}
    options = options | paths | weights
    work = partial(_run_in_folder, **options)
    jobs = []
    for place, clip in unique.items():
        # a.mp4 and a.avi keep their suffixes, to stay apart.
        target = place if uses[str(places[place]).casefold()] > 1 else places[place]
        settings = repr(sorted(options.items()))
        jobs.append(
            Job(clip, out / target.relative_to(root), work, settings, tuple(paths.values()))
        )
    return jobs


def _check_shared_needs(options: dict[str, Any], *, is_local: bool) -> None:
    """Fail once for what every clip would fail on. A cluster's workers have their own devices."""
    for path in filter(None, (options[name] for name in EXTRA_INPUTS)):
        path.stat()
    if is_local and (options["device"] != "cpu" or options["bitstream"]):
        open_device(options["device"], bitstream=options["bitstream"])


def _run_in_folder(clip: Path, out: Path, **options: Any) -> Outcome:
    extras = {name: out / options[name] for name in EXTRA_OUTPUTS if options[name] is not None}
    outcome = run_clip(clip, out, **options | extras)
    del outcome.fields["input"]  # the batch gives it as the user named it
    return outcome
