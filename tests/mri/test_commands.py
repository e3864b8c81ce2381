import errno
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import nibabel
import numpy as np
import pytest
from click.testing import CliRunner

import mri
from mri import cli
from tests.mri import phantoms


@pytest.fixture(autouse=True)
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return phantoms.save(Path("scan.nii.gz"), phantoms.volume())


def run(command, *arguments):
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal(command, *arguments):
    """The one line that a failing command prints, after checking that it changed no file."""

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = files()
    result = CliRunner().invoke(command, arguments, catch_exceptions=False)
    assert (result.exit_code, result.stdout, files()) == (1, "", before)
    (line,) = result.stderr.splitlines()
    return line


def test_lossy_says_what_it_chose_and_why():
    assert "lossy within a third of the noise: it looks like" in run(
        cli.compress, "scan.nii.gz", "--lossy"
    )
    phantoms.save(Path("other.nii"), phantoms.head_mask().astype("f4"))
    assert "lossless: it has flat regions" in run(cli.compress, "other.nii", "--lossy")


def test_ranks_print_every_ratio_and_error():
    text = run(cli.compress, "scan.nii.gz", "--ranks", "8,8,6")
    for words in (
        "8x8x6",
        "against .nii",
        "against the input",
        "by element count",
        "relative error",
        "PSNR",
        "worst voxel",
        "the scan's noise",
    ):
        assert words in text


def test_json_is_one_strict_object():
    fields = json.loads(run(cli.compress, "scan.nii.gz", "--lossless", "--json"))
    assert (fields["output"], fields["device"], fields["psnr"]) == ("scan.tkr", "cpu", None)
    assert json.loads(run(cli.inspect, "scan.tkr", "--json"))["bytes"] == fields["bytes"]
    assert run(cli.decompress, "scan.tkr", "-o", "new/", "--quiet") == ""
    assert Path("new/scan.nii.gz").exists()


def test_a_marker_follows_what_the_restored_file_is():
    Path("restored.json").write_text("sidecar")
    run(cli.compress, "scan.nii.gz", "--psnr", "35")
    run(cli.decompress, "scan.tkr", "-o", "restored.nii")
    assert json.loads(Path("restored.lossy.json").read_text())["psnr"] >= 35
    run(cli.compress, "scan.nii.gz", "--lossless", "--overwrite")
    run(cli.decompress, "scan.tkr", "-o", "restored.nii", "--overwrite")
    assert not Path("restored.lossy.json").exists()
    assert Path("restored.json").read_text() == "sidecar"


@pytest.mark.parametrize("mode", [(), ("--lossy",)])
def test_a_restored_scan_stays_marked_through_another_archive(mode):
    run(cli.compress, "scan.nii.gz", "--psnr", "35")
    run(cli.decompress, "scan.tkr", "-o", "once.nii")
    assert "restored from a lossy" in run(cli.compress, "once.nii", "-o", "alone/", *mode)
    run(cli.decompress, "alone/once.tkr")
    assert Path("alone/once.nii").read_bytes() == Path("once.nii").read_bytes()
    assert json.loads(Path("alone/once.lossy.json").read_text())["lossy"]


def test_a_loaded_lossy_archive_takes_no_second_loss():
    run(cli.compress, "scan.nii.gz", "--lossy")
    assert mri.compress(mri.load("scan.tkr"), "again.tkr", lossy=True).lossless


def test_an_output_with_no_suffix_is_a_folder():
    run(cli.compress, "scan.nii.gz", "-o", "packed")
    run(cli.decompress, "packed/scan.tkr", "-o", "back")
    assert Path("back/scan.nii.gz").is_file()


def test_against_knows_a_restored_copy_and_refuses_another_orientation():
    run(cli.compress, "scan.nii.gz", "--lossy")
    run(cli.decompress, "scan.tkr", "-o", "back.nii")
    found = json.loads(run(cli.inspect, "scan.tkr", "--against", "back.nii", "--json"))
    assert (found["matches"], found["lossless"], found["ssim"]) == ("restored", False, None)
    assert "original" in refusal(
        cli.inspect, "scan.tkr", "--against", "back.nii", "--figure", "a.png"
    )
    image = nibabel.load("scan.nii.gz")
    image.to_filename("saved.nii")
    run(cli.inspect, "scan.tkr", "--against", "saved.nii")
    image.set_sform(image.affine * [-1, 1, 1, 1])
    image.to_filename("flipped.nii")
    assert "orientation" in refusal(cli.inspect, "scan.tkr", "--against", "flipped.nii")


def test_the_figure_has_three_planes_of_three_panels():
    run(cli.compress, "scan.nii.gz", "--psnr", "30")
    assert "SSIM" in run(cli.inspect, "scan.tkr", "--against", "scan.nii.gz", "--figure", "a.png")
    panels = cv2.imread("a.png", cv2.IMREAD_GRAYSCALE).reshape(3, 360, 3, 360)[:, 30:].astype(int)
    assert 0 < abs(panels[:, :, 0] - panels[:, :, 1]).mean() < 10
    assert abs(np.median(panels[:, 100:200, 2, 80:280]) - 128) < 30


def test_outputs_that_would_lose_something_are_refused():
    run(cli.compress, "scan.nii.gz", "--lossy")
    Path("soft.tkr").symlink_to("scan.nii.gz")
    Path("hard.tkr").hardlink_to("scan.nii.gz")
    assert "--overwrite" in refusal(cli.compress, "scan.nii.gz")
    assert "stdout" in refusal(cli.compress, "scan.nii.gz", "-o", "-")
    assert "is the input" in refusal(cli.compress, "scan.nii.gz", "-o", "hard.tkr")
    assert "--overwrite" in refusal(cli.decompress, "scan.tkr")
    for output in ("scan.nii.gz", "soft.tkr", "hard.tkr"):
        assert "is the input" in refusal(cli.compress, "scan.nii.gz", "-o", output, "--overwrite")
    assert "never replaced" in refusal(cli.decompress, "scan.tkr", "--overwrite")
    assert "name of a scan" in refusal(cli.compress, "scan.nii.gz", "-o", "other.nii")
    assert "end the name in" in refusal(cli.decompress, "scan.tkr", "-o", "other.mgz")


@pytest.mark.parametrize(
    ("mode", "other"),
    [("", "--lossy"), ("--lossy", ""), ("--psnr 40", "--psnr 30"), ("--ranks 6", "--ranks 4")],
)
def test_one_scan_is_skipped_only_if_nothing_has_changed(mode, other):
    commands = [
        (cli.compress, "scan.nii.gz", *mode.split()),
        (cli.decompress, "scan.tkr", "-o", "back.nii"),
    ]
    for command in commands:
        run(*command)
    before = {path: path.stat().st_mtime_ns for path in Path().iterdir()}
    for command in commands:
        assert json.loads(run(*command, "--json"))["status"] == "skipped"
    assert "other settings" in refusal(cli.compress, "scan.nii.gz", *other.split())
    assert {path: path.stat().st_mtime_ns for path in Path().iterdir()} == before
    for name in ("scan.nii.gz", "back.nii"):
        phantoms.save(Path(name), np.ones((2, 2, 2), "u1"))
    for command in commands:
        assert "--overwrite" in refusal(*command)


def test_an_edited_marker_is_not_replaced_unasked():
    run(cli.compress, "scan.nii.gz", "--psnr", "35")
    Path("back.lossy.json").write_text('{"lossy": true, "checked by": "me"}')
    assert "back.lossy.json exists" in refusal(cli.decompress, "scan.tkr", "-o", "back.nii")


def test_ranks_typed_with_spaces_are_named():
    assert "commas" in refusal(cli.compress, "scan.nii.gz", "--ranks", "8", "8", "8")


def test_the_wrong_kind_of_input():
    assert "No such file" in refusal(cli.compress, "absent.nii")
    assert "not a .tkr archive" in refusal(cli.decompress, "scan.nii.gz", "-o", "other.nii")
    assert "not a .tkr archive" in refusal(cli.inspect, "scan.nii.gz")
    Path("dicom").mkdir()
    Path("dicom/1.dcm").write_bytes(bytes(128) + b"DICM")
    assert "no .tkr archive" in refusal(cli.decompress, "dicom", "-o", "out")
    Path("dicom/1.dcm").write_text("text")
    assert "no NIfTI scan and no DICOM" in refusal(cli.compress, "dicom", "-o", "out")


def test_a_scan_on_stdout():
    run(cli.compress, "scan.nii.gz")
    result = CliRunner().invoke(cli.decompress, ["scan.tkr", "-o", "-"])
    original = gzip.decompress(Path("scan.nii.gz").read_bytes())
    assert (result.exit_code, result.stdout_bytes, result.stderr) == (0, original, "")
    assert "one .tkr" in refusal(cli.decompress, "scan.tkr", "scan.tkr", "-o", "-")
    run(cli.compress, "scan.nii.gz", "--psnr", "35", "--overwrite")
    assert "is lossy" in CliRunner().invoke(cli.decompress, ["scan.tkr", "-o", "-"]).stderr


def test_a_full_disk_leaves_nothing(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run(cli.compress, "scan.nii.gz")
    monkeypatch.setattr(os, "fsync", full)
    assert "other.tkr: No space" in refusal(cli.compress, "scan.nii.gz", "-o", "other.tkr")
    assert "No space" in refusal(cli.decompress, "scan.tkr", "-o", "other.nii.gz")


def test_help_loads_no_numpy():
    script = "import sys, mri.cli; assert not {'numpy', 'numba', 'nibabel'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
