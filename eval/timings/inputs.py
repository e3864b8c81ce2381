"""Generate one size of the inputs: python -m eval.timings.inputs SIZE FOLDER"""

import shutil
import sys
from importlib.resources import files
from pathlib import Path

import cv2
import nibabel
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from eval.core import tensors
from eval.video.speed import generated

# A clip's width, height and frames; the volumes of a 128x96x24 series; a tensor's shape.
SIZES = {
    "tiny": ((320, 180, 10), 1, (40, 40, 40)),
    "usual": ((640, 360, 100), 20, (160, 200, 180)),
    "ten-times": ((640, 360, 1000), 200, (1600, 200, 180)),
}
NOISE = 15.0


def write_video(folder: Path, width: int, height: int, frames: int) -> None:
    shutil.copyfile(generated(folder / "made", width, height, frames), folder / "clip.mp4")
    (folder / "stills").mkdir(exist_ok=True)
    capture = cv2.VideoCapture(str(folder / "clip.mp4"))
    for number in range(1, frames + 1):
        cv2.imwrite(str(folder / f"stills/{number}.jpg"), capture.read()[1])
    cv2.imwrite(str(folder / "roi.png"), np.tri(height, width, height, dtype=np.uint8) * 255)


def write_scan(folder: Path, volumes: int) -> None:
    """The EPI volume that nibabel ships, again and again with fresh Rician noise."""
    source = nibabel.Nifti1Image.from_filename(
        str(files("nibabel") / "tests/data/example4d.nii.gz")
    )
    volume, rng = np.asarray(source.dataobj[..., 0]), np.random.default_rng(0)
    noises = (rng.normal(0, NOISE, (2, *volume.shape)) for _ in range(volumes))
    series = np.stack([np.int16(np.hypot(volume + a, b).round()) for a, b in noises], -1)
    for name in ("scan.nii", "scan.nii.gz"):
        nibabel.Nifti1Image(series, source.affine).to_filename(folder / name)


def write_dicom(folder: Path, series: np.ndarray) -> None:
    """An enhanced file for each volume."""
    folder.mkdir()
    series_uid = uid.generate_uid()
    for number, volume in enumerate(series.T, 1):
        data = Dataset()
        data.SOPClassUID, data.SeriesInstanceUID = uid.EnhancedMRImageStorage, series_uid
        data.InstanceNumber, data.file_meta = number, FileMetaDataset()
        data.set_pixel_data(np.ascontiguousarray(volume), "MONOCHROME2", 16)
        data.save_as(folder / f"IM{number}", enforce_file_format=True)


def main() -> None:
    (clip, volumes, shape), folder = SIZES[sys.argv[1]], Path(sys.argv[2])
    write_video(folder, *clip)
    write_scan(folder, volumes)
    np.save(folder / "x.npy", tensors.decaying(shape))
    for index in range(2):
        for name, place in (("clip.mp4", "clips"), ("scan.nii", "study")):
            (folder / place).mkdir(exist_ok=True)
            shutil.copyfile(folder / name, folder / place / f"{index}{name}")
    series = np.asarray(nibabel.Nifti1Image.from_filename(folder / "scan.nii").dataobj)
    write_dicom(folder / "dicom", series)  # last, so that it marks the inputs as whole


if __name__ == "__main__":
    main()
