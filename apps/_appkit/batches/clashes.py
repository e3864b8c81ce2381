"""Jobs that may not run together."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from _appkit.errors import InputError
from _appkit.jobs import Job


def find_clashes(jobs: Sequence[Job]) -> dict[int, InputError]:
    """The jobs that may not run: their output is another's output, or another's input."""
    sources = {
        os.path.realpath(path) for job in jobs for path in (job.source, *job.files, *job.inputs)
    }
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
