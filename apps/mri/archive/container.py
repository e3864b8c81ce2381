"""The .tkr container, as docs/archive-format.md describes it."""

import os
import struct
import zlib
from contextlib import AbstractContextManager, nullcontext
from dataclasses import astuple, dataclass
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from _appkit.errors import InputError
from mri.formats.filenames import SCAN_SUFFIX, split_name
from mri.formats.nifti import LONGEST_HEADER, MAX_METADATA, Metadata, parse_header
from mri.formats.placeholders import check_fetched
from mri.policy.settings import MODES, RESTORED

MAGIC = b"\x89TKR"
VERSION = 2  # that of the codec, whose parts it holds

_START = struct.Struct("<4sH")  # magic, version
_ENTRY = struct.Struct("<II")  # a part's length and checksum
_RECORD = struct.Struct("<B7dII")  # mode, bound, Errors
_LENGTHS = struct.Struct("<5I")  # of the suffix, the reason and the three pieces of metadata
_COUNTS = struct.Struct("<II")  # parts, bytes of the deflated description
_CHECKSUM = struct.Struct("<I")
_RAW_DEFLATE = -15
_MAX_DESCRIPTION = 3 * MAX_METADATA + (1 << 16)

PART_OVERHEAD = _ENTRY.size


@dataclass(frozen=True)
class Errors:
    """Over the finite voxels, in the scan's scaled units."""

    rms: float
    worst: float
    relative: float  # the norm of the error over that of the scan
    psnr: float  # dB; the peak is the scan's maximum minus its minimum
    tissue_rms: float  # inside tissue, in the volume where that is largest
    noise: float  # standard deviation; 0 where none can be measured
    source_checksum: int  # CRC-32 of the voxels as a file stores them
    decoded_checksum: int

    @property
    def lossless(self) -> bool:
        return self.worst == 0 and self.source_checksum == self.decoded_checksum


@dataclass(frozen=True)
class Description:
    """What is known of an archive before its voxels are coded."""

    mode: str
    bound: float  # what --max-error asked for, or 0
    reason: str  # why this mode, where it was not asked for
    suffix: str  # of the source's name
    metadata: Metadata


class Writer:
    """Writes an archive in one pass: the parts as they come, then the directory."""

    def __init__(self, file: BinaryIO, description: Description) -> None:
        self._file, self._description = file, description
        self._entries: list[tuple[int, int, int]] = []  # offset, length, checksum
        texts = (description.suffix.encode(), description.reason.encode())
        pieces = (*texts, *astuple(description.metadata))
        deflate = zlib.compressobj(9, wbits=_RAW_DEFLATE)
        self._deflated = deflate.compress(_LENGTHS.pack(*map(len, pieces)) + b"".join(pieces))
        self._deflated += deflate.flush()
        self._end = file.write(_START.pack(MAGIC, VERSION))

    @property
    def overhead(self) -> int:
        """The archive's bytes besides its parts and their `PART_OVERHEAD`."""
        return _START.size + _RECORD.size + len(self._deflated) + _COUNTS.size + _CHECKSUM.size

    def add_part(self, part: bytes) -> None:
        self._entries.append((self._end, len(part), zlib.crc32(part)))
        self._end += self._file.write(part)

    def read_part(self, index: int) -> bytes:
        """A part as the file now holds it."""
        offset, length, _ = self._entries[index]
        self._file.seek(offset)
        return self._file.read(length)

    def finish(self, errors: Errors) -> int:
        """Write the directory, and return the archive's size."""
        mode, bound = MODES.index(self._description.mode), self._description.bound
        directory = b"".join(
            [
                *(_ENTRY.pack(length, checksum) for _, length, checksum in self._entries),
                _RECORD.pack(mode, bound, *astuple(errors)),
                self._deflated,
                _COUNTS.pack(len(self._entries), len(self._deflated)),
            ]
        )
        checksum = zlib.crc32(_START.pack(MAGIC, VERSION) + directory)
        self._file.seek(self._end)
        return self._end + self._file.write(directory + _CHECKSUM.pack(checksum))


class Archive:
    """An archive whose directory has been checked. Each part is checked as it is read.

    Given a seekable `file`, it reads that and leaves it open, and `path` only names it.
    """

    def __init__(self, path: Path, file: BinaryIO | None = None) -> None:
        self.path, self._location, self._file = path, path.absolute(), file
        if file is None:
            check_fetched(path)
        with self._open() as opened:
            opened.seek(0, os.SEEK_END)
            self.size = opened.tell()
            self.version, table, record, deflated = self._read_directory(opened)
        self._entries = list(_ENTRY.iter_unpack(table))
        lengths = (length for length, _ in self._entries)
        self._offsets = list(accumulate(lengths, initial=_START.size))
        mode, bound, *errors = _RECORD.unpack(record)
        directory_size = len(table) + len(record) + len(deflated) + _COUNTS.size + _CHECKSUM.size
        if self._offsets[-1] + directory_size != self.size or mode >= len(MODES):
            raise self.damaged("its directory does not match its contents")
        suffix, reason, *pieces = self._inflate(deflated)
        metadata = Metadata(*pieces)
        self.errors = Errors(*errors)
        self.description = Description(
            MODES[mode], bound, reason.decode("latin-1"), suffix.decode("latin-1"), metadata
        )
        start = (metadata.header or metadata.before)[:LONGEST_HEADER]
        self.layout = parse_header(start, f"the scan in {path}")
        if (
            (self.layout.paired, self.layout.offset)
            != (bool(metadata.header), len(metadata.before))
            or not SCAN_SUFFIX.fullmatch(self.description.suffix)
            or not self.description.reason.isprintable()
        ):
            raise self.damaged("its description of the scan is inconsistent")

    @property
    def part_count(self) -> int:
        return len(self._entries)

    @property
    def holds_original(self) -> bool:
        """False if it is lossy, or an exact copy of what an earlier lossy archive restored."""
        return self.errors.lossless and self.description.reason != RESTORED

    @property
    def restored_name(self) -> str:
        """From the archive's own name, so that nothing inside it chooses where files go."""
        return split_name(Path(self.path.stem))[0] + self.description.suffix

    def read_part(self, index: int) -> bytes:
        if index >= self.part_count:
            raise self.damaged(f"part {index} is missing")
        length, checksum = self._entries[index]
        with self._open() as file:
            file.seek(self._offsets[index])
            part = file.read(length)
        if zlib.crc32(part) != checksum:
            raise self.damaged(f"part {index} fails its checksum")
        return part

    def verify_parts(self) -> None:
        for index in range(self.part_count):
            self.read_part(index)

    def damaged(self, cause: object) -> InputError:
        return InputError(f"{self.path} is damaged: {cause}; use another copy")

    def _open(self) -> AbstractContextManager[BinaryIO]:
        return self._location.open("rb") if self._file is None else nullcontext(self._file)

    def _read_directory(self, file: BinaryIO) -> tuple[int, bytes, bytes, bytes]:
        """The version, the table of parts, the record and the deflated description."""
        file.seek(0)
        start = file.read(_START.size)
        if not start.startswith(MAGIC):
            raise InputError(f"{self.path} is not a .tkr archive, or its first bytes are damaged")
        footer = _COUNTS.size + _CHECKSUM.size
        if self.size < _START.size + footer:
            raise self.damaged("it is cut short")
        if (version := _START.unpack(start)[1]) > VERSION:
            raise InputError(
                f"{self.path} is in format version {version}, newer than this release's "
                f"{VERSION}; upgrade rhosvd"
            )
        file.seek(self.size - footer)
        counts, checksum = file.read(_COUNTS.size), file.read(_CHECKSUM.size)
        part_count, deflated_size = _COUNTS.unpack(counts)
        table_size = part_count * _ENTRY.size
        offset = self.size - footer - deflated_size - _RECORD.size - table_size
        if offset < _START.size:
            raise self.damaged("it is cut short, or its last bytes are wrong")
        file.seek(offset)
        table, record, deflated = map(file.read, (table_size, _RECORD.size, deflated_size))
        if _CHECKSUM.pack(zlib.crc32(start + table + record + deflated + counts)) != checksum:
            raise self.damaged("its directory fails its checksum")
        return version, table, record, deflated

    def _inflate(self, deflated: bytes) -> list[bytes]:
        inflate = zlib.decompressobj(_RAW_DEFLATE)
        try:
            lengths = _LENGTHS.unpack(inflate.decompress(deflated, _LENGTHS.size))
            if sum(lengths) <= _MAX_DESCRIPTION:
                content = inflate.decompress(inflate.unconsumed_tail, sum(lengths) + 1)
                if len(content) == sum(lengths):
                    ends = accumulate(lengths)
                    return [content[end - n : end] for n, end in zip(lengths, ends, strict=True)]
        except (zlib.error, struct.error):
            pass
        raise self.damaged("its description of the scan does not unpack")
