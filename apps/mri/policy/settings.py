"""What the user asks of a compression."""

import math
from dataclasses import dataclass
from numbers import Real

from _appkit.errors import InputError

# An archive stores its mode as a position in this list.
MODES = ("lossless", "lossy", "ranks", "psnr", "ratio", "max-error")
# An exact archive with this reason is still not of an original, so its scan is marked as lossy.
RESTORED = "it was restored from a lossy archive, and errors would add up"


@dataclass(frozen=True)
class Settings:
    """At most one goal, with `max_error` alone or beside `ranks` or `psnr`. None: lossless."""

    ranks: tuple[int, ...] | None = None
    psnr: float | None = None
    ratio: float | None = None
    max_error: float | None = None
    lossless: bool = False
    lossy: bool = False

    def __post_init__(self) -> None:
        asked = self._asked()
        if len(asked) > 1 and asked not in (["ranks", "max-error"], ["psnr", "max-error"]):
            raise InputError(
                f"{' and '.join(f'--{mode}' for mode in asked)} cannot be combined; "
                "only --max-error goes with --psnr or with --ranks"
            )
        for option, value in (("psnr", self.psnr), ("ratio", self.ratio)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{option} must be a number above 0, not {value}")
        if self.max_error is not None and not 0 <= self.max_error < math.inf:
            raise InputError(f"--max-error must be a number from 0 up, not {self.max_error}")

    @property
    def mode(self) -> str:
        return next(iter(self._asked()), "lossless")

    def _asked(self) -> list[str]:
        values = {
            "lossless": self.lossless or None,
            "lossy": self.lossy or None,
            "ranks": self.ranks,
            "psnr": self.psnr,
            "ratio": self.ratio,
            "max-error": self.max_error,
        }
        return [mode for mode, value in values.items() if value is not None]


def as_number(name: str, value: float | None) -> float | None:
    """An argument from Python, where nothing has parsed it."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, Real)):
        raise InputError(f"{name} must be a number, not {value!r}")
    return None if value is None else float(value)
