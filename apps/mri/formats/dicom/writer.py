"""Files to a pack: frames join one stream, all else another, and repeats are stored once."""

import hashlib
import os
import zlib
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from _appkit.errors import InputError
from _appkit.progress import progress_bar
from mri.formats.dicom import blocks, index
from mri.formats.dicom.files import combine
from mri.formats.dicom.index import OTHER, PIXELS, Block, Index, Member, Piece
from mri.formats.dicom.pixels import Pixels, in_volume_order
from mri.formats.dicom.reader import Pack
from mri.formats.placeholders import check_fetched

BLOCK_BYTES = {OTHER: 8 << 20, PIXELS: 16 << 20}  # what bounds memory, and the reach of damage
_PIECE_BYTES = 16 << 10  # of other bytes, in which repeats are looked for
_REMEMBERED = 1 << 15  # frames and pieces


def write_pack(files: Sequence[Path], path: Path, progress: bool = False) -> Pack:
    """Pack files of any content, whose names differ, and check the pack by decoding it."""
    if len({each.name for each in files}) < len(files):
        raise InputError(f"two files for {path} have one name; pack each folder on its own")
    for each in files:
        check_fetched(each)
    _write(files, path, progress)
    pack = Pack(path)
    pack.verify()
    return pack


def _write(files: Sequence[Path], path: Path, progress: bool) -> None:
    members, hashes = [], {}
    with (
        path.open("wb") as file,
        progress_bar("packing", len(files), "file", quiet=not progress) as bar,
    ):
        streams = _Streams(file)
        for source, pixels in in_volume_order(files):
            member, hashes[source.name] = _add_file(streams, source, pixels)
            members.append(member)
            bar.update()
        index.write_index(file, Index(combine(hashes), streams.finish(), members))


def _add_file(streams: "_Streams", path: Path, pixels: Pixels | None) -> tuple[Member, bytes]:
    running = hashlib.sha256()
    pieces: list[Piece] = []
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        for size, frame in _cuts(status.st_size, pixels):
            if len(content := file.read(size)) < size:
                break
            running.update(content)
            _extend(pieces, streams.add(content, pixels, frame))
        member = Member(path.name, status.st_mtime_ns, status.st_mode & 0o777, tuple(pieces))
        after = os.fstat(file.fileno())
    if (member.size, member.mtime_ns) != (after.st_size, after.st_mtime_ns):
        raise InputError(f"{path} changed while it was being packed; try again")
    return member, running.digest()


def _extend(pieces: list[Piece], piece: Piece) -> None:
    for stream, start, size in pieces[-1:]:
        if (stream, start + size) == (piece.stream, piece.start):
            piece = pieces.pop()._replace(size=size + piece.size)
    pieces.append(piece)


def _cuts(size: int, pixels: Pixels | None) -> Iterator[tuple[int, int | None]]:
    """The sizes of a file's pieces, each with its frame's number if it is a frame."""
    if pixels and pixels.frame_bytes <= index.MOST_BLOCK_BYTES:
        yield from _cuts(pixels.offset, None)
        yield from ((pixels.frame_bytes, frame) for frame in range(pixels.frames))
        size -= pixels.offset + pixels.frames * pixels.frame_bytes
    # Counted from the end, so that compressed pixels line up behind headers of any length.
    yield from ((min(end, _PIECE_BYTES), None) for end in range(size, 0, -_PIECE_BYTES)[::-1])


class _Streams:
    """Writes each stream in blocks, as it fills."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._blocks: list[Block] = []
        self._lengths = [0 for _ in index.STREAMS]
        self._known: OrderedDict[bytes, Piece] = OrderedDict()
        self._other, self._frames = bytearray(), bytearray()
        self._places: list[tuple[int, int]] = []  # of the waiting frames, each within its volume
        self._form: tuple[tuple[int, int], np.dtype] = ((0, 0), np.dtype("u1"))  # of those frames
        file.write(index.START.pack(index.MAGIC, index.VERSION))

    def add(self, content: bytes, pixels: Pixels | None, frame: int | None) -> Piece:
        if (key := hashlib.sha256(content).digest()) in self._known:
            self._known.move_to_end(key)
            return self._known[key]
        if pixels is None or frame is None:
            stream = OTHER
            self._add_other(content)
        else:
            stream = PIXELS
            self._add_frame(content, pixels, frame)
        piece = self._known[key] = Piece(stream, self._lengths[stream], len(content))
        self._lengths[stream] += len(content)
        if len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return piece

    def finish(self) -> list[Block]:
        self._write_other()
        while self._places:
            self._write_volumes()
        return self._blocks

    def _add_other(self, content: bytes) -> None:
        if len(self._other) + len(content) > BLOCK_BYTES[OTHER]:
            self._write_other()
        self._other += content

    def _add_frame(self, content: bytes, pixels: Pixels, frame: int) -> None:
        form = pixels.shape, pixels.dtype
        while self._places and (
            form != self._form or len(self._frames) + len(content) > BLOCK_BYTES[PIXELS]
        ):
            self._write_volumes()
        self._form = form
        self._frames += content
        self._places.append((pixels.position, frame))

    def _write_other(self) -> None:
        if content := bytes(self._other):
            self._other.clear()
            self._write(OTHER, content, *blocks.encode_bytes(content))

    def _write_volumes(self) -> None:
        """All the whole volumes that wait. One ends where its first place comes round again."""
        slices = [*self._places, self._places[0]].index(self._places[0], 1)
        count = len(self._places) // slices * slices
        size = len(self._frames) // len(self._places) * count
        content, self._frames = memoryview(self._frames)[:size], self._frames[size:]
        del self._places[:count]
        shape, dtype = self._form
        stack = np.frombuffer(content, dtype).reshape(-1, slices, *shape)
        self._write(PIXELS, content, *blocks.encode_stack(stack))

    def _write(self, stream: int, content: bytes | memoryview, method: str, stored: bytes) -> None:
        self._file.write(stored)
        checksums = zlib.crc32(stored), zlib.crc32(content)
        self._blocks.append(Block(stream, method, len(stored), len(content), *checksums))
