from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from skimage.measure import points_in_poly

from _appkit.errors import InputError
from bgsub.pictures import read_roi
from bgsub.tracking.marks import Marks
from bgsub.tracking.regions import watched

SHAPE = (40, 60)


@pytest.mark.parametrize(
    "given",
    [
        "1,2,30,4",
        " 1, 2,  30, 4.0 ",
        "(1,2),(30,4)",
        "1,2 30,4",
        [1, 2, 30, 4],
        [[(1, 2), (30, 4)]],
        np.array([[1, 2, 30, 4]]),
    ],
)
def test_points_are_read_as_people_write_them(given):
    assert Marks.parse(line=given).lines == (("1", ((1, 2), (30, 4))),)


def test_names_are_kept_and_the_rest_are_numbered():
    marks = Marks.parse(line=["a=b=0,0,1,1", "0,0,2,2"], zone={"pen": (0, 0, 5, 5)})
    assert [name for name, _ in marks.lines + marks.zones] == ["a=b", "2", "pen"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"line": "1,2,3"}, "two or more points"),
        ({"line": "1,2,3,4,5,6"}, "its two ends"),
        ({"line": "1,2,1,2"}, "its two ends"),
        ({"zone": "pen"}, "two or more points"),
        ({"zone": ["a=0,0,5,5", "a=0,0,6,6"]}, "are called 'a'"),
        ({"region": "0,0,nan,5"}, "two or more points"),
        ({"region": "0,0,1e99,5"}, "two or more points"),
        ({"region": "0.1,0.1,0.9,0.9"}, "not shares"),
        ({"region": "0,0,0,5"}, "encloses nothing"),
        ({"ignore": "0,0,5,5,9,9"}, "encloses nothing"),
        ({"region": "70,0,99,9"}, "--region lies outside the frames, which are 60x40"),
        ({"zone": "pen=0,50,9,99"}, "--zone pen lies outside"),
        ({"line": "0,520,690,520"}, "--line 1 lies outside"),
        ({"ignore": "0,0,60,40"}, "nothing to watch"),
    ],
)
def test_a_mark_that_cannot_be_meant_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        watched(Marks.parse(**options), SHAPE)


def test_rectangles_are_slices_and_may_pass_the_edge():
    marks = Marks.parse(region=["-9,10,20,999", "60,0,50,5"], ignore="5,15,8,18")
    expected = np.zeros(SHAPE, bool)
    expected[10:, :20] = expected[:5, 50:] = True
    expected[15:18, 5:8] = False
    np.testing.assert_array_equal(watched(marks, SHAPE), expected)
    doubled = expected.repeat(2, axis=0).repeat(2, axis=1)
    np.testing.assert_array_equal(watched(marks, SHAPE, shape=(80, 120)), doubled)


@given(st.integers(0, 999), st.integers(3, 8))
def test_a_polygon_holds_the_pixels_that_scikit_image_says(seed, corners):
    polygon = np.random.default_rng(seed).uniform(-30, 90, (corners, 2))
    centres = np.indices(SHAPE)[::-1].reshape(2, -1).T + 0.5
    expected = points_in_poly(centres, polygon).reshape(SHAPE)
    assume(expected.any())
    np.testing.assert_array_equal(watched(Marks.parse(region=[polygon]), SHAPE), expected)


def painted(tmp_path, name, picture):
    cv2.imwrite(str(tmp_path / name), picture)
    return read_roi(tmp_path / name, SimpleNamespace(shape=picture.shape[:2]))


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize("brightest", [0, 40, 235])
def test_white_painted_over_a_frame_is_all_that_is_watched(tmp_path, name, brightest):
    frame = np.zeros((80, 120, 3), np.uint8)
    frame[:] = np.linspace(0, brightest, 120)[:, None]
    if brightest:
        frame[60:75, 80:110] = (80, 255, 255)  # a lamp
        cv2.putText(frame, "23:59", (70, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255, 255, 255))
    frame[21:50, 11:60] = 255
    expected = np.zeros((80, 120), bool)
    expected[21:50, 11:60] = True
    assert (painted(tmp_path, name, frame) != expected).sum() <= (20 if "jpg" in name else 0)


def test_a_mask_may_be_of_any_one_colour_but_a_bare_frame_is_refused(tmp_path):
    picture = np.zeros((80, 120, 3), np.uint8)
    picture[:, :50, 2] = 200
    np.testing.assert_array_equal(painted(tmp_path, "a.png", picture), picture[..., 2] > 0)
    picture[:] = np.linspace(0, 220, 120)[:, None]
    with pytest.raises(InputError, match="no patch of pure white"):
        painted(tmp_path, "a.png", picture)
