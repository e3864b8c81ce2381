"""Many jobs as one run, which goes on past failures and takes up where an earlier one stopped."""

import json
import os
import sys
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Literal

from _appkit import workers
from _appkit.errors import EXPECTED, InputError, describe
from _appkit.jobs import Job, Outcome, show
from _appkit.journal import STATE_FOLDER, Entry, Journal, digest, is_intact, recipe, set_aside
from _appkit.outputs import atomic_output, discard_partials
from _appkit.progress import progress_bar


@dataclass(frozen=True)
class _Result:
    status: Literal["done", "skipped", "failed"]
    outcome: Outcome
    entry: Entry | None = None


def run_batch(
    jobs: Sequence[Job],
    root: Path | None,
    *,
    overwrite: bool = False,
    as_json: bool = False,
    quiet: bool = False,
    scheduler: str | None = None,
    parallel: bool = True,
) -> None:
    """Run the jobs, show each result and a summary, and exit with 1 if any failed.

    `root` is the output folder, which holds the journal and `summary.json`; it is None for jobs
    that write nothing. `parallel` is False for a device that serves one process at a time.
    """
    started = time.monotonic()
    root = root and root.absolute()
    clashes = find_clashes(jobs)
    runnable = [job for index, job in enumerate(jobs) if index not in clashes]
    entries = _claim(runnable, root, overwrite) if root else [None] * len(runnable)
    tasks = [
        partial(_attempt, _absolute(job), root, entry, overwrite)
        for job, entry in zip(runnable, entries, strict=True)
    ]
    if scheduler:
        results = workers.on_cluster(tasks, scheduler, quiet=quiet)
    else:
        results = workers.in_processes(tasks, quiet=quiet) if parallel else workers.in_turn(tasks)

    counts: Counter[str] = Counter()
    failures = []
    ended = ((runnable[index], result) for index, result in results)
    with progress_bar("files", len(jobs), "file", quiet=quiet) as bar:
        for job, result in chain(((jobs[i], error) for i, error in clashes.items()), ended):
            if isinstance(result, Exception):
                result = _failure(job, result)
            if root and result.entry:
                Journal(root).append([result.entry])
            counts[result.status] += 1
            fields = {"input": str(job.source), **result.outcome.fields, "status": result.status}
            bar.clear()
            if result.status == "failed":
                failures.append({"input": str(job.source), "error": fields["error"]})
                print(f"error: {fields['error']}", file=sys.stderr)
            show(replace(result.outcome, fields=fields), as_json=as_json, quiet=quiet)
            bar.update()

    totals = {status: counts[status] for status in ("done", "skipped", "failed")}
    line = ", ".join(f"{count} {status}" for status, count in totals.items())
    if root:
        path = root / STATE_FOLDER / "summary.json"
        summary = {**totals, "seconds": round(time.monotonic() - started, 3), "failures": failures}
        with atomic_output(path) as partial_file:
            partial_file.write_text(json.dumps(summary, indent=2) + "\n")
        line += f"; summary in {path}"
    if not quiet:
        print(line, file=sys.stderr if as_json else sys.stdout)
    if failures:
        raise SystemExit(1)


def _absolute(job: Job) -> Job:
    """A cluster's workers have working folders of their own."""
    inputs = tuple(path.absolute() for path in job.inputs)
    target = job.target and job.target.absolute()
    return replace(job, source=job.source.absolute(), target=target, inputs=inputs)


def find_clashes(jobs: Sequence[Job]) -> dict[int, InputError]:
    """The jobs that may not run: their output is another's output, or another's input."""
    sources = {os.path.realpath(path) for job in jobs for path in (job.source, *job.inputs)}
    writers = defaultdict(list)
    clashes = {}
    for index, job in enumerate(jobs):
        if job.target:
            real = os.path.realpath(job.target)
            # Names that differ only in case or accent coding are one file on Windows and macOS.
            writers[unicodedata.normalize("NFC", real).casefold()].append(index)
            if real in sources:
                clashes[index] = InputError(
                    f"{job.source}: its output {job.target} is an input of this run"
                )
    for indices in writers.values():
        for index in indices if len(indices) > 1 else ():
            job, other = jobs[index], next(jobs[i].source for i in indices if i != index)
            clashes[index] = InputError(
                f"{job.source} would share the output {job.target} with {other}; run them apart"
            )
    return clashes


def _claim(jobs: Sequence[Job], root: Path, overwrite: bool) -> list[Entry | None]:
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


def _attempt(job: Job, root: Path | None, entry: Entry | None, overwrite: bool) -> _Result:
    try:
        if job.source.is_symlink() and not job.source.exists():
            raise InputError("this link has no content; fetch it first, as with `git annex get`")
        if root and job.target:
            return _resume(job, job.target, root, entry, overwrite)
        return _Result("done", job.work(job.source, job.target, overwrite=overwrite, quiet=True))
    except Exception as error:
        return _failure(job, error)


def _resume(job: Job, target: Path, root: Path, entry: Entry | None, overwrite: bool) -> _Result:
    wanted = recipe(job)
    kept = {}
    if entry and not overwrite:
        changed = [
            name for name in entry.outputs or [entry.target] if not is_intact(root, entry, name)
        ]
        if entry.recipe == wanted and not changed:
            return _Result("skipped", Outcome("", entry.fields))
        kept = {name: set_aside(root, root / name) for name in changed if (root / name).is_file()}
    discard_partials(target)
    outcome = job.work(job.source, target, overwrite=entry is not None, quiet=True)
    written = {os.path.relpath(path, root): digest(path) for path in (target, *outcome.outputs)}
    for name, file in kept.items():
        if digest(file) == written.get(name):  # it was whole, and a kill lost only its entry
            file.unlink()
            file.parent.rmdir()
    source = os.path.realpath(job.source)
    finished = Entry(os.path.relpath(target, root), source, wanted, written, outcome.fields)
    return _Result("done", outcome, finished)


def _failure(job: Job, error: Exception) -> _Result:
    message = describe(error)
    if not isinstance(error, EXPECTED):
        message = f"internal error, {type(error).__name__}: {message}"
    if job.source.name not in message:
        message = f"{job.source}: {message}"
    return _Result("failed", Outcome("", {"error": message}))
