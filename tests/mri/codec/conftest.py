import pytest

from mri.codec import encoder
from mri.codec.arrays import chunks
from mri.codec.rate import control, ranks


@pytest.fixture
def small_chunks(monkeypatch):
    """Makes the encoder treat a small scan as it does one that is larger than memory."""
    monkeypatch.setattr(chunks, "_VOLUME_VOXELS", 6000)
    monkeypatch.setattr(chunks, "_SERIES_VOXELS", 20_000)
    monkeypatch.setattr(chunks, "_EXACT_VOXELS", 6000)
    monkeypatch.setattr(chunks, "_FEWEST_VOXELS", 1)
    monkeypatch.setattr(chunks, "_LONGEST_RUN", 4)
    monkeypatch.setattr(ranks, "_RUN_VOXELS", 30_000)
    monkeypatch.setattr(control, "_KEPT_VOXELS", 0)
    monkeypatch.setattr(control, "KEPT_BYTES", 0)
    monkeypatch.setattr(encoder, "KEPT_BYTES", 0)
