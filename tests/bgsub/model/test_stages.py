"""The stages and their kernels, against plain NumPy, SciPy and OpenCV."""

import gc

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.registry import CPUDispatcher
from scipy import ndimage

import accel
from bgsub.model import (
    background,
    blobs,
    camera,
    ghosts,
    grid,
    residuals,
    resting,
    scoring,
    scouting,
    subspace,
)
from bgsub.model.landmarks import Landmarks
from bgsub.model.light import Light, blown, fit_light
from bgsub.planes import Planes
from bgsub.settings import Settings
from bgsub.subtractor import Subtractor
from tests.bgsub.model.scenes import crossing, scenery, shoot

EIGHT = np.ones((3, 3))
TO_RGB = np.array([[1, 0, 1.402], [1, -0.344, -0.714], [1, 1.772, 0]])
seeds, sides = st.integers(0, 999), st.integers(1, 40)
densities = st.sampled_from([0, 0.1, 0.4, 0.6, 0.9, 1])


def speckle(seed, shape, density):
    return (np.random.default_rng(seed).random(shape) < density).astype(np.uint8)


def image_of(bgr):
    return grid.as_image(np.array(Planes.from_image(np.clip(bgr, 0, 255).astype(np.uint8))))


@given(seeds, sides, sides, densities)
def test_blobs_that_touch_a_seed_are_scipys(seed, height, width, density):
    mask, marks = speckle(seed, (height, width), density), speckle(seed + 1, (height, width), 0.03)
    expected = ndimage.binary_propagation(marks & mask, EIGHT, mask)
    np.testing.assert_array_equal(blobs.touching(mask, marks), expected)


@given(seeds, sides, sides, densities, st.integers(1, 9))
def test_small_blobs_are_scipys(seed, height, width, density, least):
    mask = 255 * speckle(seed, (height, width), density)
    labels = ndimage.label(mask, EIGHT)[0]
    expected = mask * (np.bincount(labels.ravel())[labels] >= least)
    blobs.drop_small(mask, least)
    np.testing.assert_array_equal(mask, expected)


@given(seeds, sides, sides, densities)
def test_holes_that_differ_are_filled_as_scipy_fills_them(seed, height, width, density):
    mask, ones = speckle(seed, (height, width), density), np.ones((height, width), np.float32)
    filled = blobs.objects(mask, mask, ones, 1, gap=0)
    np.testing.assert_array_equal(filled, ndimage.binary_fill_holes(mask))


def test_clean_background_seen_through_a_hole_stays():
    ring = np.zeros((60, 60), np.uint8)
    ring[10:50, 10:50] = 1
    ring[20:40, 20:40] = 0
    np.testing.assert_array_equal(blobs.objects(ring, ring, ring.astype(np.float32), 1), ring)


@given(seeds, st.integers(1, 300), st.floats(0, 1))
def test_ranks_are_those_of_a_sort(seed, count, share):
    planes = np.random.default_rng(seed).integers(0, 256, (count, 5, 7), np.uint8)
    rank = int(share * (count - 1))
    np.testing.assert_array_equal(scouting._ranked(planes, rank), np.sort(planes, axis=0)[rank])


@pytest.mark.parametrize("light", [Light(), Light(0.6, 9.0), Light(1.9, -20.0)])
def test_light_clips_each_primary(light):
    image = image_of(scenery())
    rgb = np.tensordot(TO_RGB, image * light.gain, 1) + light.offset
    lit = light.on(image)
    np.testing.assert_allclose(np.tensordot(TO_RGB, lit, 1), np.minimum(rgb, 255), atol=0.1)
    assert np.mean(blown(lit) != (rgb.max(axis=0) > 245)) < 0.001


@pytest.mark.parametrize("light", [Light(0.6, 9.0), Light(1.02, 0.0), Light(1.4, -20.0)])
def test_a_light_is_found_past_a_large_object(light):
    reference = image_of(scenery())
    image = light.on(reference)
    image[0, :, :50] = 15
    found = fit_light(reference, image, Light(), np.zeros(image.shape[1:], np.uint8))
    assert found.distance(light) < 3


@pytest.mark.parametrize("shift", [(0.8, -0.7), (3.3, 2.1), (-17.5, 9.2)])
def test_a_view_is_found_to_a_fifth_of_a_pixel(shift):
    luma = image_of(scenery())[0]
    view = np.array([[1.01, 0.008, shift[0]], [-0.008, 1.01, shift[1]], [0, 0, 1]])
    found, match = Landmarks(luma).match(camera.warp(luma, view), camera.IDENTITY)
    corners = np.array([[0, 160, 0, 160], [0, 0, 120, 120], [1, 1, 1, 1]])
    assert match > 1
    assert np.abs((found - view) @ corners).max() < 0.2
    farthest = np.abs(view @ corners - corners).max()
    assert camera.displacement(view, luma.shape) == pytest.approx(farthest)


def test_what_enters_is_what_a_warp_takes_from_outside():
    view = np.array([[0.9, 0.05, 3.4], [-0.04, 1.1, -2.5], [0, 0, 1]])
    outside = camera.warp(np.zeros((40, 50), np.float32), view, 1)
    entering = camera.entering(view, outside.shape)
    assert entering[outside > 0.3].all()
    assert not entering[outside < 0.1].any()


def test_a_warp_is_excused_a_share_of_the_steepest_step():
    expected, image = np.random.default_rng(0).uniform(0, 255, (2, 1, 9, 40)).astype(np.float32)
    cross = ndimage.generate_binary_structure(2, 1)[None]
    steps = [
        abs(extreme(each, footprint=cross) - each)
        for each in (image, expected)
        for extreme in (ndimage.maximum_filter, ndimage.minimum_filter)
    ]
    bound = residuals.RESAMPLED * np.max(steps, axis=0)
    excused = residuals.excuse_warp(image, expected)
    errors = excused - (image - (image - expected).clip(-bound, bound))
    assert abs(errors[:, 1:-1, 1:-1]).max() < 1e-3


@pytest.mark.parametrize("channels", [1, 3])
def test_scores_and_lessons_follow_their_formulas(channels):
    b, s, rng = background, scoring, np.random.default_rng(0)
    mean = np.zeros((channels, 20, 37), np.float32)
    mean[0] = 100
    noise = rng.uniform(1, 30, mean[:2].shape).astype(np.float32)
    model = b.Background(mean.copy(), noise.copy(), np.full_like(mean[0], 3))
    change = rng.normal(0, 12, mean.shape).astype(np.float32)
    powers = residuals.powers_of(mean + change, mean, change[0])
    np.testing.assert_allclose(powers, np.add.reduceat(change**2, range(len(noise))), rtol=1e-4)

    floors = np.array([s.LUMA_FLOOR**2 + (100 * s.FLICKER) ** 2, s.CHROMA_FLOOR**2])[: len(noise)]
    allowed = s.FAINTEST**2 * floors[:, None, None] + (1.5 * s.NOISES) ** 2 * noise
    score, scores = (
        np.sqrt((powers / allowed).sum(axis=0)),
        model.scorer.scores(powers, 1.5, 0.0, 2),
    )
    np.testing.assert_allclose(scores.score, 2 * score, rtol=1e-4)
    np.testing.assert_allclose(scores.rough / s.ROUGH, 2 * score, atol=0.51 / s.ROUGH)
    assert scores.differing == np.mean(score > 1)

    clear, unsure = (speckle(seed, score.shape, 0.5) for seed in (1, 2))
    model.learn(mean + change, powers, clear, unsure)
    bound = b.MEAN_CLIP * np.sqrt(noise[0]) + 4
    np.testing.assert_allclose(model.mean, mean + clear * change.clip(-bound, bound) / 4, atol=1e-3)
    heard = np.minimum(powers, b.NOISE_CLIP**2 * (noise + 1))
    np.testing.assert_allclose(model.noise, noise + unsure * (heard - noise) / 4, atol=1e-3)


def test_the_subspace_takes_each_tiles_clipped_projection():
    rng, shape = np.random.default_rng(0), (30, 41)
    model = subspace.Subspace(shape, Settings(ranks=(5, 7, 3)), accel.open_device("cpu"))
    for residual in rng.normal(0, 9, (15, *shape)).astype(np.float32):
        model.learn(residual, np.zeros_like(residual))
    saved, clear = model.arrays(), speckle(0, shape, 0.8)
    residual = rng.normal(0, 100, shape).astype(np.float32)
    tiles = np.pad(residual * clear, ((0, 2), (0, 7))).reshape(2, 16, 3, 16)
    cores, spreads = saved["directions"].reshape(2, 3, 3, 5, 7), saved["spreads"].reshape(2, 3, 3)
    patterns = np.einsum("datrc,yr,xc->datyx", cores, saved["row_factor"], saved["column_factor"])
    along = np.einsum("datyx,dyax->dat", patterns, tiles) / (1 + (subspace.NOISE / spreads) ** 2)
    along = along.clip(-subspace.REACH * spreads, subspace.REACH * spreads)
    explained = np.einsum("dat,datyx->dyax", along, patterns).reshape(32, 48)[:30, :41]
    np.testing.assert_allclose(model.remove_from(residual, clear), residual - explained, atol=1e-2)


def test_the_subspace_explains_a_swell_but_not_an_object():
    y, x = np.mgrid[:40, :50]
    swells = [(15 * np.sin(x / 3 + y / 5 + t)).astype(np.float32) for t in range(32)]
    model = subspace.Subspace(x.shape, Settings(), accel.open_device("cpu"))
    for swell in swells[:-1]:
        model.learn(swell, np.zeros_like(swell))
    clear, box = np.ones(x.shape, np.uint8), np.zeros_like(swells[0])
    box[8:32, 8:32] = 60
    assert np.abs(model.remove_from(swells[-1], clear)).mean() < 1
    assert model.remove_from(box, clear)[8:32, 8:32].mean() > 45


def test_a_ghost_is_told_from_an_object():
    empty, box = image_of(scenery()), np.zeros((120, 160), np.uint8)
    box[:30, 140:] = 1
    occupied = np.where(box, np.float32(20), empty)
    margins = np.full(box.shape, ghosts.MARGIN, np.float32)
    assert not ghosts.find_ghosts(occupied, empty, box, box, margins, lighting=True).any()
    gone = ghosts.find_ghosts(empty, occupied, box, box, margins, lighting=False)
    np.testing.assert_array_equal(gone, box)


def test_clocks_count_rest_and_cover():
    clocks = resting.Clocks(np.zeros((1, 3), np.float32))
    for luma, mask in (([0, 9, 0], [1, 1, 1]), ([0, 18, 0], [1, 1, 1]), ([0, 18, 0], [1, 1, 0])):
        clocks.advance(np.array([luma], np.float32), np.array([mask], np.uint8), 2.0)
    assert clocks.rested.tolist() == [[6, 2, 0]]
    assert clocks.covered.tolist() == [[6, 6, 0]]


@pytest.mark.parametrize("size", [(241, 323), (722, 1281)])
def test_a_mask_is_enlarged_along_the_sources_edges(size):
    shape, truth = grid.Grid(size), np.zeros(size, np.uint8)
    cv2.circle(truth, (size[1] - 40, 31), 57, 255, cv2.FILLED)
    small = shape.shrink_plane(truth).astype(np.float32)
    large = shape.enlarge_mask((small > 127).view(np.uint8), np.zeros_like(small), small, truth)
    interpolated = shape.enlarge_plane((small > 127).astype(np.float32)) > 0.5
    assert np.sum(large != truth) < np.sum(interpolated != (truth > 0)) / 3


def test_each_kernel_is_compiled_once_whatever_it_is_given():
    scene = scenery(size=(250, 330))
    for options in ({}, {"sensitivity": 2, "min_area": 9}):
        model = Subtractor(**options)
        for i in range(20):
            luma, cb, cr = Planes.from_image(shoot(scene, i, crossing(i + 5))[0])
            luma.flags.writeable = i % 2
            luma = np.pad(luma, 3)[3:-3, 3:-3] if i % 3 else luma
            model.apply_planes(Planes(luma, *((cb, cr) if options else ())), np.int32(i))
    kernels = [each for each in gc.get_objects() if type(each) is CPUDispatcher]
    ours = [each for each in kernels if each.__module__.startswith("bgsub.model")]
    outer = [each for each in ours if not each.targetoptions.get("no_cpython_wrapper")]
    assert max(len(each.signatures) for each in outer) == 1
