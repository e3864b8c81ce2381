"""Which folder in a batch's output is whose. Loads nothing heavy."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import chain, count
from pathlib import Path

from _appkit.batches.records import Record
from _appkit.batches.stamps import stamp_files
from bgsub.results.destination import record_in


def choose_folders(
    clips: Collection[Path], base: Path, root: Path, records: Mapping[str, Record]
) -> dict[Path, str]:
    """For each clip's absolute path, its folder relative to `root`.

    A clip keeps the folder that it has. A new one gets its mirror image, which is numbered if that
    is another clip's. A clip of its name that is not among `clips` may be its earlier self, so that
    folder is offered, and the rule for reruns decides.
    """
    owners = {record.target: Path(record.source) for record in records.values() if record.source}
    folders = _earlier_folders(clips, root, owners)
    names = {target.casefold(): source.name for target, source in owners.items()}
    taken = {target.casefold() for target in folders.values()}
    for clip, image in _mirror_images(clips, base).items():
        if clip not in folders:
            folders[clip] = next(
                target
                for target in chain([image], (f"{image} ({number})" for number in count(2)))
                if target.casefold() not in taken
                if names.get(target.casefold(), clip.name) == clip.name
            )
            taken.add(folders[clip].casefold())
    return folders


def _mirror_images(clips: Collection[Path], base: Path) -> dict[Path, str]:
    """Without suffixes, except that a.mp4 and a.avi keep theirs, to stay apart."""
    plain = {clip: clip if clip.is_dir() else clip.with_suffix("") for clip in clips}
    if base in plain:  # stills that lie beside the other clips
        plain[base] = base / base.name
    uses = Counter(str(place).casefold() for place in plain.values())
    return {
        clip: os.path.relpath(clip if uses[str(place).casefold()] > 1 else place, base)
        for clip, place in plain.items()
    }


def _earlier_folders(
    clips: Collection[Path], root: Path, owners: Mapping[str, Path]
) -> dict[Path, str]:
    """Of the clips that earlier runs knew under the same path, through a link, or before a move."""
    left = {source: target for target, source in owners.items()}
    folders = {clip: left.pop(clip) for clip in clips if clip in left}
    gone = defaultdict(list)
    for source, target in left.items():
        if not os.path.lexists(source):
            gone[source.name].append(target)
    linked = {os.path.realpath(s): target for s, target in left.items() if os.path.lexists(s)}
    for clip in (clip for clip in clips if left and clip not in folders):
        if found := linked.pop(os.path.realpath(clip), None):
            folders[clip] = found
        elif found := next((t for t in gone[clip.name] if _was_made_from(root / t, clip)), None):
            folders[clip] = found
            gone[clip.name].remove(found)
    return folders


def _was_made_from(folder: Path, video: Path) -> bool:
    record = record_in(folder)
    stamp = record.stamps.get("") if record else None
    if stamp is None or not video.is_file() or not os.access(video, os.R_OK):
        return False
    if stamp.size != video.stat().st_size:
        return False
    return stamp.sha256 == stamp_files({"": video}, {}, grows=True)[""].sha256
