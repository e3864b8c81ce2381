"""Studies as earlier releases archived them."""

import shutil
import tarfile
from pathlib import Path

import pytest

from mri import cli
from tests.mri.study.trees import INDEXES, contents, invoke, named, run
from tests.mri.study.write_golden import GOLDEN

LOSSY = "sub-01/anat/sub-01_T1w.nii.gz"


def unpack(version="0.2.0", journal=True):
    with tarfile.open(GOLDEN / f"{version}.tar.gz") as tar:
        tar.extractall(filter="data")
    if not journal:  # as its manual advised, before sharing
        shutil.rmtree("archived/.rhosvd")


def assert_restores(folder):
    run(cli.decompress, folder, "-o", "back")
    back, study = contents("back"), contents("study")
    assert back.keys() - study.keys() == {".bidsignore", "sub-01/anat/sub-01_T1w.lossy.json"}
    assert {name for name in study if back[name] != study[name]} == {LOSSY}
    for original in ("study", "back"):
        run(cli.inspect, folder, "--against", original)


@pytest.mark.parametrize("golden", sorted(GOLDEN.iterdir()), ids=lambda path: path.name)
def test_every_release_restores(golden):
    unpack(golden.name.removesuffix(".tar.gz"))
    assert ("unproven" in invoke(cli.inspect, "archived").stdout) == ("0.2.0" in golden.name)
    assert_restores("archived")


@pytest.mark.parametrize("journal", [True, False])
@pytest.mark.parametrize(
    "command", ["archived", "archived -o archived", "archived -o new", "study -o archived --lossy"]
)
def test_it_gains_a_manifest_without_being_coded_again(command, journal):
    unpack(journal=journal)
    Path("study/code").rmdir()
    before = contents("archived")
    lines = run(cli.compress, *command.split())
    folder = "new" if "new" in command else "archived"
    assert folder == "new" or not named(lines, "done")
    after = contents(folder)
    assert after.pop("SHA256SUMS.original") == before.pop("SHA256SUMS")
    assert after.keys() - before.keys() - INDEXES <= {"sourcedata/dicom.tkd"}
    assert all(after[name] == before[name] for name in before if name.endswith(".tkr"))
    assert not any(b"/data" in path.read_bytes() for path in Path(folder).glob(".rhosvd/*"))
    text = invoke(cli.inspect, folder).stdout
    assert "unproven" not in text
    assert ("without the originals" in text) != command.startswith("study")
    assert_restores(folder)
    assert not named(run(cli.compress, *command.split()), "done")


def test_what_its_journal_knows_to_be_damaged_gets_no_hash():
    unpack()
    Path("archived/sub-01/sub-01_dwi.bval").write_text("0 2000\n")
    for out in ("archived", "new"):
        assert "dwi.bval" in invoke(cli.compress, "archived", "-o", out, exit_code=1).stderr
    lines = run(cli.compress, "study", "-o", "archived", "--lossy", exit_code=1)
    assert named(lines, "failed") == {"sub-01_dwi.bval"}
    assert "bval" not in Path("archived/SHA256SUMS").read_text()
    assert named(run(cli.inspect, "archived", exit_code=1), "failed") == {"sub-01_dwi.bval"}


def test_a_damaged_archive_gets_no_hash_until_a_good_copy_is_back():
    unpack(journal=False)
    archive = Path("archived/sub-01/anat/sub-01_T1w.tkr")
    good = archive.read_bytes()
    archive.write_bytes(good[:99] + bytes([good[99] ^ 1]) + good[100:])
    assert named(run(cli.compress, "archived", exit_code=1), "failed") == {archive.name}
    assert archive.name not in Path("archived/SHA256SUMS").read_text()
    archive.write_bytes(good)
    run(cli.compress, "archived")
    run(cli.inspect, "archived")


def test_the_new_default_leaves_its_lossy_archives_and_what_it_set_aside():
    unpack()
    kept = Path("archived/.rhosvd/replaced/x/participants.tsv")
    kept.parent.mkdir(parents=True)
    kept.write_text("names")
    before = contents("archived")["sub-01/anat/sub-01_T1w.tkr"]
    result = invoke(cli.compress, "study", "-o", "archived", exit_code=1)
    assert "sub-01_T1w.tkr was made with other settings" in result.stderr
    assert ".rhosvd/replaced holds" in result.stdout
    assert contents("archived")["sub-01/anat/sub-01_T1w.tkr"] == before
    lines = run(cli.compress, "study", "-o", "archived", "--overwrite")
    assert (named(lines, "done"), kept.read_text()) == ({"sub-01_T1w.nii.gz"}, "names")
