"""The names of the files in a run's folder."""

from __future__ import annotations

import re
from pathlib import Path

FRAMES, OBJECTS, EVENTS, TRACKS = "frames.csv", "objects.csv", "events.csv", "tracks.csv"
CROSSINGS, ZONES = "crossings.csv", "zones.csv"
MASK_VIDEO, PAGE = "masks.mkv", "index.html"
CLIPS, SUMMARY = "clips", "summary.json"  # a folder, and the file in it that the page reads
OVERLAY_FORMATS = {".mp4": "mp4", ".mkv": "matroska", ".mov": "mov"}

_TABLES = (FRAMES, OBJECTS, EVENTS, TRACKS, CROSSINGS, ZONES)
_MASKS = re.compile(r"bin[0-9]{6,}\.png|masks(-[0-9]+)?\.mkv")
_OF_EVENT = re.compile(r"event([0-9]{4,})(?:-([0-9]+))?\.(?:mp4|jpg)")


def mask_name(number: int) -> str:
    return f"bin{number:06d}.png"


def mask_video_name(part: int) -> str:
    """Each change of frame size starts another part."""
    return MASK_VIDEO if part == 1 else f"masks-{part}.mkv"


def event_name(number: int, suffix: str, part: int = 1) -> str:
    """A clip has further parts where a stream was connected again, or a run resumed."""
    return f"event{number:04d}{'' if part == 1 else f'-{part}'}{suffix}"


def is_result(name: str) -> bool:
    """Whether this is the name of a table or of masks."""
    return name in _TABLES or _MASKS.fullmatch(name) is not None


def event_files(folder: Path) -> list[tuple[int, Path]]:
    """A run's clips and pictures, in order, each with its event's number."""
    paths = (folder / CLIPS).iterdir() if (folder / CLIPS).is_dir() else ()
    named = [(_OF_EVENT.fullmatch(path.name), path) for path in paths]
    ordered = sorted((int(name[1]), int(name[2] or 1), path) for name, path in named if name)
    return [(number, path) for number, _, path in ordered]


def results_in(folder: Path) -> list[Path]:
    """The files that a run has left in a folder, but for the page."""
    paths = [path for path in folder.iterdir() if is_result(path.name)] if folder.is_dir() else []
    paths += [path for _, path in event_files(folder)]
    return paths + [path for path in [folder / CLIPS / SUMMARY] if path.is_file()]
