"""Reading NIfTI files. A large one is mapped from disk, not held in memory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np

from _appkit.errors import InputError
from mri.formats import gunzip
from mri.formats.filenames import existing_scan_files
from mri.formats.nifti import LONGEST_HEADER, MAX_METADATA, Layout, Metadata, parse_header
from mri.formats.placeholders import check_fetched

# Bytes of voxels that are held in memory. A gzipped file must be unpacked to disk to be mapped.
HELD_PLAIN = 16 << 20
HELD_GZIPPED = 128 << 20
_BLOCK = 1 << 20  # bytes read at a time
_GZIP_BEST_RATIO = 1032  # deflate spends at least 2 bits on 258 bytes


def read(path: Path, scratch: Path | None) -> tuple[Layout, Metadata, np.ndarray]:
    """All that a file holds, or the pair that it is half of."""
    check_fetched(path)
    files = existing_scan_files(path)
    for half in files:
        if not half.exists():
            raise InputError(f"{path} is half of a pair, and {half.name} is missing")
    with _open(files[0]) as stream:
        layout = parse_header(start := stream.read(LONGEST_HEADER), files[0])
        if layout.paired != (len(files) == 2):
            kind = "a .hdr/.img pair" if layout.paired else "a single .nii file"
            raise InputError(f"{files[0]} has the header of {kind}, but is not named as one")
        header = start + _read_rest(stream, files[0]) if layout.paired else b""
    with _open(files[-1]) as stream:
        _check_room(stream, layout, files[-1])
        before = stream.read(layout.offset)
        voxels = _read_voxels(stream, layout, scratch)
        return layout, Metadata(header, before, _read_rest(stream, files[-1])), voxels


def read_start(path: Path) -> bytes:
    """Enough of a file to hold any NIfTI header."""
    with _open(path) as stream:
        return stream.read(LONGEST_HEADER)


@contextmanager
def _open(path: Path) -> Iterator["BufferedReader[Any]"]:
    """Browsers unpack and pack files without renaming them, so the name is no guide to gzip."""
    with path.open("rb") as file:
        gzipped = file.peek().startswith(gunzip.MAGIC) and not path.name.lower().endswith(".img")
        try:
            with BufferedReader(gunzip.Gunzip(file)) if gzipped else file as stream:
                yield stream
        except EOFError:
            raise InputError(f"{path} is truncated; copy or download it again") from None
        except BadGzipFile as error:
            raise InputError(f"{path} is damaged ({error}); copy or download it again") from None


def _check_room(stream: BufferedReader, layout: Layout, path: Path) -> None:
    size = path.stat().st_size
    room = size * _GZIP_BEST_RATIO if isinstance(stream.raw, gunzip.Gunzip) else size
    if (needed := layout.offset + layout.voxel_bytes) > room:
        raise InputError(
            f"{path} is truncated, or its header is wrong: "
            f"a file of {size:,} bytes cannot hold the {needed:,} that the header claims"
        )


def _read_voxels(stream: BufferedReader, layout: Layout, scratch: Path | None) -> np.ndarray:
    gzipped = isinstance(stream.raw, gunzip.Gunzip)
    if layout.voxel_bytes <= (HELD_GZIPPED if gzipped else HELD_PLAIN):
        stored = np.empty(layout.voxel_bytes, np.uint8)
        filled = 0
        for block in _blocks(stream, layout.voxel_bytes):
            stored.data[filled : filled + len(block)] = block
            filled += len(block)
        stored.flags.writeable = False
        return stored.view(layout.dtype).reshape(layout.shape, order="F")
    if not gzipped:
        voxels = np.memmap(stream, layout.dtype, "r", layout.offset, layout.shape, "F")
        stream.seek(layout.offset + layout.voxel_bytes)
        return voxels
    try:
        with tempfile.TemporaryFile(dir=scratch) as unpacked:
            unpacked.writelines(_blocks(stream, layout.voxel_bytes))
            unpacked.flush()
            return np.memmap(unpacked, layout.dtype, "r", 0, layout.shape, "F")
    except OSError as error:
        folder = scratch or tempfile.gettempdir()
        error.filename = f"unpacking {layout.voxel_bytes:,} bytes in {folder}"
        raise


def _blocks(stream: BufferedReader, count: int) -> Iterator[bytes]:
    while count:
        if not (block := stream.read(min(count, _BLOCK))):
            raise EOFError
        count -= len(block)
        yield block


def _read_rest(stream: BufferedReader, path: Path) -> bytes:
    rest = bytearray()
    while block := stream.read(_BLOCK):
        rest += block
        if len(rest) > MAX_METADATA:
            raise InputError(
                f"{path} holds over {MAX_METADATA >> 20} MiB that its header does not describe; "
                "check its dimensions"
            )
    return bytes(rest)
