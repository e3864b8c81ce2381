"""The interface: settings, pictures, saved models, and the part that the decomposition plays."""

import json
import math
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import accel
from bgsub.planes import Planes
from bgsub.subtractor import Subtractor
from tests.bgsub.model.scenes import crossing, f_measure, leg_before_floor, masks_of, scenery, shoot
from tests.bounds import run_with_bounds_checks

SCENE = scenery()
CLIP = [shoot(SCENE, i, crossing(i + 5)) for i in range(40)]
RESTING = [shoot(SCENE, i, [(60, 50, 24)]) for i in range(10)]
GOLDEN = Path(__file__).with_name("version1.model")  # of 20 empty frames of SCENE[:48, :64]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hold": -1}, "hold"),
        ({"hold": math.nan}, "hold"),
        ({"sensitivity": 0}, "sensitivity"),
        ({"initial_frames": 0}, "initial frames"),
        ({"ranks": (4, 4)}, "three numbers"),
        ({"ranks": (17, 4, 4)}, "rows"),
        ({"ranks": (1, 2, 3)}, "time"),
        ({"forgetting": 1.5}, "forgetting"),
        ({"median": 4}, "odd"),
        ({"min_area": -1}, "min area"),
        ({"features": "magic"}, "pixels or learned"),
        ({"weights": "folder"}, "learned"),
        ({"fps": 0}, "fps"),
        ({"roi": "roi.png"}, "roi must be .* an array"),
        ({"background": "empty.png"}, "must be uint8"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        Subtractor(**options)


@pytest.mark.parametrize(
    "options",
    [{"ranks": (1, 1, 1)}, {"ranks": (16, 16, 32)}, {"ranks": (4, 4, 0)}, {"initial_frames": 1}],
)
def test_extreme_settings_work(options):
    assert f_measure(masks_of(CLIP, scouted=False, **options), CLIP) > 0.95


@settings(max_examples=12)
@given(st.integers(1, 70), st.integers(1, 70), st.booleans(), st.booleans())
def test_any_size_gives_binary_masks_of_that_size(height, width, colour, scouted):
    shape = (18, height, width, 3) if colour else (18, height, width)
    frames = np.random.default_rng(height).integers(0, 256, shape, np.uint8)
    frames.flags.writeable = False
    assert masks_of([(f, None) for f in frames], scouted=scouted).shape == shape[:3]
    model = Subtractor()
    assert set(np.unique([model.apply(frame) for frame in frames[:3]])) <= {0, 255}


@given(st.integers(1, 40), st.integers(1, 700), st.booleans(), st.booleans(), st.integers(0, 30))
def test_any_size_survives_a_shaking_camera(short, long, upright, scouted, shake):
    height, width = (long, short) if upright else (short, long)
    world = scenery(size=(height + 30, width + 30))
    corners = np.random.default_rng(shake).integers(0, shake + 1, (18, 2))
    clip = [
        shoot(world[y : y + height, x : x + width], i, [(3 * i, i, 12)], noise=0)
        for i, (y, x) in enumerate(corners)
    ]
    assert masks_of(clip, scouted=scouted, fps=2, min_area=4).shape == (18, height, width)


def test_no_kernel_leaves_its_arrays(tmp_path):
    run_with_bounds_checks(test_any_size_survives_a_shaking_camera, tmp_path)


def test_a_region_may_be_a_colour_image():
    region = np.zeros_like(CLIP[0][0])
    region[:60, :, 2] = 255
    masks = masks_of(CLIP, scouted=False, roi=region)
    np.testing.assert_array_equal(masks, masks_of(CLIP, scouted=False, roi=region[..., 2]))
    assert masks[:, :60].any()
    assert not masks[:, 60:].any()


def test_there_is_no_background_before_a_frame():
    with pytest.raises(ValueError, match="apply a frame first"):
        Subtractor().background()


def test_a_frame_of_another_size_is_refused():
    model = Subtractor(background=CLIP[0][0])
    with pytest.raises(ValueError, match="80x60, but the background picture is 160x120"):
        model.apply(CLIP[0][0][:60, :80])


def test_one_chroma_plane_alone_counts_as_grey():
    model = Subtractor()
    model.apply_planes(Planes.from_image(CLIP[0][0])._replace(cr=None), 0)
    assert np.ptp(model.background(), axis=2).max() == 0


def test_roi_and_min_area_trim_the_mask():
    clip = [CLIP[0], shoot(SCENE, 1, [(10, 10, 10), (50, 50, 20), (120, 50, 20)])]
    roi = np.zeros(SCENE.shape[:2], bool)
    roi[:, :100] = True
    mask = masks_of(clip, scouted=False, roi=roi, min_area=200)[1]
    assert mask[51:69, 51:69].all()
    assert mask.sum() == mask[48:72, 48:72].sum()


def test_sensitivity_orders_what_is_found():
    flat = np.full_like(SCENE, 120)
    clip = [shoot(flat, i, crossing(i - 35) * (i > 40), colour=(130,) * 3) for i in range(60)]
    dull, keen = (masks_of(clip, scouted=False, fps=5, sensitivity=s) for s in (0.4, 2))
    assert not dull.any()
    assert f_measure(keen, clip) > 0.9


@pytest.mark.parametrize("grey", ["neither", "picture", "frames"])
def test_a_picture_shows_up_what_never_moves(grey):
    def to_grey(image):
        return cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)

    picture = shoot(SCENE, 99, gain=0.85)[0]
    clip = [shoot(SCENE, i, [(60, 50, 24)], colour=(250, 250, 250)) for i in range(10)]
    if grey == "frames":
        clip = [(to_grey(frame), truth) for frame, truth in clip]
    picture = to_grey(picture) if grey == "picture" else picture
    assert f_measure(masks_of(clip, scouted=True, background=picture), clip) > 0.95


def test_the_background_is_clean_and_sharp_at_the_sources_size():
    image = scenery(size=(250, 330))
    image[::2] += 12  # finer than the model's pixels
    model = Subtractor()
    for i in range(30):
        model.apply(shoot(image, i, crossing(i), noise=0)[0])
    assert np.abs(model.background() - image).mean() < 2


def test_a_loaded_model_goes_on_as_the_saved_one_does(tmp_path):
    model = Subtractor(fps=10, hold=math.inf, median=5)
    for frame, _ in CLIP[:30]:
        model.apply(frame)
    model.save(tmp_path / "camera")
    loaded = Subtractor.load(tmp_path / "camera")
    assert (loaded.fps, loaded.settings) == (10, model.settings)
    np.testing.assert_array_equal(loaded.background(), model.background())
    loaded.save(tmp_path / "again")
    with np.load(tmp_path / "camera") as first, np.load(tmp_path / "again") as second:
        for name in ("core", "row_factor", "directions", "spreads", "noise", "covered"):
            np.testing.assert_allclose(second[name], first[name], atol=1e-6)
    assert f_measure(np.array([loaded.apply(f) for f, _ in RESTING]) > 0, RESTING) > 0.95
    assert Subtractor.load(tmp_path / "camera", ranks=(3, 3, 3)).settings.median == 5


@pytest.mark.parametrize("start", ["saved", "picture"])
@pytest.mark.parametrize("seed", [7, 8, 9])
def test_a_start_from_another_scene_is_a_cut(start, seed, tmp_path):
    model = Subtractor(fps=10, background=CLIP[0][0])
    if start == "saved":
        for frame, _ in CLIP[:30]:
            model.apply(frame)
        model.save(tmp_path / "camera")
        model = Subtractor.load(tmp_path / "camera")
    clip = [shoot(scenery(seed), i, crossing(i)) for i in range(25)]
    masks = np.array([model.apply(frame) for frame, _ in clip]) > 0
    assert not masks[:5].any()
    assert f_measure(masks[10:], clip[10:]) > 0.95


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_of_each_version_loads(version):
    model = Subtractor.load(GOLDEN.with_name(f"version{version}.model"))
    assert np.abs(model.background() - SCENE[:48, :64]).mean() < 2
    clip = [shoot(SCENE[:48, :64], 0, [(20, 10, 16)])]
    assert f_measure(model.apply(clip[0][0])[None] > 0, clip) > 0.95


@pytest.mark.parametrize(
    "damage", ["text", "truncated", "pickle", "shape", "empty", "nan", "newer"]
)
def test_a_bad_model_file_is_refused(damage, tmp_path):
    path = tmp_path / "bad.npz"
    with np.load(GOLDEN) as saved:
        arrays = dict(saved)
    header = json.loads(arrays["header"].item()) | {"version": 3}
    changes = {
        "pickle": {"mean": np.array([{}])},
        "shape": {"noise": arrays["noise"][:, 1:]},
        "empty": {name: plane[..., :0] for name, plane in arrays.items() if plane.ndim > 1},
        "nan": {"mean": arrays["mean"] * np.nan},
        "newer": {"header": np.array(json.dumps(header))},
    }
    if damage in changes:
        np.savez(path, **arrays | changes[damage])
    else:
        path.write_bytes(b"text" if damage == "text" else GOLDEN.read_bytes()[:-100])
    with pytest.raises(ValueError, match="upgrade" if damage == "newer" else r"bad\.npz is not"):
        Subtractor.load(path)


def test_factors_start_on_the_device_and_are_then_updated(monkeypatch):
    device, starts, updates = accel.open_device("cpu"), [], []
    rhosvd, update = accel.rhosvd, accel.IncrementalTucker.update
    monkeypatch.setattr(accel, "rhosvd", lambda x, **o: starts.append((x, o)) or rhosvd(x, **o))
    monkeypatch.setattr(
        accel.IncrementalTucker, "update", lambda *given: updates.append(update(*given))
    )
    masks_of(CLIP, scouted=True, fps=10, device=device)
    [(tensor, options)] = starts
    assert options["device"] is device
    assert tensor.shape == (16, 16, 15 * 48)
    assert updates


def test_a_loaded_model_goes_on_with_a_faint_moving_object(tmp_path):
    model = Subtractor(fps=5)
    clip = [shoot(SCENE, i, crossing(i, 50), colour=(105,) * 3) for i in range(50)]
    for frame, _ in clip[:-1]:
        model.apply(frame)
    model.save(tmp_path / "camera")
    kept, loaded = (m.apply(clip[-1][0]) > 0 for m in (model, Subtractor.load(tmp_path / "camera")))
    assert np.count_nonzero(kept ^ loaded) < 0.02 * np.count_nonzero(kept)


def test_a_saved_model_remembers_the_floor_behind_what_it_absorbed(tmp_path):
    model, frames = Subtractor(fps=10), [frame for frame, _ in leg_before_floor()]
    for frame in frames[:100]:
        model.apply(frame)
    model.save(tmp_path / "camera")
    loaded = Subtractor.load(tmp_path / "camera")
    assert not np.array([loaded.apply(frame) for frame in frames[100:]])[10:].any()


@pytest.mark.parametrize(
    ("arguments", "options", "named"),
    [
        ((500,), {}, "fps=500.*hold"),
        ((500, 16, True), {}, "hold"),
        ((), {"history": 200}, "hold"),
        ((), {"varThreshold": 25}, "sensitivity"),
        ((), {"detectShadows": False}, "shadows count as background"),
    ],
)
def test_opencvs_arguments_are_answered_with_ours(arguments, options, named):
    with pytest.raises(TypeError, match=named):
        Subtractor(*arguments, **options)


def started(**options):
    model = Subtractor(fps=5, **options)
    for i in range(20):
        model.apply(shoot(SCENE, i)[0])
    model.apply(shoot(SCENE, 19)[0], learningRate=0)
    return model


def test_a_learning_rate_of_0_freezes_the_model():
    model = started(hold=1)
    before = model.getBackgroundImage()
    masks = [model.apply(frame, learningRate=0) > 0 for frame, _ in RESTING * 3]
    assert f_measure(np.array(masks), RESTING * 3) > 0.95
    model.apply(shoot(SCENE, 19)[0], None, 0)
    assert np.abs(model.getBackgroundImage() - before.astype(int)).mean() < 1


@pytest.mark.parametrize("gain", [0.4, 0.7, 1.5])
def test_a_frozen_model_follows_the_exposure(gain):
    model = started()
    clip = [shoot(SCENE, i, crossing(i + 20), gain=gain, colour=(20, 20, 160)) for i in range(20)]
    masks = [model.apply(frame, learningRate=0) > 0 for frame, _ in clip]
    assert f_measure(np.array(masks), clip) > 0.9


def test_a_learning_rate_of_1_starts_afresh():
    model = started()
    assert not model.apply(RESTING[0][0], learningRate=1).any()
    assert not model.apply(RESTING[1][0]).any()


def test_a_learning_rate_between_sets_how_fast_the_mean_moves():
    model, tinted = started(ranks=(10, 10, 0)), SCENE.copy()
    tinted[40:80, 60:100] += 2
    before = model.background().astype(float)
    model.apply(shoot(tinted, 0, noise=0)[0], learningRate=0.5)
    model.apply(shoot(SCENE, 19)[0], learningRate=0)
    assert (model.background() - before)[45:75, 65:95].mean() == pytest.approx(1, abs=0.3)


def test_a_mask_that_is_passed_in_is_filled():
    given = np.zeros(SCENE.shape[:2], np.uint8)
    np.testing.assert_array_equal(started().apply(RESTING[0][0], given), given)
    assert given.any()


def test_a_model_that_declares_a_huge_array_is_damaged(tmp_path):
    with zipfile.ZipFile(GOLDEN) as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        for name in set(good.namelist()) - {"mean.npy"}:
            bad.writestr(name, good.read(name))
        with bad.open("mean.npy", "w") as entry:
            header = {"descr": "<f4", "fortran_order": False, "shape": (3, 10**7, 10**7)}
            np.lib.format.write_array_header_1_0(entry, header)
    with pytest.raises(ValueError, match="damaged"):
        Subtractor.load(tmp_path / "bad")


def test_a_model_loads_at_another_detail(tmp_path):
    image, model = scenery(size=(250, 330)), Subtractor()
    model.apply(shoot(image, 0)[0])
    model.save(tmp_path / "camera")
    clip = [shoot(image, 1, [(100, 100, 40)])]
    mask = Subtractor.load(tmp_path / "camera", detail="fine").apply(clip[0][0])
    assert f_measure(mask[None] > 0, clip) > 0.9
