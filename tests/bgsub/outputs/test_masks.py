from contextlib import closing

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.io import imread

from _appkit.access import Access
from bgsub.outputs.masks import MaskVideo, PngEncoder
from bgsub.sources.source import Frame
from tests.bgsub.footage import played

masks = arrays(
    np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=40), elements=st.sampled_from([0, 255])
)


@given(masks)
def test_libpng_reads_a_mask_back_as_8_bit_grey(mask):
    png = np.frombuffer(PngEncoder(mask.shape)(mask), np.uint8)
    np.testing.assert_array_equal(cv2.imdecode(png, cv2.IMREAD_UNCHANGED), mask, strict=True)


def test_pillow_does_too(tmp_path):
    mask = 255 * np.eye(5, 7, dtype=np.uint8)
    (tmp_path / "a.png").write_bytes(PngEncoder(mask.shape)(mask))
    np.testing.assert_array_equal(imread(tmp_path / "a.png"), mask, strict=True)


@pytest.mark.parametrize("shape", [(33, 47), (720, 1280)])
def test_a_mask_video_repeats_its_empty_frame_faithfully(tmp_path, shape):
    written = np.zeros((7, *shape), np.uint8)
    written[[0, 3, 4], 5:20, 9:30] = 255
    with closing(MaskVideo(tmp_path, Access(), 25)) as video:
        for index, mask in enumerate(written):
            video.write(Frame(index + 1, 5 + index / 25, None), mask)
    masks, seconds = played(tmp_path / "masks.mkv")
    np.testing.assert_array_equal(masks, written)
    assert seconds == pytest.approx(np.arange(7) / 25)
    capture = cv2.VideoCapture(str(tmp_path / "masks.mkv"))
    np.testing.assert_array_equal([capture.read()[1][..., 0] for _ in written], written)
