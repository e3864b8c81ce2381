"""A pack's index: the blocks of its two streams, and the pieces of those that make each file."""

import json
import lzma
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

MAGIC = b"\x89TKD"
VERSION = 1
START = struct.Struct("<4sH")  # magic, version
OTHER, PIXELS = STREAMS = range(2)
MOST_BLOCK_BYTES = 64 << 20  # decoded

_END = struct.Struct("<II")  # the index's length, and a checksum of the start and the index
_MOST_INDEX_BYTES = 256 << 20  # decoded: some millions of files


class Block(NamedTuple):
    stream: int
    method: str
    stored: int  # bytes in the pack
    size: int  # bytes once decoded
    stored_checksum: int
    checksum: int


class Piece(NamedTuple):
    stream: int
    start: int
    size: int


@dataclass(frozen=True, slots=True)
class Member:
    name: str  # with no folder
    mtime_ns: int
    mode: int
    pieces: tuple[Piece, ...]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


@dataclass(frozen=True)
class Index:
    digest: str
    blocks: list[Block]
    members: list[Member]


def write_index(file: BinaryIO, index: Index) -> None:
    """Times and starts are stored as differences, which repeat."""
    ends, time = [0 for _ in STREAMS], 0
    times, pieces = [], []
    for member in index.members:
        times.append(member.mtime_ns - time)
        time = member.mtime_ns
        row = []
        for stream, start, size in member.pieces:
            row.append((stream, ends[stream] - start, size))
            ends[stream] = max(ends[stream], start + size)
        pieces.append(row)
    fields = {
        "digest": index.digest,
        "blocks": index.blocks,
        "names": [member.name for member in index.members],
        "modes": [member.mode for member in index.members],
        "times": times,
        "pieces": pieces,
    }
    text = json.dumps(fields, separators=(",", ":")).encode()
    stored = lzma.compress(text, filters=[{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 18, "pb": 0}])
    file.write(stored + _END.pack(len(stored), zlib.crc32(START.pack(MAGIC, VERSION) + stored)))


def read_index(file: BinaryIO, size: int) -> Index:
    """Raises ValueError, with the cause, unless the index is whole and fits a pack of `size`."""
    if size < START.size + _END.size:
        raise ValueError("it is cut short")
    file.seek(size - _END.size)
    length, checksum = _END.unpack(file.read(_END.size))
    if (offset := size - _END.size - length) < START.size:
        raise ValueError("it is cut short, or its last bytes are wrong")
    file.seek(0)
    start = file.read(START.size)
    file.seek(offset)
    if zlib.crc32(start + (stored := file.read(length))) != checksum:
        raise ValueError("its index fails its checksum")
    try:
        index = _parse(json.loads(lzma.LZMADecompressor().decompress(stored, _MOST_INDEX_BYTES)))
        if START.size + sum(block.stored for block in index.blocks) == offset and _is_sound(index):
            return index
    except (lzma.LZMAError, ValueError, LookupError, TypeError):
        pass
    raise ValueError("its index does not match its contents")


def _parse(fields: dict) -> Index:
    ends, time, members = [0 for _ in STREAMS], 0, []
    columns = (fields[key] for key in ("names", "modes", "times", "pieces"))
    for name, mode, step, row in zip(*columns, strict=True):
        pieces = []
        for stream, back, size in row:
            pieces.append(Piece(stream, start := ends[stream] - back, size))
            ends[stream] = max(ends[stream], start + size)
        members.append(Member(name, time := time + step, mode & 0o777, tuple(pieces)))
    return Index(fields["digest"], [Block(*block) for block in fields["blocks"]], members)


def _is_sound(index: Index) -> bool:
    """Above all, no name may lead out of the folder that the pack is restored to."""
    lengths = dict.fromkeys(STREAMS, 0)
    for block in index.blocks:
        lengths[block.stream] += block.size
    names = {member.name for member in index.members}
    pieces = (piece for member in index.members for piece in member.pieces)
    return (
        len(names) == len(index.members)
        and all(Path(name).name == name not in ("", "..") and "\0" not in name for name in names)
        and all(block.stored > 0 and 0 < block.size <= MOST_BLOCK_BYTES for block in index.blocks)
        and all(0 <= start < start + size <= lengths[stream] for stream, start, size in pieces)
    )
