"""Packs and chunks of every version open, and are as docs/dicom.md describes them."""

import hashlib
import json
import lzma
import struct
import zlib
from itertools import accumulate

import pytest
import zstandard

from mri import codec
from mri.formats import dicom
from mri.formats.arrays import decode_array
from mri.formats.dicom.index import VERSION
from tests.mri.write_golden_packs import FOLDER, describe_array, sha256

PACKS = sorted(FOLDER.glob("*.tkd"))


def expected(path):
    return json.loads(path.with_suffix(".json").read_text())


def test_this_version_has_a_pack():
    assert FOLDER / f"v{VERSION}-codec{codec.VERSION}.tkd" in PACKS


@pytest.mark.parametrize("path", PACKS, ids=lambda path: path.name)
def test_packs_restore_the_same_files(path):
    (pack := dicom.Pack(path)).verify()
    assert expected(path) == {
        each.name: [sha256(b"".join(pack.read(each))), each.mtime_ns, each.mode]
        for each in pack.members
    }


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.chunk")), ids=lambda path: path.name)
def test_chunks_decode_to_the_same_array(path):
    assert describe_array(decode_array(path.read_bytes())) == expected(path)


@pytest.mark.parametrize("path", PACKS, ids=lambda path: path.name)
def test_a_reader_written_from_the_docs_agrees(path):
    content = path.read_bytes()
    length, checksum = struct.unpack("<II", content[-8:])
    assert zlib.crc32(content[:6] + content[-8 - length : -8]) == checksum
    index = json.loads(lzma.decompress(content[-8 - length : -8]))
    methods = {
        "zstd": zstandard.decompress,
        "lzma": lzma.decompress,
        "array": lambda stored: decode_array(stored).tobytes("C"),
    }
    assert {block[1] for block in index["blocks"]} == set(methods)
    streams, at = [b"", b""], 6
    for stream, method, stored, size, *checksums in index["blocks"]:
        block = methods[method](packed := content[at : (at := at + stored)])
        assert [len(block), zlib.crc32(packed), zlib.crc32(block)] == [size, *checksums]
        streams[stream] += block
    reached, found, records = [0, 0], {}, []
    columns = index["names"], accumulate(index["times"]), index["modes"], index["pieces"]
    for name, time, mode, pieces in zip(*columns, strict=True):
        file = b""
        for stream, back, size in pieces:
            file += streams[stream][reached[stream] - back :][:size]
            reached[stream] += max(size - back, 0)
        found[name] = [sha256(file), time, mode]
        records.append(name.encode() + b"\0" + hashlib.sha256(file).digest())
    assert found == expected(path)
    assert sha256(b"".join(sorted(records))) == index["digest"]
