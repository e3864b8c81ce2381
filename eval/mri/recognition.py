"""Which images --lossy takes for magnitude images: real scans, and maps made from them.

    python -m eval.mri.recognition SCAN... --out results

Every map must be kept losslessly, although none has a name or an intent to give it away.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage, special

from eval.reporting import write_table
from mri.formats.scan import read_scan
from mri.policy.recognition import Verdict, recognise

Maps = Iterator[tuple[str, np.ndarray]]


def judge(values: np.ndarray) -> Verdict:
    """The verdict of --lossy on an image that has no name."""
    stored = values.astype(np.float32) if values.dtype == np.float64 else values
    return recognise(read_scan(nibabel.Nifti1Image(stored, np.eye(4))))


def maps_of_volume(volume: np.ndarray, seed: int = 0) -> Maps:
    """Labels, phase, fields, and statistical, probability and quantitative maps of its anatomy."""
    rng = np.random.default_rng(seed)
    signal = np.maximum(volume, 0) / np.percentile(volume[volume > 0], 99)
    head = ndimage.binary_fill_holes(ndimage.gaussian_filter(signal, 1) > 0.15)
    soft = ndimage.gaussian_filter(head.astype(np.float32), 1)

    def noise(smoothing: float = 0) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.standard_normal(volume.shape, np.float32), smoothing)
        return field / field.std()

    def integers(values: np.ndarray) -> np.ndarray:
        return np.rint(np.clip(values, -32768, 32767)).astype(np.int16)

    labels = np.digitize(ndimage.gaussian_filter(signal, 1), [0.3, 0.5, 0.7]) + 1
    grid: tuple[np.ndarray, ...] = np.indices(volume.shape, sparse=True)
    parcels = 1 + sum(axis // 3 * 37**power for power, axis in enumerate(grid)) % 997
    yield "mask", head.astype(np.uint8)
    yield "mask as floats of 255", head * 255.0
    yield "labels as floats", labels * head * 41.0
    yield "labels, interpolated", ndimage.shift(labels * head * 41.0, 0.4, order=1)
    yield "labels with jitter", labels * head * 41.0 + 1e-4 * np.abs(noise())
    yield "parcels of 3 voxels a side", integers(parcels * head)
    yield "a label for each voxel", np.cumsum(head, dtype=np.int32).reshape(head.shape) * head
    yield "distance map", 10 * ndimage.distance_transform_edt(head)

    field = 2 * noise(8)
    phase = np.angle(signal * np.exp(1j * field) + 0.02 * (noise() + 1j * noise()))
    yield "phase in radians", phase
    yield "phase, -4096 to 4095", integers(phase / np.pi * 4095)
    yield "phase, 0 to 4095", integers((phase / np.pi + 1) * 2047)
    yield "phase, 0 to 4095, masked", integers((phase / np.pi + 1) * 2047 * head)
    yield "phase in degrees", np.degrees(phase) % 360
    yield "real part", 1000 * (signal * np.cos(field) + 0.02 * noise())
    both = np.stack([1000 * signal, (phase / np.pi + 1) * 500], -1)
    yield "magnitude and phase as a series", integers(both)
    yield "field in Hz", (40 * field + noise()) * head
    yield "field in Hz, all positive", (40 * (field - field.min()) + noise()) * head
    yield "B1 in tenths of a degree", integers(800 + 50 * field + 8 * noise())
    yield "bias field", 100 * np.exp(0.1 * field)
    yield "warp as three volumes", np.stack([10 * field, 5 * noise(8), 5 * noise(8)], -1)
    yield "Jacobian x1000", integers(1000 * np.exp(0.2 * noise(2)))

    z = noise(1.5) + 3 * (noise(4) > 2)
    p = special.ndtr(-z)
    yield "z", z * head
    yield "z, thresholded", z * (z > 2.3) * head
    yield "z x100, thresholded", integers(100 * z * (z > 1) * head)
    yield "F", z**2 * head
    yield "F x100, not masked", integers(100 * z**2)
    yield "chi-squared", 40 * (noise() ** 2 + noise() ** 2) * head
    yield "p", np.where(head, p, 1)
    yield "1 - p", (1 - p) * head
    yield "p x10000", integers(1e4 * p)
    yield "p x10000, masked", integers(1e4 * p * head)
    yield "-log10 p", -np.log10(p + 1e-30) * head
    yield "streamline counts", rng.poisson(np.exp(np.minimum(2 * z, 10)) * head).astype(np.int32)

    grey = np.exp(-(((signal - 0.5) / 0.15) ** 2)) * soft
    white = special.expit((signal - 0.6) * 20) * soft
    yield "probability", grey
    yield "probability x255", np.rint(255 * grey).astype(np.uint8)
    yield "probability in percent", 100 * white
    yield "probability x1000, smoothed", 1000 * ndimage.gaussian_filter(grey, 1)
    yield "probabilities as a series", integers(1000 * np.stack([grey, white, 1 - soft], -1))

    t1 = 600 + 2400 * np.exp(-3 * signal) + 25 * noise()
    yield "T1 in ms", t1 * head
    yield "T1 in ms, as integers", integers(t1 * head)
    yield "T1 in ms, NaN outside", np.where(head, t1, np.nan)
    yield "T1 in ms, -1 outside", np.where(head, t1, -1)
    yield "T1 in ms, 1 outside", integers(np.where(head, t1, 1))
    yield "T1 in ms, resampled", ndimage.shift(t1 * head, 0.4, order=1)
    yield "T1 in ms, soft mask", t1 * soft
    yield "T1 in ms, fitted in air too", np.where(head, t1, 4000 * rng.random(head.shape))
    yield "T1 in ms, cropped inside the head", t1
    yield "T1 in ms, noise added after masking", t1 * head + 20 * noise()
    yield "T1 of three visits", np.stack([(t1 + 25 * noise()) * head for _ in range(3)], -1)
    yield "T1 in s", t1 * head / 1000
    yield "R1 in 1000/s", 1e6 / t1 * head
    yield "ADC in mm2/s", t1 * head * 1e-6
    yield "MTR in percent", (20 + 30 * signal + noise()) * head
    echoes = [np.hypot(signal * decay + 0.02 * noise(), 0.02 * noise()) for decay in (1, 0.5)]
    t2 = 40 / np.maximum(np.log(echoes[0] / echoes[1]), 1e-3)
    yield "T2 in ms, from two echoes", t2
    yield "T2 in ms, clipped", integers(np.minimum(t2, 500))
    yield "perfusion", 60 * signal + 8 * noise()
    yield "Hounsfield units", integers(np.where(head, 80 * signal, -1000) + 5 * noise())


def maps_of_series(series: np.ndarray) -> Maps:
    """What is computed from a series, with no mask."""
    mean, deviation = series.mean(-1), series.std(-1)
    yield "temporal SNR", mean / np.maximum(deviation, 1e-3)
    yield "temporal standard deviation", deviation
    yield "temporal variance", deviation**2
    yield "mean difference of pairs", (series[..., 1::2] - series[..., :-1:2]).mean(-1)
    yield "residuals", series - mean[..., None]
    yield "percent of the mean", 100 * series / np.maximum(mean, 1e-3)[..., None]
    decay = np.log(np.maximum(series[..., 0], 1) / np.maximum(series[..., 1:4].mean(-1), 1))
    yield "ADC x1e6", np.rint(1000 * np.clip(decay, 0, 4)).astype(np.int16)
    spread = series[..., 1:4].std(-1) / np.maximum(series[..., 1:4].mean(-1), 1)
    yield "anisotropy x1000", np.rint(1000 * np.minimum(spread, 1)).astype(np.int16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path, help="magnitude scans")
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args()
    rows = []
    for path in arguments.scans:
        values = nibabel.Nifti1Image.from_filename(path).get_fdata(dtype=np.float32)
        maps = [maps_of_volume(values if values.ndim == 3 else values[..., 0])]
        maps += [maps_of_series(values)] if values.ndim == 4 else []
        lossy = {name: judge(each).noise is not None for group in maps for name, each in group}
        verdict = recognise(read_scan(path))
        rows.append(
            {
                "scan": path.name,
                "mode": "lossy" if verdict.noise else "lossless",
                "why": verdict.reason,
                "maps": len(lossy),
                "maps taken for magnitude images": "; ".join(filter(lossy.get, lossy)) or "none",
            }
        )
    write_table(rows, arguments.out / "mri_recognition.tsv")


if __name__ == "__main__":
    main()
