"""Reading gzip as `gzip -d` does: stray bytes after the last member do not spoil the file."""

import io
from gzip import BadGzipFile
from typing import Any, BinaryIO

from isal.igzip_lib import DECOMP_GZIP, IgzipDecompressor, IsalError

MAGIC = b"\x1f\x8b"
_BLOCK = 1 << 17  # bytes read at a time
_MOST_STRAY = 512  # bytes: more may be a member whose start is damaged


class Gunzip(io.RawIOBase):
    """Raises EOFError if a member is cut short, and BadGzipFile if one is damaged."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._member = IgzipDecompressor(DECOMP_GZIP)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._member.eof:
                if not (packed := self._next_member()):
                    return 0
                self._member = IgzipDecompressor(DECOMP_GZIP)
            starved = not packed and self._member.needs_input
            packed = self._file.read(_BLOCK) if starved else packed
            try:
                content = self._member.decompress(packed, len(buffer))
            except IsalError as error:  # type: ignore[misc]
                raise BadGzipFile(error) from None
            if content:
                buffer[: len(content)] = content
                return len(content)
            if starved and not packed and not self._member.eof:
                raise EOFError

    def _next_member(self) -> bytes:
        """Its first bytes, or none at the end. Tapes and some writers pad with zeros."""
        rest = self._member.unused_data.lstrip(b"\0")
        while len(rest) < _BLOCK and (more := self._file.read(_BLOCK)):
            rest = (rest + more).lstrip(b"\0")
        if rest.startswith(MAGIC) and rest != MAGIC:
            return rest
        if len(rest.rstrip(b"\0")) > _MOST_STRAY or self._file.read(1):
            raise BadGzipFile("other data follows its gzip stream")
        return b""
