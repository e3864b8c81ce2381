"""A pack to its files. Reading needs no knowledge of DICOM."""

import tempfile
import weakref
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO

from _appkit.errors import InputError
from mri.formats.dicom import index
from mri.formats.dicom.blocks import decode_block
from mri.formats.dicom.files import combine, sha256
from mri.formats.dicom.index import Block, Member
from mri.formats.placeholders import check_fetched

_GIVEN = 1 << 20  # bytes at a time


class Pack:
    """A pack whose index has been checked. Its members are quickest to read in their order."""

    def __init__(self, path: Path) -> None:
        check_fetched(path)
        self.path, self.size = path, path.stat().st_size
        with path.open("rb") as file:
            magic, version = index.START.unpack(
                file.read(index.START.size).ljust(index.START.size, b"\0")
            )
            if magic != index.MAGIC:
                raise InputError(f"{path} is not a pack of DICOM files, or its start is damaged")
            if version > index.VERSION:
                raise InputError(
                    f"{path} is in format version {version}, newer than this release's "
                    f"{index.VERSION}; upgrade rhosvd"
                )
            try:
                found = index.read_index(file, self.size)
            except ValueError as error:
                raise self._damaged(error) from None
        self.digest, self.members = found.digest, tuple(found.members)
        offsets = accumulate((block.stored for block in found.blocks), initial=index.START.size)
        placed = list(zip(offsets, found.blocks, strict=False))
        self._streams = [
            _Stream(path.absolute(), [pair for pair in placed if pair[1].stream == stream])
            for stream in index.STREAMS
        ]

    def read(self, member: Member) -> Iterator[bytes]:
        """A file's content. Damage to a block loses only the files that have bytes in it."""
        try:
            for stream, start, size in member.pieces:
                yield from self._streams[stream].read(start, start + size)
        except ValueError as error:
            raise self._damaged(f"{member.name} is lost, as {error}") from None

    def verify(self) -> None:
        """Decode every file, and compare the hash of them all with that of the originals."""
        if combine({each.name: sha256(self.read(each)) for each in self.members}) != self.digest:
            raise self._damaged("its files are not those that were packed")

    def _damaged(self, cause: object) -> InputError:
        return InputError(f"{self.path} is damaged: {cause}; use another copy")


class _Stream:
    """Holds the furthest block that has been read.

    Repeats refer back to any earlier block. Those go to a nameless temporary file, so that
    memory stays flat and no block is decoded more than twice.
    """

    def __init__(self, path: Path, blocks: list[tuple[int, Block]]) -> None:
        self._path, self._blocks = path, blocks
        self._starts = list(accumulate((block.size for _, block in blocks), initial=0))
        self._held, self._content = -1, b""
        self._spilled: dict[int, int] = {}  # a block's offset in the temporary file
        self._lost: dict[int, str] = {}  # why

    def read(self, start: int, stop: int) -> Iterator[bytes]:
        while start < stop:
            number = bisect_right(self._starts, start) - 1
            size = min(stop - start, self._starts[number + 1] - start, _GIVEN)
            yield self._read_within(number, start - self._starts[number], size)
            start += size

    def _read_within(self, number: int, offset: int, size: int) -> bytes:
        if number > self._held:
            self._held, self._content = -1, b""  # so that two blocks are never held
            self._held, self._content = number, self._decode(number)
        if number == self._held:
            return self._content[offset : offset + size]
        if number not in self._spilled:
            content, end = self._decode(number), self._spill.seek(0, 2)
            self._spill.write(content)
            self._spilled[number] = end
        self._spill.seek(self._spilled[number] + offset)
        return self._spill.read(size)

    @cached_property
    def _spill(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _decode(self, number: int) -> bytes:
        if number not in self._lost:
            offset, block = self._blocks[number]
            with self._path.open("rb") as file:
                file.seek(offset)
                stored = file.read(block.stored)
            self._lost[number] = f"the block at byte {offset:,} fails its checksum"
            if zlib.crc32(stored) == block.stored_checksum:
                content = decode_block(block.method, stored, block.size)
                if (len(content), zlib.crc32(content)) == (block.size, block.checksum):
                    del self._lost[number]
                    return content
        raise ValueError(self._lost[number])
