"""Generate a small street scene with exact ground truth, in CDnet's layout.

    python data/make_clip.py OUT_DIR

It writes input.mp4, groundtruth/gt000001.png onwards (255 foreground, 50 shadow, 0 background)
and temporalROI.txt. Cars and walkers pass, trees sway, a cloud dims the light, and the sensor
adds noise. The same arguments give the same frames.
"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

FPS = 25
WIDTH, HEIGHT = 640, 360  # the scene's own units; other sizes are scaled from them
NOISE = 2.0  # standard deviation, in levels
SHADOW = 0.72  # of the light that is left in a shadow
FOREGROUND_LABEL, SHADOW_LABEL = 255, 50
_FRACTION_BITS = 4  # of OpenCV's coordinates, so that slow things move smoothly

Colour = tuple[int, int, int]  # red, green, blue
Point = tuple[float, float]

# Left edge, width, height and colour.
HOUSES = (
    (-8, 98, 118, (214, 160, 126)),
    (90, 84, 146, (236, 214, 172)),
    (174, 104, 104, (168, 190, 184)),
    (368, 92, 132, (222, 176, 164)),
    (460, 88, 108, (240, 226, 200)),
    (548, 100, 150, (158, 172, 200)),
)
TREES = ((86, 1.0), (322, 1.25), (552, 0.95))  # position and size
# Position at time 0, speed in units a second, the line that it stands on, and colour.
CARS = (
    (730, -118, 276, (244, 190, 44)),
    (-90, 128, 328, (208, 52, 48)),
    (-620, 150, 328, (36, 110, 200)),
)
WALKERS = ((-14, 44, 226, (30, 90, 170)), (670, -38, 232, (196, 44, 104)))
LAP = 1000  # units after which a mover comes round again


class Canvas:
    """Draws in scene units. Given labels, it marks there exactly the pixels that it paints."""

    def __init__(self, image: np.ndarray, labels: np.ndarray | None = None) -> None:
        self.image, self.labels = image, labels
        self._scale = np.array([image.shape[1] / WIDTH, image.shape[0] / HEIGHT])
        self.label = FOREGROUND_LABEL

    def polygon(self, points: list[Point], colour: Colour | None) -> None:
        """With no colour, only the labels are marked."""
        corners = [np.rint(points * self._scale * 2**_FRACTION_BITS).astype(np.int32)]
        line = cv2.LINE_AA if self.labels is None else cv2.LINE_8
        if colour is not None:
            cv2.fillPoly(self.image, corners, colour[::-1], line, _FRACTION_BITS)
        if self.labels is not None:
            cv2.fillPoly(self.labels, corners, (self.label,), line, _FRACTION_BITS)

    def box(self, left: float, top: float, width: float, height: float, colour: Colour) -> None:
        right, bottom = left + width, top + height
        self.polygon([(left, top), (right, top), (right, bottom), (left, bottom)], colour)

    def oval(self, x: float, y: float, rx: float, ry: float, colour: Colour | None) -> None:
        turns = [math.tau * step / 32 for step in range(32)]
        self.polygon([(x + rx * math.cos(a), y + ry * math.sin(a)) for a in turns], colour)

    def limb(self, start: Point, end: Point, width: float, colour: Colour) -> None:
        (x0, y0), (x1, y1), half = start, end, width / 2
        self.polygon([(x0 - half, y0), (x0 + half, y0), (x1 + half, y1), (x1 - half, y1)], colour)


def shade(colour: Colour, factor: float) -> Colour:
    red, green, blue = (min(255, round(level * factor)) for level in colour)
    return red, green, blue


def paint_street(width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    sky = np.linspace((232, 178, 118), (236, 246, 280), height).clip(0, 255)
    canvas = Canvas(np.repeat(sky[:, None], width, axis=1).astype(np.uint8))
    for x, y, size in ((250, 34, 1.0), (470, 26, 0.7), (40, 30, 0.6)):
        for dx, dy, radius in ((-24, 4, 12), (0, 0, 17), (26, 5, 11)):
            canvas.oval(
                x + dx * size, y + dy * size, 1.7 * radius * size, radius * size, (244, 246, 250)
            )
    canvas.oval(250, 215, 260, 92, (150, 186, 160))
    canvas.oval(420, 225, 220, 72, (122, 168, 118))
    for left, wide, tall, colour in HOUSES:
        top = 204 - tall
        canvas.box(left, top, wide, tall, colour)
        canvas.polygon(
            [
                (left - 3, top),
                (left + wide + 3, top),
                (left + wide - 12, top - 17),
                (left + 12, top - 17),
            ],
            (138, 88, 78),
        )
        for y in range(top + 12, 156, 32):
            for x in np.linspace(left + 12, left + wide - 26, 3):
                canvas.box(x - 2, y - 2, 18, 23, (246, 242, 232))
                canvas.box(x, y, 14, 19, shade((104, 138, 168), rng.uniform(0.75, 1.2)))
        canvas.box(left + wide / 2 - 9, 174, 18, 30, shade(colour, 0.55))
    canvas.box(0, 204, WIDTH, 34, (204, 198, 186))
    for x in range(0, WIDTH + 40, 32):
        canvas.limb((x, 204), (x - 8, 238), 0.4, (184, 178, 168))
    canvas.box(0, 238, WIDTH, 5, (166, 162, 154))
    canvas.box(0, 243, WIDTH, 99, (116, 120, 128))
    for x in range(10, WIDTH, 72):
        canvas.box(x, 288, 38, 3, (232, 230, 218))
    canvas.box(0, 342, WIDTH, 4, (190, 186, 176))
    canvas.box(0, 346, WIDTH, 14, (112, 160, 92))
    grain: np.ndarray = cv2.GaussianBlur(rng.normal(0, 9, (height, width)), (0, 0), 1.0)
    grain[: height // 2] *= np.linspace(0.1, 1, height // 2)[:, None]
    return (canvas.image + grain[..., None]).clip(0, 255).astype(np.uint8)


def paint_tree(canvas: Canvas, x: float, size: float, seconds: float) -> None:
    canvas.limb((x, 212), (x, 212 - 48 * size), 6 * size, (106, 78, 58))
    clumps = ((-18, 52, 0.85), (18, 54, 0.8), (0, 58, 0.92), (-10, 72, 1.05), (10, 74, 1.15))
    for index, (dx, rise, light) in enumerate(clumps):
        sway = 0.7 * math.sin(2.6 * seconds + index + x)
        colour = shade((84, 142, 78), light)
        canvas.oval(x + dx * size + sway, 212 - rise * size, 18 * size, 16 * size, colour)


def paint_car(canvas: Canvas, x: float, ground: float, heading: float, colour: Colour) -> None:
    def panel(outline: list[Point], paint: Colour) -> None:
        canvas.polygon([(x + heading * along, ground - up) for along, up in outline], paint)

    panel(
        [(-56, 9), (-57, 25), (-44, 29), (-31, 45), (12, 45), (29, 30), (53, 25), (57, 9)], colour
    )
    panel([(-56, 9), (-56, 14), (56, 14), (57, 9)], shade(colour, 0.7))
    panel([(-37, 30), (-28, 41), (-11, 41), (-11, 30)], (40, 62, 84))
    panel([(-7, 30), (-7, 41), (10, 41), (22, 30)], (40, 62, 84))
    panel([(48, 19), (48, 24), (53, 24), (54, 19)], (255, 248, 214))
    for axle in (-33, 34):
        canvas.oval(x + heading * axle, ground - 10, 11, 11, (26, 26, 30))
        canvas.oval(x + heading * axle, ground - 10, 5, 5, (206, 208, 214))


def paint_walker(canvas: Canvas, x: float, ground: float, heading: float, colour: Colour) -> None:
    stride = 8 * math.sin(x / 6)
    for side in (-1, 1):
        canvas.limb((x, ground - 23), (x + side * stride, ground), 5.5, (44, 46, 62))
        canvas.limb((x, ground - 41), (x - side * stride * 0.9, ground - 23), 4, shade(colour, 0.8))
    canvas.oval(x, ground - 32, 7, 13, colour)
    canvas.oval(x, ground - 50, 6, 6.5, (58, 40, 32))
    canvas.oval(x + heading * 1.5, ground - 48.5, 4.5, 5, (178, 120, 88))


def scene(frames: int, width: int, height: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each frame as a BGR image, with its labels."""
    rng = np.random.default_rng(0)
    street = paint_street(width, height, rng)
    noise = np.rint(rng.normal(0, NOISE, (2 * height, 2 * width))).astype(np.int8)
    movers = [(paint_walker, 13, walker) for walker in WALKERS] + [
        (paint_car, 64, car) for car in CARS
    ]
    for index in range(frames):
        seconds = index / FPS
        image, labels = street.copy(), np.zeros((height, width), np.uint8)
        for x, size in TREES:
            paint_tree(Canvas(image), x, size, seconds)
        placed = []
        for paint, reach, (origin, speed, ground, colour) in movers:
            position = origin + speed * seconds
            if (position - WIDTH / 2) * speed > 0:
                position = (position - WIDTH / 2 + LAP / 2) % LAP + WIDTH / 2 - LAP / 2
            placed.append((paint, reach, position, ground, math.copysign(1, speed), colour))
        canvas = Canvas(image, labels)
        canvas.label = SHADOW_LABEL
        for _, reach, position, ground, _, _ in placed:
            canvas.oval(position - reach / 8, ground, reach, 2 + reach / 16, None)
        cv2.copyTo(cv2.convertScaleAbs(image, alpha=SHADOW), labels, image)
        canvas.label = FOREGROUND_LABEL
        for paint, _, position, ground, heading, colour in placed:
            paint(canvas, position, ground, heading, colour)
        light = 1 - 0.12 * math.sin(math.pi * seconds / 8) ** 4
        top, left = rng.integers(height), rng.integers(width)
        grain = cv2.merge([noise[top : top + height, left : left + width]] * 3)
        yield cv2.addWeighted(image, light, grain, 1, 0, dtype=cv2.CV_8U), labels


def write_clip(folder: Path, frames: int, width: int, height: int) -> None:
    (folder / "groundtruth").mkdir(parents=True, exist_ok=True)
    for stale in (folder / "groundtruth").glob("gt??????.png"):
        stale.unlink()
    with av.open(f"file:{folder / 'input.mp4'}", "w") as container:
        stream = container.add_stream("libx264", FPS, {"crf": "21", "preset": "veryfast"})
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.width, encoder.height = width, height
        encoder.gop_size, encoder.thread_count = 2 * FPS, 1
        for number, (image, labels) in enumerate(scene(frames, width, height), 1):
            planes = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420).view(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
            png = cv2.imencode(".png", labels)[1].tobytes()
            (folder / "groundtruth" / f"gt{number:06d}.png").write_bytes(png)
        container.mux(stream.encode())
    (folder / "temporalROI.txt").write_text(f"1 {frames}\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("out", type=Path, metavar="OUT_DIR")
    parser.add_argument("--frames", type=int, default=150)
    parser.add_argument(
        "--size", type=int, nargs=2, default=(WIDTH, HEIGHT), metavar=("WIDTH", "HEIGHT")
    )
    arguments = parser.parse_args()
    if arguments.frames < 1 or any(side < 2 or side % 2 for side in arguments.size):
        parser.error("give at least one frame, and an even width and height")
    write_clip(arguments.out, arguments.frames, *arguments.size)


if __name__ == "__main__":
    main()
