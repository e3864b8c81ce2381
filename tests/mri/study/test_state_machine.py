"""Runs, edits, mode changes and kills in any order: without --overwrite, nothing is ever lost."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from mri import cli
from mri.study.manifest import MANIFEST
from tests.mri import phantoms
from tests.mri.study.trees import INDEXES, contents, invoke, named, run, write_dicom

SOURCES = ("a.nii", "sub/b.nii.gz", "sub/b.bval", "SHA256SUMS", "raw/1.dcm", "raw/2.dcm")
MODES = st.sampled_from([(), (), ("--max-error", "20")])
PACK = "raw/dicom.tkd"


class Studies(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.home = Path(tempfile.mkdtemp(dir=".")).absolute()
        self.study, self.packed = self.home / "study", self.home / "packed"
        self.count = 0
        self.whole = None  # the archive's files, when a run last vouched for them all
        self.restored = None  # what it restored then

    def teardown(self):
        shutil.rmtree(self.home)

    @initialize(is_fresh=st.booleans())
    def begin(self, is_fresh):
        for name in SOURCES[:-1]:
            self.write_source(name)
        if not is_fresh:
            self.compress((), False)

    @rule(name=st.sampled_from(SOURCES))
    def write_source(self, name):
        self.count += 1
        path = self.study / name
        if ".nii" in name:
            phantoms.save(path, np.random.default_rng(self.count).integers(0, 999, (8, 8, 8), "i2"))
        elif ".dcm" in name:
            write_dicom(path, self.count)
        else:
            path.write_text(f"text {self.count}")

    @rule(name=st.sampled_from(SOURCES[1:]), cut=st.booleans())
    def lose_source(self, name, cut):
        with suppress(FileNotFoundError):
            os.truncate(self.study / name, 5) if cut else (self.study / name).unlink()

    @precondition(lambda self: contents(self.packed))
    @rule(seed=st.integers(0, 999))
    def harm_outputs(self, seed):
        self.count += 1
        random = np.random.default_rng([seed, self.count])  # Hypothesis favours the first names
        for name in sorted(contents(self.packed)):
            path, chance = self.packed / name, random.random()
            if chance < 0.1:
                path.unlink()
            elif chance < 0.3:
                path.write_bytes(path.read_bytes() + b"edit %d\n" % self.count)
        if self.whole:
            self.inspect_and_restore()
        if random.random() < 0.5:
            self.compress((), False)

    @rule()
    def copy_both_trees(self):
        home = Path(tempfile.mkdtemp(dir=self.home.parent))
        shutil.copytree(self.home, home, copy_function=shutil.copy, dirs_exist_ok=True)
        self.teardown()
        self.home, self.study, self.packed = home, home / "study", home / "packed"

    @rule(mode=MODES, overwrite=st.booleans())
    def compress(self, mode, overwrite):
        options = [*mode, *["--overwrite"] * overwrite]
        if self.checked_run(lambda: self.run(options), overwrite) == 0:
            assert self.run(options) == 0
            self.note_success(mode)

    @rule(mode=MODES, overwrite=st.booleans(), step=st.integers(0, 20), after=st.booleans())
    def kill(self, mode, overwrite, step, after):
        """Keeps the folder as it was at one of the run's renames, as `kill -9` would."""
        steps, replace, copy = iter(range(999)), Path.replace, self.home / "as killed"

        def stopping(source, target):
            if next(steps) != step:
                return replace(source, target)
            if after:
                replace(source, target)
            shutil.copytree(self.packed, copy)
            raise KeyboardInterrupt

        def killed_run():
            Path.replace = stopping
            try:
                self.run([*mode, *["--overwrite"] * overwrite])
            finally:
                Path.replace = replace
            if copy.exists():
                shutil.rmtree(self.packed)
                copy.rename(self.packed)

        could_finish = self.would_succeed(mode, overwrite)
        self.checked_run(killed_run, overwrite)
        self.whole = self.restored = None
        assert self.would_succeed(mode, overwrite) == could_finish

    @precondition(lambda self: self.whole)
    @rule()
    def inspect_and_restore(self):
        now = contents(self.packed)
        if not INDEXES & now.keys():
            return  # nothing tells it from a study that 0.2.0 archived
        back = self.home / "back"
        harmed = {Path(name).name for name in self.whole if now.get(name) != self.whole[name]}
        for command in ([cli.inspect, self.packed], [cli.decompress, self.packed, "-o", back]):
            failed = named(run(*command, exit_code=int(bool(harmed))), "failed")
            assert failed == harmed or MANIFEST in harmed
        if not harmed:
            assert contents(back) == self.restored
        elif MANIFEST not in harmed:
            assert contents(back).items() <= self.restored.items()
        shutil.rmtree(back, ignore_errors=True)

    def run(self, options, packed=None):
        command = [self.study, "-o", packed or self.packed, *options]
        return invoke(cli.compress, *command, exit_code=None).exit_code

    def would_succeed(self, mode, overwrite):
        trial = self.home / "trial"
        if self.packed.exists():
            shutil.copytree(self.packed, trial)
        code = self.run([*mode, *["--overwrite"] * overwrite], trial)
        shutil.rmtree(trial)
        return code == 0

    def checked_run(self, action, overwrite):
        study, before, members = contents(self.study), contents(self.packed), self.members()
        code = action()
        after = contents(self.packed)
        assert contents(self.study) == study
        assert before.keys() <= after.keys()
        replaced = {name for name in before if after[name] != before[name]}
        if not overwrite:
            assert replaced <= {*INDEXES, PACK}
            assert not any(b"edit " in before[name] for name in replaced & INDEXES)
            assert PACK not in replaced or (members and members.items() <= self.members().items())
        if after != before:
            self.whole = self.restored = None
        return code

    def members(self):
        folder = self.home / "members"
        result = invoke(cli.decompress, self.packed / PACK, "-o", folder, exit_code=None)
        found = {} if result.exit_code else contents(folder)
        shutil.rmtree(folder, ignore_errors=True)
        return found

    def note_success(self, mode):
        """All of the study is there. So may be files whose sources have gone."""
        invoke(cli.inspect, self.packed)
        invoke(cli.decompress, self.packed, "-o", self.home / "back")
        back, study = contents(self.home / "back"), contents(self.study)
        shutil.rmtree(self.home / "back")
        assert all(back[name] == study[name] for name in study if not (mode and ".nii" in name))
        assert not any(path.name != "summary.json" for path in self.packed.glob(".rhosvd/*"))
        self.whole, self.restored = contents(self.packed), back


TestStudies = Studies.TestCase
TestStudies.settings = settings(
    max_examples=int(os.environ.get("RHOSVD_TEST_EXAMPLES", 60)),
    stateful_step_count=12,
    phases=[Phase.generate],
)
