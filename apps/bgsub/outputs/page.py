"""The page on which to review a run or a batch, as one file that opens from disk.

Loads nothing heavy. `review/` holds its markup, style and script.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path, PurePath
from string import Template
from typing import Any, NamedTuple
from urllib.parse import quote

from bgsub.outputs.event_table import Row, join_events, read_checked
from bgsub.results.filenames import CLIPS, SUMMARY, event_files

_PARTS = Path(__file__).with_name("review")


class Entry(NamedTuple):
    """A clip, in the order of recording."""

    source: str  # a path, or a live source's name without its password
    folder: Path  # of its results
    error: str | None = None


class _Clip(NamedTuple):
    place: int  # among the entries
    files: dict[int, list[str]]  # addresses, by event


def render_page(root: Path, entries: Sequence[Entry]) -> str:
    """The text of a page that is to lie in `root`, from what is in the entries' folders."""
    style, script = ((_PARTS / name).read_text("utf-8") for name in ("page.css", "page.js"))
    # With no "<" in it, nothing in a file's name can end the element.
    data = json.dumps(_gather(root, entries), separators=(",", ":")).replace("<", "\\u003c")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    markup = Template((_PARTS / "page.html").read_text("utf-8"))
    return markup.substitute(style=style, script=script, digest=digest, data=data)


def _gather(root: Path, entries: Sequence[Entry]) -> dict[str, Any]:
    cameras = _cameras([entry.source for entry in entries])
    left_out: Counter[str] = Counter()
    files, clips = [], []
    for place, (entry, (camera, name)) in enumerate(zip(entries, cameras, strict=True)):
        rows, fault = read_checked(entry.folder)
        summary, error = _read_summary(entry.folder), entry.error or fault
        left_out.update(summary.get("left_out", {}))
        addresses = defaultdict(list)
        for number, path in event_files(entry.folder):
            addresses[number].append(
                quote(os.fsencode(Path(os.path.relpath(path, root)).as_posix()))
            )
        clips.append((_Clip(place, addresses), rows))
        file = {"camera": camera, "name": name, "error": error, "is_empty": not rows}
        files.append(file | {key: summary.get(key) for key in ("time", "is_estimate", "span")})
    events = list(map(_event, join_events(clips)))
    return {"files": files, "events": events, "left_out": left_out.most_common()}


def _cameras(sources: Sequence[str]) -> list[tuple[str, str]]:
    """Each source's camera and name. A camera is a folder, named from where the folders differ."""
    paths = [PurePath(source) for source in sources]
    levels = zip(*(path.parent.parts[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [
        (source, source) if "://" in source else ("/".join(path.parent.parts[shared:]), path.name)
        for source, path in zip(sources, paths, strict=True)
    ]


def _read_summary(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / CLIPS / SUMMARY).read_bytes()))
    except (OSError, ValueError):  # it failed before its first frame, or was run without clips
        return {}


def _event(parts: list[tuple[_Clip, Row]]) -> dict[str, Any]:
    addresses = [
        sorted(clip.files.get(int(row["event"]), ()), key=lambda address: address[-3:])
        for clip, row in parts
    ]
    pictures = [
        (int(row["peak_area"]), own[0])
        for (_, row), own in zip(parts, addresses, strict=True)
        if own and own[0].endswith(".jpg")
    ]
    return {
        "file": parts[0][0].place,
        "start": float(parts[0][1]["start_seconds"]),
        "length": round(
            sum(float(row["end_seconds"]) - float(row["start_seconds"]) for _, row in parts), 2
        ),
        "tracks": sum(int(row["tracks"] or 0) for _, row in parts),
        "importance": sum(float(row["importance"] or 0) for _, row in parts),
        "picture": max(pictures)[1] if pictures else None,
        "videos": [address for own in addresses for address in own if address.endswith(".mp4")],
    }
