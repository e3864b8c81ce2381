"""What a folder holds: the frames of one clip, or many clips. Loads nothing heavy."""

import logging
import os
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

from _appkit.errors import InputError
from _appkit.tree import walk_folders
from bgsub.destination import written_in
from bgsub.filenames import FRAMES, OBJECTS, results_in
from bgsub.sources.names import SIDECAR_SUFFIXES, STILL_SUFFIXES, VIDEO_SUFFIXES, is_live

SERIES_SHARE = 0.1  # of a folder's images; fewer that share a name are strays, not a sequence
VIDEO_WEIGHT = 5  # a lone video among more stills than this is a stray
NAMED_STRAYS = 5  # in a warning

_NUMBER = re.compile(r"([0-9]+)")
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
    _warn_of([path for path in strays if not (path.parent == folder and _is_still(path))])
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
        images = [path for path in paths if _is_still(path) and path.stem not in taken]
        frames = images
        if videos or folder in parents:
            frames = [image for image in images if any(map(str.isdigit, image.stem))]
        if len(frames) > max(1, len(videos)):
            clips[folder] = len(frames)
        else:
            strays += images
        clips |= dict.fromkeys(videos, VIDEO_WEIGHT)
        unknown = set(paths) - set(videos)
        strays += [p for p in unknown if not (_is_still(p) or SIDECAR_SUFFIXES.fullmatch(p.suffix))]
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


def _is_still(path: Path) -> bool:
    return STILL_SUFFIXES.fullmatch(path.suffix) is not None


def _is_footage(path: Path) -> bool:
    return _is_still(path) or VIDEO_SUFFIXES.fullmatch(path.suffix) is not None


def _warn_of(strays: list[Path]) -> None:
    if strays:
        names = ", ".join(map(str, sorted(strays)[:NAMED_STRAYS]))
        more = f" and {len(strays) - NAMED_STRAYS} more" if len(strays) > NAMED_STRAYS else ""
        _log.warning("not taken for clips: %s%s; to read one, name it as an input", names, more)


def list_stills(folder: Path) -> list[Path]:
    """A folder's frames in order, without strays such as a thumbnail or a region mask."""
    with os.scandir(folder) as entries:
        files = [Path(e.path) for e in entries if not e.name.startswith(".") and not e.is_dir()]
    images = [path for path in files if _is_still(path)]
    images.sort(key=lambda path: counting_order(path.stem))
    if not images:
        raise InputError(f"{folder} holds no images and no videos")
    patterns = [_NUMBER.sub("#", path.stem.casefold()) for path in images]
    least = max(2, SERIES_SHARE * len(images))
    series = {p: n for p, n in Counter(patterns).most_common() if "#" in p and n >= least}
    if 2 * sum(series.values()) < len(images):
        return images  # named freely, so nothing marks a stray
    if len(series) > 1:
        raise InputError(
            f"{folder} holds several sequences ({', '.join(series)}); give each its own folder"
        )
    frames = [path for path, pattern in zip(images, patterns, strict=True) if pattern in series]
    for earlier, later in pairwise(frames):
        if counting_order(earlier.stem) == counting_order(later.stem):
            raise InputError(f"{earlier} and {later.name} are the same frame; remove one of them")
    if strays := len(images) - len(frames):
        _log.warning("%s: left out %d image(s) not named like %s", folder, strays, frames[0].name)
    return frames


def counting_order(name: str) -> list[str | int]:
    """A key that sorts as a person counts: 2 before 10."""
    parts = _NUMBER.split(name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
