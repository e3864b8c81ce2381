"""One job of a batch, up to where its outputs are ready to take their places. Runs in a worker."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from _appkit.access import Access
from _appkit.batches import rule
from _appkit.batches.records import Record, without_paths
from _appkit.batches.staging import Stage
from _appkit.batches.stamps import (
    content_digest,
    hash_existing,
    sha256,
    stamp_files,
)
from _appkit.errors import EXPECTED, InputError, describe
from _appkit.jobs import Job, Outcome
from _appkit.outputs import check_output, flush
from _appkit.tree import relative

_FLUSHING_THREADS = 16


@dataclass(frozen=True)
class Staged:
    stage: Stage
    access: Access
    stale: list[Path]
    new: list[Path]  # where nothing was in the way


@dataclass(frozen=True)
class Result:
    status: Literal["done", "skipped", "failed"]
    outcome: Outcome
    record: Record | None = None
    staged: Staged | None = None


def attempt(job: Job, root: Path | None, old: Record | None, overwrite: bool) -> Result:
    """`old` is the record of the job's target, if there is one."""
    try:
        if job.source.is_symlink() and not job.source.exists():
            raise InputError("this link has no content; fetch it first, as with `git annex get`")
        if root and job.target:
            return _Attempt(job, job.target, root, old, overwrite).run()
        return Result("done", job.work(job.source, job.target))
    except Exception as error:
        return failure(job.source, error)


def flushed(results: list[Result]) -> list[Result]:
    """Once their staged files are on the disk, which takes many at once far faster than in turn."""
    with ThreadPoolExecutor(_FLUSHING_THREADS) as pool:
        waits = [
            pool.map(flush, result.staged.stage.files().values() if result.staged else ())
            for result in results
        ]
        return list(map(_after, waits, results))


def _after(wait: Iterator[None], result: Result) -> Result:
    try:
        list(wait)
    except OSError as error:
        assert result.staged
        stage = result.staged.stage
        return failure(Path(stage.rename_in(str(stage.path))), error, stage)
    return result


def failure(source: Path, error: Exception, stage: Stage | None = None) -> Result:
    message = stage.rename_in(describe(error)) if stage else describe(error)
    if not isinstance(error, EXPECTED):
        message = f"internal error, {type(error).__name__}: {message}"
    if source.name not in message:
        message = " ".join(f"{source}: {message}".splitlines())
    return Result("failed", Outcome("", {"error": message}))


class _Attempt:
    def __init__(
        self, job: Job, target: Path, root: Path, old: Record | None, overwrite: bool
    ) -> None:
        self.job, self.target, self.root, self.overwrite = job, target, root, overwrite
        self.old = old or Record(self._name(target))
        self.files = _source_files(job)
        stamps = stamp_files(self.files, self.old.stamps)
        self.new = Record(
            self.old.target,
            content=content_digest(stamps),
            stamps=stamps,
            inputs=[sha256(path) for path in job.inputs],
            settings=job.settings,
        )

    def run(self) -> Result:
        job, old, new = self.job, self.old, self.new
        found = hash_existing(self.root, old.outputs)
        if rule.is_up_to_date(old, new, found):
            return self._skipped(found, old.fields)
        if old.content:
            changed = found == old.outputs and old.content != new.content
            grown = bool(changed and job.extends and job.extends(job.source, self.target))
            objection = rule.objection(self.root, old, new, found, grown)
        else:  # nothing there is known to be ours to replace
            found |= hash_existing(self.root, self._existing() - found.keys())
            objection, self.old = rule.edit_in(self.root, old, found), Record(old.target)
            if found and job.adopt and not objection:
                try:
                    if outcome := job.adopt(job.source, self.target):
                        return self._skipped(found, outcome.fields)
                except InputError as error:
                    objection = str(error)
        if objection:
            self._overrule(objection)
        return self._work(keeps_partial=job.keeps_partial and not (found and old.finished))

    def _skipped(self, outputs: dict[str, str], fields: dict[str, object]) -> Result:
        record = replace(self.new, outputs=outputs, fields=without_paths(fields))
        return Result("skipped", Outcome("", {**record.fields, "output": str(self.target)}), record)

    def _overrule(self, objection: str) -> None:
        if self.job.guard:  # first, since --overwrite is no remedy for that
            self.job.guard(self.job.source, self.target)
        if not self.overwrite:
            raise InputError(objection)

    def _work(self, *, keeps_partial: bool) -> Result:
        stage = Stage(self.target, self.root)
        try:
            try:
                outcome = self.job.work(self.job.source, stage.path)
                result = Result("done", _renamed(outcome, stage))
            except Exception as error:
                result = failure(self.job.source, error, stage)
            if result.status == "done" or (keeps_partial and stage.files()):
                result = self._ready(result, stage)
        except BaseException:
            stage.discard()
            raise
        if not result.staged:
            stage.discard()
        return result

    def _ready(self, result: Result, stage: Stage) -> Result:
        """Look again at all that would be replaced, since the work may have taken hours."""
        job, done = self.job, result.status == "done"
        if content_digest(stamp_files(self.files, self.new.stamps)) != self.new.content:
            raise InputError("it changed while it was being read; run again")
        written = {self._name(path): sha256(staged) for path, staged in stage.files().items()}
        ours = self.old.outputs.keys() | (self._existing() if self.overwrite else set())
        found = hash_existing(self.root, ours | written.keys())
        fields = without_paths(result.outcome.fields) if done else {}
        if done and found == written and not self.old.content:
            return self._skipped(written, fields)
        for name in found:
            check_output(self.root / name, overwrite=True, sources=[job.source, *job.inputs])
        if others := [
            n for n in found if found[n] not in (written.get(n), self.old.outputs.get(n))
        ]:
            if not done:
                return result
            self._overrule(f"{self.root / min(others)} exists, and differs; {rule.REMEDY}")
        record = replace(self.new, outputs=written, fields=fields, finished=done)
        access = Access.of([job.source, *self.files.values()])
        stale = [self.root / name for name in found.keys() - written]
        new = [self.root / name for name in written.keys() - found]
        return replace(result, record=record, staged=Staged(stage, access, stale, new))

    def _existing(self) -> set[str]:
        if self.job.existing:
            return set(map(self._name, self.job.existing(self.target)))
        return set() if self.target.is_dir() else {self._name(self.target)}

    def _name(self, path: Path) -> str:
        return relative(path, self.root)


def _source_files(job: Job) -> dict[str, Path]:
    """By their names in the source if it is a folder, or else in the folder that holds it."""
    if not job.source.is_dir():
        return {file.name: file for file in job.files or [job.source]}
    files = job.files or filter(Path.is_file, job.source.iterdir())
    return {relative(file, job.source): file for file in files}


def _renamed(outcome: Outcome, stage: Stage) -> Outcome:
    fields = {
        key: stage.rename_in(value) if isinstance(value, str) else value
        for key, value in outcome.fields.items()
    }
    return Outcome(stage.rename_in(outcome.text), fields)
