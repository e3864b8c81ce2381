"""Where a run writes, and the record of what it wrote there."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from _appkit.access import Access
from _appkit.batches.journal import Journal
from _appkit.batches.lock import hold
from _appkit.batches.records import Record
from _appkit.errors import InputError
from _appkit.outputs import PARTIAL_PREFIX, check_output, discard_partials
from _appkit.tree import absolute
from bgsub.results.filenames import CLIPS, MASK_VIDEO, OVERLAY_FORMATS, is_result, mask_name

MASK_FORMS = ("png", "video", "none")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
UNLINK_THREADS = 16  # removing a file waits on the disk, often for longer than writing it took


@dataclass(frozen=True)
class Destination:
    """A folder for masks and tables, and the files asked for beside it."""

    folder: Path
    masks: str = "png"
    clips: bool = False
    overlay: Path | None = None
    background: Path | None = None
    model: Path | None = None
    page: Path | None = None  # a batch has one for all its clips instead

    def __post_init__(self) -> None:
        if os.path.lexists(self.folder) and not self.folder.is_dir():
            raise InputError(f"the output {self.folder} is a file or a broken link; name a folder")
        if self.masks not in MASK_FORMS:
            raise InputError(f"masks must be one of {', '.join(MASK_FORMS)}; got {self.masks!r}")
        for path, suffixes in (
            (self.overlay, OVERLAY_FORMATS),
            (self.background, PICTURE_SUFFIXES),
        ):
            if path is not None and path.suffix.lower() not in suffixes:
                raise InputError(f"{path} must end in one of {', '.join(suffixes)}")

    @property
    def extras(self) -> dict[str, Path]:
        """By field."""
        paths = {name: getattr(self, name) for name in ("overlay", "background", "model", "page")}
        return {name: path for name, path in paths.items() if path is not None}

    def check(self, sources: Sequence[Path], loaded_model: Path | None) -> None:
        """Refuse what not even --overwrite allows. Only a model may take its source's place."""
        folder, extras = os.path.realpath(self.folder), self.extras.values()
        for path in (*sources, *extras):
            place = Path(os.path.realpath(path))
            if str(place) == folder:
                raise InputError(f"the output folder is also {path}; choose another folder")
            if str(place.parent) == folder and is_result(place.name):
                raise InputError(f"{path} has the name of an output; choose another folder or name")
        if len(set(map(os.path.realpath, extras))) < len(extras):
            raise InputError("two outputs have the same name; give each its own")
        for path in extras:
            model = [loaded_model] if loaded_model and path != self.model else []
            check_output(path, overwrite=True, sources=[*sources, *model])

    @contextmanager
    def held(self, access: Access) -> Iterator[None]:
        """Make and lock the folder. If it is new and stays empty, it is removed again."""
        folder = absolute(self.folder)
        new = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
        try:
            access.make_folder(self.folder)
            with hold(self.folder):
                yield
        finally:
            with suppress(OSError):
                for path in new:
                    path.rmdir()

    def prepare(self, stale: Sequence[Path]) -> None:
        """Make the folders of the extra files, and remove `stale` ones and what a kill left."""
        for path in self.extras.values():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not os.access(path.parent, os.W_OK):  # a night's run must not learn this at its end
                raise InputError(f"{path.parent} cannot be written to")
        stale = [*stale, *(self.folder / CLIPS).glob(f"{PARTIAL_PREFIX}*")]
        with ThreadPoolExecutor(UNLINK_THREADS) as pool:
            list(pool.map(_remove, (stale[i::UNLINK_THREADS] for i in range(UNLINK_THREADS))))
        for path in (self.folder / mask_name(0), self.folder / MASK_VIDEO, *self.extras.values()):
            discard_partials(path)


def journal_of(folder: Path) -> Journal:
    return Journal(folder, "clip.jsonl")


def record_in(folder: Path) -> Record | None:
    """What the run that wrote a clip's folder has noted. A live source notes nothing."""
    return journal_of(folder).read().get(os.curdir)


def written_in(folder: Path) -> set[Path]:
    """The files that a run is known to have written in a folder, whatever their names."""
    record = record_in(folder)
    return {folder / name for name in record.outputs} if record else set()


def _remove(paths: Sequence[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
