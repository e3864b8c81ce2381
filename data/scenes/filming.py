"""A scene put together: backdrop, weather, figures, light, camera, sensor and codec."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import av
import cv2
import numpy as np
from numpy.random import Generator

from data.scenes import figures, textures, traffic, weather
from data.scenes.figures import Figure
from data.scenes.shadows import Shadows
from data.scenes.textures import Size, between

# Each kind, with the share of random scenes that have it.
KINDS = {
    "passers": 0.75,  # a few figures cross the scene
    "crowd": 0.12,  # many do
    "tiny": 0.3,  # figures of a few pixels
    "giant": 0.16,  # one that fills much of the view
    "occluder": 0.06,  # some sweep to and fro close to the lens, out of focus
    "stopper": 0.45,  # one arrives, and rests
    "leaver": 0.35,  # one rests from the start, and leaves
    "lingerer": 0.15,  # one never goes far
    "apparition": 0.08,  # one is there from one frame to the next
    "followed": 0.14,  # the camera follows one, or it bobs in place
    "faint": 0.75,  # their colours may be near the ground's
    "shadows": 0.5,
    "overhead": 0.35,  # a shadow is its figure's own outline, set aside
    "glare": 0.2,  # figures light the ground around them, or leave a wake
    "exposure": 0.3,
    "sun": 0.25,
    "cloud": 0.12,
    "beam": 0.13,
    "sway": 0.22,
    "boughs": 0.18,  # they toss in front of the scene
    "shimmer": 0.03,  # of hot air
    "water": 0.2,
    "smoke": 0.08,
    "flicker": 0.05,
    "rain": 0.06,
    "shake": 0.12,
    "pan": 0.08,
    "parallax": 0.4,  # if the camera moves, what is near moves more
    "caption": 0.12,  # fixed text over the picture
    "swarm": 0.02,  # hundreds of small figures
    "night": 0.1,
    "bright": 0.2,  # highlights are clipped
    "haze": 0.2,
    "grey": 0.3,
    "noise": 0.85,
    "blur": 0.4,
    "smear": 0.35,  # what moves is blurred
    "raw": 0.2,  # the codec keeps even the noise
    "low sun": 0.2,  # shadows are long and blue, and show only where the sun reaches
    "overcast": 0.25,  # a broad, soft shade goes with each figure
    "curtain": 0.06,
    "traffic": 0.0,  # lanes of it run into the distance
    "swell": 0.0,
    "dissolve": 0.0,  # the scene slowly becomes another
    "camouflage": 0.0,  # in a plain scene, a box is as dark as all around it
    "plain": 0.0,  # flat boxes on a drawn backdrop, with no codec or with JPEG
}
PLAIN_KINDS = {
    "plain": 1.0,
    "passers": 0.4,
    "tiny": 0.2,
    "stopper": 0.3,
    "leaver": 0.35,
    "apparition": 0.4,
    "camouflage": 0.3,
    "exposure": 0.3,
    "swell": 0.08,
    "flicker": 0.2,
    "swarm": 0.1,
    "shake": 0.05,
    "pan": 0.25,
    "grey": 0.12,
    "noise": 0.9,
    "raw": 0.85,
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
    identities: np.ndarray  # of the figure that covers most of a pixel, from 1 to 255 in turn; or 0
    unmoved: np.ndarray  # 1 on figures that have not moved since the first frame
    passing: np.ndarray  # 1 on background that is changed only for now: shadows, waves, leaves


def random_kinds(rng: Generator, shares: Mapping[str, float] = KINDS) -> set[str]:
    kinds = {kind for kind, share in shares.items() if rng.random() < share}
    return kinds | {"exposure"} if "bright" in kinds and rng.random() < 0.6 else kinds


def film(
    seed: int, kinds: Collection[str], size: Size = (320, 240), fps: float = 10, frames: int = 60
) -> Iterator[Shot]:
    """A clip of an even width and height. Speeds are drawn per frame; `fps` is the codec's."""
    if unknown := set(kinds) - set(KINDS):
        raise ValueError(f"no such kinds: {sorted(unknown)}")
    rng = np.random.default_rng(seed)
    if "plain" in kinds:
        shots = _shots(rng, kinds, size, frames)
        return shots if "raw" in kinds else _through_jpeg(shots, rng.uniform(10, 60))
    quality = int(rng.integers(16, 35)) // (4 if "raw" in kinds else 1), int(between(rng, 10, 100))
    return _through_codec(_shots(rng, kinds, size, frames), size, fps, *quality)


def film_over(seed: int, kinds: Collection[str], footage: Sequence[np.ndarray]) -> Iterator[Shot]:
    """Add figures and light to real BGR frames. The truth is that of the additions alone."""
    stage = _Stage(np.random.default_rng(seed), kinds, footage[0], len(footage))
    for index, frame in enumerate(footage):
        yield stage.shoot(frame.astype(np.float32), np.zeros_like(frame[..., 0]), np.eye(3), index)


def _shots(rng: Generator, kinds: Collection[str], size: Size, frames: int) -> Iterator[Shot]:
    ground, restless, winds = _ground(rng, kinds, size, frames)
    cars = traffic.on(ground, rng, frames, vivid="faint" not in kinds) if "traffic" in kinds else []
    views, stage = _views(rng, kinds, size, frames), _Stage(rng, kinds, ground, frames, cars)
    near = np.zeros_like(restless)  # what passes the camera faster than the rest
    near[int(rng.uniform(0.3, 0.8) * size[1]) :] = "parallax" in kinds and views[-1][0, 2] != 0
    nearness = rng.uniform(0.2, 1.5)
    for index, view in enumerate(views):
        picture = ground
        for effect in winds:
            picture = effect(picture, index)
        closer = _seen(picture, view + nearness * (view - np.eye(3)) * (0, 0, 1))
        picture, passing = _seen(picture, view), _seen(restless | near, view)
        cv2.copyTo(closer, near, picture)
        smear = view[:2, 2] - views[max(index - 1, 0)][:2, 2]
        if (np.abs(smear) > 5).any():
            picture = cv2.blur(picture, (1 + np.abs(smear) // 2.5).astype(int).tolist())
        yield stage.shoot(picture, passing, view, index)


class _Stage:
    """All that lies between the empty scene and the codec."""

    def __init__(
        self,
        rng: Generator,
        kinds: Collection[str],
        ground: np.ndarray,
        frames: int,
        cars: Sequence[Figure] = (),
    ) -> None:
        size = ground.shape[1], ground.shape[0]
        self._lights = [
            getattr(weather, kind)(rng, size, frames)
            for kind in ("sun", "cloud", "beam", "rain", "exposure")
            if kind in kinds
        ]
        self._cast = [*cars, *_cast(rng, kinds, ground, frames)]
        # Large things out of view cast shadows too. A small dark patch on its own is an object.
        self._unseen = [
            _figure(rng, "passes", between(rng, 1, 1.6) * size[1], ground, frames, vivid=False)
            for _ in range(rng.random() < 0.25 and "shadows" in kinds)
        ]
        self._shutter = rng.uniform(0.2, 0.8) * ("smear" in kinds)
        self._caption = textures.caption(rng, size) if "caption" in kinds else None
        self._shadows, self._sensor = Shadows(rng, kinds, size), _Sensor(rng, kinds, size)

    def shoot(self, picture: np.ndarray, passing: np.ndarray, view: np.ndarray, index: int) -> Shot:
        matrices = [f.matrix(index) if f.followed else view @ f.matrix(index) for f in self._cast]
        unseen = [view @ figure.matrix(index) for figure in self._unseen]
        sprites = [figure.sprite(index) for figure in self._cast + self._unseen]
        self._shadows.cast(sprites, matrices + unseen, picture, passing)
        cover, identities, unmoved = _paint(self._cast, matrices, index, picture, self._shutter)
        for effect in self._lights:
            picture = effect(picture, index)
        if self._caption is not None:
            picture = picture + self._caption
        return Shot(self._sensor.read(picture), cover, identities, unmoved, passing)


def _seen(plane: np.ndarray, view: np.ndarray) -> np.ndarray:
    if (view == np.eye(3)).all():
        return plane.copy()
    return cv2.warpAffine(plane, view[:2], plane.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def _ground(
    rng: Generator, kinds: Collection[str], size: Size, frames: int
) -> tuple[np.ndarray, np.ndarray, list[weather.Effect]]:
    """The empty scene, the mask of what moves in it, and the effects that move that."""
    backdrop = textures.plain_backdrop if "plain" in kinds else textures.backdrop
    ground, restless = backdrop(rng, size), np.zeros(size[::-1], np.uint8)
    effects = []
    for kind in ("sway", "water", "swell", "smoke", "flicker", "boughs", "shimmer", "curtain"):
        if kind not in kinds:
            continue
        region = textures.patch(rng, size, between(rng, 0.08, 0.8), 1)
        if kind in ("swell", "shimmer"):
            region[:] = 1
        elif kind == "flicker" and rng.random() < 0.6:  # a bush or a screen
            left, top = (rng.uniform(0, 0.6, 2) * size).astype(int)
            wide, high = (rng.uniform(0.1, 0.6, 2) * size).astype(int)
            region[:] = 0
            region[top : top + high, left : left + wide] = 1
        elif kind == "curtain":
            left, right = (rng.uniform((0, 0.5), (0.4, 1)) * size[0]).astype(int)
            region[:] = 0
            region[: int(rng.uniform(0.6, 1.2) * size[1]), left:right] = 1
        elif kind == "water":
            region[:] = 0
            region[max(0, int(rng.uniform(-0.6, 0.6) * size[1])) :] = 1
            level = 40 + 0.6 * textures.colour(rng, 0.6)
            ground += rng.uniform(0.8, 1) * region[..., None] * (level - ground)
        elif kind == "sway" and rng.random() < 0.8:
            ground += region[..., None] * (textures.foliage(rng, size) - ground)
        restless |= cv2.dilate(
            (region > 0.02).view(np.uint8),
            np.ones((45, 45) if kind in ("sway", "boughs", "curtain") else (9, 9)),
        )
        effects.append(getattr(weather, kind)(rng, size, frames, region))
    if "dissolve" in kinds:
        effects.append(weather.dissolve(rng, frames, backdrop(rng, size)))
    # Things that might move, and never do. They would bend with what sways.
    for _ in range(rng.integers(5) * {"plain", "sway"}.isdisjoint(kinds)):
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


def _box(rng: Generator, habit: str, extent: float, ground: np.ndarray, frames: int) -> Figure:
    """A flat square that keeps its size, and its edges on whole pixels."""
    side = 2 * max(2, round(extent * 0.4))
    places = figures.route(rng, habit, (ground.shape[1], len(ground)), side, frames)
    places[:, :2], places[:, 2] = places[:, :2].round(), 1
    pose = figures.flat_box(rng, side, ground.mean(axis=(0, 1)))
    return Figure(pose, places, 0, False, False)


def _camouflaged(rng: Generator, ground: np.ndarray, frames: int) -> Figure:
    """A box that hides a light gap in something as dark as itself, and so takes an outline away."""
    habit, paint = rng.choice(["stops", "appears"]), rng.uniform(20, 70)
    box = _box(rng, habit, between(rng, 16, 50), ground, frames)
    side, spot = len(box.pose(0)), box.places[-1, :2]
    for reach, level in (
        (rng.uniform(1, 2), paint),
        (rng.uniform(0.45, 0.7), paint + rng.uniform(60, 160)),
    ):
        middle, half = spot + rng.normal(0, side / 5, 2), reach * side * rng.uniform(0.8, 1, 2)
        corners = np.array([middle - half, middle + half], int).tolist()
        cv2.rectangle(ground, corners[0], corners[1], (level,) * 3, -1)
    box.pose(0)[..., :3] = paint + rng.normal(0, 5)
    return box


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
    if "swarm" in kinds:
        habit, extent = rng.choice(["passes", "appears"]), between(rng, 4, 14)
        many = min(500, int(rng.uniform(0.1, 0.6) * ground[..., 0].size / extent**2))
        roles += [(habit, extent * rng.uniform(0.8, 1.2)) for _ in range(many)]
    if "giant" in kinds:
        roles.append((rng.choice(["passes", "stops", "lingers"]), rng.uniform(0.8, 1.7) * height))
    roles.sort(key=lambda role: role[1])  # the larger are the nearer
    if "plain" in kinds:
        boxes = [_box(rng, *role, ground, frames) for role in roles]
        if "swarm" in kinds:  # all of one colour
            for box in boxes:
                box.pose(0)[:] = boxes[0].pose(0)[0, 0]
        return boxes + [_camouflaged(rng, ground, frames) for _ in range("camouflage" in kinds)]
    cast = [_figure(rng, *role, ground, frames, vivid="faint" not in kinds) for role in roles]
    for _ in range(rng.integers(1, 4) * ("occluder" in kinds)):
        near = _figure(rng, "sweeps", rng.uniform(0.6, 1.5) * height, ground, frames, vivid=False)
        cast.append(replace(near, pose=figures.defocused(near.pose, rng.uniform(0.5, 5))))
    return cast


def _views(rng: Generator, kinds: Collection[str], size: Size, frames: int) -> list[np.ndarray]:
    """For each frame, the matrix from the scene's pixels to its own."""
    time, motion = np.arange(frames)[:, None], np.zeros((frames, 4))  # x, y, degrees, log zoom
    if "shake" in kinds:
        jolts = rng.normal(0, between(rng, 0.001, 0.02), (frames, 4)) * (*size, 15, 0.1)
        motion += cv2.blur(jolts, (1, int(rng.integers(1, 4))))
    if "pan" in kinds or ("followed" in kinds and rng.random() < 0.8):
        pace = between(rng, 0.001, 0.12 if "followed" in kinds else 0.015)
        zoom = 0.2 * ("plain" in kinds or rng.random() < 0.5) * min(1, 0.01 / pace)
        speed = pace * rng.normal((size[0] / 2, 0, 0, 0), (size[0], size[1] / 3, 2, zoom))
        time = np.maximum(time - rng.choice([0, rng.uniform(0, frames / 2)]), 0)
        if "plain" in kinds:
            speed *= rng.choice([(1, 0, 0, 0), (1, 1, 0, 0), (0, 0, 0, 8)])
        motion += rng.choice([-1, 1]) * speed * (time + 4 * np.sin(time / rng.uniform(5, 30)))
    views = []
    for x, y, angle, zoom in motion:
        matrix = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), angle, np.exp(zoom))
        views.append(np.vstack([matrix + np.array([[0, 0, x], [0, 0, y]]), (0, 0, 1)]))
    return views


def _paint(
    cast: list[Figure],
    matrices: list[np.ndarray],
    index: int,
    picture: np.ndarray,
    shutter: float = 0,
) -> np.ndarray:
    """Draw the figures. Returns their cover, their identities, and which have yet to move."""
    cover, identities, unmoved = truth = np.zeros((3, *picture.shape[:2]), np.uint8)
    size = picture.shape[1], picture.shape[0]
    for number, (figure, matrix) in enumerate(zip(cast, matrices, strict=True)):
        path = np.abs(figure.places[index, :2] - figure.places[max(index - 1, 0), :2]) * shutter
        smear = np.minimum(path, len(figure.pose(0)) / 5).astype(int) | 1
        if (found := figures.placed(figure.sprite(index), matrix, size, smear.max())) is None:
            continue
        part, pixels = found
        if smear.max() > 1:
            pixels = cv2.blur(pixels, smear.tolist())
        picture[part] = picture[part] * (1 - pixels[..., 3:]) + pixels[..., :3]
        own = cv2.convertScaleAbs(pixels[..., 3], alpha=255)
        cover[part] = np.maximum(cover[part], own)
        identities[part][own > 127] = number % 255 + 1
        unmoved[part][own > 0] = figure.places[index, 3] < 1 and not figure.followed
    return truth


class _Sensor:
    def __init__(self, rng: Generator, kinds: Collection[str], size: Size) -> None:
        self._rng, self._blur = rng, rng.uniform(0.4, 1.3) * ("blur" in kinds)
        contrast = between(rng, 0.12, 0.7) if "haze" in kinds else 1
        gain = between(rng, 0.2, 0.6) if "night" in kinds else 1
        gain *= between(rng, 1.3, 2.2) if "bright" in kinds else 1
        colours = 0 if "grey" in kinds else 1 if "plain" in kinds else rng.uniform(0.4, 1.1)
        mix = colours * np.eye(3) + (1 - colours) * np.array([[0.11, 0.59, 0.3]] * 3)
        if colours and "night" in kinds:
            mix *= rng.uniform((0.7, 0.8, 0.5), (1.6, 1.1, 1.2))[:, None]
        self._mix = np.column_stack([gain * contrast * mix, [gain * (1 - contrast) * 150] * 3])
        shape = 2 * size[1], 2 * size[0]
        grain = rng.standard_normal((*shape, 1), np.float32) * np.ones(3, np.float32)
        if colours and rng.random() < 0.5:
            grain = rng.standard_normal((*shape, 3), np.float32)
        strength = between(rng, 0.5, 15 if {"night", "raw"} & set(kinds) else 7)
        strength = rng.uniform(8, 15) if "plain" in kinds and rng.random() < 0.2 else strength
        self._grain = grain * np.float32(strength * contrast * ("noise" in kinds))

    def read(self, picture: np.ndarray) -> np.ndarray:
        if self._blur:
            picture = cv2.GaussianBlur(picture, (5, 5), self._blur)
        height, width = picture.shape[:2]
        top, left = self._rng.integers((height, width))
        grain = self._grain[top : top + height, left : left + width]
        return cv2.add(cv2.transform(picture, self._mix), grain, dtype=cv2.CV_8U)


def _through_jpeg(shots: Iterable[Shot], least: float) -> Iterator[Shot]:
    """As from a camera that lowers its quality."""
    for index, shot in enumerate(shots):
        options = [cv2.IMWRITE_JPEG_QUALITY, int(max(least, 90 - 8 * index))]
        coded = cv2.imencode(".jpg", shot.frame, options)[1]
        yield shot._replace(frame=np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR)))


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
