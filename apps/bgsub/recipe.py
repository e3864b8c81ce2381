"""All that decides what a run finds in a clip. Loads nothing heavy."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from _appkit.errors import InputError
from bgsub.settings import Settings
from bgsub.sources.names import redact
from bgsub.sources.timing import TIMEOUT, Timing
from bgsub.tracking.marks import Marks


@dataclass(frozen=True)
class Recipe:
    """`settings` holds only those that were given, since a loaded model keeps the rest."""

    timing: Timing
    marks: Marks
    timeout: float = TIMEOUT
    skip_damage: bool = False
    roi: Path | None = None
    background: Path | None = None
    load_model: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    continues: bool = False  # the clips of a folder are one recording

    def __post_init__(self) -> None:
        Settings(**self.settings)
        if self.load_model is not None and self.background is not None:
            raise InputError("a saved model has its own background; drop --background")
        if self.continues and self.timing != Timing(fps=self.timing.fps):
            raise InputError("--continue takes each clip whole; drop --start and --end")
        for path in self.files.values():
            if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long name)
                raise InputError(f"{redact(str(path))}: No such file; name a file on this machine")

    @property
    def files(self) -> dict[str, Path]:
        """The files that are read besides the clip, by field."""
        paths = {"roi": self.roi, "background": self.background, "load_model": self.load_model}
        return {option: path for option, path in paths.items() if path is not None}

    def describe(self) -> str:
        """Text that is equal where two recipes give equal results from equal files."""
        settings = asdict(Settings(**self.settings))
        if self.load_model is not None:
            settings = {name: settings[name] for name in self.settings}
        settings.pop("weights", None)  # a place on one machine
        values = settings | asdict(self.timing) | asdict(self.marks) | {"continue": self.continues}
        # Read back as floats, so that 60, 60.0 and NumPy's 60 are alike.
        alike = json.loads(json.dumps(values, default=float), parse_int=float)
        return json.dumps(alike, sort_keys=True)
