"""mri-compress over folders."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from _appkit.access import Access, mirror_folder
from _appkit.batches.clashes import find_clashes
from _appkit.batches.journal import Journal
from _appkit.batches.stamps import hash_existing
from _appkit.batches.tally import Tally
from _appkit.errors import InputError
from _appkit.jobs import Job
from _appkit.tree import absolute
from mri.study import sealing, storing, summary
from mri.study.contents import Contents, keep_as_stored, list_contents
from mri.study.holdings import UNLISTABLE
from mri.study.listing import Listing
from mri.study.manifest import INDEXES, enclosing_study, is_indexed
from mri.study.mirror import Mirror
from mri.study.planning import Coder, check_contents, is_archived_study, plan
from mri.study.running import Running


def preview(inputs: Sequence[Path], out: Path | None, coder: Coder, running: Running) -> None:
    """Tell the mode that each file would get."""
    mirror = Mirror.of(inputs, out)
    contents = list_contents(inputs, mirror)
    check_contents(contents, inputs)
    jobs, scans = plan(contents, mirror, coder, {}), set(contents.scans)
    clashes = find_clashes(jobs)

    def tell(job: Job) -> Job:
        settings = coder.settings if job.source in scans else None
        output = job.target
        work = partial(storing.preview, output=output, settings=settings) if output else job.work
        return Job(job.source, None, work)

    with running.tally() as tally:
        _report_unread(tally, contents)
        for index, error in clashes.items():
            tally.fail(jobs[index].source, str(error))
        running.run(tally, [tell(job) for index, job in enumerate(jobs) if index not in clashes])
        reports = {each["input"]: each for each in tally.results if "reason" in each}
        tally.notes += summary.mixed_modes(reports) if coder.settings.lossy else []


def archive(
    inputs: Sequence[Path], out: Path | None, coder: Coder, running: Running, *, hint: bool
) -> None:
    """Archive a study, or bring its archive up to date. `hint` mentions --lossy.

    Run in place on an archived study, it stores nothing, and only writes or checks the manifest.
    """
    mirror = _within_study(Mirror.of(inputs, out))
    root, had_indexes = mirror.root, is_indexed(mirror.root)
    contents = list_contents(inputs, mirror)
    is_whole = [absolute(path) for path in inputs] == [mirror.base]
    is_archive = (had_indexes and not contents.scans) or is_archived_study(contents)
    is_upkeep = mirror.in_place and is_whole and is_archive
    if is_upkeep:
        contents = Contents(folders=[] if had_indexes else contents.folders)
        if not running.overwrite:
            _check_released_journal(mirror.base)
    else:
        check_contents(contents, inputs, may_be_empty=had_indexes)
        if is_archived_study(contents):
            _check_released_journal(mirror.base)
    listing = Listing(mirror, is_upkeep)
    earlier = listing.read if had_indexes else dict
    with running.batch(root, mirror.base, earlier=earlier) as batch:
        is_study = had_indexes or is_upkeep or bool(contents.folders and not mirror.in_place)
        if is_study:
            unlisted = [] if had_indexes else sealing.unlisted_files(mirror, batch.records)
            sealing.seal(root, batch.records, unlisted)
        keep_as_stored(contents, mirror, batch.records)
        jobs = plan(contents, mirror, coder, batch.records)
        for folder in contents.folders:
            mirror_folder(absolute(mirror.place(folder)), absolute(folder))
        if had_indexes or batch.records:
            _follow_permissions(contents, jobs, mirror)
        _report_unread(batch, contents)
        if is_study:
            listing.run(batch, contents, jobs, running)
        else:
            running.run(batch, jobs)
        reports = {record.source: record.fields for record in batch.records.values()}
        batch.figures |= summary.figures(reports)
        batch.notes += summary.notes(reports)
        if is_upkeep and not batch.failures():
            batch.notes.append(f"{root} is as its manifest now lists it")
        if coder.settings.lossy:
            batch.notes += summary.mixed_modes(reports)
        elif hint and contents.scans:
            batch.notes.append(summary.LOSSY_HINT)


def _follow_permissions(contents: Contents, jobs: Sequence[Job], mirror: Mirror) -> None:
    """A source may have been made private since it was archived."""
    made_from = {job.target: [job.source, *job.files] for job in jobs if job.target}
    if not mirror.in_place:
        made_from |= {mirror.place(folder): [folder] for folder in contents.folders}
        everything = [source for sources in made_from.values() for source in sources]
        made_from |= {mirror.root / name: everything for name in INDEXES}
    for output, sources in made_from.items():
        if output.exists():
            Access.of(sources).restrict(output)


def _check_released_journal(study: Path) -> None:
    """That of a study that 0.2.0 archived knows which files are no longer what it wrote."""
    for record in Journal(study).read().values():
        if record.recipe and hash_existing(study, record.outputs) != record.outputs:
            path = study / record.target
            raise InputError(
                f"{path} is missing, or not as it was archived; put a good copy there, or delete "
                f"it and withdraw it with `mri-compress {study} --overwrite`"
            )


def _report_unread(tally: Tally, contents: Contents) -> None:
    for folder in contents.unlisted:
        tally.fail(folder, UNLISTABLE.format(folder))
    tally.notes += [f"{path} is left out, as version control" for path in contents.skipped]


def _within_study(mirror: Mirror) -> Mirror:
    """`study/sub-02 -o archived/sub-02` adds to the study in `archived`."""
    root = absolute(mirror.root)
    if not is_indexed(root) and (study := enclosing_study(root)):
        below = root.relative_to(study).parts
        if mirror.base.parts[-len(below) :] == below:
            return Mirror(mirror.base.parents[len(below) - 1], study)
    return mirror
