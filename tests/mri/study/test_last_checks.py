"""What somebody who is about to delete the original is told."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest

from _appkit.batches import Batch
from mri import cli
from tests.mri import phantoms
from tests.mri.study.trees import INDEXES, contents, invoke, named, run, write_dicom

SCAN = "sub-01/anat/sub-01_T1w.nii"


@pytest.fixture(autouse=True)
def study(in_one_process):
    phantoms.save(Path("study", SCAN), np.ones((2, 3, 4), "u1"))
    Path("study/dataset_description.json").write_text("{}")


@pytest.mark.parametrize("given", ["all/archived", "all"])
@pytest.mark.parametrize("also", [".rhosvd", "dataset_description.json"])
def test_a_study_that_lost_both_indexes_fails_until_it_is_accepted(given, also):
    run(cli.compress, "study", "-o", "all/archived")
    for name in (*INDEXES, also):
        Path("all/archived", name).rename(f"{name}.lost")
    assert "archived has no rhosvd-manifest" in invoke(cli.inspect, given, exit_code=1).stderr
    assert named(run(cli.decompress, given, "-o", "back", exit_code=1), "done") >= {
        "sub-01_T1w.tkr"
    }
    assert "manifest now lists" in invoke(cli.compress, "all/archived").stdout
    assert "without the originals" in invoke(cli.inspect, given).stdout


def test_a_study_that_lost_every_sign_of_being_one_does_not_pass():
    run(cli.compress, "study", "-o", "archived")
    for name in (*INDEXES, ".rhosvd", "dataset_description.json"):
        Path("archived", name).rename(f"{name}.lost")
    assert "would not show" in invoke(cli.inspect, "archived", "--quiet", exit_code=1).stderr
    run(cli.inspect, f"archived/{SCAN.replace('.nii', '.tkr')}")
    run(cli.inspect, "archived/sub-01", "--against", "study/sub-01")
    assert "unproven" in invoke(cli.decompress, "archived", "-o", "back").stdout


def test_archives_that_were_made_in_place_pass_as_unproven():
    shutil.copytree("study", "beside")
    run(cli.compress, f"beside/{SCAN}")
    run(cli.compress, "study/sub-01")
    Path("study", SCAN).unlink()
    for folder in ("beside", "study"):
        assert "unproven" in invoke(cli.inspect, folder).stdout


@pytest.mark.parametrize("command", ["archived --overwrite", "study -o archived"])
def test_what_was_never_archived_is_not_forgotten_in_silence(command):
    Path("study/cut.nii").write_bytes(Path("study", SCAN).read_bytes()[:360])
    run(cli.compress, "study", "-o", "archived", exit_code=1)
    assert named(run(cli.compress, "archived", exit_code=1), "failed") == {"cut.nii"}
    Path("study/cut.nii").rename("study/cut.nii.broken")
    assert "cut.nii was never archived" in invoke(cli.compress, *command.split()).stdout
    run(cli.inspect, "archived")


def test_a_killed_run_is_not_taken_for_extra_files(monkeypatch):
    def copy_then_run(batch, job, result, finish=Batch._finish):
        result = finish(batch, job, result)
        if not Path("killed").exists():
            shutil.copytree("archived", "killed")
        return result

    monkeypatch.setattr(Batch, "_finish", copy_then_run)
    run(cli.compress, "study", "-o", "archived")
    assert "T1w.tkr is not in the manifest yet" in invoke(cli.inspect, "killed", exit_code=1).stderr
    assert named(run(cli.compress, "killed", exit_code=1), "failed") == {"dataset_description.json"}


def test_a_rerun_follows_a_source_that_was_made_private():
    run(cli.compress, "study", "-o", "archived")
    Path("study", SCAN).chmod(0o600)
    Path("study/sub-01").chmod(0o700)
    assert not named(run(cli.compress, "study", "-o", "archived"), "done")
    for name in ("sub-01", "sub-01/anat/sub-01_T1w.tkr", *INDEXES):
        assert not Path("archived", name).stat().st_mode & 0o077
    kept = {Path(top, "dataset_description.json").stat().st_mode for top in ("study", "archived")}
    assert len(kept) == 1


@pytest.mark.parametrize("given", ["study", f"study/{SCAN}"])
def test_so_does_a_rerun_in_place(given):
    run(cli.compress, given)
    Path("study", SCAN).chmod(0o600)
    assert not named(run(cli.compress, given), "done")
    assert not Path("study", SCAN).with_suffix(".tkr").stat().st_mode & 0o077


def test_the_comparison_gives_its_verdict_and_names_version_control():
    Path("study/.git").mkdir()
    run(cli.compress, "study", "-o", "archived")
    text = invoke(cli.inspect, "archived", "--against", "study").stdout
    assert "archived matches study" in text
    assert "study/.git is not archived" in text
    Path("study/new.txt").touch()
    assert (
        "matches" not in invoke(cli.inspect, "archived", "--against", "study", exit_code=1).stdout
    )


def test_a_name_with_no_room_for_a_marker_is_restored():
    Path("study", SCAN).rename(f"study/{'n' * 250}.nii")
    run(cli.compress, "study", "-o", "archived")
    run(cli.decompress, "archived", "-o", "back")
    assert contents("back") == contents("study")


def test_a_study_with_a_manifest_and_copies_of_dicom_is_not_wrapped_in_another():
    run(cli.compress, f"study/{SCAN}", "-o", "archived/")
    write_dicom("archived/series/1.dcm", 1)
    run(cli.compress, "archived")
    assert "already" in invoke(cli.compress, "archived", "-o", "new", exit_code=1).stderr


def test_a_copy_that_does_not_reach_the_disk_is_not_listed(monkeypatch):
    def full(path):
        if path.suffix == ".json":
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("_appkit.batches.attempts.flush", full)
    error = invoke(cli.compress, "study", "-o", "archived", exit_code=1).stderr
    assert "archived/dataset_description.json: No space left" in error
    assert "dataset_description" not in Path("archived/SHA256SUMS").read_text()
    assert not Path("archived/dataset_description.json").exists()
