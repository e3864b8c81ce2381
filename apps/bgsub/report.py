"""What a run has done. Loads nothing heavy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Report:
    """The counts are of the whole output folder, with what earlier runs did of the clip."""

    input: str  # without any password
    output: str
    width: int  # of the first frame
    height: int
    fps: float
    first_frame: int
    frames: int
    gaps: int  # places where frames were lost, to skipped damage or a lost connection
    elapsed_seconds: float
    interrupted: bool
    skipped: bool  # the outputs were up to date
    device_report: dict[str, Any]
    events: int = 0
    tracks: int = 0
    left_out: dict[str, int] = field(default_factory=dict)  # tracks that made no event, by reason
    crossings: dict[str, int] = field(default_factory=dict)  # by line

    @property
    def status(self) -> str:
        return "interrupted" if self.interrupted else "skipped" if self.skipped else "done"

    def as_dict(self) -> dict[str, Any]:
        """The fields as `--json` prints them."""
        fields = asdict(self)
        device = fields.pop("device_report")
        return fields | device | {"status": self.status}

    def __str__(self) -> str:
        gaps = f", with {count(self.gaps, 'gap')}," if self.gaps else ""
        took = "up to date" if self.skipped else f"{self.elapsed_seconds:.1f} s"
        lines = [
            f"{self.input}: {count(self.frames, 'frame')} of {self.width}x{self.height}{gaps} and "
            f"{count(self.events, 'event')}{',' if self.skipped else ' in'} {took} -> {self.output}"
        ]
        lines += [f"  line {name}: {count(n, 'crossing')}" for name, n in self.crossings.items()]
        lines += [f"  {describe_left_out(self.left_out)}"] if self.left_out else []
        return "\n".join(lines)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended the run. All outputs are whole, and cover `report.frames` frames.

    Results that `overwrite` was to replace are still there instead.
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def describe_left_out(left_out: Mapping[str, int]) -> str:
    reasons = ", ".join(f"{number:,} {reason}" for reason, number in left_out.items())
    return f"{count(sum(left_out.values()), 'track')} left out of events ({reasons})"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
