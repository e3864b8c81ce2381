"""Where frames come from: video files, folders of stills, cameras, streams and stdin."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from _appkit.errors import InputError
from bgsub.sources import names
from bgsub.sources.timing import TIMEOUT, Timing

if TYPE_CHECKING:
    from bgsub.sources.source import Source


def open_source(
    clip: str | int | os.PathLike[str],
    timing: Timing | None = None,
    *,
    timeout: float = TIMEOUT,
    skip_damage: bool = False,
) -> Source:
    """Open a video file, a folder of stills, a camera index, a URL, or "-" for stdin."""
    from bgsub.sources import files, stills

    timing = timing or Timing()
    name = str(clip) if isinstance(clip, int) else os.fspath(clip)
    is_live = isinstance(clip, int) or (isinstance(clip, str) and names.is_live(name))
    if not is_live and not os.path.exists(name):  # noqa: PTH110 (Path.exists raises on a long name)
        raise InputError(f"{names.redact(name)}: no such file or folder")
    path = Path(name)
    if is_live or not (path.is_dir() or path.is_file()):  # a pipe can be read only once
        from bgsub.sources.live.reader import Live  # with TLS and HTTP, which a file does without

        return Live(name, timing, timeout, skip_damage=skip_damage)
    if path.is_dir():
        return stills.Stills(name, stills.list_stills(path), timing, skip_damage=skip_damage)
    if names.is_still(path):
        return stills.open_image(path, timing)
    return files.VideoFile(path, timing, skip_damage=skip_damage)
