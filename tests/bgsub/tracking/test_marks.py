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
        ({"line": "1,2,3"}, "1,2,3 has 3 numbers; give its two ends"),
        ({"line": "1,2,3,4,5,6"}, "has 6 numbers; give its two ends"),
        ({"line": "1,2,1,2"}, "starts and ends at one point"),
        ({"line": "gate:1,2,3,4"}, r"'gate:1' in place of a number.* \[NAME=\]X1"),
        ({"region": "yard=1,2,3,4"}, "'yard=1' in place of a number.* as X1"),
        ({"zone": "pen"}, "'pen' in place of a number"),
        ({"zone": ["a=0,0,5,5", "a=0,0,6,6"]}, "are called 'a'"),
        ({"region": "0,0,nan,5"}, "not within"),
        ({"region": "0,0,1e99,5"}, "not within"),
        ({"region": "0.1,0.1,0.9,0.9"}, "shares of the frame"),
        ({"region": "0,0,0,5"}, "encloses nothing"),
        ({"ignore": "0,0,5,5,9,9"}, "encloses nothing"),
        ({"zone": "0,0,9,0,0,9,9,9"}, "sides that cross"),
        ({"region": "70,0,99,9"}, "--region that starts at 70,0 covers no pixel .* are 60x40"),
        ({"zone": "pen=0,50,9,99"}, "--zone pen covers no pixel"),
        ({"line": "0,520,690,520"}, "--line 1 covers no pixel"),
        ({"ignore": "0,0,60,40"}, "--ignore covers all"),
    ],
)
def test_a_mark_that_cannot_be_meant_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        watched(Marks.parse(**options), SHAPE)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"zone": "pen=40,0,60,40"}, "--zone pen lies outside the watched"),
        ({"line": "gate=50,0,50,40"}, "--line gate lies outside the watched"),
        ({"ignore": "70,0,99,9"}, "--ignore that starts at 70,0 lies outside the 60x40"),
        ({"zone": "0,0,30,9,40,40,20,9", "line": ["0,40,60,40", "-999999,5,999999,5"]}, None),
    ],
)
def test_a_mark_that_can_have_no_effect_is_named(caplog, options, warning):
    watched(Marks.parse(region="0,0,30,40", **options), SHAPE)
    assert warning in caplog.text if warning else not caplog.text


def test_rectangles_are_slices_and_may_pass_the_edge():
    marks = Marks.parse(region=["-9,10,20,999", "60,0,50,5"], ignore="5,15,8,18")
    expected = np.zeros(SHAPE, bool)
    expected[10:, :20] = expected[:5, 50:] = True
    expected[15:18, 5:8] = False
    np.testing.assert_array_equal(watched(marks, SHAPE), expected)
    doubled = expected.repeat(2, axis=0).repeat(2, axis=1)
    np.testing.assert_array_equal(watched(marks, SHAPE, shape=(80, 120)), doubled)


@given(st.integers(0, 999), st.sampled_from([3, 5, 6, 7, 8]))
def test_a_polygon_holds_the_pixels_that_scikit_image_says(seed, corners):
    polygon = np.random.default_rng(seed).uniform(-30, 90, (corners, 2))
    centres = np.indices(SHAPE)[::-1].reshape(2, -1).T + 0.5
    expected = points_in_poly(centres, polygon).reshape(SHAPE)
    assume(expected.any() and not expected.all())
    np.testing.assert_array_equal(watched(Marks.parse(region=[polygon]), SHAPE), expected)


def painted(tmp_path, name, picture, frame=None):
    cv2.imwrite(str(tmp_path / name), picture)
    return read_roi(tmp_path / name, np.zeros_like(picture[..., 0]) if frame is None else frame)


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


@pytest.mark.parametrize("top", [20, 35], ids=["touching", "apart"])
def test_a_burnt_out_sky_is_not_paint(tmp_path, caplog, top):
    frame = np.full((80, 120), 100, np.uint8)
    frame[:20] = frame[45:55, 30:50] = 255  # the sky, and a white car
    expected = np.zeros((80, 120), bool)
    expected[top:70, 10:60] = True
    picture = np.dstack([np.where(expected, 255, frame).astype(np.uint8)] * 3)
    np.testing.assert_array_equal(painted(tmp_path, "a.png", picture, frame), expected)
    assert "0,0,120,20 is the scene's own" in caplog.text
    mask = np.dstack([np.where(picture[..., 0] == 255, 255, 0).astype(np.uint8)] * 3)
    assert painted(tmp_path, "b.png", mask, frame)[:20].all()


def test_a_mask_may_be_of_any_one_colour_but_a_bare_frame_is_refused(tmp_path):
    picture = np.zeros((80, 120, 3), np.uint8)
    picture[:, :50, 2] = 200
    np.testing.assert_array_equal(painted(tmp_path, "a.png", picture), picture[..., 2] > 0)
    picture[:] = np.linspace(0, 220, 120)[:, None]
    with pytest.raises(InputError, match="no patch of pure white"):
        painted(tmp_path, "a.png", picture)
