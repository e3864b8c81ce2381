"""A folder with the inputs that the docs' examples assume."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.mri import dicom_files

ROOT = Path(__file__).parents[1]


def example_inputs(folder):
    clip = ["make_clip.py", folder / "made", "--frames", "30", "--size", "320", "180"]
    for script, *arguments in (clip, ["copy_scan.py", folder / "scan.nii.gz"]):
        subprocess.run([sys.executable, ROOT / "data" / script, *arguments], check=True)
    (folder / "made/input.mp4").rename(folder / "clip.mp4")
    shutil.rmtree(folder / "made")
    dicom_files.series(folder / "series", dicom_files.volumes())
    return folder
