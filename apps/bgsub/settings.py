"""What a user may set. Importing this module loads nothing heavy."""

import math
from dataclasses import dataclass
from numbers import Integral

TILE = 16  # pixels of the model along each side of a tile
MAX_INITIAL_FRAMES = 60
MAX_MEDIAN = 31
MAX_TIME_RANK = 32
FEATURES = ("pixels", "learned")
DETAILS = ("normal", "fine")
SCOUT_FRAMES = 60  # at most so many are scouted, evenly spaced, the first frame among them,
SCOUT_SECONDS = 30.0  # and none later than this after the start


@dataclass(frozen=True)
class Settings:
    """The knobs of a `Subtractor`. The defaults are meant for every clip.

    Attributes:
        hold: Seconds for which an object that has stopped stays foreground; `math.inf` for ever.
        sensitivity: Above 1 finds fainter objects, below 1 gives fewer false alarms.
        initial_frames: Frames in the tensor that gives the initial factors.
        ranks: Tucker ranks along a tile's rows, its columns, and time. A rank of 0 along time
            switches the subspace off, which leaves the running mean.
        forgetting: The share of the past that each update of the subspace keeps.
        median: Side of the median filter, in pixels of the model; 1 for none.
        min_area: Blobs of fewer source pixels are dropped.
        features: "pixels", or "learned" to add those of a pretrained network.
        weights: A folder with that network's safetensors, in place of the Hugging Face hub.
        detail: "normal", or "fine" for a model with twice as many pixels along each side.
    """

    hold: float = 60.0
    sensitivity: float = 1.0
    initial_frames: int = 15
    ranks: tuple[int, int, int] = (10, 10, 6)
    forgetting: float = 0.98
    median: int = 3
    min_area: int = 0
    features: str = "pixels"
    weights: str | None = None
    detail: str = "normal"

    def __post_init__(self) -> None:
        if not self.hold >= 0:
            raise ValueError(f"hold must be 0 seconds or more, or inf for ever; got {self.hold}")
        if not 0 < self.sensitivity < math.inf:
            raise ValueError(f"sensitivity must be above 0 and finite; got {self.sensitivity}")
        if not 0 < self.forgetting <= 1:
            raise ValueError(f"forgetting must be above 0 and at most 1; got {self.forgetting}")
        _check_count("initial frames", self.initial_frames, 1, MAX_INITIAL_FRAMES)
        _check_count("the median size", self.median, 1, MAX_MEDIAN)
        if self.median % 2 == 0:
            raise ValueError(f"the median size must be odd; got {self.median}")
        if not isinstance(self.min_area, Integral) or self.min_area < 0:
            raise ValueError(f"min area must be a whole number, 0 or more; got {self.min_area}")
        object.__setattr__(self, "ranks", tuple(self.ranks))
        if len(self.ranks) != 3:
            raise ValueError(f"ranks are three numbers (rows, columns, time); got {self.ranks}")
        _check_count("the rank along a tile's rows", self.ranks[0], 1, TILE)
        _check_count("the rank along a tile's columns", self.ranks[1], 1, TILE)
        most = min(MAX_TIME_RANK, self.ranks[0] * self.ranks[1])
        _check_count("the rank along time", self.ranks[2], 0, most)
        if self.features not in FEATURES:
            raise ValueError(f"features must be {' or '.join(FEATURES)}; got {self.features!r}")
        if self.detail not in DETAILS:
            raise ValueError(f"detail must be {' or '.join(DETAILS)}; got {self.detail!r}")
        if self.weights is not None and self.features != "learned":
            raise ValueError("weights are for learned features; set features to learned too")


def _check_count(name: str, value: int, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}; got {value}")
