"""Where a DICOM file's pixels are, and the order in which a folder's files make volumes.

All of this only steers compression. A wrong answer costs bytes, and never changes a file.
"""

import io
import math
import struct
import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydicom import Dataset
from pydicom.filereader import read_partial
from pydicom.tag import Tag

_SEARCHED = 1 << 19  # bytes: of the header's start, and of what may follow the pixels
_WANTED: list[int] = [
    Tag(keyword)
    for keyword in (
        *("SeriesInstanceUID", "InstanceNumber", "ImagePositionPatient", "NumberOfFrames"),
        *("Rows", "Columns", "SamplesPerPixel", "PlanarConfiguration"),
        *("BitsAllocated", "PixelRepresentation"),
    )
]
_LAST_WANTED = int(max(_WANTED))  # what follows can be megabytes of sequences, for each frame
_PIXEL_GROUP = 0x7FE0
_ELEMENTS = {0x10: (b"OW", b"OB", b"UN"), 0x08: (b"OF",), 0x09: (b"OD",)}  # integers, then floats


@dataclass(frozen=True, slots=True)
class Pixels:
    """Uncompressed frames, one after another."""

    offset: int
    frames: int
    shape: tuple[int, int]  # rows, columns
    dtype: np.dtype
    series: int  # a hash, as is the position
    position: int
    instance: int

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def in_volume_order(files: Iterable[Path]) -> list[tuple[Path, Pixels | None]]:
    """Each series a volume at a time, even if it is numbered slice by slice; then other files."""
    found = [(path, find_pixels(path)) for path in sorted(files)]
    images = sorted(((p, each) for p, each in found if each), key=lambda pair: pair[1].instance)
    runs: dict[object, int] = {}
    visits: Counter[object] = Counter()
    keys = {}
    for path, pixels in images:
        run = runs.setdefault((pixels.series, pixels.shape, pixels.dtype), len(runs))
        keys[path] = run, visits[run, pixels.position]
        visits[run, pixels.position] += 1
    images.sort(key=lambda pair: keys[pair[0]])
    return [*images, *(pair for pair in found if not pair[1])]


def find_pixels(path: Path) -> Pixels | None:
    """None if the file has no pixels, holds them compressed, or cannot be parsed."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # breaches of the standard are not ours to report
        start = io.BytesIO(file.read(_SEARCHED))
        try:
            header = read_partial(
                start, lambda tag, *_: int(tag) > _LAST_WANTED, force=True, specific_tags=_WANTED
            )
            return _locate(file, header)
        except Exception:  # pydicom raises many kinds on a malformed file
            return None


def _locate(file: BinaryIO, header: Dataset) -> Pixels | None:
    """The pixels' length follows from the header, and their element is found from the end."""
    order = "<" if header.original_encoding[1] else ">"
    shape, samples = (int(header.Rows), int(header.Columns)), header.get("SamplesPerPixel") or 1
    frames, width = int(header.get("NumberOfFrames") or 1), header.BitsAllocated // 8
    if header.get("PlanarConfiguration"):
        frames, samples = frames * samples, 1
    length = math.prod(shape) * frames * samples * width
    end = file.seek(0, io.SEEK_END) - length
    if length <= 0 or end < 0:
        return None
    start = file.seek(max(end - _SEARCHED, 0))
    searched = file.read(end - start)
    for element, representations in _ELEMENTS.items():
        tag = struct.pack(f"{order}HH", _PIXEL_GROUP, element)
        for explicit in (*(each + b"\0\0" for each in representations), b""):
            opening = tag + explicit + struct.pack(f"{order}I", length + length % 2)
            if (at := searched.rfind(opening)) < 0:
                continue
            kind = "f" if element != 0x10 else "i" if header.get("PixelRepresentation") else "u"
            sample = f"{order}{kind}{width}"
            return Pixels(
                start + at + len(opening),
                frames,
                shape,
                np.dtype(sample if samples == 1 else [(name, sample) for name in "RGBA"[:samples]]),
                hash(str(header.get("SeriesInstanceUID"))),
                hash(tuple(round(x, 1) for x in header.get("ImagePositionPatient") or ())),
                int(header.get("InstanceNumber") or 0),
            )
    return None
