"""The rule for reruns, for one clip's folder: what is there, what may go, and what is left to do.

A clip is written in place, so that it can be followed as it runs and resumed after any stop. Its
record is therefore renewed as it goes. A record that is still `running` was left by a kill or a
failed write: it vouches for the masks and rows up to its checkpoint, and claims what follows them.
"""

from __future__ import annotations

import csv
import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from _appkit.batches import rule
from _appkit.batches.records import Record
from _appkit.batches.stamps import (
    content_digest,
    has_only_grown,
    hash_existing,
    sha256,
    stamp_files,
)
from _appkit.outputs import STATE_FOLDER
from bgsub.recipe import Recipe
from bgsub.results.checkpoints import Checkpoint, Start
from bgsub.results.destination import Destination, journal_of, record_in
from bgsub.results.filenames import CLIPS, PAGE, SUMMARY, mask_name, results_in
from bgsub.sources.names import counting_order, is_still

CLAIMED = "claimed"  # in place of the SHA-256 of a file that a run is still writing
_MODELS = "*.model"
_OF_CLIPS = str(Path(CLIPS, SUMMARY))  # the file that a run with event clips always writes


class Ledger:
    """Compares a folder, whose lock the caller holds, with what is asked for now.

    `files` are the clip's, and there are none for a live source.

    Attributes:
        results: The masks, tables and event clips that are there.
        objection: Why what is there may not be replaced unasked, or nothing.
        is_up_to_date: Whether there is nothing to do.
        is_finished: False only where what is there is known to be a part.
    """

    def __init__(self, files: dict[str, Path], recipe: Recipe, destination: Destination) -> None:
        self._files, self._destination, self._folder = files, destination, destination.folder
        self._extras = self._names(destination.extras.values())
        self._old = old = record_in(self._folder) or Record(os.curdir)
        stamps = stamp_files(files, old.stamps, grows="" in files)
        self._new = new = Record(
            os.curdir,
            content=content_digest(stamps),
            stamps=stamps,
            inputs=[f"{option} {sha256(path)}" for option, path in recipe.files.items()],
            settings=f"{destination.masks} {recipe.describe()}",
        )
        self.results = results_in(self._folder)
        self._mask_digests: dict[str, str] = {}

        # Extra files that are no longer asked for are left alone, whatever became of them.
        unasked = set(old.fields.get("extras", ())) - self._extras
        is_same = (old.content, old.settings, old.inputs) == (new.content, new.settings, new.inputs)
        self._unasked = {n: old.outputs[n] for n in unasked & old.outputs.keys() if is_same}
        old = replace(old, outputs={n: d for n, d in old.outputs.items() if n not in unasked})
        found = self._found(old)
        self.objection = rule.objection(self._folder, old, new, found, self._has_grown())
        self.objection = self.objection or self._stranger()
        if PAGE in unasked:  # it goes with the event clips that it shows
            self.results.append(self._folder / PAGE)
        self.is_finished = old.finished
        is_whole = (
            not self.objection
            and found == old.outputs
            and self._extras <= found.keys()
            and destination.clips <= (_OF_CLIPS in found)
        )
        self.is_up_to_date = is_whole and rule.is_up_to_date(old, new, found)
        self._can_go_on = (
            is_whole
            and (old.settings, old.inputs) == (new.settings, new.inputs)
            and destination.clips == (_OF_CLIPS in found)
        )

    @property
    def checkpoint(self) -> Checkpoint | None:
        return _checkpoint(self._old)

    def resumption(self) -> Start | None:
        """Where to go on from, in a clip that was stopped or has grown.

        A finished clip keeps no model, which would outweigh its tables; it is scouted again.
        """
        if self._can_go_on and self.checkpoint and self.checkpoint.frames:
            return Start(_model(self._folder, self._old), resume=self.checkpoint)
        return None

    def handed_on(self, previous: Path) -> Start:
        """What is taken over from the folder of the file before, in one recording."""
        record = record_in(previous)
        if record is None or record.settings != self._new.settings:
            return Start()
        end = Checkpoint(**record.fields["checkpoint"])
        # Nothing is tracked across an end that is missing.
        after = end if record.finished else replace(end, recorder={})
        return Start(_model(previous, record), after=after)

    def confirm(self) -> None:
        """Note the times of a source that was touched or copied, so as not to read it again."""
        if self._old.stamps != self._new.stamps:
            self._write(replace(self._old, stamps=self._new.stamps))

    def note_running(self, checkpoint: Checkpoint, model: Path | None) -> None:
        """All outputs have been flushed up to `checkpoint`, and will grow past it."""
        masks = map(mask_name, range(checkpoint.first_frame, checkpoint.last_frame + 1))
        self._hash_masks(masks if self._destination.masks == "png" else ())
        lengths = checkpoint.recorder.get("tables", {})
        tables = {name: sha256(self._folder / name, end=end) for name, end in lengths.items()}
        claimed = self._extras | ({_OF_CLIPS} if self._destination.clips else set())
        outputs = self._mask_digests | tables | dict.fromkeys(claimed, CLAIMED)
        self._note(outputs, checkpoint, model, finished=False, running=True)

    def note_end(self, checkpoint: Checkpoint, model: Path | None, *, finished: bool) -> None:
        """All outputs are closed."""
        names = (self._names(results_in(self._folder)) | self._extras) - self._mask_digests.keys()
        outputs = self._mask_digests | hash_existing(self._folder, sorted(names))
        self._note(outputs, checkpoint, model, finished=finished, running=False)

    def forget(self) -> None:
        journal_of(self._folder).path.unlink(missing_ok=True)
        self._drop_models(but=None)

    def model_path(self, checkpoint: Checkpoint) -> Path:
        """A name of its own, so that a kill never pairs a model with another's record."""
        name = _MODELS.replace("*", f"{checkpoint.last_frame}-{os.getpid()}")
        return self._folder / STATE_FOLDER / name

    def _note(
        self,
        outputs: dict[str, str],
        checkpoint: Checkpoint,
        model: Path | None,
        *,
        finished: bool,
        running: bool,
    ) -> None:
        fields = {
            "checkpoint": asdict(checkpoint),
            "model": model and model.name,
            "extras": sorted(self._extras | self._unasked.keys()),
            "running": running,
        }
        outputs = outputs | self._unasked
        self._write(replace(self._new, outputs=outputs, fields=fields, finished=finished))
        self._drop_models(but=model)

    def _write(self, record: Record) -> None:
        journal_of(self._folder).write([record], self._files.values())

    def _drop_models(self, *, but: Path | None) -> None:
        for path in set((self._folder / STATE_FOLDER).glob(_MODELS)) - {but}:
            path.unlink()

    def _hash_masks(self, names: Iterable[str]) -> None:
        new = [name for name in names if name not in self._mask_digests]
        self._mask_digests |= hash_existing(self._folder, new)

    def _found(self, old: Record) -> dict[str, str]:
        """The SHA-256 of the recorded files that are there; of a growing table, of its start."""
        found = hash_existing(self._folder, old.outputs)
        if old.fields.get("running"):
            lengths = old.fields["checkpoint"]["recorder"].get("tables", {})
            for name in found.keys() & lengths:
                if _has_only_rows(self._folder / name, lengths[name]):
                    found[name] = sha256(self._folder / name, end=lengths[name])
            found |= {name: CLAIMED for name, digest in old.outputs.items() if digest == CLAIMED}
        return found

    def _stranger(self) -> str:
        """The objection to a file of our kind, or under a name asked for, that no run recorded."""
        old, folder = self._old, self._folder
        results = self._names(self.results) - old.outputs.keys()
        if old.fields.get("running"):
            tables = (name for name in results if name.endswith(".csv"))
            results = {name for name in tables if not _has_only_rows(folder / name, 0)}
        if results:
            return f"{folder} already holds masks or tables ({min(results)}); {rule.REMEDY}"
        extras = [n for n in self._extras - old.outputs.keys() if os.path.lexists(folder / n)]
        return f"{os.path.normpath(folder / min(extras))} exists; {rule.REMEDY}" if extras else ""

    def _has_grown(self) -> bool:
        """Stills may be added only after the last."""
        old, new = self._old.stamps, self._new.stamps
        return list(new)[: len(old)] == list(old) and has_only_grown(old, new, self._files)

    def _names(self, paths: Iterable[Path]) -> set[str]:
        folder = os.path.realpath(self._folder)
        return {
            path.name
            if path.parent == self._folder
            else os.path.relpath(Path(os.path.realpath(path.parent), path.name), folder)
            for path in paths
        }


def files_of(clip: Path, destination: Destination) -> dict[str, Path]:
    """What a clip consists of, in order. A video's own name is no part of it."""
    if not clip.is_dir():
        return {"": clip}
    ours = set(map(os.path.realpath, destination.extras.values()))
    stills = [
        path
        for path in clip.iterdir()
        if is_still(path) and not path.name.startswith(".")
        if path.is_file() and not (ours and os.path.realpath(path) in ours)
    ]
    return {path.name: path for path in sorted(stills, key=lambda p: counting_order(p.stem))}


def has_event_clips(folder: Path) -> bool:
    return (folder / _OF_CLIPS).is_file()


def checkpoint_in(folder: Path) -> Checkpoint | None:
    record = record_in(folder)
    return _checkpoint(record) if record else None


def _checkpoint(record: Record) -> Checkpoint | None:
    return Checkpoint(**record.fields["checkpoint"]) if record.fields else None


def _model(folder: Path, record: Record) -> Path | None:
    path = folder / STATE_FOLDER / (record.fields.get("model") or "")
    return path if path.is_file() else None


def _has_only_rows(table: Path, start: int) -> bool:
    """Whether all from `start` on looks as a run writes it: lines with the header's cells."""
    with table.open("rb") as file:
        header = file.readline()
        file.seek(start)
        text = (line.decode(errors="replace") for line in file)
        cells = {len(row) for row in csv.reader(text)}
    return not header or (b"," in header and cells <= {header.count(b",") + 1})
