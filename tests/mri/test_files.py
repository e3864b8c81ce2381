"""NIfTI files as they come, and as they come broken."""

import gzip
import struct
import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import mri
from _appkit.errors import InputError
from mri.formats import nifti_file
from mri.formats.scan import read_scan
from tests.mri import phantoms

REAL_TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
RGB = np.dtype([("R", "u1"), ("G", "u1"), ("B", "u1")])
SMALL = phantoms.volume((9, 8, 7))


def image_of(values, image_type=nibabel.Nifti1Image, order="<"):
    header = image_type.header_class(endianness=order)
    header.set_data_dtype(values.dtype)
    image = image_type(values, np.eye(4), header)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"kept\0\0\0\0"))
    return image


def round_trip(source, restored="restored.nii", **goal):
    archive = source.with_name("archive.tkr")
    mri.compress(source, archive, overwrite=True, **goal)
    mri.decompress(archive, source.with_name(restored), overwrite=True)
    return source.with_name(restored)


def patched(content, offset, layout, *values):
    return (
        content[:offset]
        + struct.pack(layout, *values)
        + content[offset + struct.calcsize(layout) :]
    )


@given(
    values=arrays.arrays(
        st.sampled_from([*REAL_TYPES, "c8", "c16", RGB]),
        arrays.array_shapes(min_dims=1, max_dims=7, max_side=3),
    ),
    image_type=st.sampled_from([nibabel.Nifti1Image, nibabel.Nifti2Image]),
    order=st.sampled_from("<>"),
    trailing=st.binary(max_size=9),
    lossy=st.booleans(),
)
def test_any_file_comes_back_byte_for_byte(
    tmp_path_factory, values, image_type, order, trailing, lossy
):
    source = tmp_path_factory.mktemp("any") / "scan.nii"
    source.write_bytes(image_of(values, image_type, order).to_bytes() + trailing)
    assert round_trip(source, lossy=lossy).read_bytes() == source.read_bytes()


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("image_type", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_a_lossy_file_keeps_all_but_its_voxels(tmp_path, image_type, order):
    content = image_of(SMALL, image_type, order).to_bytes()
    offset = len(content) - SMALL.nbytes
    (source := tmp_path / "scan.nii").write_bytes(content + b"trailer")
    restored = round_trip(source, max_error=20)
    assert restored.read_bytes()[:offset] == content[:offset]
    assert restored.read_bytes()[len(content) :] == b"trailer"
    assert 0 < np.abs(nibabel.load(restored).get_fdata() - SMALL).max() <= 20


@pytest.mark.parametrize("offset", [0, 100, 348, 350])
def test_voxels_never_start_inside_the_header_or_its_extender(tmp_path, offset):
    """nifti1.h reads any offset below 352 as 352, though its first drafts allowed 348."""
    values = phantoms.volume().astype(np.float64)
    source = phantoms.save(tmp_path / "scan.nii", values)
    source.write_bytes(content := patched(source.read_bytes(), 108, "<f", offset))
    restored = round_trip(source, max_error=9).read_bytes()
    assert restored[:352] == content[:352]
    assert np.abs(np.frombuffer(restored[352:]) - values.ravel("F")).max() <= 9


@pytest.mark.parametrize(
    ("slope", "intercept", "read_as"),
    [(0, 5, (1, 0)), (np.nan, 5, (1, 0)), (np.inf, 5, (1, 0)), (2, np.nan, (2, 0)), (2, 5, (2, 5))],
)
def test_scaling_that_is_unset(tmp_path, slope, intercept, read_as):
    content = patched(image_of(SMALL).to_bytes(), 112, "<2f", slope, intercept)
    (tmp_path / "scan.nii").write_bytes(content)
    image = mri.load(mri.compress(tmp_path / "scan.nii", lossless=True).output)
    assert np.array_equal(image.get_fdata(), SMALL * read_as[0] + read_as[1])


def test_colours_are_never_scaled(tmp_path):
    values = np.arange(24, dtype="u1").view(RGB).reshape(2, 2, 2)
    (tmp_path / "scan.nii").write_bytes(patched(image_of(values).to_bytes(), 112, "<2f", 2, 5))
    assert np.array_equal(mri.load(mri.compress(tmp_path / "scan.nii").output).dataobj, values)


def test_128_bit_floats_are_kept_as_bytes(tmp_path):
    content = patched(image_of(SMALL.astype("c16")).to_bytes(), 70, "<h", 1536)
    (source := tmp_path / "scan.nii").write_bytes(content)
    assert round_trip(source, psnr=40).read_bytes() == content


@pytest.mark.parametrize("name", ["a.nii.gz", "A.NII", "A.NII.GZ", "a.hdr", "a.img.gz", "A.IMG"])
def test_the_original_names_come_back(tmp_path, name):
    image_type = nibabel.Nifti1Image if "nii" in name.lower() else nibabel.Nifti1Pair
    image_of(SMALL, image_type).to_filename(tmp_path / name)
    unpack = gzip.decompress if name.lower().endswith(".gz") else bytes
    originals = {path: unpack(path.read_bytes()) for path in tmp_path.iterdir()}
    archive = mri.compress(tmp_path / name).output
    for path in originals:
        path.unlink()
    mri.decompress(archive)
    assert {path: unpack(path.read_bytes()) for path in originals} == originals
    assert len(list(tmp_path.iterdir())) == len(originals) + 1


@pytest.mark.parametrize("image_type", [nibabel.Nifti1Pair, nibabel.Nifti2Pair])
def test_a_pair_can_become_one_file(tmp_path, image_type):
    image_of(SMALL, image_type).to_filename(tmp_path / "scan.hdr")
    for image in (
        nibabel.load(round_trip(tmp_path / "scan.hdr")),
        mri.load(tmp_path / "archive.tkr"),
    ):
        assert np.array_equal(image.dataobj, SMALL)
        assert image.header.extensions[0].content == b"kept"


@pytest.mark.parametrize(("name", "pack"), [("a.nii", gzip.compress), ("a.nii.gz", bytes)])
def test_a_name_that_is_wrong_about_gzip(tmp_path, name, pack):
    content = image_of(SMALL).to_bytes()
    (tmp_path / name).write_bytes(pack(content))
    assert round_trip(tmp_path / name).read_bytes() == content


@pytest.mark.parametrize(
    "stray", [b"\n", b"\r\n", b"\x1f\x8b", b"stray bytes", bytes(1 << 19)], ids=len
)
def test_gzip_in_many_members_and_with_stray_bytes(tmp_path, stray):
    content = image_of(phantoms.series()).to_bytes() + b"trailer"
    members = (gzip.compress(content[at : at + 9001], 1) for at in range(0, len(content), 9001))
    (tmp_path / "a.nii.gz").write_bytes(b"".join(members) + gzip.compress(b"") + stray)
    assert round_trip(tmp_path / "a.nii.gz").read_bytes() == content


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
def test_a_mapped_scan_gives_the_same_archive(tmp_path, monkeypatch, name):
    source = phantoms.save(tmp_path / name, phantoms.series(4))
    mri.compress(source, tmp_path / "held.tkr")
    monkeypatch.setattr(nifti_file, "HELD_PLAIN", 0)
    monkeypatch.setattr(nifti_file, "HELD_GZIPPED", 0)
    assert isinstance(read_scan(source).voxels, np.memmap)
    mri.compress(source, tmp_path / "mapped.tkr")
    assert (tmp_path / "mapped.tkr").read_bytes() == (tmp_path / "held.tkr").read_bytes()
    assert len(list(tmp_path.iterdir())) == 3


def test_a_loaded_image_is_its_file(tmp_path):
    source = phantoms.save(tmp_path / "scan.nii", SMALL, slope=0.37, intercept=5)
    source.write_bytes(source.read_bytes() + b"trailer")
    mri.decompress(mri.compress(nibabel.load(source)).output, tmp_path / "restored.nii")
    assert (tmp_path / "restored.nii").read_bytes() == source.read_bytes()


def test_edits_to_a_loaded_image_are_kept(tmp_path):
    image = nibabel.load(phantoms.save(tmp_path / "scan.nii", SMALL, slope=0.37, intercept=5))
    image.header["descrip"] = b"edited"
    restored = mri.load(mri.compress(image, lossless=True).output)
    assert restored.header["descrip"] == b"edited"
    assert np.array_equal(restored.get_fdata(), image.get_fdata())


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("image_type", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("values", [SMALL, SMALL * 1j, np.where(SMALL > 99, np.nan, SMALL)])
def test_an_image_in_memory_is_stored_as_nibabel_saves_it(tmp_path, values, image_type, order):
    image = image_of(values, image_type, order)
    restored = mri.decompress(mri.compress(image, tmp_path / "scan.tkr").output).output
    assert Path(restored).read_bytes() == image.to_bytes()
    assert values.flags.writeable


def test_values_in_memory_are_not_rounded_to_the_headers_type(tmp_path):
    image = nibabel.Nifti1Image(SMALL / 7, np.eye(4), image_of(SMALL).header)
    mri.compress(image, tmp_path / "scan.tkr", lossless=True)
    assert np.array_equal(mri.load(tmp_path / "scan.tkr").dataobj, SMALL / 7)


GOOD = image_of(SMALL).to_bytes()
PACKED = gzip.compress(GOOD)
HUGE = patched(GOOD, 40, "<5h", 4, 32000, 32000, 32000, 32000)
BROKEN = {
    "empty.nii": (b"", "empty"),
    "text.nii": (b"not a scan" * 99, "not a NIfTI"),
    "annexed.nii.gz": (b"/annex/objects/MD5E-s9--0.nii.gz\n", "git annex get"),
    "lfs.nii.gz": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "header.nii": (GOOD[:200], "truncated"),
    "short.nii": (GOOD[:-1], "truncated"),
    "short.nii.gz": (gzip.compress(GOOD[:-1]), "truncated"),
    "cut.nii.gz": (PACKED[:-3], "truncated"),
    "flipped.nii.gz": (patched(PACKED, len(PACKED) - 8, "<I", 1), "damaged"),
    "garbled.nii.gz": (patched(PACKED, 10, "<I", 0xFFFFFFFF), "damaged"),
    "joined.nii.gz": (PACKED + b"other" * 999, "other data follows"),
    "second.nii.gz": (PACKED + PACKED[:30], "truncated"),
    "huge.nii": (HUGE, "cannot hold"),
    "huge.nii.gz": (gzip.compress(HUGE), "cannot hold"),
    "axes.nii": (patched(GOOD, 40, "<h", 9), "dimensions"),
    "negative.nii": (patched(GOOD, 42, "<h", -3), "dimensions"),
    "type.nii": (patched(GOOD, 70, "<h", 1), "data type 1"),
    "offset.nii": (patched(GOOD, 108, "<f", np.nan), "damaged header"),
    "alone.hdr": (patched(GOOD, 344, "4s", b"ni1")[:348], "alone.img is missing"),
    "alone.img": (bytes(99), "alone.hdr is missing"),
    "analyze.nii": (patched(GOOD, 344, "4s", b""), "Analyze"),
    "x.dconn.nii": (
        patched(image_of(SMALL, nibabel.Nifti2Image).to_bytes(), 504, "<i", 3001),
        "CIFTI",
    ),
    "brain.mgz": (gzip.compress(nibabel.MGHImage(SMALL, np.eye(4)).to_bytes()), "MGZ.*mri_convert"),
    "IM0001": (bytes(128) + b"DICM" + bytes(999), "DICOM.*dcm2niix"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_bad_file_is_refused_by_name_before_allocating(tmp_path, name):
    content, cause = BROKEN[name]
    (tmp_path / name).write_bytes(content)
    compress = mri.compress
    tracemalloc.start()
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        compress(tmp_path / name, tmp_path / "out" / "scan.tkr")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert [path.name for path in tmp_path.iterdir()] == [name]
