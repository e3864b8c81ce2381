"""An archive as a nibabel image that decodes only what is read."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.fileslice import canonical_slicers
from nibabel.spatialimages import HeaderDataError

from _appkit.errors import InputError
from mri.archive import Archive
from mri.archive.decoding import as_damage, open_decoder, stream_voxels
from mri.filenames import as_path
from mri.formats.nifti import image_class, join_pair
from mri.measure import blocks_by_volume


def load(archive: str | os.PathLike[str]) -> nibabel.Nifti1Image:
    """Open an archive. `image.dataobj[..., 7]` decodes only the chunks that hold volume 7."""
    opened = Archive(as_path(archive))
    layout, envelope = opened.layout, opened.description.envelope
    if layout.paired:
        envelope = join_pair(envelope, layout)
    image_type = image_class(layout.fields)
    spec = (layout.shape, layout.dtype, 0, layout.slope, layout.intercept)
    proxy = ArchiveProxy(str(opened.path.absolute()), spec)
    try:
        header = image_type.header_class.from_fileobj(io.BytesIO(envelope.before))
        return image_type(proxy, header.get_best_affine(), header)
    except (HeaderDataError, ValueError) as error:
        raise InputError(f"nibabel rejects the header in {archive}: {error}") from None


class ArchiveProxy(ArrayProxy):
    """nibabel's proxy, with its scaling and slicing, over an archive. It holds no open file."""

    def __init__(self, file_like: str, spec: Any, **options: Any) -> None:
        super().__init__(file_like, spec, **options)
        self._archive = Archive(Path(file_like))
        self._decoder = open_decoder(self._archive)
        self.restored = not self._archive.holds_original

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file_like, (self.shape, self.dtype, 0, self.slope, self.inter))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:  # type: ignore[override]
        """What `get_fdata` calls. nibabel scales block by block, which saves whole copies."""
        if dtype is None or np.dtype(dtype).kind != "f":
            return super().__array__(dtype)

        def scaled(block: np.ndarray) -> np.ndarray:
            spec = (block.shape, block.dtype, 0, self.slope, self.inter)
            return np.asarray(ArrayProxy(io.BytesIO(block.tobytes()), spec, mmap=False), dtype)

        return self._read_all(dtype, scaled)

    def _get_unscaled(self, slicer: Any) -> np.ndarray:
        box, within = _bounding_box(slicer, self.shape)
        lengths = tuple(side.stop - side.start for side in box)
        if 0 in lengths:
            return np.empty(lengths, self.dtype)[within]
        if lengths == self.shape or self.shape != self._archive.layout.shape:  # or reshaped
            return self._read_all(self.dtype, np.asarray)[box][within]
        with self._lock, as_damage(self._archive):
            return self._decoder.read(box)[within]

    def _read_all(self, dtype: Any, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        voxels = np.empty(self.shape, dtype, "F")
        flat = voxels.ravel("F")
        with self._lock:
            decoded = stream_voxels(self._archive, self._decoder)
            for _, start, block in blocks_by_volume(decoded, flat.shape):
                flat[start : start + block.size] = convert(block)
        return voxels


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
