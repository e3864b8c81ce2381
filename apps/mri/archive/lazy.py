"""An archive as a nibabel image that decodes only what is read."""

import io
import os
import threading
from pathlib import Path
from typing import Any, BinaryIO

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.fileslice import canonical_slicers
from nibabel.nifti1 import Nifti1Extension
from nibabel.spatialimages import HeaderDataError

from _appkit.errors import InputError
from mri.archive.container import Archive
from mri.archive.reading import as_damage, open_decoder, single_file_metadata, stream_voxels
from mri.formats.dicom import is_pack
from mri.formats.filenames import as_path
from mri.formats.nifti import LOSSY_COMMENT, image_class
from mri.formats.voxels import blocks_by_volume


def load(archive: str | os.PathLike[str] | BinaryIO) -> nibabel.Nifti1Image:
    """Open an archive. `image.dataobj[..., 7]` reads only the chunks that hold volume 7.

    A file object must be seekable, and stay open while voxels are read. A lossy image gets a
    comment in its header, by which `compress` knows any file that it is saved to.
    """
    proxy = ArchiveProxy(archive)
    metadata = single_file_metadata(proxy.archive)
    image_type = image_class(proxy.archive.layout.fields)
    try:
        header = image_type.header_class.from_fileobj(io.BytesIO(metadata.before))
        if proxy.restored and not metadata.says_lossy:
            header.extensions.append(Nifti1Extension("comment", LOSSY_COMMENT))
        return image_type(proxy, header.get_best_affine(), header)
    except (HeaderDataError, ValueError) as error:
        raise InputError(f"nibabel rejects the header in {proxy.archive.path}: {error}") from None


def _open(source: Any) -> Archive:
    if not hasattr(source, "read"):
        if is_pack(path := as_path(source)):
            raise InputError(f"{path} holds DICOM files, not a scan; use mri-decompress")
        return Archive(path)
    name = Path(str(getattr(source, "name", None) or getattr(source, "path", "the file object")))
    if isinstance(source, io.TextIOBase):
        raise InputError(f'{name} is open as text; open it with mode "rb"')
    if not (hasattr(source, "seek") and getattr(source, "seekable", lambda: True)()):
        raise InputError(f"{name} cannot seek; read it into an io.BytesIO first")
    return Archive(name, source)


class ArchiveProxy(ArrayProxy):
    """nibabel's proxy over an archive. It replaces the public ways to read, and opens no file."""

    def __init__(self, file_like: Any, spec: Any = None, **options: Any) -> None:
        self.archive = _open(file_like)
        layout = self.archive.layout
        super().__init__(
            file_like if hasattr(file_like, "read") else str(self.archive.path.absolute()),
            spec or (layout.shape, layout.dtype, 0, layout.slope, layout.intercept),
            **options,
        )
        self.restored = not self.archive.holds_original
        self._decoder, self._decoding = open_decoder(self.archive), threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file_like, (self.shape, self.dtype, 0, self.slope, self.inter))

    def __deepcopy__(self, memo: object) -> "ArchiveProxy":
        """nilearn copies images whole. A proxy never changes, and an open file has no copy."""
        return self

    def get_unscaled(self) -> np.ndarray:
        return self._read_all(self.dtype, scaled=False)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:  # type: ignore[override]
        return self._read_all(self._scale(np.zeros(1, self.dtype), dtype).dtype, scaled=True)

    def __getitem__(self, slicer: Any) -> np.ndarray:
        box, within = _bounding_box(slicer, self.shape)
        lengths = tuple(side.stop - side.start for side in box)
        if 0 in lengths:
            return np.empty(lengths, self._scale(np.zeros(1, self.dtype)).dtype)[within]
        if lengths == self.shape or self.shape != self.archive.layout.shape:  # or reshaped
            return self.__array__()[box][within]
        with self._decoding, as_damage(self.archive):
            return self._scale(self._decoder.read(box))[within]

    def _read_all(self, dtype: np.dtype, *, scaled: bool) -> np.ndarray:
        """Block by block, which saves whole copies."""
        voxels = np.empty(self.shape, dtype, "F")
        flat = voxels.ravel("F")
        with self._decoding:
            decoded = stream_voxels(self.archive, self._decoder)
            for _, start, block in blocks_by_volume(decoded, flat.shape):
                flat[start : start + block.size] = self._scale(block, dtype) if scaled else block
        return voxels

    def _scale(self, stored: np.ndarray, dtype: Any = None) -> np.ndarray:
        """Through a plain proxy, so that types and rounding are those of a .nii."""
        if (self.slope, self.inter) == (1, 0):
            return np.asarray(stored, dtype)
        spec = (stored.shape, stored.dtype, 0, self.slope, self.inter)
        return np.asarray(ArrayProxy(io.BytesIO(stored.tobytes("F")), spec, mmap=False), dtype)


def _bounding_box(slicer: Any, shape: tuple[int, ...]) -> tuple[tuple[slice, ...], tuple[Any, ...]]:
    """The smallest box that holds what `slicer` picks, and the index that picks it from the box."""
    box: list[slice] = []
    within: list[Any] = []
    for index in canonical_slicers(slicer, shape):
        if index is None:
            within.append(None)
            continue
        picked = range(shape[len(box)])[index]
        if isinstance(picked, int):
            box.append(slice(picked, picked + 1))
            within.append(0)
        else:
            first, last = sorted((picked[0], picked[-1])) if picked else (0, -1)
            box.append(slice(first, last + 1))
            within.append(slice(None, None, picked.step))
    return tuple(box), tuple(within)
