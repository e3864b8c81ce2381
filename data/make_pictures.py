"""Draw the README's picture: the review page of generated clips, and nibabel's scan.

    python -m data.make_pictures docs

It needs the `browser` extra, and Chromium on the path or in $CHROMIUM.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

import cv2
import nibabel
import numpy as np
from playwright.sync_api import sync_playwright

import mri
from data import make_clip

HERE = Path(__file__).parent
PAGE_WIDTH, PAGE_HEIGHT = 1060, 600
LABEL_HEIGHT = 28
CLIP_FRAMES = 100
DUSK = datetime(2026, 6, 1, 18)
RECORDINGS = {"gate": (5, 140), "street": (50,)}  # each camera's clips, in minutes after that
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


def write_clips(folder: Path) -> None:
    """Stretches of the generated street, dated as a recorder would leave them."""
    clips = [(camera, DUSK + timedelta(minutes=m)) for camera, ms in RECORDINGS.items() for m in ms]
    size = make_clip.WIDTH, make_clip.HEIGHT
    frames = make_clip.scene(len(clips) * CLIP_FRAMES, *size)
    for camera, time in clips:
        path = folder / camera / f"{time:%H%M}.avi"
        path.parent.mkdir(parents=True, exist_ok=True)
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), make_clip.FPS, size)
        for image, _ in islice(frames, CLIP_FRAMES):
            writer.write(image)
        writer.release()
        os.utime(path, (time.timestamp(),) * 2)


def review_page(scratch: Path) -> np.ndarray:
    write_clips(scratch / "evening")
    command = [Path(sys.executable).with_name("bgsub"), "evening", "--out", "review", "--clips"]
    subprocess.run([*map(str, command), "--masks", "none"], cwd=scratch, check=True)
    with sync_playwright() as playwright:
        program = os.environ.get("CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        page = browser.new_page(viewport={"width": PAGE_WIDTH, "height": PAGE_HEIGHT}, offline=True)
        page.goto((scratch / "review/index.html").as_uri(), wait_until="networkidle")
        shot = np.frombuffer(page.screenshot(), np.uint8)
    return np.asarray(cv2.imdecode(shot, cv2.IMREAD_COLOR))


def panel(image: np.ndarray, label: str) -> np.ndarray:
    """A grey image under its label, half as high as the page."""
    height = PAGE_HEIGHT // 2 - LABEL_HEIGHT
    size = round(image.shape[1] * height / image.shape[0]), height
    colour = cv2.cvtColor(cv2.resize(image, size), cv2.COLOR_GRAY2BGR)
    white = (255, 255, 255)
    framed = cv2.copyMakeBorder(colour, LABEL_HEIGHT, 0, 12, 0, cv2.BORDER_CONSTANT, value=white)
    cv2.putText(framed, label, (12, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    return framed


def scan_panels(scan: Path) -> np.ndarray:
    subprocess.run([sys.executable, HERE / "copy_scan.py", scan], check=True)
    report = mri.compress(scan, scan.with_name("scan.tkr"), psnr=40)
    images = nibabel.Nifti1Image.from_filename(scan), mri.load(scan.with_name("scan.tkr"))
    labels = "a scan", f"40 dB, {report.ratio:.0f}x smaller"
    slices = [np.rot90(np.asarray(image.dataobj[24:104, :, 12, 0], float)) for image in images]
    greys = [np.clip(255 * each / slices[0].max(), 0, 255).astype(np.uint8) for each in slices]
    return np.vstack(list(map(panel, greys, labels)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    with tempfile.TemporaryDirectory() as scratch:
        picture = np.hstack([review_page(Path(scratch)), scan_panels(Path(scratch, "scan.nii.gz"))])
    cv2.imwrite(str(out / "overview.jpg"), picture, [cv2.IMWRITE_JPEG_QUALITY, 92])


if __name__ == "__main__":
    main()
