"""Masks as 8-bit grey PNG files. On flat masks ISA-L's deflate is many times as fast as libpng."""

from __future__ import annotations

import os
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
from isal import isal_zlib

from _appkit.outputs import partial_path
from bgsub.destination import mask_name
from bgsub.sources.source import Frame

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)


class PngEncoder:
    """Encodes masks of one size."""

    def __init__(self, shape: tuple[int, int]) -> None:
        height, width = shape
        self._head = _SIGNATURE + _chunk(b"IHDR", struct.pack(">IIB4x", width, height, 8))
        self._rows = np.zeros((height, 1 + width), np.uint8)  # each starts with its filter: none

    def __call__(self, mask: np.ndarray) -> bytes:
        self._rows[:, 1:] = mask
        return self._head + _chunk(b"IDAT", isal_zlib.compress(self._rows.data, 1)) + _END


class PngWriter:
    """One file per frame, each whole or absent. There is no fsync, which would cost ten frames."""

    def __init__(self, folder: Path, shape: tuple[int, int]) -> None:
        self._folder = os.fspath(folder)
        self._partial = partial_path(folder / mask_name(0))
        self._encode = PngEncoder(shape)

    def write(self, frame: Frame, mask: np.ndarray) -> None:
        path = f"{self._folder}{os.sep}{mask_name(frame.number)}"
        png = self._encode(mask)
        try:
            file = os.open(self._partial, _CREATE, 0o666)  # Python's files double the system calls
            try:
                while png:
                    png = png[os.write(file, png) :]
            finally:
                os.close(file)
            os.replace(self._partial, path)  # noqa: PTH105 (making a Path costs as much as renaming)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None

    def close(self) -> None:
        with suppress(OSError):
            self._partial.unlink()


def _chunk(kind: bytes, body: bytes) -> bytes:
    return (
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", isal_zlib.crc32(kind + body))
    )


_END = _chunk(b"IEND", b"")
