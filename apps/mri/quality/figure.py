"""Original, restored and difference, through the middle of a volume in three planes."""

import cv2
import numpy as np

from mri.formats.nifti import Layout

_PANEL = 360  # pixels a side
_WINDOW = (0.5, 99.5)  # percentiles of the original that are black and white
_FONT = cv2.FONT_HERSHEY_SIMPLEX


@np.errstate(all="ignore")
def draw_planes(original: np.ndarray, restored: np.ndarray, layout: Layout) -> bytes:
    """A PNG with a row for each plane. Both volumes are stored values, as (x, y, z)."""
    planes = np.concatenate([_plane(original, axis, layout).ravel() for axis in range(3)])
    black, white = np.percentile(planes, _WINDOW)
    extents = layout.voxel_size / layout.voxel_size.max() * original.shape
    rows = []
    for axis in (2, 1, 0):
        before, after = _plane(original, axis, layout), _plane(restored, axis, layout)
        worst = float(np.abs(after - before).max())
        size = np.delete(extents, axis)
        panels = [
            _panel((before - black) / (white - black), size, "original"),
            _panel((after - black) / (white - black), size, "restored"),
            _panel(0.5 + (after - before) / (2 * worst or 1), size, f"difference, +-{worst:.3g}"),
        ]
        rows.append(np.hstack(panels))
    return cv2.imencode(".png", np.vstack(rows))[1].tobytes()


def _plane(volume: np.ndarray, axis: int, layout: Layout) -> np.ndarray:
    stored = np.moveaxis(volume, axis, 0)[volume.shape[axis] // 2].astype(np.float64)
    return np.where(np.isfinite(stored), stored * layout.slope, 0)


def _panel(levels: np.ndarray, size: np.ndarray, label: str) -> np.ndarray:
    """`levels` from 0 to 1, in its true proportions, with its second axis pointing up."""
    grey = np.rint(255 * np.clip(np.nan_to_num(np.rot90(levels)), 0, 1)).astype(np.uint8)
    width, height = (max(1, int(side)) for side in _PANEL * size / size.max())
    panel = np.zeros((_PANEL, _PANEL), np.uint8)
    top, left = (_PANEL - height) // 2, (_PANEL - width) // 2
    panel[top : top + height, left : left + width] = cv2.resize(
        grey, (width, height), interpolation=cv2.INTER_NEAREST
    )
    panel[:22] = 0
    cv2.putText(panel, label, (6, 16), _FONT, 0.5, (255,), 1, cv2.LINE_AA)
    return panel
