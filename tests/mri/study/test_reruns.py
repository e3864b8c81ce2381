"""A rerun replaces nothing unasked, and an archived study proves that it is whole."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from _appkit.batches.records import Record
from mri import cli
from mri.formats.bidsignore import ignoring_markers
from mri.study import storing
from mri.study.manifest import MANIFEST, SUMS, Manifest, read_indexes
from tests.mri import phantoms
from tests.mri.study.trees import INDEXES, contents, invoke, named, run, times, write_dicom

T1, BVAL = "sub-01/anat/sub-01_T1w.nii.gz", "sub-01/dwi/sub-01_dwi.bval"
ARCHIVE, PACK = Path("packed/sub-01/anat/sub-01_T1w.tkr"), Path("packed/sourcedata/1/dicom.tkd")


@pytest.fixture(autouse=True)
def study(in_one_process):
    phantoms.save(Path("study", T1), phantoms.volume((32, 32, 16)))
    phantoms.save(Path("study/sub-02/anat/sub-02_T1w.nii"), phantoms.volume((32, 32, 16), seed=3))
    Path("study/sub-01/dwi").mkdir()
    Path("study", BVAL).write_text("0 1000")
    Path("study/dataset_description.json").write_text("{}")
    Path("study/code/empty").mkdir(parents=True)
    for number, name in enumerate(("a.dcm", "IM2")):
        write_dicom(f"study/sourcedata/1/{name}", number)
    Path("study/sourcedata/1/notes.txt").write_text("no DICOM")
    for age, path in enumerate([Path("study"), *Path("study").rglob("*")]):
        os.utime(path, ns=(0, 10**18 + age * 1_000_000_007))


def archive(*options, exit_code=0):
    return run(cli.compress, "study", "-o", "packed", *options, exit_code=exit_code)


def faults(command, *arguments):
    return named(run(command, *arguments, exit_code=1), "failed")


def test_a_restore_is_the_study_with_its_times_and_nothing_else():
    for name in (SUMS, MANIFEST, "sourcedata/1/dicom.tkd", "back\\slash\nand line"):
        Path("study", name).write_text("the study's own")
    archive()
    subprocess.run(["sha256sum", "--strict", "--quiet", "-c", SUMS], cwd="packed", check=True)
    assert len(Path("packed", SUMS).read_text().splitlines()) == len(contents("packed")) - 1
    assert (
        hashlib.sha256(Path("study", T1).read_bytes()).hexdigest()
        in Path("packed", MANIFEST).read_text()
    )
    assert "is whole" in invoke(cli.inspect, "packed", "--against", "study").stdout
    shutil.rmtree("packed/code")  # as git and object stores drop empty folders
    for status in ("done", "skipped"):
        assert {line["status"] for line in run(cli.decompress, "packed", "-o", "back")} == {status}
        assert (contents("back"), times("back")) == (contents("study"), times("study"))


def test_the_summary():
    text = invoke(cli.compress, "study", "-o", "packed").stdout
    before = sum(path.stat().st_size for path in Path("study").rglob("*") if path.is_file())
    after = sum(len(data) for name, data in contents("packed").items() if name not in INDEXES)
    assert f"{before:,} bytes before, {after:,} after" in text
    assert "1 packed DICOM series, 3 copied, 2 lossless\nworst error: none" in text
    assert "--lossy" in text
    Path("study/sub-02/anat/sub-02_T1w.json").write_text('{"Units": "s"}')
    text = invoke(cli.compress, "study", "-o", "lossy", "--lossy").stdout
    assert "T1w scans got different modes: 1 lossy and 1 lossless" in text
    worst = json.loads(Path("lossy/.rhosvd/summary.json").read_text())["worst_error"]
    assert worst["input"] == T1
    assert f"worst error: {worst['error_to_noise']:.2f}x the noise" in text


def test_what_is_missing_changed_or_extra_is_named_and_the_rest_restored():
    archive()
    shutil.rmtree("study")
    ARCHIVE.unlink()
    PACK.unlink()
    Path("packed", BVAL).write_text("0 2000")
    Path("packed/sub-02/stray").touch()
    expected = {ARCHIVE.name, PACK.name, "sub-01_dwi.bval", "stray"}
    assert faults(cli.inspect, "packed") == expected
    assert faults(cli.inspect, "packed/sub-01") == {ARCHIVE.name, "sub-01_dwi.bval"}
    assert faults(cli.inspect, ".") == expected
    assert faults(cli.decompress, "packed", "-o", "back") == expected
    intact = {"dataset_description.json", "sourcedata/1/notes.txt", "sub-02/anat/sub-02_T1w.nii"}
    assert set(contents("back")) == intact
    sums = Path("packed", SUMS).read_bytes()
    assert faults(cli.compress, "packed") == expected - {"stray"}
    assert Path("packed", SUMS).read_bytes() == sums


def test_an_archive_swapped_for_another_is_not_restored():
    archive()
    shutil.copy("packed/sub-02/anat/sub-02_T1w.tkr", ARCHIVE)
    assert faults(cli.decompress, "packed", "-o", "back") == {ARCHIVE.name}
    assert not Path("back", T1).exists()


@pytest.mark.parametrize("index", sorted(INDEXES))
def test_a_lost_index_is_noticed_and_launders_nothing(index):
    archive()
    shutil.rmtree("packed/.rhosvd")
    Path("packed", index).unlink()
    Path("packed", BVAL).write_text("0 2000")
    assert faults(cli.inspect, "packed") == {index, "sub-01_dwi.bval"}
    assert named(archive(exit_code=1), "failed") == {"sub-01_dwi.bval"}
    assert faults(cli.inspect, "packed") == {"sub-01_dwi.bval"}


@pytest.mark.parametrize("index", sorted(INDEXES))
def test_an_edited_index_stays(index):
    archive()
    with Path("packed", index).open("a") as file:
        file.write("a note\n")
    Path("study/README").write_text("new")
    assert index in named(archive(exit_code=1), "failed")
    assert Path("packed", index).read_text().endswith("a note\n")
    assert index in faults(cli.inspect, "packed")
    archive("--overwrite")
    run(cli.inspect, "packed", "--against", "study")


def test_another_mode_or_sidecar_needs_overwrite():
    archive("--lossless")
    assert not named(archive(), "done")
    before, scans = contents("packed"), {"sub-01_T1w.nii.gz", "sub-02_T1w.nii"}
    assert named(archive("--lossy", exit_code=1), "failed") == scans
    assert contents("packed") == before
    assert named(archive("--lossy", "--overwrite"), "done") == scans
    Path("study/sub-02/anat/sub-02_T1w.json").write_text('{"Units": "s"}')
    assert named(archive("--lossy", exit_code=1), "failed") == {"sub-02_T1w.nii"}
    assert named(archive("--lossy", "--overwrite"), "done") == {"sub-02_T1w.nii"}


def test_overwrite_spares_an_exact_archive_of_a_scan_that_is_now_lossy_or_cut():
    archive()
    before = ARCHIVE.read_bytes()
    run(cli.compress, Path("study", T1), "-o", "lossy.tkr", "--psnr", "30")
    Path("study", T1).write_bytes(Path("study", T1).read_bytes()[:999])
    assert named(archive("--overwrite", exit_code=1), "failed") == {"sub-01_T1w.nii.gz"}
    run(cli.decompress, "lossy.tkr", "-o", Path("study", T1), "--overwrite")
    (error,) = (line["error"] for line in archive("--overwrite", exit_code=1) if "error" in line)
    assert "never replaced" in error
    assert ARCHIVE.read_bytes() == before


def test_a_restore_never_replaces_an_original_with_a_lossy_copy_and_unmarks_an_exact_one():
    before = contents("study")
    archive("--lossy")
    assert ARCHIVE.name in faults(cli.decompress, "packed", "-o", "study", "--overwrite")
    assert contents("study").items() >= before.items()
    Path("study/.bidsignore").unlink()
    run(cli.decompress, "packed", "-o", "back")
    archive("--overwrite")
    assert ARCHIVE.name in faults(cli.decompress, "packed", "-o", "back")
    run(cli.decompress, "packed", "-o", "back", "--overwrite")
    Path("back/.bidsignore").unlink()
    assert contents("back") == before


def test_withdrawing_a_subject():
    archive()
    shutil.rmtree("study/sub-02")
    text = invoke(cli.compress, "study", "-o", "packed", "--overwrite").stdout
    assert "sub-02_T1w.tkr is kept, though its source is gone" in text
    shutil.rmtree("packed/sub-02")
    assert named(archive(exit_code=1), "failed") == {"sub-02_T1w.tkr"}
    assert faults(cli.inspect, "packed") == {"sub-02_T1w.tkr"}
    archive("--overwrite")
    run(cli.inspect, "packed", "--against", "study")
    files = [path for path in Path("packed").rglob("*") if path.is_file()]
    assert not any(b"sub-02" in path.read_bytes() for path in files)


def test_a_study_whose_sources_have_all_gone_keeps_its_archive():
    archive()
    before = contents("packed")
    shutil.rmtree("study")
    Path("study").mkdir()
    assert (
        f"{ARCHIVE} is kept" in invoke(cli.compress, "study", "-o", "packed", "--overwrite").stdout
    )
    assert contents("packed") == before


def test_a_subject_is_added_to_the_study_around_its_folder():
    archive()
    phantoms.save(Path("study/sub-03/a.nii"), np.ones((2, 2, 2), "u1"))
    run(cli.compress, "study/sub-03", "-o", "packed/sub-03")
    run(cli.inspect, "packed", "--against", "study")


def test_both_trees_may_move_and_hold_no_absolute_path(tmp_path):
    Path("study/bad.nii").write_text("not a scan")
    run(cli.compress, tmp_path / "study", "-o", tmp_path / "packed", exit_code=1)
    files = [path for path in Path("packed").rglob("*") if path.is_file()]
    assert not any(os.fsencode(tmp_path) in path.read_bytes() for path in files)
    assert faults(cli.inspect, "packed") == {"bad.nii"}
    Path("study/bad.nii").unlink()
    archive()
    for tree in ("study", "packed"):
        shutil.copytree(tree, f"moved/{tree}", copy_function=shutil.copy)
    assert not named(run(cli.compress, "moved/study", "-o", "moved/packed"), "done")
    assert contents("moved/packed") == contents("packed")


def test_a_series_may_gain_files_but_not_change_or_lose_them():
    archive()
    write_dicom("study/sourcedata/1/c.dcm", 5)
    assert faults(cli.inspect, "packed", "--against", "study") == {"c.dcm"}
    assert named(archive(), "done") == {"1"}
    before = PACK.read_bytes()
    write_dicom("study/sourcedata/1/a.dcm", 6)
    assert faults(cli.inspect, "packed", "--against", "study") == {PACK.name}
    assert named(archive(exit_code=1), "failed") == {"1"}
    for name in ("a.dcm", "IM2", "c.dcm"):
        Path("study/sourcedata/1", name).unlink()
    assert (
        "dicom.tkd is kept" in invoke(cli.compress, "study", "-o", "packed", "--overwrite").stdout
    )
    assert PACK.read_bytes() == before


def test_a_series_alone():
    series = Path("study/sourcedata/1")
    run(cli.compress, series, "-o", "packed")
    assert set(contents("packed")) == {"dicom.tkd", "notes.txt", *INDEXES}
    run(cli.decompress, "packed", "-o", "back")
    assert (contents("back"), times("back")) == (contents(series), times(series))
    run(cli.inspect, "packed/dicom.tkd", "--against", series)
    run(cli.decompress, "packed/dicom.tkd", "-o", "files")
    assert set(contents("files")) == {"a.dcm", "IM2"}


def test_a_pack_says_that_it_matches_a_folder():
    run(cli.compress, "study/sourcedata/1", "-o", "packed")
    alone, compared = ["packed/dicom.tkd"], ["packed/dicom.tkd", "--against", "study/sourcedata/1"]
    assert "match  its files are in the folder given" in invoke(cli.inspect, *compared).stdout
    assert "  match  " not in invoke(cli.inspect, *alone).stdout
    for arguments, matches in ((compared, "original"), (alone, None)):
        assert json.loads(invoke(cli.inspect, *arguments, "--json").stdout)["matches"] == matches


def test_an_interrupted_run_does_not_pass_as_whole(monkeypatch):
    def stop(*_, **__):
        shutil.copytree("packed", "as killed")
        raise KeyboardInterrupt

    monkeypatch.setattr(storing, "pack", stop)
    archive(exit_code=130)
    assert faults(cli.inspect, "packed") == {
        "1",
        "notes.txt",
        "sub-01_dwi.bval",
        "dataset_description.json",
    }
    assert "sub-01_dwi.bval" in faults(cli.inspect, "as killed")


@pytest.mark.parametrize("change", ["units", "extension"])
def test_against_compares_byte_for_byte(change):
    archive()
    image = nibabel.load(Path("study", T1))
    image = nibabel.Nifti1Image(np.asarray(image.dataobj), None, image.header)
    if change == "units":
        image.header.set_xyzt_units("meter")
    else:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(6, b"a comment"))
    image.to_filename(Path("study", T1))
    assert faults(cli.inspect, "packed", "--against", "study") == {ARCHIVE.name}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_the_ignore_list_keeps_its_encoding(encoding, end):
    listed = Path(".bidsignore")
    listed.write_bytes(f"extra/{end}größe".encode(encoding))
    listed.write_bytes(extended := ignoring_markers(listed))
    assert extended.decode(encoding) == f"extra/{end}größe{end}*.lossy.json{end}"
    assert ignoring_markers(listed) == extended


@given(st.sets(st.text("a \\\n\rné*\udcff", min_size=1), min_size=1, max_size=4))
def test_either_index_gives_back_any_name(names):
    files = {name: Record(name, name, {name: "0" * 64}) for name in names}
    for name, text in Manifest(files).indexes().items():
        Path(name).write_bytes(text)
    assert read_indexes(Path()).manifest.files == files
    Path(MANIFEST).unlink()
    assert read_indexes(Path()).manifest.files == files


def test_a_manifest_sends_no_file_out_of_the_output():
    archive()
    manifest = read_indexes(Path("packed")).manifest
    manifest.folders["../outside"] = 0
    for name, text in manifest.indexes().items():
        Path("packed", name).write_bytes(text)
    assert MANIFEST in faults(cli.decompress, "packed", "-o", "back")
    assert not Path("outside").exists()
