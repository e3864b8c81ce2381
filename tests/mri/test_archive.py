"""The container: old archives, damaged ones, and hostile ones whose checksums are valid."""

import contextlib
import dataclasses
import json
import struct
import zlib
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mri
from _appkit.errors import InputError
from mri import codec
from mri.archive import VERSION, Archive, Writer, container
from mri.policy.settings import MODES
from tests.mri.write_golden import CHECKSUMS, FOLDER, restored_checksum

GOLDEN = json.loads(CHECKSUMS.read_text())
NAMES = st.sampled_from(sorted(GOLDEN))
EDITS = st.lists(
    st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=4
)


def edited(content, edits):
    changed = bytearray(content)
    for place, value in edits if content else ():
        changed[int(place * len(content))] = value
    return bytes(changed)


def parts_of(archive):
    return [archive.read_part(index) for index in range(archive.part_count)]


def rewrite(path, archive, parts, **changes):
    with path.open("wb") as file, mock.patch.object(container, "VERSION", archive.version):
        writer = Writer(file, dataclasses.replace(archive.description, **changes))
        for part in parts:
            writer.add_part(part)
        writer.finish(archive.errors)
    return path


def read_every_way(path):
    """Each way of reading either works or raises InputError."""
    for read in (
        lambda: str(mri.inspect(path)),
        lambda: mri.decompress(path, path.with_suffix(".nii")),
        lambda: mri.load(path).dataobj[:1],
    ):
        with contextlib.suppress(InputError):
            read()


@pytest.mark.parametrize("name", GOLDEN)
def test_golden_archives_restore_the_same_bytes(tmp_path, name):
    assert restored_checksum(FOLDER / name, tmp_path) == GOLDEN[name]


def test_every_mode_has_a_golden_archive():
    for version in range(1, VERSION + 1):
        archives = (Archive(path) for path in FOLDER.glob(f"v{version}-*.tkr"))
        found = {(archive.version, archive.description.mode) for archive in archives}
        assert found == {(version, mode) for mode in MODES}


def test_the_documented_layout():
    """Reads an archive by docs/archive-format.md alone."""
    content = (FOLDER / "v1-psnr.tkr").read_bytes()
    count, deflated, checksum = struct.unpack("<III", content[-12:])
    directory = content[-12 - deflated - 65 - 8 * count : -4]
    assert content[:6] == b"\x89TKR\1\0"
    assert zlib.crc32(content[:6] + directory) == checksum
    offset = 6
    for length, checksum in struct.iter_unpack("<II", directory[: 8 * count]):
        assert zlib.crc32(content[offset : offset + length]) == checksum
        offset += length
    mode, _, _, _, _, psnr, _, _, _, decoded = struct.unpack_from("<B7d2I", directory, 8 * count)
    description = zlib.decompress(directory[8 * count + 65 : -8], -15)
    voxels = mri.load(FOLDER / "v1-psnr.tkr").dataobj.get_unscaled()
    assert (mode, round(psnr) >= 35, decoded) == (3, True, zlib.crc32(voxels.tobytes("F")))
    assert struct.unpack_from("<5I4si", description) == (4, 0, 0, 352, 0, b".nii", 348)


def test_every_flipped_bit_and_every_cut_is_noticed(tmp_path):
    content = min(((FOLDER / name).read_bytes() for name in GOLDEN), key=len)
    flipped = (
        content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]
        for at in range(len(content))
    )
    cut = (content[:at] for at in range(len(content)))
    path = tmp_path / "scan.tkr"
    for damaged in (*flipped, *cut, content + b"\0", content[:20] + content[21:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"damaged|newer"):
            Archive(path).verify_parts()


def test_a_damaged_part_leaves_no_output(tmp_path):
    content = bytearray((FOLDER / "v1-psnr.tkr").read_bytes())
    content[6 + sum(map(len, parts_of(Archive(FOLDER / "v1-psnr.tkr")))) - 1] ^= 1
    (path := tmp_path / "scan.tkr").write_bytes(content)
    for read in (mri.decompress, mri.inspect, lambda path: mri.load(path).get_fdata()):
        with pytest.raises(InputError, match="fails its checksum"):
            read(path)
    assert list(tmp_path.iterdir()) == [path]


def test_other_voxels_than_the_encoders_are_noticed(tmp_path):
    archive = Archive(FOLDER / "v1-psnr.tkr")
    archive.errors = dataclasses.replace(archive.errors, decoded_checksum=0)
    with pytest.raises(InputError, match="decoded voxels fail"):
        mri.decompress(rewrite(tmp_path / "scan.tkr", archive, parts_of(archive)))
    assert len(list(tmp_path.iterdir())) == 1


def test_the_container_and_the_codec_have_one_version():
    assert VERSION == codec.VERSION


def test_a_newer_version_is_refused(tmp_path):
    content = (FOLDER / "v1-psnr.tkr").read_bytes()
    (tmp_path / "scan.tkr").write_bytes(content[:4] + struct.pack("<H", VERSION + 1) + content[6:])
    with pytest.raises(InputError, match=r"newer .* upgrade"):
        mri.load(tmp_path / "scan.tkr")


@pytest.mark.parametrize("name", GOLDEN)
def test_a_header_that_claims_too_much_is_refused(tmp_path, name):
    archive = Archive(FOLDER / name)
    fields = archive.layout.fields.copy()
    fields["dim"][1:] = 30000
    metadata = archive.description.metadata
    before = fields.binaryblock + metadata.before[len(fields.binaryblock) :]
    path = rewrite(
        tmp_path / name,
        archive,
        parts_of(archive),
        metadata=dataclasses.replace(metadata, before=before),
    )
    with pytest.raises(InputError, match="damaged"):
        mri.load(path)


def test_an_archive_cannot_choose_where_it_is_restored(tmp_path):
    archive = Archive(FOLDER / "v1-psnr.tkr")
    path = rewrite(tmp_path / "scan.tkr", archive, parts_of(archive), suffix="/../other.nii")
    with pytest.raises(InputError, match="inconsistent"):
        mri.decompress(path)


@settings(max_examples=150)
@given(
    name=NAMES,
    which=st.integers(0, 9),
    edits=EDITS,
    keep=st.none() | st.integers(0, 400),
    extra=st.binary(max_size=40),
)
def test_fuzzed_parts(tmp_path_factory, name, which, edits, keep, extra):
    archive = Archive(FOLDER / name)
    parts = parts_of(archive)
    which %= len(parts)
    parts[which] = edited(parts[which], edits)[:keep] + extra
    read_every_way(rewrite(tmp_path_factory.mktemp("fuzz") / name, archive, parts))


@pytest.mark.filterwarnings("ignore:Extension size is not")  # nibabel's, of such a header
@settings(max_examples=100)
@given(name=NAMES, edits=EDITS, reach=st.sampled_from([56, 124, 400]))
def test_fuzzed_nifti_headers(tmp_path_factory, name, edits, reach):
    archive = Archive(FOLDER / name)
    metadata = archive.description.metadata
    before = (
        metadata.before[:40] + edited(metadata.before[40:reach], edits) + metadata.before[reach:]
    )
    changed = dataclasses.replace(metadata, before=before)
    path = tmp_path_factory.mktemp("fuzz") / name
    with np.errstate(all="ignore"):  # nibabel's arithmetic on absurd slopes and affines
        read_every_way(rewrite(path, archive, parts_of(archive), metadata=changed))


@settings(max_examples=100)
@given(name=NAMES, edits=EDITS)
def test_fuzzed_directories(tmp_path_factory, name, edits):
    content = (FOLDER / name).read_bytes()
    start = 6 + sum(map(len, parts_of(Archive(FOLDER / name))))
    directory = edited(content[start:-4], edits)
    path = tmp_path_factory.mktemp("fuzz") / name
    path.write_bytes(
        content[:start] + directory + struct.pack("<I", zlib.crc32(content[:6] + directory))
    )
    with np.errstate(all="ignore"):
        read_every_way(path)
