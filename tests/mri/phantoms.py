"""Small synthetic magnitude scans, with Rician noise of a known level."""

import nibabel
import numpy as np
from scipy import ndimage

NOISE = 12.0
FINE = (132, 36, 20)  # a grid on which noise can be measured without air


def head_mask(shape=(40, 44, 24)):
    axes = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij", sparse=True)
    return sum(axis**2 for axis in axes) < 0.75


def anatomy(shape=(40, 44, 24), seed=0):
    """Three tissues and a smooth gain inside an ellipsoid, without noise."""
    rng = np.random.default_rng(seed)
    folds = ndimage.gaussian_filter(rng.standard_normal(shape), 2.5)
    tissues = np.array([350.0, 650.0, 900.0])[np.digitize(folds / folds.std(), [-1, 0.3])]
    gain = np.linspace(0.85, 1.15, shape[0])[:, None, None]
    return ndimage.gaussian_filter(tissues * gain * head_mask(shape), 0.7)


def acquire(clean, noise=NOISE, seed=1):
    real, imaginary = np.random.default_rng(seed).standard_normal((2, *clean.shape)) * noise
    return np.rint(np.hypot(clean + real, imaginary)).astype(np.int16)


def volume(shape=(40, 44, 24), seed=0):
    return acquire(anatomy(shape, seed), seed=seed + 1)


def series(count=12, shape=(32, 32, 14)):
    """Its fine texture is fixed in time, so a spatial estimate of the noise reads far too high."""
    texture = 1 + 0.08 * np.random.default_rng(2).standard_normal(shape)
    return acquire(np.repeat((anatomy(shape) * texture)[..., None], count, -1))


def save(
    path, values, slope=None, intercept=0.0, intent=None, image_type=nibabel.Nifti1Image, voxel=2.0
):
    """Write `values` as the stored voxels."""
    image = image_type(values, np.diag([voxel, voxel, 3.0, 1.0]), dtype=values.dtype)
    image.header.set_slope_inter(slope or 1.0, intercept)
    if intent:
        image.header.set_intent(intent)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)
    return path
