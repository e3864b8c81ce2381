"""What a run has done. Loads nothing heavy."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Report:
    input: str  # without any password
    output: str
    width: int
    height: int
    fps: float
    first_frame: int
    frames: int
    events: int
    gaps: int  # places where frames were lost, to skipped damage or a lost connection
    elapsed_seconds: float
    interrupted: bool
    device_report: dict[str, Any]

    def as_dict(self) -> dict[str, Any]:
        """The fields as `--json` prints them."""
        fields = asdict(self)
        device = fields.pop("device_report")
        return fields | device

    def __str__(self) -> str:
        gaps = f", with {count(self.gaps, 'gap')}," if self.gaps else ""
        return (
            f"{self.input}: {count(self.frames, 'frame')} of {self.width}x{self.height}{gaps} and "
            f"{count(self.events, 'event')} in {self.elapsed_seconds:.1f} s -> {self.output}"
        )


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended the run. All outputs are whole, and cover `report.frames` frames."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
