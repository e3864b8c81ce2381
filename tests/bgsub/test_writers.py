from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from skimage.io import imread

from bgsub.blobs import Blob, find_blobs
from bgsub.events import Event, EventFinder
from bgsub.sources.source import Frame
from bgsub.stages import ReadAhead, WriteBehind, batched
from bgsub.writers.png import PngEncoder
from bgsub.writers.videos import MaskVideo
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


def assert_blobs_are_scipys(mask):
    found = find_blobs(mask)
    assert found == sorted(found, key=lambda blob: (blob.top, blob.left))
    np.testing.assert_allclose(sorted(found), sorted(scipy_blobs(mask)), atol=1e-9)


@given(masks, st.sampled_from([1, 32, 50]))
def test_blobs_are_those_that_scipy_finds(mask, widening):
    assert_blobs_are_scipys(mask.repeat(widening, axis=1))


@pytest.mark.parametrize("share", [0.1, 0.4, 0.9])
def test_so_are_those_of_noise(share):
    assert_blobs_are_scipys((np.random.default_rng(0).random((150, 200)) < share) * np.uint8(255))


def scipy_blobs(mask):
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    expected = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        y, x = np.nonzero(labels == label)
        size = (columns.stop - columns.start, rows.stop - rows.start)
        expected.append(Blob(x.mean(), y.mean(), x.size, columns.start, rows.start, *size))
    return expected


def test_events_bridge_short_gaps_and_ignore_flicker():
    areas = [0] * 5 + [3, 9, 4] + [0] * 20 + [2] + [0] * 30 + [50] + [0] * 30 + [7] * 4
    finder = EventFinder(25)
    events = [finder.add(index + 1, index / 25, area) for index, area in enumerate(areas)]
    assert list(filter(None, [*events, finder.finish()])) == [
        Event(6, 29, 0.2, 1.12, 7, 9),
        Event(91, 94, 3.6, 3.72, 91, 7),
    ]


@pytest.mark.parametrize(("fps", "events"), [(25, 2), (0.05, 1)])
def test_an_event_ends_where_frames_are_missing_but_not_in_a_time_lapse(fps, events):
    finder = EventFinder(fps)
    found = [
        finder.add(n, seconds, 9) for n, seconds in enumerate([0, 0.1, 0.2, 60, 60.1, 60.2], 1)
    ]
    assert len(list(filter(None, [*found, finder.finish()]))) == events


def test_reading_ahead_is_bounded_and_stops():
    made = []

    def endless():
        try:
            while True:
                made.append(len(made))
                yield made[-1]
        finally:
            made.append("closed")

    ahead = ReadAhead(endless(), 3)
    assert next(iter(ahead)) == 0
    ahead.close()
    assert made[-1] == "closed"
    assert len(made) <= 1 + 3 + 2


def test_items_before_a_failure_come_through():
    seen = []
    with pytest.raises(ZeroDivisionError):
        seen.extend(ReadAhead(batched((6 // n for n in (1, 2, 3, 0, 6)), 2), 1))
    assert seen == [[6, 3], [2]]


def test_nothing_is_written_after_a_failure():
    written = []
    behind = WriteBehind(lambda n: written.append(6 // n), 5)
    with pytest.raises(ZeroDivisionError):
        for n in (1, 2, 0, 3):
            behind.put(n)
        behind.close()
    assert written == [6, 3]


@pytest.mark.parametrize("shape", [(33, 47), (720, 1280)])
def test_a_mask_video_repeats_its_empty_frame_faithfully(tmp_path, shape):
    written = np.zeros((7, *shape), np.uint8)
    written[[0, 3, 4], 5:20, 9:30] = 255
    source = SimpleNamespace(fps=25, converter=SimpleNamespace(shape=shape))
    with closing(MaskVideo(tmp_path / "a.mkv", source)) as video:
        for index, mask in enumerate(written):
            video.write(Frame(index + 1, 5 + index / 25, None), mask)
    masks, seconds = played(tmp_path / "a.mkv")
    np.testing.assert_array_equal(masks, written)
    assert seconds == pytest.approx(np.arange(7) / 25)
    capture = cv2.VideoCapture(str(tmp_path / "a.mkv"))
    np.testing.assert_array_equal([capture.read()[1][..., 0] for _ in written], written)
