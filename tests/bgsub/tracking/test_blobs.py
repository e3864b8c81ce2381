import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from bgsub.tracking.blobs import Blob, drop_small, find_blobs

masks = arrays(
    np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=40), elements=st.sampled_from([0, 255])
)


def blobs_of(mask):
    return [Blob(*row) for row in find_blobs(mask, mask, np.zeros_like(mask)).tolist()]


def assert_blobs_are_scipys(mask):
    found = blobs_of(mask)
    assert found == sorted(found, key=lambda blob: (blob.top, blob.left))
    np.testing.assert_allclose(
        sorted(blob[:7] for blob in found), sorted(scipy_blobs(mask)), atol=1e-9
    )


@given(masks, st.sampled_from([1, 32, 50]))
def test_blobs_are_those_that_scipy_finds(mask, widening):
    assert_blobs_are_scipys(mask.repeat(widening, axis=1))


@pytest.mark.parametrize("share", [0.1, 0.4, 0.9])
def test_so_are_those_of_noise(share):
    assert_blobs_are_scipys((np.random.default_rng(0).random((150, 200)) < share) * np.uint8(255))


@given(masks, st.integers(0, 12))
def test_the_blobs_that_scipy_finds_small_are_dropped(mask, least):
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    expected = mask * (np.bincount(labels.ravel())[labels] >= least)
    drop_small(mask, least)
    np.testing.assert_array_equal(mask, expected)


def scipy_blobs(mask):
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    expected = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        y, x = np.nonzero(labels == label)
        size = (columns.stop - columns.start, rows.stop - rows.start)
        expected.append((x.mean(), y.mean(), x.size, columns.start, rows.start, *size))
    return expected


@given(masks, st.sampled_from([1, 9]))
def test_a_body_lies_in_its_box(mask, scale):
    for blob in blobs_of(mask.repeat(scale, axis=0).repeat(scale, axis=1)):
        assert blob.left <= blob.body_x < blob.left + blob.width
        assert blob.top <= blob.body_y < blob.top + blob.height


@pytest.mark.parametrize("tip", [(190, 100), (100, 10), (30, 170)])
def test_a_tail_moves_the_centroid_but_not_the_body(tip):
    mask = cv2.ellipse(np.zeros((200, 200), np.uint8), (100, 100), (20, 12), 30, 0, 360, 255, -1)
    (blob,) = blobs_of(cv2.line(mask, (100, 100), tip, 255, 2))
    assert np.hypot(blob.x - 100, blob.y - 100) > 8
    assert np.hypot(blob.body_x - 100, blob.body_y - 100) < 1.5


def test_a_hole_does_not_move_the_body():
    mask = np.pad(np.full((60, 140), 255, np.uint8), 10)
    mask[20:60, 20:70] = 0
    (blob,) = blobs_of(mask)
    assert (blob.body_x, blob.body_y) == pytest.approx((79.5, 39.5), abs=2)
