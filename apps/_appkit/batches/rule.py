"""The rule for reruns: add what is missing, skip what is unchanged, and leave all else as it is."""

from collections.abc import Mapping
from pathlib import Path

from _appkit.batches.records import Record

REMEDY = "it is left as it is; pass --overwrite to replace it"


def objection(root: Path, old: Record, new: Record, found: Mapping[str, str], grown: bool) -> str:
    """Why the outputs of `old` may not give way to those of `new` unasked, or nothing.

    `found` has the SHA-256 of those that are still there. `grown` says that the new source holds
    all of the old one.
    """
    if not found:
        return ""
    if edited := edit_in(root, old, found):
        return edited
    target = root / old.target
    if old.content != new.content and not grown:
        return f"{target} was made from a source that has since changed; {REMEDY}"
    if old.finished and (old.settings, old.inputs) != (new.settings, new.inputs):
        return f"{target} was made with other settings or companion files; {REMEDY}"
    return ""


def edit_in(root: Path, record: Record, found: Mapping[str, str]) -> str:
    edited = [name for name, digest in record.outputs.items() if found.get(name, digest) != digest]
    return f"{root / min(edited)} was edited or damaged; {REMEDY}" if edited else ""


def is_up_to_date(old: Record, new: Record, found: Mapping[str, str]) -> bool:
    same = (old.content, old.settings, old.inputs) == (new.content, new.settings, new.inputs)
    return same and old.finished and found == old.outputs
