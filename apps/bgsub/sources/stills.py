"""Images: a folder of them as a clip, or one as a region or a background."""

from __future__ import annotations

import logging
import os
import re
import struct
from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NoReturn, cast

import av
import cv2
import numpy as np
from av import VideoCodecContext, VideoFrame

from _appkit.errors import InputError, describe
from bgsub.sources.ffmpeg.container import decoding_threads
from bgsub.sources.ffmpeg.decoding import Decoded
from bgsub.sources.ffmpeg.integrity import OnDamage, decode_checked, make_strict
from bgsub.sources.names import NUMBER, counting_order, is_still
from bgsub.sources.pixels import Converter
from bgsub.sources.scouting import LEVEL_SAMPLES, around
from bgsub.sources.source import Source, spread
from bgsub.sources.timing import DEFAULT_FPS, LAPSE_SECONDS, Timing
from bgsub.stages import computed_ahead

SERIES_SHARE = 0.1  # of a folder's images; fewer that share a name are strays, not a sequence
EXIF_BYTES = 1 << 16  # at the start of a file
_DATE = re.compile(rb"(\d{4}):(\d\d):(\d\d) (\d\d):(\d\d):(\d\d)\0")
# By their first bytes, since av.open would decode each image twice to learn as much.
_DECODERS = re.compile(
    rb"(?P<mjpeg>\xff\xd8)|(?P<png>\x89PNG)|(?P<bmp>BM)|(?P<tiff>II\*\0|MM\0\*)"
    rb"|(?P<webp>RIFF....WEBP)|(?P<ppm>P[1-6])",
    re.DOTALL,
)
# TIFF's directory entry "SampleFormat is signed", in both byte orders. FFmpeg ignores it.
_SIGNED = [struct.pack(f"{order}HHIH", 339, 3, 1, 2) for order in "<>"]

_log = logging.getLogger(__name__)


class Stills(Source):
    def __init__(
        self, name: str, paths: list[Path], timing: Timing, *, skip_damage: bool = False
    ) -> None:
        self.name, self.timing, self._paths = name, timing, paths
        self._skips_damage, self._threads = skip_damage, 1
        self.fps = timing.fps or DEFAULT_FPS
        self._first = sum(timing.is_early(index / self.fps) for index in range(len(paths) - 1))
        self.expected_frames = self._count_until(timing.end)
        first = next(self._read(range(self._first, len(paths))), None)
        if first is None:
            raise InputError(f"{name} has no frame that can be decoded")
        self.length, self.created = len(paths) / self.fps, _modified(paths)
        if timing.fps is None and (step := _seconds_between(paths)) >= LAPSE_SECONDS:
            _log.warning(
                "%s: the images are dated %.3g s apart on average, but are read at %g a second, "
                "so brief visits will make no event; give --fps %.3g",
                *(name, step, self.fps, 1 / step),
            )
        self._threads = decoding_threads(first.picture.width * first.picture.height)
        self.first_picture = first.picture
        self.converter = Converter(first.picture, self._level_samples)

    def _count_until(self, end: float) -> int:
        span = Timing(0, end)
        return sum(not span.is_late(i / self.fps) for i in range(self._first, len(self._paths)))

    def _read(
        self, indices: Sequence[int], skip: OnDamage = lambda reason: None
    ) -> Generator[Decoded]:
        pictures = computed_ahead(read_picture, (self._paths[i] for i in indices), self._threads)
        for index, picture in zip(indices, pictures, strict=True):
            try:
                yield Decoded(index + 1, index / self.fps, picture())
            except (InputError, OSError) as error:
                if not self._skips_damage:
                    raise InputError(f"frame {index + 1}, {describe(error)}") from None
                skip(describe(error))

    def _decode(self) -> Generator[Decoded]:
        count = max(1, self._count_until(self.timing.end))
        for decoded in self._read(range(self._first, self._first + count), self._skip_damage):
            self._reached = decoded.number
            yield decoded

    def _sample(self, start: float, count: int, seconds: float) -> Generator[Decoded]:
        *before, ahead = around(start, seconds, count, self.length)
        for span, share in before:
            with suppress(InputError):  # the run itself never meets these images
                yield from self._pick(span, share)
        yield from self._pick(*ahead)

    def _pick(self, span: Timing, count: int) -> Generator[Decoded]:
        times = enumerate(index / self.fps for index in range(len(self._paths)))
        inside = [i for i, time in times if not (span.is_early(time) or span.is_late(time))]
        return self._read([inside[offset] for offset in spread(len(inside), count)])

    def _level_samples(self) -> Generator[VideoFrame]:
        with suppress(InputError):
            yield from (sample.picture for sample in self._pick(self.timing, LEVEL_SAMPLES))


def list_stills(folder: Path) -> list[Path]:
    """A folder's frames in order, without strays such as a thumbnail or a region mask."""
    with os.scandir(folder) as entries:
        files = [Path(e.path) for e in entries if not e.name.startswith(".") and not e.is_dir()]
    images = [path for path in files if is_still(path)]
    images.sort(key=lambda path: counting_order(path.stem))
    if not images:
        raise InputError(f"{folder} holds no images and no videos")
    patterns = [NUMBER.sub("#", path.stem.casefold()) for path in images]
    least = max(2, SERIES_SHARE * len(images))
    series = {p: n for p, n in Counter(patterns).most_common() if "#" in p and n >= least}
    if 2 * sum(series.values()) < len(images):
        return images  # named freely, so nothing marks a stray
    if len(series) > 1:
        raise InputError(
            f"{folder} holds several sequences ({', '.join(series)}); give each its own folder"
        )
    frames = [path for path, pattern in zip(images, patterns, strict=True) if pattern in series]
    for earlier, later in pairwise(frames):
        if counting_order(earlier.stem) == counting_order(later.stem):
            raise InputError(f"{earlier} and {later.name} are the same frame; remove one of them")
    if strays := len(images) - len(frames):
        _log.warning("%s: left out %d image(s) not named like %s", folder, strays, frames[0].name)
    return frames


def _seconds_between(paths: list[Path]) -> float:
    """The mean, by the earliest dates in the EXIF of the first and the last. 0 if unknown."""
    dates = []
    with suppress(OSError, ValueError):
        for path in (paths[0], paths[-1]):
            with path.open("rb") as file:
                dates.append(datetime(*map(int, min(_DATE.findall(file.read(EXIF_BYTES))))))  # type: ignore[arg-type]
        return (dates[1] - dates[0]).total_seconds() / max(len(paths) - 1, 1)
    return 0.0


def _modified(paths: list[Path]) -> float | None:
    return next((path.stat().st_mtime for path in paths if path.exists()), None)


def open_image(path: Path, timing: Timing) -> Stills:
    """One image as a clip. Of a TIFF stack or an animation, FFmpeg would give the first frame."""
    clip = Stills(str(path), [path], timing)
    _, frames = cv2.imdecodemulti(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED, range=(0, 2))
    if len(frames) > 1:
        raise InputError(
            f"{path} holds several frames; save them as a folder of images, or a video"
        )
    return clip


def read_picture(path: Path) -> VideoFrame:
    """Decode an image, or say why not. OpenCV would fill in a cut JPEG with grey."""
    data = path.read_bytes()
    kind = _DECODERS.match(data)
    if kind is None:
        raise InputError(f"{path}: not a JPEG, PNG, BMP, TIFF, WebP or PNM image")
    decoder = cast(VideoCodecContext, av.CodecContext.create(str(kind.lastgroup), "r"))
    make_strict(decoder)

    def refuse(reason: str) -> NoReturn:
        raise InputError(f"{path}: the image is truncated or damaged, or of a kind not supported")

    decode = partial(decode_checked, decoder, name=str(path), on_damage=refuse)
    pictures = list(decode(av.Packet(data))) or list(decode(None)) or refuse("it has no picture")
    is_deep_tiff = kind["tiff"] and pictures[0].format.name.startswith("gray16")
    if is_deep_tiff and any(entry in data for entry in _SIGNED):
        levels = np.asarray(pictures[0].to_ndarray(format="gray16le"), np.uint16)
        return VideoFrame.from_ndarray(levels ^ np.uint16(0x8000), "gray16le")  # adds 32,768
    return pictures[0]
