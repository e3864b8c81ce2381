"""The shipped network, its runtime, and its training."""

import os
import subprocess
import sys

import numpy as np
import pytest

from bgsub.model import evidence, network
from data.scenes import KINDS, film
from tests.bgsub.model.scenes import crossing, f_measure, masks_of, scenery, shoot


def test_the_weights_are_under_500_kb():
    assert network.WEIGHTS.stat().st_size < 500_000


def test_the_runtimes_telemetry_is_off_before_it_loads():
    code = """
import os, sys
seen = []
def note(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        seen.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(note)
import bgsub
bgsub.Subtractor()
assert seen == ["1"], seen
"""
    environment = {name: value for name, value in os.environ.items() if "ORT_" not in name}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_a_scene_of_every_kind_is_the_same_each_time():
    first, second = (list(film(3, KINDS, (96, 64), frames=4)) for _ in range(2))
    assert len(first) == 4
    for one, other in zip(first, second, strict=True):
        for plane, same in zip(one, other, strict=True):
            np.testing.assert_array_equal(plane, same)


@pytest.mark.torch
def test_the_export_computes_what_was_trained_and_can_be_restored(tmp_path):
    import torch

    from eval.video.training.export import export
    from eval.video.training.restore import restore
    from eval.video.training.unet import UNet

    torch.manual_seed(0)
    trained = UNet()
    for layer in trained.values():
        torch.nn.init.kaiming_normal_(layer.weight, a=0.8)
    levels = torch.randint(2, 255, (1, 48, 80, len(evidence.PLANES)), dtype=torch.uint8)
    planes = (levels.permute(0, 3, 1, 2) - 128.0) / evidence.LEVELS
    export(trained, planes, tmp_path / "network.onnx")
    answers = np.zeros((2, 45, 75), np.uint8)
    network.spread(*network.load(tmp_path / "network.onnx")([levels[0].numpy()]), 0, 0, answers)
    exact = trained(planes)[0, :, :45, :75].detach().numpy()
    errors = (answers - 128.0) / evidence.ODDS_LEVELS - exact
    assert np.sqrt(np.mean(errors**2)) < 0.1 * exact.std()  # of which rounding the odds is a third
    errors = (restore(tmp_path / "network.onnx")(planes) - trained(planes)).detach().numpy()
    assert np.sqrt(np.mean(errors**2)) < 0.1 * exact.std()


@pytest.mark.torch
def test_a_moments_training_finds_a_plain_object(tmp_path, monkeypatch):
    from eval.video.training import train

    train.main(["--out", str(tmp_path / "network.onnx"), "--share", "0.025"])
    monkeypatch.setattr(network, "WEIGHTS", tmp_path / "network.onnx")
    clip = [shoot(scenery(), i, crossing(i), colour=(250, 250, 250)) for i in range(30)]
    assert f_measure(masks_of(clip, scouted=False), clip) > 0.6


@pytest.mark.torch
def test_training_further_keeps_what_the_weights_could_do(tmp_path, monkeypatch):
    from eval.video.training import train

    further = tmp_path / "network.onnx"
    train.main(["--start", str(network.WEIGHTS), "--out", str(further), "--share", "0.003"])
    assert further.read_bytes() != network.WEIGHTS.read_bytes()
    monkeypatch.setattr(network, "WEIGHTS", further)
    clip = [shoot(scenery(), i, crossing(i)) for i in range(30)]
    assert f_measure(masks_of(clip, scouted=False), clip) > 0.95
