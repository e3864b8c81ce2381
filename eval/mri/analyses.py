"""What compression does to analyses, with --lossy and at 40 dB.

    python -m eval.mri.analyses --dwi DWI --bold BOLD --asl ASL --t1 BRAIN --out results

The diffusion scan has its .bval and .bvec beside it. The T1 is skull-stripped.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage
from scipy.cluster.vq import kmeans2
from skimage.filters import threshold_otsu

import mri
from eval.reporting import write_table
from mri.formats.filenames import split_name

SETTINGS = {"--lossy": None, "40 dB": 40.0}
ACTIVATION = 0.01  # of the voxel's mean
BLOB_SPACING = 10  # voxels between blobs of 3x3x3
BLOCK = 5  # volumes of rest, then as many of task

Figures = Iterator[tuple[str, float]]
Restore = Callable[[nibabel.Nifti1Image], np.ndarray]


def restore(image: nibabel.Nifti1Image, psnr: float | None) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        report = mri.compress(image, Path(folder, "scan.tkr"), psnr=psnr, lossy=psnr is None)
        if report.lossless:
            raise SystemExit(f"nothing to compare: {report}")
        return mri.load(Path(folder, "scan.tkr")).get_fdata()


def tissue_of(volume: np.ndarray) -> np.ndarray:
    threshold = threshold_otsu(np.minimum(volume, np.percentile(volume, 98)).ravel())
    return ndimage.binary_erosion(ndimage.binary_fill_holes(volume > threshold))


def diffusion(image: nibabel.Nifti1Image, restore: Restore) -> Figures:
    from dipy.core.gradients import gradient_table
    from dipy.reconst.dti import TensorModel

    path = Path(str(image.get_filename()))
    bvals, bvecs = (np.loadtxt(path.with_name(split_name(path)[0] + s)) for s in (".bval", ".bvec"))
    table = gradient_table(bvals, bvecs=bvecs.T)
    before = np.asarray(image.dataobj, float)
    tissue = tissue_of(before[..., ~table.b0s_mask].mean(-1))
    old, new = (TensorModel(table).fit(values[tissue]) for values in (before, restore(image)))
    yield "change of the median FA", np.median(new.fa) - np.median(old.fa)
    yield "median change of a voxel's FA", np.median(np.abs(new.fa - old.fa))
    yield "change of the median MD, %", _percent(np.median(new.md), np.median(old.md))


def time_series(image: nibabel.Nifti1Image, restore: Restore) -> Figures:
    before = np.asarray(image.dataobj, float)
    tissue = tissue_of(before.mean(-1))
    old, new = before[tissue], restore(image)[tissue]
    yield "median time-series correlation", np.median(_correlation(old, new))
    snr = [np.median(each.mean(-1) / np.maximum(each.std(-1), 1e-9)) for each in (new, old)]
    yield "change of temporal SNR, %", _percent(*snr)


def activation(image: nibabel.Nifti1Image, restore: Restore) -> Figures:
    """Blobs all over the tissue are measured together, since one alone is mostly noise."""
    stored = np.asarray(image.dataobj, float)
    mean = stored.mean(-1)
    centres = np.zeros(mean.shape, bool)
    centres[::BLOB_SPACING, ::BLOB_SPACING, ::BLOB_SPACING] = True
    centres &= ndimage.binary_erosion(tissue_of(mean))
    blobs = ndimage.binary_dilation(centres, np.ones((3, 3, 3)))
    task = np.arange(stored.shape[-1]) // BLOCK % 2 == 1
    active = np.rint(stored + ACTIVATION * (mean * blobs)[..., None] * task).astype(np.float32)

    def effect(values: np.ndarray) -> float:
        return values[blobs][:, task].mean() - values[blobs][:, ~task].mean()

    restored = restore(nibabel.Nifti1Image(active, np.eye(4)))
    lost = (effect(active) - effect(restored)) / (effect(active) - effect(stored))
    yield "share of a 1% activation kept, %", 100 * (1 - lost)


def perfusion(image: nibabel.Nifti1Image, restore: Restore) -> Figures:
    before = np.asarray(image.dataobj, float)
    tissue = tissue_of(before.mean(-1))
    first = 2 - before.shape[-1] % 2  # leaves out an M0 volume, and whole pairs after it
    old, new = (
        (values[tissue][:, first + 1 :: 2] - values[tissue][:, first::2]).mean(-1)
        for values in (before, restore(image))
    )
    yield "change of the mean perfusion difference, %", _percent(new.mean(), old.mean())
    yield "correlation of the perfusion maps", float(_correlation(old, new))


def tissue_volumes(image: nibabel.Nifti1Image, restore: Restore) -> Figures:
    """Three classes by k-means on intensity, fitted to each image on its own."""
    before = np.asarray(image.dataobj, float)
    brain = before > 0
    start = np.percentile(before[brain], [5, 40, 85])
    old, new = (
        np.bincount(kmeans2(values[brain], start, iter=30, minit="matrix")[1])
        for values in (before, restore(image))
    )
    for index, name in enumerate(("CSF", "grey matter", "white matter")):
        yield f"change of {name} volume, %", _percent(new[index], old[index])


def _percent(new: float, old: float) -> float:
    return 100 * (new / old - 1)


def _correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Along the last axis; 0 where one of them has become constant."""
    a, b = a - a.mean(-1, keepdims=True), b - b.mean(-1, keepdims=True)
    return (a * b).sum(-1) / np.maximum(np.sqrt((a**2).sum(-1) * (b**2).sum(-1)), 1e-30)


ANALYSES = {
    "dwi": [diffusion],
    "bold": [time_series, activation],
    "asl": [time_series, perfusion],
    "t1": [tissue_volumes],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for kind in ANALYSES:
        parser.add_argument(f"--{kind}", type=Path, nargs="+", default=[])
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    rows: dict[tuple[str, str], dict[str, str | float]] = {}
    for kind, analyses in ANALYSES.items():
        for path in getattr(arguments, kind):
            image = nibabel.Nifti1Image.from_filename(path)
            for analysis in analyses:
                for setting, psnr in SETTINGS.items():
                    for figure, value in analysis(image, partial(restore, psnr=psnr)):
                        names = {"scan": path.name, "figure": figure}
                        rows.setdefault((path.name, figure), {**names})[setting] = float(value)
    if not rows:
        parser.error("name at least one scan")
    write_table(list(rows.values()), arguments.out / "mri_analyses.tsv")


if __name__ == "__main__":
    main()
