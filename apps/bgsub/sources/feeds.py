"""One connection to a camera or a network stream: its pictures, each with a stamp in seconds."""

from __future__ import annotations

import time
from collections.abc import Generator
from contextlib import closing

import cv2
from av import VideoFrame

from _appkit.errors import InputError
from bgsub.sources.decoding import stamp_of, whole_pictures
from bgsub.sources.ffmpeg import DamageError, OnDamage, Video
from bgsub.sources.packets import read_packets

SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "tcp", "udp", "rtp", "srt")
LONGEST_SILENCE = 30.0  # seconds, after which a connection is taken for dead whatever the timeout
_UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe")  # FFmpeg makes up 25 frames a second for them
_NETWORK_OPTIONS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "1000000", "fpsprobesize": "3"}

Feed = Generator[tuple[VideoFrame, float | None]]  # raises DamageError if it breaks off


def open_camera(index: int) -> cv2.VideoCapture:
    camera = cv2.VideoCapture(min(index, 99))  # OpenCV reads hundreds as a choice of driver
    if not camera.isOpened():
        raise InputError(f"camera {index} is absent or in use, and no file is called {index}")
    return camera


def film(camera: cv2.VideoCapture) -> Feed:
    try:
        while (image := camera.read()[1]) is not None:
            picture = VideoFrame.from_ndarray(image, "bgr24" if image.ndim == 3 else "gray")  # type: ignore[arg-type]
            yield picture, time.monotonic()
        raise DamageError("it stopped")
    finally:
        camera.release()


def open_url(url: str, name: str, on_damage: OnDamage, timeout: float) -> Video:
    """`timeout` is the caller's own, which a dead connection must leave time to try another in."""
    scheme, rest = url.split(":", 1)
    if scheme.lower() not in SCHEMES:
        raise InputError(f"{name}: a URL must start with one of {', '.join(SCHEMES)}")
    limits = min(timeout + 1, LONGEST_SILENCE), min(timeout * 2 / 3, LONGEST_SILENCE)
    return Video(f"{scheme.lower()}:{rest}", name, on_damage, _NETWORK_OPTIONS, limits)


def receive(video: Video) -> Feed:
    with closing(video):
        video.share_decoding()
        is_timed = video.format not in _UNTIMED_FORMATS
        for picture in whole_pictures(video, read_packets(video)):
            yield picture, stamp_of(video, picture) if is_timed else time.monotonic()
