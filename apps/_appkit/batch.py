"""Many jobs as one run, which goes on past failures and takes up where an earlier one stopped."""

import json
import os
import sys
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from _appkit.attempts import attempt, claim_targets, failure
from _appkit.batches import workers
from _appkit.errors import InputError
from _appkit.jobs import Job, show
from _appkit.journal import STATE_FOLDER, Journal
from _appkit.outputs import atomic_output
from _appkit.progress import progress_bar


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
    entries = claim_targets(runnable, root, overwrite) if root else [None] * len(runnable)
    tasks = [
        partial(attempt, _absolute(job), root, entry, overwrite)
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
                result = failure(job, result)
            if root and result.entry:
                Journal(root).append([result.entry])
            counts[result.status] += 1
            counts["outdated"] += result.outdated
            fields = {"input": str(job.source), **result.outcome.fields, "status": result.status}
            bar.clear()
            if result.status == "failed":
                failures.append({"input": str(job.source), "error": fields["error"]})
                print(f"error: {fields['error']}", file=sys.stderr)
            show(replace(result.outcome, fields=fields), as_json=as_json, quiet=quiet)
            bar.update()

    totals = {status: counts[status] for status in ("done", "skipped", "failed")}
    line = ", ".join(f"{count} {status}" for status, count in totals.items())
    if counts["outdated"]:
        line += f"; {counts['outdated']} replaced, as their settings or inputs had changed"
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
