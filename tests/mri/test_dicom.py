"""Packs of DICOM files."""

import io
import os
import subprocess
import sys
import tarfile
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

import mri
from _appkit.errors import InputError
from mri.formats import dicom
from mri.formats.dicom import blocks, index, reader, writer
from mri.formats.dicom.pixels import find_pixels
from tests.mri import dicom_files

VALUES = dicom_files.volumes()


def unpacked(path):
    pack = dicom.Pack(path)
    return {member.name: b"".join(pack.read(member)) for member in pack.members}


def round_trip(files, folder):
    pack = dicom.write_pack(files, folder / dicom.PACK_NAME)
    assert unpacked(pack.path) == {file.name: file.read_bytes() for file in files}
    return pack


def tar_zstd(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as tar:
        for file in files:
            tar.add(file, file.name)
    return len(zstandard.compress(packed.getvalue(), 9))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(writer, "BLOCK_BYTES", {index.OTHER: 4000, index.PIXELS: 15000})


def test_every_kind_of_file_comes_back_with_its_time_and_mode(tmp_path):
    files = dicom_files.assorted(tmp_path)
    files.append(dicom_files.save(tmp_path / os.fsdecode(b"caf\xe9 \r\n"), VALUES[0]))
    files[0].chmod(0o640)
    os.utime(files[1], ns=(0, 123456789))
    pack = round_trip(files, tmp_path)
    statuses = {file.name: file.stat() for file in files}
    assert {each.name: (each.size, each.mtime_ns, each.mode) for each in pack.members} == {
        name: (s.st_size, s.st_mtime_ns, s.st_mode & 0o777) for name, s in statuses.items()
    }
    assert pack.digest == dicom.digest(files[::-1]) != dicom.digest(files[1:])


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (VALUES[0, 2], {}),
        (VALUES[0], {"syntax": uid.ImplicitVRLittleEndian}),
        (VALUES[0], {"syntax": uid.ImplicitVRLittleEndian, "bare": True}),
        (VALUES[0].astype("u2"), {"syntax": uid.ExplicitVRBigEndian}),
        (VALUES[0, 2, 1:, 1:].astype("u1"), {}),
        (VALUES[:3, 2].T.astype("u1"), {}),
        (VALUES[0], {"DataSetTrailingPadding": bytes(998)}),
    ],
    ids=["slice", "implicit", "no preamble", "big-endian", "odd length", "colour", "padded"],
)
def test_pixels_are_found_where_pydicom_put_them(tmp_path, pixels, options):
    path = dicom_files.save(tmp_path / "file", pixels, **options)
    found = find_pixels(path)
    sample = found.dtype[0] if found.dtype.names else found.dtype
    stored = path.read_bytes()[found.offset :][: found.frames * found.frame_bytes]
    assert np.array_equal(np.frombuffer(stored, sample), pixels.ravel())
    assert dicom.is_dicom(path)
    round_trip([path], tmp_path)


def test_other_files_are_not_dicom(tmp_path):
    for name, content in {
        "empty": b"",
        "a.dcm": b"text " * 99,
        "raw": b"\x08" + bytes(999),
    }.items():
        (tmp_path / name).write_bytes(content)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("absent")
    assert not any(map(dicom.is_dicom, [tmp_path, *tmp_path.iterdir()]))


@given(edits=st.lists(st.tuples(st.integers(128, 700), st.binary(max_size=6), st.integers(0, 6))))
def test_any_damage_to_a_header_comes_back(tmp_path_factory, edits):
    folder = tmp_path_factory.mktemp("any")
    files = dicom_files.series(folder, VALUES[:1, :2, :8, :8])
    content = bytearray(files[0].read_bytes())
    for start, inserted, removed in edits:
        content[start : start + removed] = inserted
    files[0].write_bytes(content)
    round_trip(files, folder)


def test_slices_are_stacked_as_volumes_however_they_are_numbered(tmp_path, monkeypatch):
    stacks, encode = [], blocks.encode_stack
    monkeypatch.setattr(blocks, "encode_stack", lambda s: stacks.append(s.copy()) or encode(s))
    files = [
        dicom_files.save(tmp_path / f"{hash((t, z)):x}", VALUES[t, z], 4 * z + t, z)
        for t, z in np.ndindex(4, 6)
    ]
    assert round_trip(files, tmp_path).size < 0.85 * tar_zstd(files)
    assert np.array_equal(*stacks, VALUES)


@pytest.mark.parametrize("kind", ["same", "cycle", "nearly", "compressed"])
def test_pixels_that_repeat_cost_no_more_than_with_tar_and_zstd(tmp_path, kind):
    values = np.tile(VALUES[:1] if kind == "cycle" else VALUES[:1, 2:3], (40, 1, 3, 3))
    values += np.random.default_rng(0).integers(0, 9, values.shape[1:], values.dtype)
    if kind == "nearly":
        values[:, 0, 5, 5] = np.arange(40)
    syntax = uid.RLELossless if kind == "compressed" else uid.ExplicitVRLittleEndian
    files = dicom_files.series(tmp_path, values[: 8 if kind == "cycle" else 40], syntax=syntax)
    assert round_trip(files, tmp_path).size <= tar_zstd(files)


def test_repeats_from_far_back_decode_no_block_more_than_twice(tmp_path, monkeypatch, small_blocks):
    shuffled = np.random.default_rng(0).permutation(VALUES.reshape(-1, 32, 32))
    values = np.concatenate([VALUES, shuffled.reshape(VALUES.shape)])
    pack = round_trip(dicom_files.series(tmp_path, values), tmp_path)
    decoded = []
    monkeypatch.setattr(
        reader, "decode_block", lambda *block: decoded.append(block) or blocks.decode_block(*block)
    )
    unpacked(pack.path)
    assert max(map(decoded.count, decoded)) == 2
    assert sum(size for method, _, size in set(decoded) if method == "array") == VALUES.nbytes


@pytest.mark.parametrize("one_file", [False, True])
def test_memory_does_not_grow_with_the_series(tmp_path, monkeypatch, one_file):
    monkeypatch.setattr(writer, "BLOCK_BYTES", {index.OTHER: 1 << 18, index.PIXELS: 1 << 18})
    peaks = []
    for count in (1, 4, 40):  # the first only loads the codec
        values = np.random.default_rng(0).integers(0, 99, (count, 1, 256, 256), "u2")
        if one_file:
            files = [dicom_files.save(tmp_path / "frames", values[:, 0].squeeze())]
        else:
            files = dicom_files.series(tmp_path, values)
        tracemalloc.start()
        dicom.write_pack(files, tmp_path / "a.tkd")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + values.nbytes / 5


def test_damage_loses_only_the_files_in_one_block(tmp_path, small_blocks):
    files = dicom_files.series(tmp_path, VALUES)
    path = round_trip(files, tmp_path).path
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    pack, lost = dicom.Pack(path), []
    for member in pack.members:
        try:
            assert b"".join(pack.read(member)) == (tmp_path / member.name).read_bytes()
        except InputError as error:
            lost.append(member.name in str(error))
    assert lost == [True] * 6


def test_any_changed_or_missing_byte_is_noticed(tmp_path):
    path = round_trip(dicom_files.series(tmp_path, VALUES[:1, :2, :8, :8]), tmp_path).path
    whole = path.read_bytes()
    for at in [*range(6), *range(6, len(whole), 7), *range(len(whole) - 9, len(whole))]:
        for content in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            path.write_bytes(content)
            with pytest.raises(InputError, match=r"damaged|upgrade"):
                dicom.Pack(path).verify()


@pytest.mark.parametrize("name", ["../up", "/root", "a/b", "..", ".", "", "a\0", "IM2", 7])
def test_a_name_that_is_not_a_files_own_is_refused(tmp_path, monkeypatch, name):
    def renamed(file, found):
        write(
            file, replace(found, members=[replace(found.members[0], name=name), found.members[1]])
        )

    write = index.write_index
    monkeypatch.setattr(index, "write_index", renamed)
    with pytest.raises(InputError, match="index does not match"):
        round_trip(dicom_files.series(tmp_path, VALUES[:1, :2]), tmp_path)


def test_a_codec_that_changes_pixels_is_caught(tmp_path, monkeypatch):
    encode = blocks.encode_stack
    monkeypatch.setattr(blocks, "encode_stack", lambda stack: encode(stack | 1))
    with pytest.raises(InputError, match="checksum"):
        dicom.write_pack(dicom_files.series(tmp_path, VALUES[:1]), tmp_path / "a.tkd")


def test_a_pack_is_not_taken_for_a_scan(tmp_path):
    with pytest.raises(InputError, match="holds DICOM files"):
        mri.load(round_trip(dicom_files.series(tmp_path, VALUES[:1, :1]), tmp_path).path)


def test_only_packing_loads_pydicom():
    script = """
import sys, mri.formats.dicom as dicom
assert "numpy" not in sys.modules
import mri
mri.formats.import_nibabel_alone()
mri.compress, mri.load, dicom.Pack
assert "pydicom" not in sys.modules
dicom.write_pack
"""
    subprocess.run([sys.executable, "-c", script], check=True)
