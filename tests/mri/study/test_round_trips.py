"""Folders and BIDS studies."""

from pathlib import Path

import nibabel
import numpy as np
import pytest

from mri import cli
from tests.mri import phantoms
from tests.mri.study.trees import contents, run, times

LOSSY = "sub-01/anat/sub-01_T1w.nii.gz"
EXACT = ("sub-01/fmap/sub-01_magnitude.nii.gz", "derivatives/prep/sub-01/sub-01_T1w.nii")
COPIED = {
    "dataset_description.json": b'{"Name": "x"}',
    ".bidsignore": b"extra/",
    ".gitattributes": b"* text",
    "sub-01/anat/sub-01_T1w.json": b"{}",
    "sub-01/anat/._sub-01_T1w.nii.gz": b"Finder's",
    "sub-01/dwi/sub-01_dwi.bval": b"0 1000",
    "derivatives/prep/sub-01/sub-01_bold.dtseries.nii": b"CIFTI",
}


@pytest.fixture(autouse=True)
def study(in_one_process):
    for name in (LOSSY, *EXACT):
        phantoms.save(Path("study", name), phantoms.volume((32, 32, 16)))
    for name, content in COPIED.items():
        Path("study", name).parent.mkdir(exist_ok=True)
        Path("study", name).write_bytes(content)


def test_a_study_there_and_back():
    before = contents("study")
    run(cli.compress, "study", "-o", "packed", "--lossy")
    checked = run(cli.inspect, "packed", "--against", "study")
    run(cli.decompress, "packed", "-o", "back")
    after = contents("back")
    assert contents("study") == before
    modes = sorted(each["mode"] for each in checked)
    assert modes == ["copy"] * len(COPIED) + ["lossless", "lossless", "lossy"]
    assert after.pop("sub-01/anat/sub-01_T1w.lossy.json")
    assert after.keys() == before.keys()
    assert {name for name in before if after[name] != before[name]} == {LOSSY, ".bidsignore"}
    assert after[".bidsignore"] == b"extra/\n*.lossy.json\n"


def test_a_lossless_study_comes_back_unchanged():
    nibabel.Nifti1Pair(np.ones((2, 3, 4), "u1"), np.eye(4)).to_filename("study/pair.hdr")
    nibabel.AnalyzeImage(np.ones((2, 3, 4), "u1"), np.eye(4)).to_filename("study/analyze.hdr")
    Path("study/interfile.hdr").write_text("!INTERFILE :=")
    run(cli.compress, "study", "-o", "packed", "--lossless")
    run(cli.decompress, "packed", "-o", "back")
    assert contents("back") == contents("study")
    assert Path("packed/pair.tkr").exists()


def test_inspection_finds_what_an_archived_study_lacks():
    run(cli.compress, "study", "-o", "packed", "--lossy")
    Path("packed/sub-01/anat/sub-01_T1w.tkr").unlink()
    Path("packed/.gitattributes").unlink()
    Path("packed/sub-01/dwi/sub-01_dwi.bval").write_text("0 2000")
    lines = run(cli.inspect, "packed", "--against", "study", exit_code=1)
    failed = {Path(line["input"]).name for line in lines if line["status"] == "failed"}
    assert failed == {"sub-01_T1w.tkr", "sub-01_T1w.nii.gz", ".gitattributes", "sub-01_dwi.bval"}


def test_inspection_checks_a_restored_study():
    run(cli.compress, "study", "-o", "packed", "--lossy")
    run(cli.decompress, "packed", "-o", "back")
    lines = run(cli.inspect, "packed", "--against", "back")
    assert [line.get("matches") for line in lines].count("restored") == 1
    Path("back/sub-01/dwi/sub-01_dwi.bval").unlink()
    Path("back/.bidsignore").write_text("*.lossy.json\n")
    phantoms.save(Path("back", LOSSY), phantoms.volume((32, 32, 16), seed=5))
    phantoms.save(Path("back", EXACT[1] + ".gz"), np.ones((2, 2, 2), "u1"))
    lines = run(cli.inspect, "packed", "--against", "back", exit_code=1)
    failed = {Path(line["input"]).name for line in lines if line["status"] == "failed"}
    assert failed == {"sub-01_dwi.bval", ".bidsignore", "sub-01_T1w.tkr", "sub-01_T1w.nii.gz"}


def test_a_study_that_already_holds_archives():
    run(cli.compress, "study", "--psnr", "30")
    Path("study", EXACT[0]).unlink()
    run(cli.compress, "study", "-o", "packed", "--lossy")
    run(cli.inspect, "packed", "--against", "study")
    assert run(cli.inspect, "packed/sub-01/anat/sub-01_T1w.tkr")[0]["mode"] == "lossy"
    phantoms.save(Path("study", LOSSY), phantoms.volume((32, 32, 16), seed=5))
    lines = run(cli.compress, "study", "-o", "packed", "--lossy", exit_code=1)
    assert any("sub-01_T1w.tkr is not an archive of" in line.get("error", "") for line in lines)


def test_a_restored_study_keeps_its_markers_through_another_archive():
    run(cli.compress, "study", "-o", "packed", "--lossy")
    run(cli.decompress, "packed", "-o", "once")
    run(cli.decompress, "packed/sub-01/anat/sub-01_T1w.tkr", "-o", "once/renamed.nii")
    run(cli.compress, "once", "-o", "repacked")
    run(cli.decompress, "repacked", "-o", "twice")
    assert (contents("twice"), times("twice")) == (contents("once"), times("once"))


def test_what_is_private_stays_private():
    Path("study").chmod(0o750)
    Path("study/sub-01/anat").chmod(0o700)
    Path("study", LOSSY).chmod(0o400)
    run(cli.compress, "study", "-o", "packed", "--lossy")
    run(cli.decompress, "packed", "-o", "back")
    assert not any(Path(name).stat().st_mode & 0o027 for name in ("packed", "back"))
    for name in ("packed/sub-01/anat/sub-01_T1w.tkr", f"back/{LOSSY}", "back/sub-01/anat"):
        assert not Path(name).stat().st_mode & 0o077


def test_a_study_restored_in_place_ignores_its_markers():
    Path("study/.bidsignore").unlink()
    run(cli.compress, "study", "-o", "packed", "--lossy")
    run(cli.decompress, "packed")
    assert Path("packed", LOSSY).exists()
    assert Path("packed/.bidsignore").read_text() == "*.lossy.json\n"


def test_a_dry_run_shows_each_mode_and_writes_nothing():
    before = sorted(Path().rglob("*"))
    lines = run(cli.compress, "study", "-o", "packed", "--lossy", "--dry-run")
    modes = {
        Path(line["input"]).relative_to(Path("study").absolute()).as_posix(): line["mode"]
        for line in lines
    }
    assert modes == {
        LOSSY: "lossy",
        **dict.fromkeys(EXACT, "lossless"),
        **dict.fromkeys(COPIED, "copy"),
    }
    assert sorted(Path().rglob("*")) == before


def test_annexed_files_are_followed_and_faults_stop_nothing_else():
    Path("study/.git").mkdir()
    Path("study", LOSSY).rename("study/.git/MD5E-1.nii.gz")
    Path("study", LOSSY).symlink_to("../../.git/MD5E-1.nii.gz")
    Path("study/sub-01/anat/sub-01_T2w.nii.gz").symlink_to("../../.git/MD5E-2.nii.gz")
    Path("study/brain.mgz").write_text("/annex/objects/MD5E-3.mgz\n")
    Path("study/cut.nii").write_bytes(Path("study", EXACT[1]).read_bytes()[:999])
    lines = run(cli.compress, "study", "-o", "packed", "--lossy", exit_code=1)
    errors = " ".join(line["error"] for line in lines if line["status"] == "failed")
    assert errors.count("no content") == 2
    assert "truncated" in errors
    assert sum(line["status"] == "done" for line in lines) == 3 + len(COPIED)
    assert "named T1w" in run(cli.inspect, "packed/sub-01/anat/sub-01_T1w.tkr")[0]["reason"]


def test_a_rerun_redoes_only_what_changed():
    def redone(command, *arguments):
        return {
            Path(line["input"]).name
            for line in run(command, *arguments)
            if line["status"] == "done"
        }

    run(cli.compress, "study", "-o", "study/packed")
    assert not redone(cli.compress, "study", "-o", "study/packed")
    assert (
        len(redone(cli.compress, "study", "-o", "study/packed", "--psnr", "40", "--overwrite")) == 3
    )
    run(cli.decompress, "study/packed", "-o", "back")
    Path("back/sub-01/anat/sub-01_T1w.lossy.json").unlink()
    assert redone(cli.decompress, "study/packed", "-o", "back") == {"sub-01_T1w.tkr"}


def test_two_inputs_never_share_an_output():
    run(cli.compress, f"study/{LOSSY}", f"study/{EXACT[1]}", "-o", "apart")
    assert set(contents("apart")) == {
        "sub-01/anat/sub-01_T1w.tkr",
        "derivatives/prep/sub-01/sub-01_T1w.tkr",
    }
    for name in ("twins/a.nii", "twins/a.nii.gz"):
        phantoms.save(Path(name), np.ones((2, 2, 2), "u1"))
    for options in (["--dry-run"], []):
        lines = run(cli.compress, "twins", "-o", "clash", *options, exit_code=1)
        assert [line["status"] for line in lines] == ["failed", "failed"]
        assert all(f"{Path(line['input']).name} would share" in line["error"] for line in lines)
