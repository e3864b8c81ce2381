"""Background subtraction with a tensor model."""

from typing import TYPE_CHECKING

from accel.exports import lazy_exports

if TYPE_CHECKING:
    from bgsub.planes import Planes
    from bgsub.report import Interrupted, Report
    from bgsub.runs import subtract
    from bgsub.settings import Settings
    from bgsub.subtractor import Subtractor

__all__ = ["Interrupted", "Planes", "Report", "Settings", "Subtractor", "subtract"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    Interrupted="report",
    Planes="planes",
    Report="report",
    Settings="settings",
    Subtractor="subtractor",
    subtract="runs",
)
