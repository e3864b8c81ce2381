import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from _appkit.batch import run_batch
from _appkit.tree import walk
from tests.appkit.jobs import jobs_for
from tests.dask_cluster import Cluster, wait_for


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("RHOSVD_THREADS", "2")
    (tmp_path / "in").mkdir()
    for name in "abcd":
        (tmp_path / "in" / f"{name}.txt").write_text(name * 3)
    return tmp_path


def run(folder, jobs=None, parallel=False, **options):
    """(done, skipped, failed), after checking that the exit agrees."""
    code = 0
    try:
        run_batch(jobs or jobs_for(folder), folder / "out", parallel=parallel, **options)
    except SystemExit as stop:
        code = stop.code
    summary = json.loads((folder / "out/.rhosvd/summary.json").read_text())
    assert code == (summary["failed"] > 0)
    return summary["done"], summary["skipped"], summary["failed"]


def assert_whole(folder):
    outputs = {path.name: path.read_text() for path in (folder / "out").iterdir() if path.is_file()}
    assert outputs == {f"{name}.txt": name.upper() * 3 for name in "abcd"}


def start(folder, scheduler=""):
    command = [
        sys.executable,
        "-c",
        "from tests.appkit.jobs import main; main()",
        folder,
        scheduler,
    ]
    root = Path(__file__).parents[2]
    return subprocess.Popen(command, cwd=root, start_new_session=True, stderr=subprocess.PIPE)


def stalled_process(folder):
    return int(wait_for(lambda: list(folder.glob("in/*.pid*")))[0].suffix[4:])


def test_failures_of_every_kind_do_not_stop_the_rest(study, capsys):
    for text in ("bad", "bug", "crash"):
        (study / f"in/a-{text}.txt").write_text(text)
    (study / "in/annexed.txt").symlink_to("nowhere")
    assert run(study, parallel=True, as_json=True) == (4, 0, 4)
    assert_whole(study)
    out, err = capsys.readouterr()
    lines = [json.loads(line) for line in out.splitlines()]
    assert len(lines) == 8
    assert {line["threads"] for line in lines if line["status"] == "done"} == {"1"}
    for words in ("a-bad.txt: it is bad", "KeyError", "was killed", "git annex get"):
        assert words in err


def test_a_rerun_redoes_only_what_changed(study, capsys):
    assert run(study) == (4, 0, 0)
    assert run(study) == (0, 4, 0)
    source = study / "in/a.txt"
    times = source.stat().st_atime_ns, source.stat().st_mtime_ns
    source.write_text("zzz")
    os.utime(source, ns=times)
    (study / "out/b.txt").unlink()
    assert run(study) == (2, 2, 0)
    assert (study / "out/a.txt").read_text() == "ZZZ"
    (study / "in/c.txt").touch()
    assert run(study) == (1, 3, 0)
    assert run(study, jobs_for(study, settings="other")) == (4, 0, 0)
    assert "4 replaced" in capsys.readouterr().out
    assert [path.read_text() for path in study.glob("out/.rhosvd/replaced/*/*")] == ["AAA"]


def test_an_edited_output_is_redone_but_not_lost(study):
    run(study)
    (study / "out/c.txt").write_text("CcC")
    assert run(study) == (1, 3, 0)
    assert_whole(study)
    assert [path.read_text() for path in study.glob("out/.rhosvd/replaced/*/c.txt")] == ["CcC"]


def test_a_whole_output_whose_entry_was_lost_is_not_kept_twice(study):
    run(study)
    journal = study / "out/.rhosvd/journal.jsonl"
    journal.write_text(journal.read_text().rpartition("\n")[0])
    assert run(study) == (1, 3, 0)
    assert_whole(study)
    assert not list(study.glob("out/.rhosvd/replaced/*"))


def test_outputs_of_others_need_overwrite(study):
    (study / "out").mkdir()
    (study / "out/a.txt").write_text("mine")
    assert run(study) == (3, 0, 1)
    other = replace(jobs_for(study)[2], target=study / "out/b.txt")
    assert run(study, [other]) == (0, 0, 1)
    assert [(study / f"out/{name}.txt").read_text() for name in "ab"] == ["mine", "BBB"]
    assert run(study, overwrite=True) == (4, 0, 0)
    assert_whole(study)


def test_two_inputs_never_share_an_output_nor_replace_an_input(study):
    a, b, c, d = jobs_for(study)
    jobs = [a, replace(b, target=study / "out/A.txt"), replace(c, target=d.source), d]
    assert run(study, jobs, overwrite=True) == (1, 0, 3)
    assert d.source.read_text() == "ddd"


@pytest.mark.parametrize("kill", ["group", "parent", "ctrl-c"])
def test_a_rerun_finishes_after_a_kill(study, kill):
    (study / "in/d.stall").touch()
    with start(study) as batch:
        try:
            stalled_process(study)
            wait_for(
                lambda: (study / "out/.rhosvd/journal.jsonl").read_text().count("threads") == 3
            )
            if kill == "parent":
                batch.kill()
            else:
                os.killpg(batch.pid, signal.SIGINT if kill == "ctrl-c" else signal.SIGKILL)
            errors = batch.communicate(timeout=30)[1]  # ends only when no worker is left
        finally:
            with suppress(ProcessLookupError):
                os.killpg(batch.pid, signal.SIGKILL)
    assert b"Traceback" not in errors
    assert not (study / "out/d.txt").exists()
    with (study / "out/.rhosvd/journal.jsonl").open("a") as journal:
        journal.write('\n{"target": "d.t')
    assert run(study) == (1, 3, 0)
    assert_whole(study)


@pytest.mark.cluster
def test_a_dask_worker_dies_midway(study, dask_cluster):
    (study / "in/b.stall").touch()
    with start(study, dask_cluster.address) as batch:
        victim = stalled_process(study)
        next(process for process in dask_cluster.processes if process.pid == victim).kill()
        batch.communicate(timeout=60)
    assert batch.returncode == 0
    assert_whole(study)
    assert run(study) == (0, 4, 0)


@pytest.mark.cluster
def test_a_cluster_with_no_worker_yet_says_so(study):
    cluster = Cluster(study)
    try:
        with start(study, cluster.address) as batch:
            notice = batch.stderr.readline()
            cluster.add_worker()
            batch.communicate(timeout=60)
    finally:
        cluster.stop()
    assert b"waiting for workers" in notice
    assert_whole(study)


def test_a_mistyped_thread_count_is_named(study, monkeypatch):
    monkeypatch.setenv("RHOSVD_THREADS", "two")
    with pytest.raises(ValueError, match="RHOSVD_THREADS must be a whole number, not 'two'"):
        run(study, parallel=True)


def test_walk_follows_links_but_not_loops(study):
    (study / "in/.hidden").touch()
    (study / "in/loop").symlink_to(study / "in")
    (study / "in/outputs").symlink_to(study / "out")
    run(study)
    found = walk(study / "in", skip=lambda path: path.name in ("b.txt", "c.txt", "d.txt"))
    assert [str(p.relative_to(study / "in")) for p in found] == [
        ".hidden",
        "a.txt",
        "outputs/a.txt",
    ]
