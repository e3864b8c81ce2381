"""Records for the files of a study that was archived without a manifest, or has lost it."""

import os
from dataclasses import replace
from pathlib import Path

from _appkit.batches.records import Record, without_paths
from _appkit.batches.stamps import hash_existing
from _appkit.errors import EXPECTED, InputError
from _appkit.tree import walk
from mri.study import storing
from mri.study.holdings import peek
from mri.study.manifest import INDEXES, MANIFEST, SET_APART, SUMS
from mri.study.mirror import Mirror
from mri.study.planning import is_stored

_DAMAGED = "damaged"  # in place of a SHA-256, until a copy that passes its checksums is there


def unlisted_files(mirror: Mirror, records: dict[str, Record]) -> list[str]:
    """What an output folder with no manifest holds, if it holds archives of an earlier run."""
    root, inputs = mirror.root, Mirror(mirror.root, mirror.base)
    files = list(walk(root, inputs.skips))
    if nested := [file for file in files if file.name == MANIFEST]:
        raise InputError(f"{root} holds the archived study {nested[0].parent}; use another folder")
    names = [os.path.relpath(file, root) for file in files]
    if not any(is_stored(Path(name)) for name in names):
        return []
    return [name for name in names if name not in records]


def seal(root: Path, records: dict[str, Record], unlisted: list[str]) -> None:
    """Add the unlisted files, and describe those of which only a hash is known."""
    records.update({name: Record(name) for name in unlisted})
    for name, record in list(records.items()):
        is_index = name in INDEXES and name not in unlisted and not record.source
        if not (is_index or record.content) and (record.recipe or not record.fields):
            records[name] = _described(root, record)
    if SUMS in records and records[SUMS].source:  # the study's own
        _set_apart(root, records)


def _described(root: Path, record: Record) -> Record:
    """A file that fails the hash or the checksums that it has is not given a new hash."""
    name, path = record.target, root / record.target
    found = hash_existing(root, [name]).get(name, _DAMAGED)
    known = record.outputs.get(name, _DAMAGED)
    digest = found if known == _DAMAGED else known
    source, fields = name, {}
    try:
        if is_stored(path):
            source = os.path.relpath(path.parent / peek(path).name, root)
            fields = storing.describe_archive(path) if found == digest else {}
        elif found == digest != _DAMAGED:
            source = SUMS if name == SUMS + SET_APART else name
            fields = storing.describe_copy(path)
    except EXPECTED:
        digest = known
    return Record(name, source, {name: digest}, fields=without_paths(fields))


def _set_apart(root: Path, records: dict[str, Record]) -> None:
    name = SUMS + SET_APART
    if os.path.lexists(root / name):
        raise InputError(f"{root / SUMS} is in the way, and {name} is taken; rename one of them")
    record = records.pop(SUMS)
    if os.path.lexists(root / SUMS):
        (root / SUMS).rename(root / name)
    records[name] = replace(record, target=name, outputs={name: record.outputs[SUMS]})
