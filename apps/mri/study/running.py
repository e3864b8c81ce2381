"""The options that every run over many files has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from _appkit import batches
from _appkit.jobs import Job, Outcome, show


@dataclass(frozen=True)
class Running:
    scheduler: str | None = None
    overwrite: bool = False
    as_json: bool = False
    quiet: bool = False
    parallel: bool = True

    def show(self, outcome: Outcome) -> None:
        show(outcome, as_json=self.as_json, quiet=self.quiet)

    def tally(self) -> "batches.Tally":
        return batches.Tally(as_json=self.as_json, quiet=self.quiet)

    def batch(self, root: Path, base: Path, **options: Any) -> "batches.Batch":
        options |= {"overwrite": self.overwrite, "as_json": self.as_json, "quiet": self.quiet}
        return batches.Batch(root, base, portable=True, **options)

    def run(self, tally: "batches.Tally", jobs: Sequence[Job]) -> None:
        tally.run(jobs, scheduler=self.scheduler, parallel=self.parallel)

    def run_one(self, job: Job) -> None:
        """A job whose output the user has named, which goes to a cluster like any other."""
        with (
            self.batch(job.target.parent, job.source.parent) if job.target else self.tally() as run
        ):
            self.run(run, [job])
