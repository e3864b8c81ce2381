"""What a scan may lose: its noise, and the checks by which it stays lossless under --lossy.

Importing this loads nothing heavy.
"""

from pathlib import Path

from mri.policy.names import kind_of, read_name
from mri.policy.sidecars import sidecar_objection

__all__ = ["kind_of", "objection"]


def objection(scan: Path) -> str:
    """Why a scan's folder, name or sidecars keep it lossless, or nothing."""
    return read_name(scan).objection or sidecar_objection(scan)
