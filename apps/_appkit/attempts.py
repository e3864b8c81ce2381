"""One job of a batch: skipped if the journal vouches for it, or else done without losing a file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from _appkit.errors import EXPECTED, InputError, describe
from _appkit.jobs import Job, Outcome
from _appkit.journal import Entry, Journal, digest, is_intact, recipe, set_aside
from _appkit.outputs import discard_partials


@dataclass(frozen=True)
class Result:
    status: Literal["done", "skipped", "failed"]
    outcome: Outcome
    entry: Entry | None = None
    outdated: bool = False  # it replaced the output of other settings, or of an older input


def claim_targets(jobs: Sequence[Job], root: Path, overwrite: bool) -> list[Entry | None]:
    """Each job's journal entry, or None if its target is someone else's.

    New targets are claimed before any work starts, so that a rerun after a kill knows its own.
    """
    journal = Journal(root)
    known = journal.read()
    entries: list[Entry | None] = []
    claims = []
    for job in jobs:
        claim = Entry(os.path.relpath(job.target or root, root), os.path.realpath(job.source))
        earlier = known.get(claim.target)
        if earlier and earlier.source == claim.source and not overwrite:
            entries.append(earlier)
        elif overwrite or not os.path.lexists(job.target or root):
            entries.append(claim)
            claims.append(claim)
        else:
            entries.append(None)
    journal.append(claims)
    return entries


def attempt(job: Job, root: Path | None, entry: Entry | None, overwrite: bool) -> Result:
    try:
        if job.source.is_symlink() and not job.source.exists():
            raise InputError("this link has no content; fetch it first, as with `git annex get`")
        if root and job.target:
            return _resume(job, job.target, root, entry, overwrite)
        return Result("done", job.work(job.source, job.target, overwrite=overwrite, quiet=True))
    except Exception as error:
        return failure(job, error)


def _resume(job: Job, target: Path, root: Path, entry: Entry | None, overwrite: bool) -> Result:
    wanted = recipe(job)
    kept = {}
    if entry and not overwrite:
        changed = [
            name for name in entry.outputs or [entry.target] if not is_intact(root, entry, name)
        ]
        if entry.recipe == wanted and not changed:
            return Result("skipped", Outcome("", entry.fields))
        if entry.recipe != wanted and entry.settings == job.settings:
            changed += entry.outputs  # of an input as it once was, and perhaps its only copy
        kept = {
            name: set_aside(root, root / name) for name in {*changed} if (root / name).is_file()
        }
    discard_partials(target)
    outcome = job.work(job.source, target, overwrite=entry is not None, quiet=True)
    written = {os.path.relpath(path, root): digest(path) for path in (target, *outcome.outputs)}
    for name, file in kept.items():
        if digest(file) == written.get(name):  # nothing would have been lost
            file.unlink()
            file.parent.rmdir()
    source = os.path.realpath(job.source)
    name = os.path.relpath(target, root)
    finished = Entry(name, source, wanted, written, outcome.fields, job.settings)
    outdated = entry is not None and entry.recipe not in ("", wanted)
    return Result("done", outcome, finished, outdated)


def failure(job: Job, error: Exception) -> Result:
    message = describe(error)
    if not isinstance(error, EXPECTED):
        message = f"internal error, {type(error).__name__}: {message}"
    if job.source.name not in message:
        message = f"{job.source}: {message}"
    return Result("failed", Outcome("", {"error": message}))
