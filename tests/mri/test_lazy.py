import pickle

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

import mri
from mri.archive import Archive
from tests.mri import phantoms

SHAPE = (16, 18, 6, 5)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """An archive as `load` gives it, and as nibabel reads its restored file."""
    folder = tmp_path_factory.mktemp("lazy")
    source = phantoms.save(folder / "scan.nii", phantoms.series(SHAPE[3], SHAPE[:3]), 0.3, -7)
    archive = mri.compress(source, psnr=35).output
    return mri.load(archive), nibabel.load(mri.decompress(archive, folder / "restored.nii").output)


@given(index=arrays.basic_indices(SHAPE, allow_newaxis=True))
def test_any_index_reads_as_it_would_from_the_restored_file(images, index):
    lazy, restored = images
    np.testing.assert_array_equal(lazy.dataobj[index], restored.get_fdata()[index], strict=True)


def test_it_is_a_nibabel_image(images, tmp_path):
    lazy, restored = images
    assert nibabel.is_proxy(lazy.dataobj)
    assert lazy.header == restored.header
    assert np.array_equal(lazy.affine, restored.affine)
    assert np.array_equal(lazy.slicer[2:9].get_fdata(), restored.get_fdata()[2:9])
    assert np.array_equal(pickle.loads(pickle.dumps(lazy)).get_fdata(), restored.get_fdata())
    flat = restored.get_fdata().reshape(-1, 5, order="F")
    assert np.array_equal(lazy.dataobj.reshape((-1, 5))[7], flat[7])
    again = mri.load(mri.compress(lazy, tmp_path / "again.tkr", lossless=True).output)
    assert np.array_equal(again.get_fdata(), restored.get_fdata())


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_all_voxels_are_scaled_as_nibabel_scales_them(images, dtype):
    lazy, restored = (image.get_fdata("unchanged", dtype) for image in images)
    np.testing.assert_array_equal(lazy, restored, strict=True)


def test_changing_what_was_read_changes_nothing_else(tmp_path):
    values = phantoms.volume((8, 8, 8))
    image = mri.load(mri.compress(phantoms.save(tmp_path / "scan.nii", values)).output)
    image.dataobj[..., 3][:] = 0
    assert np.array_equal(image.dataobj[..., 3], values[..., 3])


def test_one_volume_reads_few_parts(tmp_path, monkeypatch):
    values = np.zeros((64, 64, 32, 160), np.uint8, "F")
    values[..., 97] = 5
    image = nibabel.Nifti1Image(values, np.eye(4))
    archive = mri.compress(image, tmp_path / "scan.tkr", lossless=True).output
    read, read_part = [], Archive.read_part
    monkeypatch.setattr(Archive, "read_part", lambda self, i: read.append(i) or read_part(self, i))
    assert (mri.load(archive).dataobj[..., 97] == 5).all()
    assert len(set(read) - {0}) <= (Archive(tmp_path / "scan.tkr").part_count - 1) / 2
