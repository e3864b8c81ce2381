"""What a folder holds: the frames of one clip, or many clips. Loads nothing heavy."""

import logging
import os
from pathlib import Path

from _appkit.tree import walk_folders
from bgsub.results.destination import written_in
from bgsub.results.filenames import FRAMES, OBJECTS, results_in
from bgsub.sources.names import NOTE_SUFFIXES, VIDEO_SUFFIXES, is_live, is_still

VIDEO_WEIGHT = 5  # a lone video among more stills than this is a stray
NAMED_STRAYS = 5  # in a warning

_log = logging.getLogger(__name__)


def is_one_clip(name: str, out: Path) -> bool:
    """Whether an input is anything but a folder of clips."""
    if is_live(name) or not name or not os.path.isdir(name):  # noqa: PTH112 (Path raises on a long name)
        return True
    folder = Path(name)
    others, strays = _search(folder, out)
    frames = others.pop(folder, 0)
    if others and (frames <= sum(others.values()) or sum(not c.is_dir() for c in others) > 1):
        return False
    if others:
        _log.warning("%s is a clip of stills; left out %s", name, ", ".join(map(str, others)))
    _warn_of([path for path in strays if not (path.parent == folder and is_still(path))])
    return True


def clips_in(top: Path, out: Path) -> list[Path]:
    """The videos and folders of stills at or below `top`. A warning names what else is there."""
    clips, strays = _search(top, out)
    _warn_of(strays)
    return list(clips)


def _search(top: Path, out: Path) -> tuple[dict[Path, int], list[Path]]:
    """The clips, with weights, and the other files that could be footage."""
    contents, strays = _inputs(top, out)
    parents = {parent for folder in contents for parent in folder.parents}
    clips = {}
    for folder, paths in contents.items():
        videos = [path for path in paths if VIDEO_SUFFIXES.fullmatch(path.suffix) or path == folder]
        taken = {video.stem for video in videos}  # by thumbnails
        images = [path for path in paths if is_still(path) and path.stem not in taken]
        frames = images
        if videos or folder in parents:
            frames = [image for image in images if any(map(str.isdigit, image.stem))]
        if len(frames) > max(1, len(videos)):
            clips[folder] = len(frames)
        else:
            strays += images
        clips |= dict.fromkeys(videos, VIDEO_WEIGHT)
        unknown = set(paths) - set(videos)
        strays += [p for p in unknown if not (is_still(p) or NOTE_SUFFIXES.fullmatch(p.suffix))]
    return clips, strays


def _inputs(top: Path, out: Path) -> tuple[dict[Path, list[Path]], list[Path]]:
    """Each folder's files, bar what runs have written; and those that a run may have written.

    A folder that cannot be listed stands for its own content, so that its job reports it.
    """
    contents: dict[Path, list[Path]] = {}
    ours: set[Path] = set()
    doubtful: list[Path] = []
    for folder, paths in walk_folders(top, lambda path: path.name.startswith(".")):
        recorded = None
        if all(os.path.lexists(folder / name) for name in (FRAMES, OBJECTS)):
            ours.update(results_in(folder), recorded := written_in(folder))
        paths = [folder] if paths is None else [path for path in paths if path not in ours]
        if recorded == set() and _real(out) in _real(folder).parents:
            doubtful += filter(_is_footage, paths)  # such as the overlay of a run with no record
        elif paths:
            contents[folder] = paths
    return contents, doubtful


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises at a link that loops


def _is_footage(path: Path) -> bool:
    return is_still(path) or VIDEO_SUFFIXES.fullmatch(path.suffix) is not None


def _warn_of(strays: list[Path]) -> None:
    if strays:
        names = ", ".join(map(str, sorted(strays)[:NAMED_STRAYS]))
        more = f" and {len(strays) - NAMED_STRAYS} more" if len(strays) > NAMED_STRAYS else ""
        _log.warning("not taken for clips: %s%s; to read one, name it as an input", names, more)
