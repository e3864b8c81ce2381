"""`features="learned"`. The tests marked torch download DINOv2-small once."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from skimage import data

from bgsub.subtractor import Subtractor
from tests.bgsub.model.scenes import f_measure, masks_of, scenery, shoot

SCENE = scenery()


def test_the_default_never_loads_the_network():
    code = (
        "import sys, numpy, bgsub; bgsub.Subtractor().apply(numpy.zeros((9, 9), 'uint8'));"
        "sys.exit(bool({'torch', 'huggingface_hub', 'safetensors'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_missing_extra_names_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "bgsub.features.dino", raising=False)
    with pytest.raises(ValueError, match=r"need torch; in a clone, pip install '\.\[learned\]'"):
        Subtractor(features="learned")


@pytest.mark.torch
@pytest.mark.parametrize("content", ["nothing", "text", "another network"])
def test_bad_weights_name_the_remedy(content, tmp_path):
    from safetensors.numpy import save_file

    if content == "text":
        (tmp_path / "model.safetensors").write_text("weights")
    elif content == "another network":
        save_file({"conv1.weight": np.zeros(3)}, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match="--weights"):
        Subtractor(features="learned", weights=str(tmp_path))


@pytest.mark.torch
def test_a_hub_out_of_reach_names_the_remedy(monkeypatch):
    from bgsub.features import dino

    def refuse(*_):
        raise ConnectionError

    dino._load.cache_clear()
    monkeypatch.setattr(dino, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(dino, "hf_hub_download", refuse)
    with pytest.raises(ValueError, match=r"cannot download facebook/dinov2-small.*--weights"):
        Subtractor(features="learned")


@pytest.mark.torch
def test_an_empty_scene_gives_empty_masks():
    clip = [shoot(SCENE, i, noise=4) for i in range(20)]
    assert not masks_of(clip, scouted=True, features="learned").any()


@pytest.mark.torch
def test_a_parked_twin_of_what_moves_is_background():
    clip = []
    for i in range(8):
        frame, truth = shoot(SCENE, i, [(14 * i, 20, 24), (100, 80, 24)])
        truth[70:] = False
        clip.append((frame, truth))
    masks = masks_of(clip, scouted=True, features="learned")
    assert not masks[:, 70:].any()
    assert f_measure(masks, clip) > 0.85


@pytest.mark.torch
def test_a_subject_that_the_camera_follows_is_found_better_than_by_pixels():
    cat = cv2.resize(data.chelsea()[40:280, 110:370, 1], (48, 44), interpolation=cv2.INTER_AREA)
    truth = np.zeros((120, 160), np.uint8)
    cv2.ellipse(truth, (80, 60), (22, 20), 0, 0, 360, 1, -1)
    clip = []
    for i in range(8):
        frame = data.gravel()[45 * i :, 40 * i :][:120, :160].copy()  # too fast to be tracked
        np.copyto(frame[38:82, 56:104], cat, where=truth[38:82, 56:104] > 0)
        clip.append((np.roll(frame, 5 * i, axis=1), np.roll(truth, 5 * i, axis=1) > 0))
    pixels, learned = (
        f_measure(masks_of(clip, scouted=True, features=each), clip)
        for each in ("pixels", "learned")
    )
    assert learned > max(0.65, pixels + 0.5)
