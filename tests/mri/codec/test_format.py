"""The documented format gives the very same voxels, with no compiled kernel and no BLAS."""

import zlib

import numpy as np
import pytest

from mri.archive import Archive
from mri.codec import Lossless, MaxError, Psnr, Ranks, Unbiased
from mri.codec.arrays import chunks
from mri.codec.rate import control
from mri.codec.transform import postfilter
from tests.mri.codec import reference
from tests.mri.codec.cases import decoder_of, parts_of, picture
from tests.mri.write_golden import FOLDER

VOLUME, SERIES = picture((17, 14, 7)), picture((9, 8, 6, 3))
HOLED = np.where(SERIES > 880, np.nan, SERIES * (SERIES > 200)).astype("f4")
RUN, WIDE = picture((12, 9, 3, 6)), picture((97, 66, 2))
THICK = np.stack([picture((14, 15), seed=seed) for seed in range(4)])


@pytest.mark.parametrize(
    ("voxels", "goal"),
    [
        (VOLUME, Psnr(36)),
        (THICK.astype(">i2"), MaxError(20)),
        (HOLED, Psnr(40, 30)),
        (HOLED, Unbiased(3, keep_zeros=True)),
        (SERIES.astype("i2"), Ranks((4, 5, 3))),
        (HOLED, Ranks((4, 5, 3, 2), 150)),
        (SERIES.astype("i2"), Lossless()),
        ((VOLUME - 500).astype(">f4"), Lossless()),
        ((VOLUME > 500) * 2.5 + (VOLUME > 880), Lossless()),
        ((SERIES[..., 0] + 1j * SERIES[..., 1]).astype("c8"), Lossless()),
        (np.zeros((3, 4), "V16"), Lossless()),
        (SERIES.astype("i8").view("m8[s]"), Lossless()),
        (np.where(RUN > 300, RUN, -2000).astype("i2"), Lossless()),
        ((WIDE // 40 + 999 * (WIDE > 925)).astype("u2"), Lossless()),
        (THICK.astype("i4") * 7, Lossless()),
        (picture((900,)).astype("u2"), Lossless()),
        (VOLUME.clip(0, 850).astype("i2"), Unbiased(3, keep_maximum=True)),
    ],
)
def test_a_decoder_written_from_the_docs_agrees(voxels, goal):
    parts = parts_of(voxels, goal)
    expected = reference.decode(parts, voxels.shape, voxels.dtype)
    assert decoder_of(voxels, parts).read().tobytes() == expected.tobytes()


@pytest.mark.parametrize("goal", [Psnr(30), Psnr(50), Ranks((4, 5, 3))])
def test_it_agrees_on_several_chunks(goal, monkeypatch):
    monkeypatch.setattr(chunks, "_VOLUME_VOXELS", 300)
    monkeypatch.setattr(chunks, "_LONGEST_RUN", 2)
    monkeypatch.setattr(control, "_FEWEST_BASED", 2)
    test_a_decoder_written_from_the_docs_agrees(SERIES, goal)


def test_it_agrees_on_filtered_tiles_of_16(monkeypatch):
    monkeypatch.setattr(control, "choose_tile", lambda *_: (1, 16, 3))
    monkeypatch.setattr(postfilter, "_LEAST_GAIN", 0)
    monkeypatch.setattr(postfilter, "_LEAST_SHARE", 0)
    test_a_decoder_written_from_the_docs_agrees(picture((19, 40, 2)), Psnr(33))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("v*.tkr")), ids=lambda path: path.stem)
def test_it_reads_the_golden_archives_of_every_version(path):
    archive = Archive(path)
    parts = [archive.read_part(index) for index in range(archive.part_count)]
    voxels = reference.decode(parts, archive.layout.shape, archive.layout.dtype, archive.version)
    assert zlib.crc32(voxels.tobytes("F")) == archive.errors.decoded_checksum
