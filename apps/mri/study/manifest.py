"""An archived study's SHA256SUMS and manifest, as docs/studies.md describes them."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from _appkit.batches.records import Record
from _appkit.batches.stamps import Stamp
from _appkit.errors import InputError

SUMS = "SHA256SUMS"
MANIFEST = "rhosvd-manifest.jsonl"
INDEXES = (MANIFEST, SUMS)
SET_APART = ".original"  # ends the stored name of a study's own file that has a name of ours
VERSION = 1

_DIGEST = re.compile("[0-9a-f]{64}")
_SUM = re.compile(rb"(\\?)([0-9a-f]{64})  (.+)", re.DOTALL)
_ESCAPES = {b"\\": rb"\\", b"\n": rb"\n", b"\r": rb"\r"}  # as sha256sum writes them


@dataclass
class Manifest:
    files: dict[str, Record] = field(default_factory=dict)  # by stored name
    folders: dict[str, int] = field(default_factory=dict)  # the original's, with their times in ns
    missing: list[str] = field(default_factory=list)  # the original's files that were not archived

    def indexes(self) -> dict[str, bytes]:
        """The content of each index."""
        lines: list[dict[str, Any]] = [{"rhosvd_manifest": VERSION}]
        lines += [{"folder": name, "mtime_ns": time} for name, time in sorted(self.folders.items())]
        lines += [_file_line(record) for _, record in sorted(self.files.items())]
        lines += [{"missing": name} for name in sorted(self.missing)]
        body = "".join(json.dumps(line) + "\n" for line in lines).encode()
        text = body + _last_line(body)
        return {MANIFEST: text, SUMS: _sums(self.files, text)}


@dataclass
class Reading:
    """What can be trusted of a folder's indexes."""

    manifest: Manifest
    sound: dict[str, str]  # the SHA-256 of each index that is as a run left it
    faults: dict[str, str]  # what is wrong with each of the others


def is_indexed(folder: Path) -> bool:
    """Either index is enough to tell. A study may have a SHA256SUMS of its own."""
    return os.path.lexists(folder / MANIFEST) or MANIFEST in _parse_sums(_content(folder / SUMS))


def read_indexes(folder: Path) -> Reading:
    """If the manifest is lost or damaged, SHA256SUMS still gives the names and hashes."""
    texts = {name: _content(folder / name) for name in INDEXES}
    if manifest := _parse_manifest(texts[MANIFEST], folder):
        expected = {MANIFEST: texts[MANIFEST], SUMS: _sums(manifest.files, texts[MANIFEST])}
    else:
        listed = _parse_sums(texts[SUMS])
        expected = {SUMS: b"".join(_sum_lines(listed))} if listed else {}
        listed.pop(MANIFEST, None)
        manifest = Manifest({name: Record(name, name, {name: listed[name]}) for name in listed})
    sound = {name: _sha256(text) for name, text in texts.items() if text == expected.get(name)}
    faults = {name: _fault(folder / name) for name in INDEXES if name not in sound}
    return Reading(manifest, sound, faults)


def enclosing_study(folder: Path) -> Path | None:
    """The nearest archived study above an absolute path."""
    return next((above for above in folder.parents if os.path.lexists(above / MANIFEST)), None)


def _file_line(record: Record) -> dict[str, Any]:
    line = {"file": record.target, "sha256": record.outputs[record.target], "source": record.source}
    originals = {
        name: {"size": stamp.size, "sha256": stamp.sha256, "mtime_ns": stamp.mtime_ns}
        for name, stamp in record.stamps.items()
    }
    made = {"originals": originals, "content": record.content, "settings": record.settings}
    return {**line, **made, "report": record.fields}


def _parse_manifest(text: bytes, folder: Path) -> Manifest | None:
    body = text[: text.rfind(b"\n", 0, -1) + 1]
    if text != body + _last_line(body):
        return None
    manifest = Manifest()
    try:
        head, *lines = map(json.loads, body.splitlines())
        if head["rhosvd_manifest"] > VERSION:
            raise InputError(f"{folder / MANIFEST} is from a newer release; upgrade rhosvd")
        for line in lines:
            if "folder" in line:
                manifest.folders[_inside(line["folder"])] = int(line["mtime_ns"])
            elif "missing" in line:
                manifest.missing.append(str(line["missing"]))
            else:
                name = _inside(line["file"])
                stamps = {file: Stamp(**stamp) for file, stamp in line["originals"].items()}
                manifest.files[name] = Record(
                    name,
                    _inside(line["source"]),
                    {name: line["sha256"]},
                    line["content"],
                    stamps,
                    settings=line["settings"],
                    fields=dict(line["report"]),
                )
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return manifest


def is_inside(name: str) -> bool:
    """Nothing in an index may send a file out of its folder."""
    path = PurePosixPath(name)
    return not (path.is_absolute() or ".." in path.parts or "\0" in name)


def _inside(name: str) -> str:
    if not is_inside(name):
        raise ValueError(name)
    return name


def _last_line(body: bytes) -> bytes:
    return json.dumps({"sha256_of_the_lines_above": _sha256(body)}).encode() + b"\n"


def _sums(files: Mapping[str, Record], manifest: bytes) -> bytes:
    digests = {name: record.outputs[name] for name, record in files.items()}
    digests = {name: digest for name, digest in digests.items() if _DIGEST.fullmatch(digest)}
    return b"".join(_sum_lines(digests | {MANIFEST: _sha256(manifest)}))


def _sum_lines(digests: Mapping[str, str]) -> Iterator[bytes]:
    for name, digest in sorted(digests.items()):
        raw = os.fsencode(name)
        escaped = _substitute(raw, _ESCAPES.items())
        yield b"\\" * (escaped != raw) + digest.encode() + b"  " + escaped + b"\n"


def _parse_sums(text: bytes) -> dict[str, str]:
    digests = {}
    for match in filter(None, map(_SUM.fullmatch, text.splitlines())):
        is_escaped, digest, raw = match.groups()
        raw = _substitute(raw, ((new, old) for old, new in _ESCAPES.items())) if is_escaped else raw
        if is_inside(name := os.fsdecode(raw)):
            digests[name] = digest.decode()
    return digests


def _substitute(text: bytes, pairs: Iterable[tuple[bytes, bytes]]) -> bytes:
    table = dict(pairs)
    return re.sub(b"|".join(map(re.escape, table)), lambda match: table[match[0]], text)


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _fault(path: Path) -> str:
    return f"{path} was edited or damaged" if os.path.lexists(path) else f"{path} is missing"


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
