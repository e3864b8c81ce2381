"""Which files a run writes, and which it may replace. Loads nothing heavy."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from _appkit.errors import InputError
from _appkit.outputs import check_output, discard_partials

MASK_FORMS = ("png", "video", "none")
FRAMES, OBJECTS, EVENTS, MASK_VIDEO = "frames.csv", "objects.csv", "events.csv", "masks.mkv"
OVERLAY_FORMATS = {".mp4": "mp4", ".mkv": "matroska", ".mov": "mov"}
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
UNLINK_THREADS = 16  # removing a file waits on the disk, often for longer than writing it took
_MASK = re.compile(r"bin[0-9]{6,}\.png")


def mask_name(number: int) -> str:
    return f"bin{number:06d}.png"


@dataclass(frozen=True)
class Outputs:
    """A folder for masks and tables, and the files asked for beside it."""

    folder: Path
    masks: str = "png"
    overlay: Path | None = None
    background: Path | None = None
    model: Path | None = None

    def __post_init__(self) -> None:
        if self.masks not in MASK_FORMS:
            raise InputError(f"masks must be one of {', '.join(MASK_FORMS)}; got {self.masks!r}")
        for path, suffixes in (
            (self.overlay, OVERLAY_FORMATS),
            (self.background, PICTURE_SUFFIXES),
        ):
            if path is not None and path.suffix.lower() not in suffixes:
                raise InputError(f"{path} must end in one of {', '.join(suffixes)}")

    @property
    def extras(self) -> list[Path]:
        return [path for path in (self.overlay, self.background, self.model) if path is not None]

    def check(self, sources: Sequence[Path], *, overwrite: bool) -> None:
        """Refuse, before any work, to replace a source, or an earlier result unasked."""
        folder = self.folder.resolve()
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"the output {self.folder} is a file; name a folder")
        for path in (*sources, *self.extras):
            place = path.resolve()
            if place == folder:
                raise InputError(f"the output folder is also {path}; choose another folder")
            if place.parent == folder and _is_ours(place.name):
                raise InputError(f"{path} has the name of an output; choose another folder or name")
        if len({path.resolve() for path in self.extras}) < len(self.extras):
            raise InputError("two outputs have the same name; give each its own")
        for path in self.extras:
            check_output(path, overwrite=overwrite, sources=sources)
        if not overwrite and (earlier := self._earlier_results()):
            raise InputError(
                f"{self.folder} already holds masks or tables ({min(earlier).name}); "
                "pass --overwrite to replace them"
            )

    def prepare(self) -> None:
        """Make the folders, and remove all that an earlier run left under our names."""
        for folder in (self.folder, *(path.parent for path in self.extras)):
            folder.mkdir(parents=True, exist_ok=True)
            if not os.access(folder, os.W_OK):  # a night's run must not learn this in the morning
                raise InputError(f"{folder} cannot be written to")
        stale = self._earlier_results()
        with ThreadPoolExecutor(UNLINK_THREADS) as pool:
            list(pool.map(_remove, (stale[i::UNLINK_THREADS] for i in range(UNLINK_THREADS))))
        for path in (self.folder / mask_name(0), *self.extras):
            discard_partials(path)

    def _earlier_results(self) -> list[Path]:
        if not self.folder.is_dir():
            return []
        return [path for path in self.folder.iterdir() if _is_ours(path.name)]


def _remove(paths: list[Path]) -> None:
    for path in paths:
        path.unlink()


def _is_ours(name: str) -> bool:
    return name in (FRAMES, OBJECTS, EVENTS, MASK_VIDEO) or _MASK.fullmatch(name) is not None
