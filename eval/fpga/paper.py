"""The case that doi:10.1007/s11227-025-07049-5 times, which both cores are measured on."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.typing import NDArray

PAPER_SHAPE, PAPER_RANKS = (128, 128, 30), (64, 64, 17)
ALLOWED_RATIO = 1.03  # of a core's error to the exact HOSVD's


def paper_crop(scan: Path) -> NDArray[Any]:
    """The middle of a scan's first volume."""
    image: Any = nibabel.load(scan)
    voxels = np.asarray(image.dataobj.get_unscaled())
    pairs = list(zip(voxels.shape, PAPER_SHAPE, strict=False))
    if any(have < need for have, need in pairs):
        raise SystemExit(f"{scan} is smaller than {PAPER_SHAPE}")
    box = tuple(slice((have - need) // 2, (have + need) // 2) for have, need in pairs)
    return voxels[box].reshape(*PAPER_SHAPE, -1)[..., 0].copy(order="F")
