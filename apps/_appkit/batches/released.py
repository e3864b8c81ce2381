"""The journals that release 0.2.0 wrote."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from _appkit.batches.records import Record, without_paths
from _appkit.batches.stamps import hash_existing

UNKNOWN = "unknown"  # in place of the SHA-256 of a file that is no longer what was written


def is_released(line: dict[str, Any]) -> bool:
    return "finished" not in line


def upgrade(line: dict[str, Any], root: Path) -> Record:
    """Its digests cover a name and a content, or those of all the files in a folder."""
    outputs: dict[str, str] = {}
    for output, digest in line["outputs"].items():
        files = _files(root / output)
        names = [os.path.relpath(file, root) for file in files]
        is_intact = _digest(files) == digest
        outputs |= hash_existing(root, names) if is_intact else dict.fromkeys(names, UNKNOWN)
    return Record(
        line["target"],
        line["source"],
        outputs,
        settings=line["settings"],
        fields=without_paths(line["fields"]),
        finished=bool(line["outputs"]),
        recipe=line["recipe"],
    )


def is_unchanged(record: Record, source: Path, inputs: Iterable[Path] = ()) -> bool:
    """Whether nothing has touched the files that 0.2.0 made this record's outputs from."""
    files = [file for path in (source, *inputs) for file in _files(path)]
    states = [
        (file.name, (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files
    ]
    recipe = hashlib.sha256(json.dumps([record.settings, states]).encode())
    return recipe.hexdigest() == record.recipe


def _digest(files: list[Path]) -> str:
    hashed = hashlib.sha256()
    for file in filter(Path.is_file, files):
        hashed.update(os.fsencode(file.name))
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                hashed.update(block)
    return hashed.hexdigest()


def _files(path: Path) -> list[Path]:
    return sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
