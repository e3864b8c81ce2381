"""A study's contents as jobs that store them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from _appkit.batches.records import Record
from _appkit.errors import InputError
from _appkit.jobs import Job
from mri.formats.dicom import PACK_NAME, is_pack
from mri.formats.filenames import archive_name, existing_scan_files, is_archive
from mri.formats.marker import is_marked
from mri.policy import objection
from mri.policy.settings import RESTORED, Settings
from mri.study import storing
from mri.study.contents import Contents
from mri.study.manifest import INDEXES, MANIFEST, SET_APART
from mri.study.mirror import Mirror


@dataclass(frozen=True)
class Coder:
    settings: Settings
    device: str = "cpu"
    bitstream: Path | None = None

    def job(self, scan: Path, target: Path, earlier: Record | None = None) -> Job:
        report = earlier.fields if earlier else {}
        was_exact = bool(report.get("lossless")) and report.get("reason") != RESTORED
        return Job(
            scan,
            target,
            partial(storing.compress, **vars(self)),
            self._all_that_decides(scan),
            files=tuple(filter(Path.exists, existing_scan_files(scan))),
            adopt=partial(storing.adopt_archive, settings=self.settings),
            guard=partial(storing.protect_exact, was_exact=was_exact),
        )

    def _all_that_decides(self, scan: Path) -> str:
        """Sidecars count by what they mean for the scan, so a new author changes no archive."""
        settings = self.settings
        goals = {k: v for k, v in asdict(settings).items() if not isinstance(v, bool | None)}
        words = [settings.mode, *(f"{name}={value}" for name, value in goals.items())]
        words += ["kept exact"] * bool(settings.lossy and objection(scan))
        return ", ".join(words + ["marked as lossy"] * is_marked(scan))


def is_stored(path: Path) -> bool:
    return is_archive(path) or is_pack(path)


def is_archived_study(contents: Contents) -> bool:
    """Whether the inputs are archives and the files that go with them, and no scans."""
    is_kept = is_archive if contents.series else is_stored  # a pack may lie beside its files
    return not contents.scans and any(map(is_kept, contents.others))


def check_contents(
    contents: Contents, inputs: Sequence[Path], *, may_be_empty: bool = False
) -> None:
    """A study that was archived before `may_be_empty` by now."""
    if contents.scans or contents.unlisted:
        return
    for study in (path.parent for path in contents.others if path.name == MANIFEST):
        if study in inputs or not contents.series:
            raise InputError(f"{study} is an archived study already; copy it as it is")
    if not (contents.series or may_be_empty or is_archived_study(contents)):
        raise InputError(f"there is no NIfTI scan and no DICOM file in {inputs[0]}")


def plan(contents: Contents, mirror: Mirror, coder: Coder, records: dict[str, Record]) -> list[Job]:
    """`records` are those of the output folder."""
    scans = {scan.with_name(archive_name(scan)): scan for scan in contents.scans}
    jobs = []
    for scan in contents.scans:
        archive = scan.with_name(archive_name(scan))
        jobs.append(coder.job(scan, mirror.place(archive), records.get(mirror.name(archive))))
    for folder, listed in contents.series.items():
        files = tuple(path.absolute() for path in listed)
        work, adopt = (partial(each, files=files) for each in (storing.pack, storing.adopt_pack))
        target = mirror.place(folder / PACK_NAME)
        jobs.append(
            Job(folder, target, work, files=files, adopt=adopt, extends=storing.extends_pack)
        )
    taken = {mirror.root / name for name in INDEXES}
    taken |= {mirror.place(folder / PACK_NAME) for folder in contents.series}
    carries = is_archived_study(contents) and not any(p.name == MANIFEST for p in contents.others)
    for path in () if mirror.in_place else contents.others:
        target = mirror.place(path)
        if path in scans:
            jobs.append(Job(path, None, partial(storing.leave_out, scan=scans[path].absolute())))
        elif target in taken:
            apart = target.with_name(target.name + SET_APART)
            jobs.append(_copy_job(path, apart))
        elif carries and is_stored(path):
            jobs.append(Job(path, target, storing.carry))
        else:
            jobs.append(_copy_job(path, target))
    return jobs


def _copy_job(path: Path, target: Path) -> Job:
    return Job(
        path, target, storing.copy, is_brief=storing.is_brief(path), adopt=storing.adopt_copy
    )
