"""What a folder holds: the frames of one clip, or many clips. Loads nothing heavy."""

import logging
import os
import re
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

from _appkit.errors import InputError
from _appkit.tree import walk
from bgsub.outputs.names import FRAMES, OBJECTS
from bgsub.sources.names import STILL_SUFFIXES, VIDEO_SUFFIXES, is_live

SERIES_SHARE = 0.1  # of a folder's images; fewer that share a name are strays, not a sequence
VIDEO_WEIGHT = 5  # a lone video among more stills than this is a stray

_NUMBER = re.compile(r"([0-9]+)")
_log = logging.getLogger(__name__)


def is_one_clip(name: str, out: Path) -> bool:
    """Whether an input is anything but a folder of clips."""
    if is_live(name) or not name or not os.path.isdir(name):  # noqa: PTH112 (Path raises on a long name)
        return True
    folder = Path(name)
    others = clips_in(folder, out)
    frames = others.pop(folder, 0)
    if not others:
        return True
    if frames <= sum(others.values()) or sum(not clip.is_dir() for clip in others) > 1:
        return False
    _log.warning("%s is a clip of stills; left out %s", name, ", ".join(map(str, others)))
    return True


def clips_in(top: Path, out: Path) -> dict[Path, int]:
    """The videos and folders of stills at or below `top`, bar any run's results, with weights."""
    out = out.resolve()

    def is_skipped(path: Path) -> bool:
        if path.name.startswith("."):
            return True
        if not path.is_dir():
            return False
        return path.resolve() == out or all(os.path.lexists(path / n) for n in (FRAMES, OBJECTS))

    contents: dict[Path, list[Path]] = defaultdict(list)
    for path in walk(top, is_skipped):
        contents[path.parent].append(path)
    clips = {}
    for folder, paths in contents.items():
        # `walk` gives a folder only if it cannot be listed, which its job will then report.
        videos = [path for path in paths if VIDEO_SUFFIXES.fullmatch(path.suffix) or path.is_dir()]
        taken = {video.stem for video in videos}  # by thumbnails
        images = [p for p in paths if STILL_SUFFIXES.fullmatch(p.suffix) and p.stem not in taken]
        if videos or any(folder in other.parents for other in contents):
            images = [image for image in images if any(map(str.isdigit, image.stem))]
        if len(images) > max(1, len(videos)):
            clips[folder] = len(images)
        clips |= dict.fromkeys(videos, VIDEO_WEIGHT)
    return clips


def list_stills(folder: Path) -> list[Path]:
    """A folder's frames in order, without strays such as a thumbnail or a region mask."""
    with os.scandir(folder) as entries:
        files = [Path(e.path) for e in entries if not e.name.startswith(".") and not e.is_dir()]
    images = [path for path in files if STILL_SUFFIXES.fullmatch(path.suffix)]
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
