"""How far a pass over a clip has come, and where a later one begins."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Checkpoint:
    """The state between two frames, but for the model. It is stored as JSON."""

    width: int  # of the first frame
    height: int
    fps: float
    drawn_for: list[int]  # the height and width that regions are for: the recording's first
    shape: list[int]  # those of the last frame
    first_frame: int = 0
    last_frame: int = 0
    last_seconds: float = 0.0
    frames: int = 0
    gaps: int = 0
    summary: dict[str, Any] = field(default_factory=dict)  # the recorder's counts,
    recorder: dict[str, Any] = field(default_factory=dict)  # and its state


class Start(NamedTuple):
    """What a pass takes over from earlier ones. With nothing, it begins afresh."""

    model: Path | None = None
    resume: Checkpoint | None = None  # of this clip
    after: Checkpoint | None = None  # of the file before it in one recording


class StaleCheckpointError(Exception):
    """A pass cannot go on from its checkpoint, and must begin again.

    A file that was cut short between a frame and the B-frames before it gains frames there, and a
    kill may have cost a video its last pictures.
    """
