"""The kinds of ordinary footage that defeat background models. Training uses other seeds."""

import math

import cv2
import numpy as np
import pytest

from bgsub.subtractor import Subtractor
from data.scenes import film
from tests.bgsub.model.scenes import (
    crossing,
    f_measure,
    false_shares,
    masks_of,
    recall,
    scenery,
    shoot,
)

SCENE = scenery()
SEEDS = range(4)
both_starts = pytest.mark.parametrize("scouted", [False, True], ids=["causal", "scouted"])


def filmed(seed, *kinds, **options):
    shots = list(film(seed, {"noise", *kinds}, **{"frames": 40} | options))
    return [(shot.frame, shot.cover > 127) for shot in shots], shots


def grown(truth):
    return cv2.dilate(truth.view(np.uint8), np.ones((7, 7), np.uint8)) > 0


@pytest.mark.parametrize("kind", ["sun", "cloud", "beam", "exposure", "sway", "water", "shake"])
def test_light_wind_and_water_flag_under_a_hundredth(kind):
    for seed in SEEDS:
        clip, _ = filmed(seed, kind)
        assert false_shares(masks_of(clip, scouted=True, fps=10), clip).mean() < 0.01, seed


@pytest.mark.parametrize("kind", ["shadows", "overcast", "glare"])
def test_what_figures_cast_is_background(kind):
    flagged = cast = found = real = 0
    for seed in range(16):  # one scene in four has light that passes for part of its figure
        clip, shots = filmed(seed, "passers", kind)
        for mask, (_, truth), shot in zip(
            masks_of(clip, scouted=True, fps=10), clip, shots, strict=True
        ):
            ground = (shot.passing > 0) & ~grown(truth)
            flagged, cast = flagged + (mask & ground).sum(), cast + ground.sum()
            found, real = found + (mask & truth).sum(), real + truth.sum()
    assert flagged < 0.1 * cast
    assert found > 0.8 * real


def test_dense_traffic_is_not_learnt_as_noise():
    ground = scenery(size=(240, 320))
    ground[70:190] = 0.2 * ground[70:190] + 60
    lanes = [(80, 3), (106, 4), (132, -3), (158, -5)]
    clip = []
    for i in range(80):
        cars = [((x + i * pace) % 360 - 20, y, 14) for y, pace in lanes for x in range(0, 360, 36)]
        clip.append(shoot(ground, i, cars, colour=(40, 42, 45)))
    assert recall(masks_of(clip, scouted=True), clip) > 0.9


def test_traffic_that_runs_into_the_distance_is_found():
    for seed in SEEDS:
        clip, _ = filmed(seed, "traffic", size=(208, 144), frames=80)
        masks = masks_of(clip, scouted=True, fps=10)
        assert recall(masks, clip) > 0.8, seed  # of all cars, down to those of three pixels
        assert false_shares(masks, clip).mean() < 0.01, seed


def test_little_of_a_billowing_curtain_is_flagged():
    clips = [filmed(seed, "curtain")[0] for seed in SEEDS]
    assert np.mean([false_shares(masks_of(c, scouted=True, fps=10), c) for c in clips]) < 0.03


@both_starts
def test_lights_that_go_out_for_four_seconds_spoil_no_other_frame(scouted):
    dark = range(60, 100)
    clip = [shoot(SCENE, i, crossing(i), gain=0.03 if i in dark else 1) for i in range(140)]
    masks = masks_of(clip, scouted=scouted, fps=10)
    assert false_shares(masks, clip).max() < 0.01
    for lit in (np.s_[:60], np.s_[102:]):
        assert recall(masks[lit], clip[lit]) > 0.9


@both_starts
@pytest.mark.parametrize(("side", "colour"), [(12, (45, 45, 50)), (5, (60, 60, 60))])
def test_a_bag_or_a_spider_that_stops_stays(side, colour, scouted):
    floor = scenery() * 0.4 + 80
    places = np.minimum(np.arange(300) - 40, 60)
    clip = [shoot(floor, i % 100, [(x, 50, side)], colour=colour) for i, x in enumerate(places)]
    masks = masks_of(clip, scouted=scouted, fps=5, hold=math.inf)
    assert masks[100:, 50 : 50 + side, 60 : 60 + side].mean(axis=(1, 2)).min() > 0.6


def cuts_and_masks(clip, fps):
    model = Subtractor(fps=fps)
    masks, cuts = zip(*((model.apply(frame) > 0, model.cut) for frame, _ in clip), strict=True)
    return np.flatnonzero(cuts).tolist(), np.array(masks)


def test_a_lorry_that_fills_half_the_view_is_no_cut():
    lorry = [[(20 * (i - 20) + 10, 10, 100)] if 20 <= i < 23 else [] for i in range(30)]
    clip = [shoot(SCENE, i, boxes, colour=(220, 225, 230)) for i, boxes in enumerate(lorry)]
    cuts, masks = cuts_and_masks(clip, 1)
    assert not cuts
    assert f_measure(masks, clip) > 0.9


def test_two_thousand_small_blobs_are_no_cut():
    ground, rng = scenery(size=(720, 1280)), np.random.default_rng(0)
    places, speeds = rng.uniform(0, (1280, 720), (2000, 2)), rng.normal(0, 5, (2000, 2))
    clip = []
    for i in range(12):
        blobs = [(x, y, 14) for x, y in (places + i * speeds).astype(int)] if i > 5 else []
        clip.append(shoot(ground, i, blobs, noise=0, colour=(20, 20, 20)))
    cuts, masks = cuts_and_masks(clip, 10)
    assert not cuts
    assert recall(masks, clip) > 0.7


def test_a_real_cut_is_marked_once():
    clip = [shoot(SCENE if i < 20 else scenery(7), i) for i in range(40)]
    assert cuts_and_masks(clip, 10)[0] == [22]


def test_a_large_car_is_one_piece_and_specks_are_rare():
    pieces, areas = [], []
    for seed in range(2):
        clip, shots = filmed(seed, "passers", "shadows", size=(1280, 720), frames=24)
        for mask, shot in zip(masks_of(clip, scouted=True), shots, strict=True):
            _, blobs, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
            areas += boxes[1:, cv2.CC_STAT_AREA].tolist()
            for number in np.flatnonzero(np.bincount(shot.identities.ravel())[1:] > 3000) + 1:
                own = np.bincount(blobs[shot.identities == number], minlength=2)[1:]
                pieces.append(own.max() / max(own.sum(), 1))
    assert np.mean(pieces) > 0.95
    assert np.mean(np.array(areas) < 10) < 0.02


def test_fine_detail_finds_five_by_five_pixels_in_1080p():
    image = cv2.resize(scenery(size=(270, 480)), (1920, 1080))
    boxes = [[(900 + 7 * i, 501 + i, 5)] if i > 2 else [] for i in range(8)]
    clip = [shoot(image, i, box, noise=0, colour=(255, 255, 255)) for i, box in enumerate(boxes)]
    masks = masks_of(clip, scouted=False, detail="fine")
    assert all(recall(masks[i : i + 1], clip[i : i + 1]) > 0.5 for i in range(3, 8))
    assert masks.sum(axis=(1, 2)).max() < 150


@both_starts
def test_a_person_of_fifty_pixels_is_found_at_320x240(scouted):
    image, clip = scenery(size=(240, 320)), []
    for i in range(30):
        person = [(100 + i, 100 + y, 4) for y in (0, 4, 8)] if i > 4 else []
        clip.append(shoot(image, i, person, colour=(50, 45, 45)))
    masks = masks_of(clip, scouted=scouted)
    assert min(recall(masks[i : i + 1], clip[i : i + 1]) for i in range(5, 30)) > 0.5


@both_starts
@pytest.mark.parametrize("kinds", [("passers", "faint"), ("followed", "water", "faint")])
def test_sensitivity_always_acts_and_in_one_direction(kinds, scouted):
    clip, _ = filmed(1, *kinds, frames=12)
    low, usual, high = (masks_of(clip, scouted=scouted, sensitivity=s) for s in (0.7, 1, 1.4))
    assert (low <= usual).all()
    assert (usual <= high).all()
    assert low.sum() < usual.sum() < high.sum()


def test_a_noisy_camera_runs_on_without_a_cut():
    clip = [shoot(SCENE[:64, :96], i % 199, noise=12) for i in range(1500)]
    assert not cuts_and_masks(clip, 5)[0]
