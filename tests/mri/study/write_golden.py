"""Archive a small generated study with the mri-compress on the path, and keep both as a tar file.

    python -m tests.mri.study.write_golden VERSION [OPTION...]

A release's file is written once, and never again.
"""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from tests.mri import phantoms
from tests.mri.study.trees import write_dicom

GOLDEN = Path(__file__).with_name("golden")


def write_study(study):
    phantoms.save(study / "sub-01/anat/sub-01_T1w.nii.gz", phantoms.volume((32, 32, 16)))
    labels = np.arange(60, dtype="u1").reshape(3, 4, 5) // 20
    phantoms.save(study / "sub-01/anat/sub-01_dseg.nii", labels)
    (study / "dataset_description.json").write_text('{"Name": "Phantom"}\n')
    (study / "sub-01/sub-01_dwi.bval").write_text("0 1000\n")
    (study / "SHA256SUMS").write_text("the study's own\n")
    (study / "code").mkdir()
    for number in (1, 2):
        write_dicom(study / f"sourcedata/{number}.dcm", number)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    version, *options = sys.argv[1:]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_study(folder / "study")
        command = [sys.executable, "-c", "from mri.cli import compress; compress()"]
        subprocess.run([*command, "study", "-o", "archived", *options], cwd=folder, check=True)
        for state in folder.glob("archived/.rhosvd/*"):
            state.write_text(state.read_text().replace(name, "/data"))
        with tarfile.open(GOLDEN / f"{version}.tar.gz", "x:gz") as tar:
            for tree in ("study", "archived"):
                tar.add(folder / tree, tree, filter=anonymous)
