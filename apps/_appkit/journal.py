"""What a batch has started and finished, so that a rerun does only the rest.

The journal is one JSON object a line, appended as work ends; the last line for a target counts.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from _appkit.jobs import Job

STATE_FOLDER = ".rhosvd"


@dataclass(frozen=True)
class Entry:
    """With no `recipe`, the target is claimed for this source but not finished."""

    target: str  # relative to the batch's output folder, as are the outputs
    source: str
    recipe: str = ""
    outputs: dict[str, str] = field(default_factory=dict)  # path to digest
    fields: dict[str, Any] = field(default_factory=dict)
    settings: str = ""


class Journal:
    def __init__(self, root: Path) -> None:
        self.path = root / STATE_FOLDER / "journal.jsonl"

    def read(self) -> dict[str, Entry]:
        entries = {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with suppress(ValueError, TypeError):  # a line cut short by a kill
                entry = Entry(**json.loads(line))
                entries[entry.target] = entry
        return entries

    def append(self, entries: Iterable[Entry]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.writelines(f"\n{json.dumps(asdict(entry))}" for entry in entries)


def recipe(job: Job) -> str:
    """A digest that changes with the job's settings, and with any write to its inputs."""
    files = [file for path in (job.source, *job.inputs) for file in _files(path)]
    states = [
        (file.name, (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files
    ]
    return hashlib.sha256(json.dumps([job.settings, states]).encode()).hexdigest()


def digest(output: Path) -> str:
    """A digest of a file's content, or of the names and contents of the files in a folder."""
    hashed = hashlib.sha256()
    for file in _files(output):
        hashed.update(os.fsencode(file.name))
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                hashed.update(block)
    return hashed.hexdigest()


def is_intact(root: Path, entry: Entry, output: str) -> bool:
    return (root / output).exists() and digest(root / output) == entry.outputs.get(output)


def set_aside(root: Path, file: Path) -> Path:
    """Keep a file that is about to be redone, and that no input can give again."""
    folder = root / STATE_FOLDER / "replaced"
    folder.mkdir(parents=True, exist_ok=True)
    kept = Path(tempfile.mkdtemp(prefix="", dir=folder), file.name)
    shutil.move(file, kept)
    return kept


def _files(path: Path) -> list[Path]:
    return sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
