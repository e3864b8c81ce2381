"""A scene put together: backdrop, weather, figures, light, camera, sensor and codec."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import av
import cv2
import numpy as np
from numpy.random import Generator

from data.scenes import figures, textures, weather
from data.scenes.figures import Figure
from data.scenes.textures import Size, between

# Each kind, with the share of random scenes that have it.
KINDS = {
    "passers": 0.75,  # a few figures cross the scene
    "crowd": 0.12,  # many do
    "tiny": 0.3,  # figures of a few pixels
    "giant": 0.12,  # one that fills much of the view
    "stopper": 0.3,  # one arrives, and rests
    "leaver": 0.3,  # one rests from the start, and leaves
    "lingerer": 0.15,  # one never goes far
    "apparition": 0.08,  # one is there from one frame to the next
    "followed": 0.1,  # the camera follows one
    "faint": 0.85,  # their colours may be near the ground's
    "shadows": 0.5,
    "glare": 0.1,  # figures light the ground around them, or leave a wake
    "exposure": 0.25,
    "sun": 0.2,
    "cloud": 0.12,
    "beam": 0.1,
    "sway": 0.25,
    "water": 0.2,
    "smoke": 0.06,
    "rain": 0.06,
    "shake": 0.12,
    "pan": 0.08,
    "night": 0.1,
    "haze": 0.15,
    "grey": 0.3,
    "noise": 0.85,
    "blur": 0.5,
}
_HABITS = {
    "stopper": "stops",
    "leaver": "leaves",
    "lingerer": "lingers",
    "apparition": "appears",
    "followed": "followed",
}


class Shot(NamedTuple):
    """A frame, as BGR after the codec, with its truth in planes of uint8."""

    frame: np.ndarray
    cover: np.ndarray  # how much of each pixel is foreground, out of 255
    identities: np.ndarray  # of the figure that covers most of a pixel, from 1; or 0
    unmoved: np.ndarray  # 1 on figures that have not moved since the first frame
    passing: np.ndarray  # 1 on background that is changed only for now: shadows, waves, leaves


def random_kinds(rng: Generator) -> set[str]:
    return {kind for kind, share in KINDS.items() if rng.random() < share}


def film(
    seed: int, kinds: Collection[str], size: Size = (320, 240), fps: float = 10, frames: int = 60
) -> Iterator[Shot]:
    """A clip of an even width and height. Speeds are drawn per frame; `fps` is the codec's."""
    if unknown := set(kinds) - set(KINDS):
        raise ValueError(f"no such kinds: {sorted(unknown)}")
    rng = np.random.default_rng(seed)
    quality = int(rng.integers(16, 35)), int(between(rng, 10, 100))
    return _through_codec(_shots(rng, kinds, size, frames), size, fps, *quality)


def film_over(seed: int, kinds: Collection[str], footage: Sequence[np.ndarray]) -> Iterator[Shot]:
    """Add figures and light to real BGR frames. The truth is that of the additions alone."""
    stage = _Stage(np.random.default_rng(seed), kinds, footage[0], len(footage))
    for index, frame in enumerate(footage):
        yield stage.shoot(frame.astype(np.float32), np.zeros_like(frame[..., 0]), np.eye(3), index)


def _shots(rng: Generator, kinds: Collection[str], size: Size, frames: int) -> Iterator[Shot]:
    ground, restless, winds = _ground(rng, kinds, size, frames)
    views, stage = _views(rng, kinds, size, frames), _Stage(rng, kinds, ground, frames)
    for index, view in enumerate(views):
        picture = ground
        for effect in winds:
            picture = effect(picture, index)
        picture, passing = (_seen(plane, view) for plane in (picture, restless))
        smear = view[:2, 2] - views[max(index - 1, 0)][:2, 2]
        if (np.abs(smear) > 5).any():
            picture = cv2.blur(picture, (1 + np.abs(smear) // 2.5).astype(int).tolist())
        yield stage.shoot(picture, passing, view, index)


class _Stage:
    """All that lies between the empty scene and the codec."""

    def __init__(
        self, rng: Generator, kinds: Collection[str], ground: np.ndarray, frames: int
    ) -> None:
        size = ground.shape[1], ground.shape[0]
        self._lights = [
            getattr(weather, kind)(rng, size, frames)
            for kind in ("sun", "cloud", "beam", "rain", "exposure")
            if kind in kinds
        ]
        self._cast = _cast(rng, kinds, ground, frames)
        self._shadows, self._sensor = _Shadows(rng, kinds, size), _Sensor(rng, kinds, size)

    def shoot(self, picture: np.ndarray, passing: np.ndarray, view: np.ndarray, index: int) -> Shot:
        matrices = [f.matrix(index) if f.followed else view @ f.matrix(index) for f in self._cast]
        for figure, matrix in zip(self._cast, matrices, strict=True):
            self._shadows.cast(figure.sprite(index), matrix, picture, passing)
        cover, identities, unmoved = _paint(self._cast, matrices, index, picture)
        for effect in self._lights:
            picture = effect(picture, index)
        return Shot(self._sensor.read(picture), cover, identities, unmoved, passing)


def _seen(plane: np.ndarray, view: np.ndarray) -> np.ndarray:
    if (view == np.eye(3)).all():
        return plane.copy()
    return cv2.warpAffine(plane, view[:2], plane.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def _ground(
    rng: Generator, kinds: Collection[str], size: Size, frames: int
) -> tuple[np.ndarray, np.ndarray, list[weather.Effect]]:
    """The empty scene, the mask of what moves in it, and the effects that move that."""
    ground, restless = textures.backdrop(rng, size), np.zeros(size[::-1], np.uint8)
    effects = []
    for kind in ("sway", "water", "smoke"):
        if kind not in kinds:
            continue
        region = textures.patch(rng, size, rng.uniform(0.15, 0.8), 1)
        if kind == "water":
            region[:] = 0
            region[max(0, int(rng.uniform(-0.6, 0.6) * size[1])) :] = 1
            level = 40 + 0.6 * textures.colour(rng, 0.6)
            ground += rng.uniform(0.8, 1) * region[..., None] * (level - ground)
        elif kind == "sway" and rng.random() < 0.7:
            leaves = textures.heap(
                rng, (size[0] // 2, size[1] // 2), 900, between(rng, 5, 25), True
            )
            leaves = (
                np.tile(leaves, (2, 2, 1)) * np.exp(0.3 * textures.rough(rng, size, 9))[..., None]
            )
            ground += region[..., None] * (leaves - ground)
        restless |= cv2.dilate((region > 0.02).view(np.uint8), np.ones((9, 9)))
        effects.append(getattr(weather, kind)(rng, size, frames, region))
    for _ in range(rng.integers(5)):  # things that look as if they might move, and never do
        parked = _figure(rng, "lingers", between(rng, 0.05, 0.4) * size[1], ground, 1, vivid=False)
        _paint([parked], [parked.matrix(0)], 0, ground)
    return ground, restless | ("rain" in kinds), effects


def _figure(
    rng: Generator, habit: str, extent: float, ground: np.ndarray, frames: int, *, vivid: bool
) -> Figure:
    size = ground.shape[1], ground.shape[0]
    pose = figures.looks(rng, extent, ground[::8, ::8].mean(axis=(0, 1)), vivid)
    places = figures.route(rng, habit, size, extent, frames)
    tilt = rng.choice([0, rng.normal(0, 10), rng.uniform(0, 360)], p=(0.5, 0.3, 0.2))
    return Figure(pose, places, float(tilt), rng.random() < 0.5, habit == "followed")


def _cast(rng: Generator, kinds: Collection[str], ground: np.ndarray, frames: int) -> list[Figure]:
    height = len(ground)
    usual = between(rng, 0.07, 0.6) * height
    roles = [
        (habit, between(rng, 0.06, 0.7) * height) for k, habit in _HABITS.items() if k in kinds
    ]
    counts = {"passers": rng.integers(1, 5), "crowd": rng.integers(10, 40)}
    for kind, count in counts.items():
        extent = usual if kind == "passers" else min(usual, 0.3 * height)
        roles += [
            ("passes", extent * between(rng, 0.5, 1.5)) for _ in range(count * (kind in kinds))
        ]
    for _ in range(rng.integers(1, 8) * ("tiny" in kinds)):
        roles.append((rng.choice(["passes", "passes", "stops"]), between(rng, 4, 16)))
    if "giant" in kinds:
        roles.append((rng.choice(["passes", "stops", "lingers"]), rng.uniform(0.8, 1.7) * height))
    roles.sort(key=lambda role: role[1])  # the larger are the nearer
    return [_figure(rng, *role, ground, frames, vivid="faint" not in kinds) for role in roles]


def _views(rng: Generator, kinds: Collection[str], size: Size, frames: int) -> list[np.ndarray]:
    """For each frame, the matrix from the scene's pixels to its own."""
    time, motion = np.arange(frames)[:, None], np.zeros((frames, 4))  # x, y, degrees, log zoom
    if "shake" in kinds:
        jolts = rng.normal(0, between(rng, 0.001, 0.02), (frames, 4)) * (*size, 15, 0.1)
        motion += cv2.blur(jolts, (1, int(rng.integers(1, 4))))
    if "pan" in kinds or "followed" in kinds:
        pace = between(rng, 0.001, 0.06 if "followed" in kinds else 0.015)
        zoom = rng.choice([0, 0.2]) * min(1, 0.01 / pace)
        speed = pace * rng.normal(0, (size[0], size[1] / 3, 2, zoom)) + (
            pace * size[0] / 2,
            0,
            0,
            0,
        )
        motion += rng.choice([-1, 1]) * speed * (time + 4 * np.sin(time / rng.uniform(5, 30)))
    views = []
    for x, y, angle, zoom in motion:
        matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), angle, np.exp(zoom))
        views.append(np.vstack([matrix + np.array([[0, 0, x], [0, 0, y]]), (0, 0, 1)]))
    return views


def _paint(
    cast: list[Figure], matrices: list[np.ndarray], index: int, picture: np.ndarray
) -> np.ndarray:
    """Draw the figures. Returns their cover, their identities, and which have yet to move."""
    cover, identities, unmoved = truth = np.zeros((3, *picture.shape[:2]), np.uint8)
    size = picture.shape[1], picture.shape[0]
    for number, (figure, matrix) in enumerate(zip(cast, matrices, strict=True), 1):
        if (found := figures.placed(figure.sprite(index), matrix, size)) is None:
            continue
        part, pixels = found
        picture[part] = picture[part] * (1 - pixels[..., 3:]) + pixels[..., :3]
        own = cv2.convertScaleAbs(pixels[..., 3], alpha=255)
        cover[part] = np.maximum(cover[part], own)
        identities[part][own > 127] = number
        unmoved[part][own > 0] = figure.places[index, 3] < 1 and not figure.followed
    return truth


class _Shadows:
    """What figures throw on the ground: a shadow, and the light of their lamps or a wake."""

    def __init__(self, rng: Generator, kinds: Collection[str], size: Size) -> None:
        self._size = size
        self._casts = []  # (shear, stretch, softness, gain, lift)
        if "shadows" in kinds:
            depth = rng.uniform(0.15, 0.75) * (1 + rng.uniform(0, 0.12) * np.array([-1, 0, 0.7]))
            stretch = rng.choice([-1, 1]) * between(rng, 0.15, 0.9)
            softness = between(rng, 0.005, 0.05 if depth[1] > 0.5 else 0.2)
            self._casts.append((rng.normal(0, 0.8), stretch, softness, -depth, 0.0))
        if "glare" in kinds:
            gain = between(rng, 0.2, 1.5) * rng.uniform(0.7, 1.3, 3)
            shape = rng.normal(0, 0.8), -between(rng, 0.4, 1.6), between(rng, 0.05, 0.25)
            self._casts.append((*shape, gain, between(rng, 10, 100)))

    def cast(
        self, sprite: np.ndarray, matrix: np.ndarray, picture: np.ndarray, passing: np.ndarray
    ) -> None:
        side = len(sprite)
        for shear, stretch, softness, gain, lift in self._casts:
            foot = 0.85 * side
            onto_ground = [[1, -shear, shear * foot], [0, stretch, (1 - stretch) * foot], [0, 0, 1]]
            blur = int(2 * softness * side) + 1
            found = figures.placed(sprite[..., 3], matrix @ onto_ground, self._size, blur)
            if found is not None:
                part, amount = found[0], cv2.blur(cv2.blur(found[1], (blur, blur)), (blur, blur))
                picture[part] += (picture[part] + lift) * amount[..., None] * gain.astype("f4")
                passing[part] |= amount > 0.03


class _Sensor:
    def __init__(self, rng: Generator, kinds: Collection[str], size: Size) -> None:
        self._rng, self._blur = rng, rng.uniform(0.4, 1.3) * ("blur" in kinds)
        contrast = between(rng, 0.25, 0.7) if "haze" in kinds else 1
        gain = between(rng, 0.2, 0.6) if "night" in kinds else 1
        colours = 0 if "grey" in kinds else rng.uniform(0.4, 1.1)
        mix = colours * np.eye(3) + (1 - colours) * np.array([[0.11, 0.59, 0.3]] * 3)
        self._mix = np.column_stack([gain * contrast * mix, [gain * (1 - contrast) * 150] * 3])
        shape = 2 * size[1], 2 * size[0]
        grain = rng.standard_normal((*shape, 1), np.float32) * np.ones(3, np.float32)
        if colours and rng.random() < 0.5:
            grain = rng.standard_normal((*shape, 3), np.float32)
        strength = between(rng, 0.5, 14 if "night" in kinds else 7)
        self._grain = grain * np.float32(strength * ("noise" in kinds))

    def read(self, picture: np.ndarray) -> np.ndarray:
        if self._blur:
            picture = cv2.GaussianBlur(picture, (5, 5), self._blur)
        height, width = picture.shape[:2]
        top, left = self._rng.integers((height, width))
        grain = self._grain[top : top + height, left : left + width]
        return cv2.add(cv2.transform(picture, self._mix), grain, dtype=cv2.CV_8U)


def _through_codec(
    shots: Iterable[Shot], size: Size, fps: float, quality: int, group: int
) -> Iterator[Shot]:
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height = size
    encoder.pix_fmt, encoder.framerate = "yuv420p", max(1, round(fps))  # type: ignore[assignment]
    encoder.options = {"crf": str(quality), "g": str(group), "preset": "superfast"}
    encoder.thread_count = decoder.thread_count = 1
    waiting: deque[Shot] = deque()

    def decoded(packets: Iterable[av.Packet | None]) -> Iterator[Shot]:
        for packet in packets:
            for picture in decoder.decode(packet):
                frame = cv2.cvtColor(picture.to_ndarray(), cv2.COLOR_YUV2BGR_I420)
                yield waiting.popleft()._replace(frame=frame)

    for shot in shots:
        waiting.append(shot)
        planes = cv2.cvtColor(shot.frame, cv2.COLOR_BGR2YUV_I420).view(np.uint8)
        yield from decoded(encoder.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
    yield from decoded([*encoder.encode(None), None])
