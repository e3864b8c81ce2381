"""What a nibabel image would store."""

import io

import nibabel
import numpy as np
from nibabel.arrayproxy import ArrayProxy

from mri.formats.nifti import Layout, Metadata, image_class, parse_header


def is_as_saved(image: nibabel.Nifti1Pair) -> bool:
    """Whether the image still is its file, whose bytes can then be kept and not rewritten."""
    name = image.get_filename()
    proxy = image.dataobj
    if type(proxy) is not ArrayProxy or proxy.file_like != name:
        return False
    saved = type(image).from_filename(str(name))
    return (
        saved.header == image.header
        and saved.header.extensions == image.header.extensions
        and np.array_equal(saved.affine, image.affine)
    )


def stored_form(image: nibabel.Nifti1Pair) -> tuple[Layout, Metadata, np.ndarray]:
    """As nibabel would save the image in one file, but with no value rounded to fit a type."""
    proxy = image.dataobj
    if isinstance(proxy, ArrayProxy):
        values, scaling = np.asarray(proxy.get_unscaled()), (proxy.slope, proxy.inter)
    else:
        values, scaling = np.asarray(proxy), image.header.get_slope_inter()
    header = image_class(image.header)(values, image.affine, image.header).header
    if not _fits(values, header.get_data_dtype()):
        header.set_data_dtype(values.dtype)
    header.set_slope_inter(scaling[0] or 1.0, scaling[1] or 0.0)
    written = io.BytesIO()
    header.write_to(written)
    layout = parse_header(written.getvalue(), "the image")
    voxels = np.asfortranarray(values, layout.dtype).view()
    voxels.flags.writeable = False
    return layout, Metadata(b"", written.getvalue(), b""), voxels


@np.errstate(invalid="ignore", over="ignore")
def _fits(values: np.ndarray, dtype: np.dtype) -> bool:
    if values.dtype == dtype or values.dtype.kind not in "biuf":
        return values.dtype == dtype
    return np.array_equal(values, values.astype(dtype), equal_nan=True)
