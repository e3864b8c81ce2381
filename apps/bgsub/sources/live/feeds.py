"""One connection to a camera or a network stream: its pictures, each with a stamp in seconds."""

from __future__ import annotations

import os
import ssl
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import cv2
from av import VideoFrame

from _appkit.errors import InputError
from bgsub.sources.ffmpeg.container import Video
from bgsub.sources.ffmpeg.decoding import Picture, play
from bgsub.sources.ffmpeg.integrity import NO_LISTS, DamageError, ListError, OnDamage
from bgsub.sources.live.hls import Playlist

SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "tcp", "udp", "rtp", "srt")
LONGEST_SILENCE = 30.0  # seconds, after which a connection is taken for dead whatever the timeout
_DEBIAN_STORE = "/etc/ssl/certs/ca-certificates.crt"  # which a portable Python does not look in
_NETWORK_OPTIONS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "1000000", "fpsprobesize": "3"}

Feed = Generator[Picture]  # raises DamageError if it breaks off


def open_camera(index: int) -> cv2.VideoCapture:
    """Call it first on the main thread, the only one from which macOS asks for permission."""
    camera = cv2.VideoCapture(min(index, 99))  # OpenCV reads hundreds as a choice of driver
    if not camera.isOpened():
        raise InputError(
            f"camera {index} is absent, in use or not permitted, and no file is called {index}"
        )
    return camera


def film(camera: cv2.VideoCapture) -> Feed:
    try:
        while (image := camera.read()[1]) is not None:
            picture = VideoFrame.from_ndarray(image, "bgr24" if image.ndim == 3 else "gray")  # type: ignore[arg-type]
            yield Picture(picture, time.monotonic())
        raise DamageError("it stopped")
    finally:
        camera.release()


def open_url(url: str, name: str, on_damage: OnDamage, timeout: float) -> Video:
    """`timeout` is the caller's own, which a dead connection must leave time to try another in."""
    scheme, rest = url.split(":", 1)
    if scheme.lower() not in SCHEMES:
        raise InputError(f"{name}: a URL must start with one of {', '.join(SCHEMES)}")
    limits = min(timeout + 1, LONGEST_SILENCE), min(timeout * 2 / 3, LONGEST_SILENCE)
    url, options = f"{scheme.lower()}:{rest}", _NETWORK_OPTIONS | _trust(scheme.lower())
    try:
        return Video(url, name, on_damage, options | NO_LISTS, limits)
    except ListError:
        return Playlist(url, name, on_damage, options, limits)


def _trust(scheme: str) -> dict[str, str]:
    """The options that check a server's certificate, against SSL_CERT_FILE or the system's store.

    PyAV's wheels check none before version 19, and then look only where Red Hat keeps its store.
    """
    own = os.environ.get("SSL_CERT_FILE")
    if own and scheme in ("https", "rtsps", "rtmps"):
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(own)
        except OSError:
            raise InputError(
                f"SSL_CERT_FILE is {own}, which is no file of PEM certificates"
            ) from None
    stores = own, ssl.get_default_verify_paths().cafile, _DEBIAN_STORE
    store = next((path for path in stores if path and Path(path).is_file()), None)
    return {"tls_verify": "1"} | ({"ca_file": store} if store else {})


def receive(video: Video) -> Feed:
    with closing(video):
        for picture in play(video):
            yield Picture(picture.frame, time.monotonic()) if video.habits.is_untimed else picture
