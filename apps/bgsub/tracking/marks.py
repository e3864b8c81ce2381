"""What the user draws on the picture by coordinates: regions, zones and lines.

Loads nothing heavy.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from _appkit.errors import InputError

FARTHEST = 1_000_000  # pixels from the frame's corner

Point = tuple[float, float]
Shape = tuple[Point, ...]
Given = str | Sequence[float] | Sequence[Sequence[float]]
Many = str | Iterable[Given] | Mapping[str, Given] | None


@dataclass(frozen=True)
class Marks:
    """In source pixels. Zones and lines come with their names."""

    regions: tuple[Shape, ...] = ()
    ignored: tuple[Shape, ...] = ()
    zones: tuple[tuple[str, Shape], ...] = ()
    lines: tuple[tuple[str, Shape], ...] = ()

    @classmethod
    def parse(
        cls, region: Many = None, ignore: Many = None, zone: Many = None, line: Many = None
    ) -> Marks:
        """Read the options of these names: texts as they are typed, or lists of numbers."""
        return cls(
            regions=tuple(_polygon("region", given) for given in _each(region)),
            ignored=tuple(_polygon("ignore", given) for given in _each(ignore)),
            zones=tuple((name, _polygon("zone", given)) for name, given in _named("zone", zone)),
            lines=tuple((name, _segment(given)) for name, given in _named("line", line)),
        )

    def rescaled(self, drawn_for: Sequence[int], shape: Sequence[int]) -> Marks:
        """For frames of another (height, width)."""
        down, across = shape[0] / drawn_for[0], shape[1] / drawn_for[1]

        def scale(points: Shape) -> Shape:
            return tuple((x * across, y * down) for x, y in points)

        return Marks(
            regions=tuple(map(scale, self.regions)),
            ignored=tuple(map(scale, self.ignored)),
            zones=tuple((name, scale(points)) for name, points in self.zones),
            lines=tuple((name, scale(points)) for name, points in self.lines),
        )


def _each(many: Many) -> list[Given]:
    if isinstance(many, str):
        return [many]
    items = [] if many is None else list(many.values() if isinstance(many, Mapping) else many)
    is_one_shape = items and not hasattr(items[0], "__len__")  # bare numbers
    return [items] if is_one_shape else items  # type: ignore[list-item]


def _named(option: str, many: Many) -> list[tuple[str, Given]]:
    """Those without a name are called by their place among the others, from 1."""
    if isinstance(many, Mapping):
        return [(str(name), given) for name, given in many.items()]
    named: dict[str, Given] = {}
    for place, given in enumerate(_each(many), 1):
        name, _, given = given.rpartition("=") if isinstance(given, str) else ("", "", given)
        name = name.strip() or str(place)
        if name in named:
            raise InputError(f"two of --{option} are called {name!r}; give each its own name")
        named[name] = given
    return list(named.items())


def _points(option: str, given: Given) -> Shape:
    """Or an error that says what is wrong with them."""
    words = re.findall(r"[^\s,;()\[\]]+", given) if isinstance(given, str) else given
    numbers = []
    for word in words:
        for part in word if isinstance(word, Iterable) and not isinstance(word, str) else [word]:
            try:
                numbers.append(float(part))
            except (TypeError, ValueError):
                raise _refusal(option, given, f"has {part!r} in place of a number") from None
    if len(numbers) < 4 or len(numbers) % 2 or (option == "line" and len(numbers) > 4):
        raise _refusal(option, given, f"has {len(numbers)} numbers")
    if not all(abs(n) <= FARTHEST for n in numbers):
        raise _refusal(option, given, f"has a point that is not within {FARTHEST:,} pixels")
    if all(0 <= n <= 1 for n in numbers) and any(n % 1 for n in numbers):
        raise _refusal(option, given, "looks like shares of the frame")
    return tuple(zip(numbers[::2], numbers[1::2], strict=True))


def _polygon(option: str, given: Given) -> Shape:
    points = _points(option, given)
    if len(points) == 2:
        (left, top), (right, bottom) = points
        points = ((left, top), (right, top), (right, bottom), (left, bottom))
    other = next((point for point in points if point != points[0]), points[0])
    if not any(_turn(points[0], other, point) for point in points):
        raise _refusal(option, given, "encloses nothing")
    if len(points) == 4:  # which turn two each way only if they were given in rows
        turns = [_turn(points[i - 2], points[i - 1], points[i]) for i in range(4)]
        if sum(turn > 0 for turn in turns) == sum(turn < 0 for turn in turns) == 2:
            raise _refusal(option, given, "has sides that cross")
    return points


def _segment(given: Given) -> Shape:
    points = _points("line", given)
    if points[0] == points[1]:
        raise _refusal("line", given, "starts and ends at one point")
    return points


def _turn(first: Point, second: Point, third: Point) -> float:
    """Above or below 0 as the way through these points bends to one side or the other."""
    (x0, y0), (x1, y1), (x2, y2) = first, second, third
    return (x1 - x0) * (y2 - y0) - (y1 - y0) * (x2 - x0)


def _refusal(option: str, given: Given, fault: str) -> InputError:
    name = "[NAME=]" if option in ("line", "zone") else ""
    points = "its two ends" if option == "line" else "two opposite corners, or all corners in turn,"
    return InputError(f"--{option} {given} {fault}; give {points} in pixels, as {name}X1,Y1,X2,Y2")
