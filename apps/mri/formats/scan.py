"""A scan as it is stored, from a file or from a nibabel image."""

import mmap
import os
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np

from _appkit.errors import InputError
from mri.formats import nifti_file, nifti_image
from mri.formats.filenames import as_path, existing_scan_files, split_name
from mri.formats.marker import is_marked
from mri.formats.nifti import Layout, Metadata

Source = str | os.PathLike[str] | nibabel.Nifti1Pair


@dataclass(frozen=True)
class Scan:
    """Stored voxels, read-only and in Fortran order, with all else that the file holds."""

    layout: Layout
    metadata: Metadata
    voxels: np.ndarray
    path: Path | None  # None for an image that has never been saved
    suffix: str
    file_bytes: int
    restored: bool  # from a lossy archive

    @property
    def name(self) -> str:
        return str(self.path or "the image")

    @property
    def volumes(self) -> np.ndarray:
        """The voxels as (x, y, z, volume)."""
        return np.asarray(self.voxels).reshape((*(*self.layout.shape, 1, 1)[:3], -1), order="F")

    def release(self) -> None:
        """Let go of the pages of a mapped scan that have been read, which count as memory."""
        if isinstance(self.voxels.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            self.voxels.base.madvise(mmap.MADV_DONTNEED)


def source_path(source: Source) -> Path | None:
    """The file that a source is, or was loaded from."""
    if isinstance(source, nibabel.Nifti1Pair):
        return Path(name) if (name := source.get_filename()) else None
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"a scan is a path or a NIfTI image, not {type(source).__name__}; "
            "convert it with nibabel.Nifti1Image"
        )
    return as_path(source)


def read_scan(source: Source, *, scratch: Path | None = None) -> Scan:
    """Read a path or an image. A large gzipped scan is unpacked to a nameless file in `scratch`."""
    path = source_path(source)
    restored = path is not None and is_marked(path)
    if isinstance(source, nibabel.Nifti1Pair) and not nifti_image.is_as_saved(source):
        layout, metadata, voxels = nifti_image.stored_form(source)
        restored |= metadata.says_lossy or getattr(source.dataobj, "restored", False)
        return Scan(layout, metadata, voxels, path, ".nii", metadata.size + voxels.nbytes, restored)
    assert path is not None
    layout, metadata, voxels = nifti_file.read(path, scratch)
    restored |= metadata.says_lossy
    files = existing_scan_files(path)
    size = sum(file.stat().st_size for file in files)
    return Scan(layout, metadata, voxels, path, split_name(files[0])[1] or ".nii", size, restored)
