"""What must hold by default, both with a scouted start and from the past alone."""

import math

import av
import cv2
import numpy as np
import pytest
from skimage import data

from tests.bgsub.model.scenes import (
    SIZE,
    crossing,
    f_measure,
    false_shares,
    leg_before_floor,
    masks_of,
    recall,
    scenery,
    shoot,
)

pytestmark = pytest.mark.parametrize("scouted", [False, True], ids=["causal", "scouted"])

SCENE = scenery()
FLAT = np.full_like(SCENE, 128)


@pytest.mark.parametrize("noise", [0, 3, 12])
@pytest.mark.parametrize("image", [SCENE, FLAT, FLAT * 0], ids=["textured", "flat", "black"])
def test_an_empty_scene_gives_empty_masks(image, noise, scouted):
    clip = [shoot(image, i, noise=noise) for i in range(40)]
    assert not masks_of(clip, scouted=scouted, fps=5).any()


@pytest.mark.parametrize("image", [SCENE, FLAT], ids=["textured", "flat"])
def test_a_moving_object_is_outlined_exactly(image, scouted):
    clip = [shoot(image, i, crossing(i + 5)) for i in range(60)]
    assert f_measure(masks_of(clip, scouted=scouted), clip) > 0.97


def test_a_faint_object_is_found_beside_a_strong_one(scouted):
    clip = []
    for i in range(60):
        image = FLAT.copy()
        image[10:30, : 2 * i] = 128
        image[10:30, max(0, 2 * i - 20) : 2 * i] = 100
        clip.append(shoot(image, i, crossing(i + 5), colour=(255, 255, 255)))
    masks = masks_of(clip, scouted=scouted)
    assert all(masks[i, 12:28, 2 * i - 18 : 2 * i - 2].all() for i in range(15, 60))


@pytest.mark.parametrize("gain", [0.7, 1.3])
@pytest.mark.parametrize("frames", [1, 50], ids=["sudden", "slow"])
def test_a_change_of_light_flags_little(gain, frames, scouted):
    gains = np.interp(np.arange(90), [25, 25 + frames], [1, gain])
    clip = [shoot(SCENE * 1.25, i, crossing(i + 5), gain=g) for i, g in enumerate(gains)]
    masks = masks_of(clip, scouted=scouted)
    assert false_shares(masks, clip).max() < 0.01
    assert min(recall(masks[i : i + 1], clip[i : i + 1]) for i in range(20, 80)) > 0.9


def highlights():
    """Pale tints, which clip in one, two or three primaries under a gain of 1.3."""
    image = SCENE.copy()
    for i, tint in enumerate([(235, 190, 170), (180, 230, 225), (205, 215, 240), (160, 185, 238)]):
        image[8:38, 8 + 38 * i : 38 + 38 * i] = tint
    return image


@pytest.mark.parametrize("gains", [(1, 1.3), (1.3, 1)], ids=["rise", "fall"])
@pytest.mark.parametrize("frames", [1, 30], ids=["sudden", "slow"])
def test_highlights_that_clip_are_background(gains, frames, scouted):
    image, gains = highlights(), np.interp(np.arange(70), [35, 35 + frames], gains)
    clip = [shoot(image, i, crossing(i + 5), gain=g) for i, g in enumerate(gains)]
    masks = masks_of(clip, scouted=scouted, fps=10)
    assert false_shares(masks, clip).max() < 0.01
    assert recall(masks[35:], clip[35:]) > 0.9


def test_a_codec_that_lowers_its_quality_gives_empty_masks(scouted):
    image, clip = cv2.resize(highlights(), (320, 240)), []
    for i, quality in enumerate(np.interp(np.arange(40), [0, 8], [90, 15])):
        frame, truth = shoot(image, i)
        jpeg = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, int(quality)])[1]
        clip.append((cv2.imdecode(jpeg, cv2.IMREAD_COLOR), truth))
    assert not masks_of(clip, scouted=scouted, fps=10).any()


def test_the_gravel_that_a_codec_redraws_behind_an_object_is_background(scouted):
    gravel = np.dstack([data.gravel()[:240, :320]] * 3).astype(np.float32)
    frames, truths = zip(
        *(shoot(gravel, i, [(3 * i - 50, 90, 44)]) for i in range(70)), strict=True
    )
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = 320, 240, "yuv420p", 25
    encoder.options = {"crf": "28", "threads": "1"}
    pictures = [av.VideoFrame.from_ndarray(frame, "bgr24") for frame in frames]
    packets = [packet for picture in (*pictures, None) for packet in encoder.encode(picture)]
    decoded = [
        each.to_ndarray(format="bgr24") for p in (*packets, None) for each in decoder.decode(p)
    ]
    clip = list(zip(decoded, truths, strict=True))
    assert f_measure(masks_of(clip, scouted=scouted), clip) > 0.9


@pytest.mark.parametrize("stays", [0, 20, 80])
def test_an_object_that_leaves_leaves_no_ghost(stays, scouted):
    clip = [shoot(SCENE, i, [(40 + 3 * max(0, i - stays), 50, 24)]) for i in range(stays + 45)]
    masks = masks_of(clip, scouted=scouted)
    # From the past alone, what was behind the object is first seen as it leaves.
    gone = stays + (8 if scouted else 20)
    assert not masks[gone:, 50:74, 40:60].any()
    assert recall(masks[gone : gone + 8], clip[gone : gone + 8]) > 0.9


def arrival(frames, colour=(40, 50, 200)):
    """A box that has come to rest by frame 12."""
    return [shoot(SCENE, i, [(min(i * 8 - 30, 66), 50, 24)], colour=colour) for i in range(frames)]


@pytest.mark.parametrize("colour", [(40, 50, 200), (170, 170, 170)], ids=["vivid", "faint"])
def test_an_object_that_stops_stays_for_30_seconds(colour, scouted):
    clip = arrival(12 + 31 * 5, colour)
    masks = masks_of(clip, scouted=scouted, fps=5)
    assert masks[12:, 52:72, 68:88].mean(axis=(1, 2)).min() > 0.9


def test_a_patch_of_floor_is_background_again_once_a_dark_leg_has_left_it(scouted):
    masks = masks_of(leg_before_floor(), scouted=scouted, fps=2.5)
    assert not masks[106:].any()


def test_a_leg_as_dark_as_all_around_it_is_found_at_once(scouted):
    masks = masks_of(leg_before_floor(), scouted=scouted, fps=2.5)
    assert masks[80, 52:68, 62:74].all()


def test_an_object_that_comes_back_to_its_place_is_foreground(scouted):
    lefts = np.interp(np.arange(400), [330, 340, 360, 370], [40, 170, 170, 40]).astype(int)
    clip = [shoot(SCENE, i % 100, [(left, 50, 24)]) for i, left in enumerate(lefts)][::2]
    masks = masks_of(clip, scouted=scouted, fps=5)
    assert not masks[175:180].any()
    assert masks[185:, 52:72, 42:62].all()


def test_hold_sets_how_long_it_stays(scouted):
    masks = masks_of(arrival(60), scouted=scouted, fps=10, hold=3)
    assert masks[12 : 12 + 30, 52:72, 68:88].all()
    assert not masks[12 + 40 :].any()


def test_an_endless_hold_lasts_a_night(scouted):
    clip = arrival(120)
    masks = masks_of(clip, scouted=scouted, fps=1 / 300, hold=math.inf)
    assert masks[12:, 52:72, 68:88].all()


def test_a_16_pixel_object_is_found_in_1080p(scouted):
    image = cv2.resize(scenery(size=(270, 480)), (1920, 1080))
    clip = [shoot(image, i, [(900 + 23 * i, 501, 16)] if i > 1 else [], noise=0) for i in range(8)]
    assert f_measure(masks_of(clip, scouted=scouted), clip) > 0.85


def infrared(image):
    """No colour, and other brightnesses: what reflects red now looks light."""
    grey = np.clip(1.8 * image[..., 2:] - 1.0 * image[..., :1] + 10, 0, 255)
    return np.repeat(grey, 3, axis=2)


@pytest.mark.parametrize("at", [10, 40])
@pytest.mark.parametrize("after", [scenery(7), infrared(SCENE)], ids=["cut", "infrared"])
def test_the_model_recovers_within_a_second(after, at, scouted):
    white = (250, 250, 250)
    clip = [shoot(SCENE if i < at else after, i, crossing(i + 5), colour=white) for i in range(80)]
    masks = masks_of(clip, scouted=scouted)
    for steady in (np.s_[3:at], np.s_[at + 25 :]):
        assert false_shares(masks[steady], clip[steady]).max() < 0.005
        assert recall(masks[steady], clip[steady]) > 0.9


def test_an_object_that_steps_aside_after_a_switch_to_infrared_leaves_no_ghost(scouted):
    night, lefts = infrared(SCENE), np.interp(np.arange(70), [5, 15, 40, 45], [-30, 60, 60, 84])
    clip = [
        shoot(SCENE if i < 30 else night, i, [(int(left), 50, 24)], colour=(250, 250, 250))
        for i, left in enumerate(lefts)
    ]
    masks = masks_of(clip, scouted=scouted, fps=10)
    assert not masks[60:, 50:74, 60:80].any()
    assert masks[60:, 52:72, 92:106].all()


def test_the_model_recovers_from_a_dissolve(scouted):
    other = scenery(7)
    mixes = np.interp(np.arange(80), [20, 45], [0, 1])
    clip = [shoot(SCENE + mix * (other - SCENE), i) for i, mix in enumerate(mixes)]
    assert false_shares(masks_of(clip, scouted=scouted), clip)[70:].max() < 0.005


def test_a_flash_does_not_lose_a_resting_object(scouted):
    clip = arrival(50)
    clip[30] = (np.full_like(clip[30][0], 255), clip[30][1])
    assert masks_of(clip, scouted=scouted)[31:, 52:72, 68:88].all()


SHAKES = np.random.default_rng(3).uniform(-4, 4, (100, 2))
CAMERAS = {
    "shake": lambda i: (1.0, *SHAKES[i]),
    "slow pan": lambda i: (1.0, 0.3 * i, 0),
    "fast pan": lambda i: (1.0, 4.0 * i, 0.5 * i),
    "zoom": lambda i: (0.994**i, 0, 0),
}


@pytest.mark.parametrize("occupied", [False, True], ids=["empty", "occupied"])
@pytest.mark.parametrize("motion", CAMERAS)
def test_a_moving_camera_does_not_flood_the_mask(motion, occupied, scouted):
    world, clip = scenery(size=(220, 520)), []
    for i in range(70):
        scale, x, y = CAMERAS[motion](i)
        view = np.array([[scale, 0, 100 + x - 80 * scale], [0, scale, 90 + y - 60 * scale]])
        image = cv2.warpAffine(
            world, view, SIZE[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        clip.append(shoot(image, i, crossing(i + 5) if occupied else []))
    masks = masks_of(clip, scouted=scouted)
    assert false_shares(masks, clip).max() < (0.02 if occupied else 0.002)
    assert not occupied or recall(masks, clip) > 0.85


@pytest.mark.parametrize("speed", [0.7, 1.5, 2.3, 3.4])
def test_a_pan_over_a_brick_wall_does_not_flood_the_mask(speed, scouted):
    rng, wall, clip = np.random.default_rng(0), np.full((240, 480, 3), 170, np.float32), []
    for top in range(0, 240, 14):
        for left in range(-(top // 14 % 2) * 15, 480, 30):
            brick = np.multiply((60, 80, 150), rng.uniform(0.8, 1.2))
            wall[top : top + 12, max(left, 0) : left + 28] = brick
    for i in range(45):
        view = np.array([[1, 0, -speed * max(i - 12, 0)], [0, 1, 0]])
        clip.append(shoot(cv2.warpAffine(wall, view, (320, 240)), i))
    shares = false_shares(masks_of(clip, scouted=scouted, fps=15), clip)
    assert shares.max() < 0.01
    assert shares.mean() < 0.001


def rippling(index):
    """Water: a travelling swell of about 10 levels."""
    y, x = np.mgrid[: SIZE[0], : SIZE[1]]
    waves = ((0.05, 0.9, 0.5), (-0.11, 0.6, 0.31), (0.17, 1.3, 0.83))
    swell = sum(8 * np.sin(a * x + b * y + c * index) for a, b, c in waves)
    return (FLAT + swell[..., None]).astype(np.float32)


@pytest.mark.parametrize("level", [160, 185])  # three and six standard deviations of the swell
def test_water_is_background_and_a_boat_on_it_is_not(level, scouted):
    boat = (level,) * 3
    clip = [shoot(rippling(i), i, crossing(i) if i > 105 else [], colour=boat) for i in range(160)]
    masks = masks_of(clip, scouted=scouted, fps=12)
    assert false_shares(masks, clip)[:105].max() < 0.002
    assert f_measure(masks[105:], clip[105:]) > 0.9


def test_a_vivid_object_that_appears_in_a_grey_scene_is_no_cut(scouted):
    clip = [shoot(FLAT, i, [(50, 30, 50)] if i >= 10 else []) for i in range(30)]
    assert f_measure(masks_of(clip, scouted=scouted), clip) > 0.97


def test_leaves_that_begin_to_flutter_are_learnt(scouted):
    rng, clip = np.random.default_rng(0), []
    for i in range(130):
        image = SCENE.copy()
        if i >= 35:
            image[20:60, 30:90] += np.kron(
                rng.choice([-50, 0, 50], (10, 15, 1)), np.ones((4, 4, 1))
            )
        clip.append(shoot(image, i))
    assert false_shares(masks_of(clip, scouted=scouted, fps=5), clip)[110:].max() < 0.005
