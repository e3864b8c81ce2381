"""Both commands on the simulated cores."""

import json

import cv2
import nibabel
import numpy as np
import pytest
from click.testing import CliRunner

import bgsub.cli
import mri
import mri.cli
from accel.fpga.driver import Driver
from accel.fpga.layout import Opcode
from tests.accel.fpga.cases import decaying
from tests.accel.reference import exact_error

pytestmark = pytest.mark.fpga

FRAMES, EMPTY_FRAMES = 30, 10
OPCODES = {
    "hls-sim": {Opcode.MODE_PRODUCT, Opcode.CONTRACT, Opcode.EIGENVECTORS},
    "rtl-sim": {Opcode.MODE_PRODUCT, Opcode.CONTRACT, Opcode.ORTHONORMALISE},
}


@pytest.fixture
def opcodes(monkeypatch):
    """All that reach a core."""
    seen, run = set(), Driver.run

    def spy(driver, commands, buffer):
        seen.update(commands["opcode"])
        run(driver, commands, buffer)

    monkeypatch.setattr(Driver, "run", spy)
    return seen


@pytest.fixture
def scan(tmp_path):
    voxels = decaying((128, 128, 30))
    voxels = np.rint(voxels * (30_000 / abs(voxels).max())).astype(np.int16)
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), tmp_path / "scan.nii")
    return tmp_path / "scan.nii"


@pytest.fixture
def clip(tmp_path):
    """A dark square crosses rippling water. Returns the folder, and the true masks."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:32, :64]
    truth = np.zeros((FRAMES, *x.shape), bool)
    (tmp_path / "clip").mkdir()
    for t, mask in enumerate(truth):
        if t >= EMPTY_FRAMES:
            mask[6:26, 2 * (t - EMPTY_FRAMES) :][:, :20] = True
        water = 150 + 15 * np.sin(x / 5 + y / 9 + t / 2) + rng.normal(0, 2, x.shape)
        frame = np.where(mask, 30 + 8 * (y % 4), water).astype(np.uint8)
        cv2.imwrite(str(tmp_path / "clip" / f"in{t + 1:06}.png"), frame)
    return tmp_path / "clip", truth


def invoke(command, *arguments):
    return CliRunner().invoke(command, [*map(str, arguments)], catch_exceptions=False)


def check_report(done, device):
    report = json.loads(done.stdout)
    assert report["device"] == device
    assert (report.get("device_cycles", 0) > 0) == (device == "rtl-sim")


@pytest.mark.parametrize("device", OPCODES)
def test_mri_compress_is_within_3_percent_of_the_exact_hosvd(scan, opcodes, device):
    archive = scan.with_suffix(".tkr")
    options = "--ranks", "64,64,17", "--device", device, "--json"
    done = invoke(mri.cli.compress, scan, "-o", archive, *options)
    assert done.exit_code == 0, done.stderr
    check_report(done, device)
    assert opcodes >= OPCODES[device]
    voxels = nibabel.load(scan).get_fdata()
    error = np.linalg.norm(mri.load(archive).get_fdata() - voxels) / np.linalg.norm(voxels)
    assert error < 1.03 * exact_error(voxels, (64, 64, 17))


@pytest.mark.parametrize("core", OPCODES)
def test_bgsub_scores_as_on_the_cpu(clip, opcodes, tmp_path, core):
    folder, truth = clip
    scores, masks, runs_network = {}, {}, core == "rtl-sim"
    sent = {Opcode.CONVOLVE} if runs_network else OPCODES[core]
    for device in ("cpu", core):
        out = tmp_path / device
        done = invoke(bgsub.cli.main, folder, "--out", out, "--device", device, "--json")
        assert done.exit_code == 0, done.stderr
        check_report(done, device)
        assert (opcodes >= sent) == (device == core)
        masks[device] = np.array([cv2.imread(str(p), 0) > 0 for p in sorted(out.glob("bin*.png"))])
        found, wanted = masks[device][EMPTY_FRAMES:], truth[EMPTY_FRAMES:]
        scores[device] = 2 * (found & wanted).sum() / (found.sum() + wanted.sum())
    assert scores["cpu"] > 0.8
    agreement = 2 * (masks["cpu"] & masks[core]).sum() / (masks["cpu"].sum() + masks[core].sum())
    assert agreement >= (1 if runs_network else 0.98)
    assert json.loads(done.stdout)["device_ran"] == ["network" if runs_network else "decomposition"]


def test_neither_command_falls_back_to_the_cpu(scan, clip, tmp_path):
    before = set(tmp_path.rglob("*.*"))
    for done in (
        invoke(mri.cli.compress, scan, "--device", "fpga"),
        invoke(bgsub.cli.main, clip[0], "--out", tmp_path / "masks", "--device", "fpga"),
    ):
        assert done.exit_code == 1
        assert "needs --bitstream FILE" in done.stderr
        assert len(done.stderr.splitlines()) == 1
    assert set(tmp_path.rglob("*.*")) == before
