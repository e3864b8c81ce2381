"""The files that users bring: NIfTI scans and DICOM series."""

import sys
from importlib import import_module


def import_nibabel_alone() -> None:
    """Spare a command the 70 ms in which nibabel imports pydicom wherever that is installed.

    nibabel then takes a DICOM extension for plain bytes, so a library must not call this.
    """
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]
        try:
            import_module("nibabel")
        finally:
            del sys.modules["pydicom"]
