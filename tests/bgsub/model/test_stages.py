"""Single stages, against references that share no code with them."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import accel
from bgsub.model import evidence, network
from bgsub.model.align import IDENTITY, Aligner
from bgsub.model.background import Background
from bgsub.model.grid import Grid, as_image
from bgsub.model.light import fit_light, plain_light
from bgsub.model.scouting import _median
from bgsub.model.subspace import Subspace
from bgsub.planes import Planes, VideoPlanes
from bgsub.settings import TILE, Settings
from tests.bgsub.model.scenes import scenery, shoot


def sample_of(image, **options):
    return Grid(image.shape[:2]).shrink(Planes.from_image(shoot(image, 0, **options)[0]))


@given(st.floats(-12, 12), st.floats(-9, 9), st.floats(-2, 2), st.floats(0.97, 1.03))
def test_the_aligner_finds_a_known_view_in_another_light(x, y, angle, zoom):
    luma = sample_of(scenery())[0]
    view = cv2.getRotationMatrix2D((80, 60), angle, zoom) + np.array([[0, 0, x], [0, 0, y]])
    moved = cv2.warpAffine(luma, view, (160, 120), borderMode=cv2.BORDER_REFLECT)
    found, _ = Aligner(luma).find(cv2.convertScaleAbs(moved, alpha=0.7, beta=10), IDENTITY)
    corners = [[20, 140, 20, 140], [20, 20, 100, 100], [1, 1, 1, 1]]
    assert np.abs((found[:2] - view) @ corners).max() < 1


@given(st.floats(0.5, 1.25), st.floats(-15, 15))
def test_the_light_is_found_in_spite_of_a_large_object(gain, offset):
    mean = as_image(sample_of(scenery(), noise=0))
    lit = sample_of(scenery() * gain + offset, boxes=[(10, 10, 70)], colour=(250, 250, 250))
    light = plain_light()
    for _ in range(2):
        fit_light(mean, lit, np.zeros_like(lit[0]), light)
    levels = np.array([90, 150])
    np.testing.assert_allclose(light[0, 0] * levels + light[0, 1], gain * levels + offset, atol=2)


@pytest.mark.parametrize("level", [20, 120, 230])
def test_an_object_that_hides_most_of_the_view_is_not_taken_for_light(level):
    mean, light = as_image(sample_of(scenery(), noise=0)), plain_light()
    hidden = sample_of(scenery(), boxes=[(0, 0, 115)], colour=(level,) * 3)
    for _ in range(5):
        fit_light(mean, hidden, np.zeros_like(hidden[0]), light)
    np.testing.assert_allclose(light[0] @ [[90, 150], [1, 1]], [90, 150], atol=5)


def swell(time):
    y, x = np.mgrid[:48, :64]
    return (20 * np.sin(0.3 * x + 0.2 * y + time)).astype(np.float32)


@pytest.mark.parametrize("known", [True, False], ids=["masked", "not yet masked"])
def test_the_subspace_explains_a_swell_under_an_object_and_not_the_object(known):
    flat = np.full((48, 64), 100, np.float32)
    subspace = Subspace(flat.shape, Settings(), accel.open_device("cpu"))
    for time in range(15):
        subspace.learn(swell(time), flat)
    boat = np.zeros(flat.shape, np.uint8)
    boat[20:28, 20:28] = 1
    luma = np.where(boat, 220, flat + swell(40.5)).round().astype(np.uint8)
    tiles = np.ones((3, 4), np.uint8)
    explained = subspace.explain(luma, flat, flat / 100, boat * known, tiles)
    assert np.abs(explained - swell(40.5)).max() < 3


@given(st.integers(0, 2**32 - 1), st.integers(1, 20))
def test_the_scouts_median_is_that_of_the_chosen_samples(seed, count):
    rng = np.random.default_rng(seed)
    samples = rng.integers(0, 256, (count, 3, 8, 9), np.uint8)
    chosen = rng.random((count, 8, 9)) < 0.6
    chosen[0] = True
    expected = np.nanquantile(np.where(chosen, samples[:, 0], np.nan), 0.5, 0, method="lower")
    np.testing.assert_array_equal(_median(samples, chosen)[0], expected)


@given(st.integers(0, 2**32 - 1), st.floats(0.002, 0.1))
def test_boxes_are_disjoint_and_hold_each_differing_tile_with_its_neighbours(seed, share):
    differing = (np.random.default_rng(seed).random((17, 30)) < share).astype(np.uint8)
    boxes, tiles = network.boxes_around(differing)
    counts = np.zeros(differing.shape, int)
    for top, left, height, width in np.array(boxes, int).reshape(-1, 4) // TILE:
        counts[top : top + height, left : left + width] += 1
    np.testing.assert_array_equal(counts, tiles)
    assert tiles[ndimage.binary_dilation(differing, np.ones((3, 3)))].all()


@given(st.integers(0, 2**32 - 1), st.integers(0, 2), st.integers(0, 3))
def test_planes_are_the_same_in_any_box_and_blank_outside_the_frame(seed, down, across):
    before, last, now = np.random.default_rng(seed).integers(0, 256, (3, 3, 41, 53), np.uint8)
    background = Background(as_image(before))
    frame = evidence.Comparison(now, last[0], last[2], np.zeros((41, 53), np.float32), last[1])
    rarity, top, left = evidence.rarities(now[0]), TILE * down, TILE * across
    whole = evidence.planes_of(frame, background, rarity, (0, 0, 48, 64))
    part = evidence.planes_of(frame, background, rarity, (top, left, TILE, TILE))
    assert (whole[41:] == evidence.EVEN).all()
    assert (whole[:, 53:] == evidence.EVEN).all()
    np.testing.assert_allclose(part, 1.0 * whole[top : top + TILE, left : left + TILE], atol=1)
    brighter = whole[:41, :53, evidence.PLANES.index("difference")] - 1.0 * evidence.EVEN
    np.testing.assert_array_equal(np.sign(brighter), np.sign(now[0] - 1.0 * before[0]))


@given(st.integers(0, 2**32 - 1), st.integers(241, 300), st.integers(300, 700))
def test_a_mask_is_enlarged_as_the_whole_plane_would_be(seed, height, width):
    grid, rng = Grid((height, width)), np.random.default_rng(seed)
    cover = np.zeros(grid.shape, np.uint8)
    y, x = rng.integers(0, np.add(grid.shape, 10)) - 12
    cover[max(y, 0) : y + 20, max(x, 0) : x + 20] = 255
    whole = ndimage.zoom(cover * 1.0, grid.step, order=1, mode="nearest", grid_mode=True)
    np.testing.assert_array_equal(grid.enlarge_mask(cover) > 0, whole[:height, :width] > 127.5)


def test_video_levels_are_stretched():
    luma, chroma = (
        np.array([[16, 126, 235]] * 8, np.uint8),
        np.array([[16, 128, 240]] * 8, np.uint8),
    )
    sample = Grid(luma.shape).shrink(VideoPlanes(luma, chroma, chroma))
    np.testing.assert_allclose(sample[:, 0, :3], [[0, 128, 255]] * 3, atol=1)
