import copy
import io
import pickle
import subprocess
import sys

import fsspec
import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

import mri
from _appkit.errors import InputError
from mri.archive.container import Archive
from mri.archive.reading import nii_blocks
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


@pytest.mark.parametrize("name", ["saved.nii", "saved.nii.gz", "saved.hdr"])
def test_a_lossy_image_that_nibabel_saved_takes_no_second_loss(tmp_path, name):
    source = phantoms.save(tmp_path / "scan.nii", phantoms.series(4))
    image = mri.load(mri.compress(source, lossy=True).output)
    nibabel.save(
        nibabel.Nifti1Image(image.get_fdata(), image.affine, image.header), tmp_path / name
    )
    report = mri.compress(tmp_path / name, lossy=True)
    assert report.lossless
    assert "restored from a lossy archive" in report.reason
    assert len(mri.load(report.output).header.extensions) == 1
    assert not mri.load(mri.compress(source, overwrite=True).output).header.extensions


def test_one_volume_of_a_file_object_reads_few_bytes(tmp_path):
    class Counting(io.BytesIO):
        count = 0

        def read(self, size=-1):
            self.count += len(content := super().read(size))
            return content

    values = np.zeros((64, 64, 32, 160), np.uint8, "F")
    values[:4] = np.random.default_rng(0).integers(0, 9, values[:4].shape)
    report = mri.compress(nibabel.Nifti1Image(values, np.eye(4)), tmp_path / "scan.tkr")
    file = Counting((tmp_path / "scan.tkr").read_bytes())
    image = mri.load(file)
    assert file.count < 2000
    assert np.array_equal(image.dataobj[..., 97], values[..., 97])
    assert file.count < 0.55 * report.bytes


@pytest.fixture
def archive(tmp_path):
    mri.compress(phantoms.save(tmp_path / "scan.nii", phantoms.series(3), 2.0))
    return tmp_path / "scan.tkr"


def test_file_objects(archive):
    expected = nibabel.load(archive.with_suffix(".nii")).get_fdata()
    fsspec.filesystem("memory").pipe("bucket/scan.tkr", archive.read_bytes())
    for opened in (archive.open("rb"), fsspec.open("memory://bucket/scan.tkr")):
        with opened as file:
            assert np.array_equal(copy.deepcopy(mri.load(file)).get_fdata(), expected)
    with archive.open() as text, pytest.raises(InputError, match=r"scan\.tkr is open as text"):
        mri.load(text)
    with (
        subprocess.Popen([sys.executable, "-c", ""], stdout=subprocess.PIPE) as process,
        pytest.raises(InputError, match="cannot seek"),
    ):
        mri.load(process.stdout)
    with pytest.raises(InputError, match="damaged"):
        mri.load(io.BytesIO(archive.read_bytes()[:-9]))


def test_nibabel_and_nilearn_open_archives_once_registered(archive):
    from nilearn import image, maskers

    scan = archive.with_suffix(".nii")
    mri.register()
    mri.register()
    loaded = nibabel.load(archive, mmap=False)
    assert loaded.to_bytes() == nibabel.load(scan).to_bytes()
    with pytest.raises(nibabel.filebasedimages.ImageFileError):
        nibabel.save(loaded, archive)
    mask = nibabel.Nifti1Image(phantoms.head_mask(loaded.shape[:3]).astype("u1"), loaded.affine)
    for analyse in (
        lambda path: image.index_img(path, 1).get_fdata(),
        lambda path: image.smooth_img(str(path), 4).get_fdata(),
        maskers.NiftiMasker(mask, standardize=None, reports=False).fit().transform,
    ):
        assert np.array_equal(analyse(archive), analyse(scan))


def test_the_blocks_of_an_archive_are_its_nii(archive):
    assert b"".join(nii_blocks(Archive(archive))) == archive.with_suffix(".nii").read_bytes()
    content = bytearray(archive.read_bytes())
    content[len(content) // 2] ^= 1
    archive.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        next(nii_blocks(Archive(archive)))
