import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from _appkit.batches import Batch
from _appkit.batches.staging import Stage
from _appkit.errors import InputError
from _appkit.tree import walk
from tests.appkit.jobs import jobs_for, letters_in, shout, spell
from tests.dask_cluster import Cluster, wait_for


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("RHOSVD_THREADS", "2")
    (tmp_path / "in").mkdir()
    for name in "abcd":
        (tmp_path / "in" / f"{name}.txt").write_text(name * 3)
    return tmp_path


def run(folder, jobs=None, parallel=False, index=None, **options):
    """(done, skipped, failed), after checking that the exit agrees."""
    code = 0
    try:
        with Batch(folder / "out", folder / "in", **options) as batch:
            batch.run(jobs or jobs_for(folder), parallel=parallel)
            if index:
                batch.write_index("index", index)
    except SystemExit as stop:
        code = stop.code
    summary = json.loads((folder / "out/.rhosvd/summary.json").read_text())
    assert code == (summary["failed"] > 0)
    return summary["done"], summary["skipped"], summary["failed"]


def assert_whole(folder):
    outputs = {path.name: path.read_text() for path in (folder / "out").iterdir() if path.is_file()}
    assert outputs == {f"{name}.txt": name.upper() * 3 for name in "abcd"}
    assert {p.name for p in folder.glob("out/.rhosvd/*")} == {"journal.jsonl", "summary.json"}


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


def texts(folder, pattern="*.txt"):
    return [path.read_text() for path in sorted((folder / "out").glob(pattern))]


def test_a_rerun_adds_what_is_missing_and_replaces_nothing(study, capsys):
    assert run(study) == (4, 0, 0)
    source = study / "in/a.txt"
    times = source.stat().st_atime_ns, source.stat().st_mtime_ns
    source.write_text("zzz")
    os.utime(source, ns=times)
    (study / "out/b.txt").unlink()
    (study / "out/c.txt").write_text("CcC")
    (study / "in/d.txt").touch()
    assert run(study) == (1, 1, 2)
    errors = capsys.readouterr().err
    assert "out/a.txt was made from a source that has since changed" in errors
    assert "out/c.txt was edited" in errors
    assert run(study, jobs_for(study, settings="other")) == (0, 0, 4)
    assert run(study, jobs_for(study, inputs=(source,))) == (0, 0, 4)
    assert texts(study) == ["AAA", "BBB", "CcC", "DDD"]
    assert run(study, overwrite=True) == (2, 2, 0)
    assert texts(study) == ["ZZZ", "BBB", "CCC", "DDD"]


def test_overwrite_keeps_what_it_cannot_make_again(study, capsys):
    def guard(source, target):
        raise InputError("it is precious")

    run(study)
    (study / "in/a.txt").write_text("bad")
    (study / "in/b.txt").unlink()
    assert run(study, overwrite=True) == (0, 2, 1)
    assert "out/b.txt is kept, though its source is gone" in capsys.readouterr().out
    assert run(study, jobs_for(study, settings="new", guard=guard), overwrite=True) == (0, 0, 3)
    assert_whole(study)


def test_copied_trees_are_known_by_their_content(study, tmp_path_factory):
    run(study, portable=True)
    copy = tmp_path_factory.mktemp("copy")
    shutil.copytree(study, copy, copy_function=shutil.copy, dirs_exist_ok=True)
    (copy / "in/e.txt").write_text("bad")
    assert run(copy, portable=True) == (0, 4, 1)
    assert not any(str(copy.parent) in text for text in texts(copy, ".rhosvd/*"))


def test_a_whole_output_whose_record_was_lost_is_recognised(study):
    run(study)
    shutil.rmtree(study / "out/.rhosvd")
    assert run(study) == (0, 4, 0)
    assert_whole(study)


def test_a_folder_of_outputs_with_a_source_that_grows_or_fails(study):
    def extends(source, target):
        return source.read_text().startswith("".join(texts(study, "a.txt/*.letter")))

    def spelled(text, **options):
        (study / "in/a.txt").write_text(text)
        jobs = jobs_for(study, spell, extends=extends, keeps_partial=True, existing=letters_in)
        return run(study, jobs[:1], **options), "".join(texts(study, "a.txt/*.letter"))

    assert spelled("ab!") == ((0, 0, 1), "ab")
    assert spelled("xyzw") == ((0, 0, 1), "ab")
    assert spelled("abc") == ((1, 0, 0), "abc")
    (study / "out/a.txt/notes").write_text("mine")
    assert spelled("abcde") == ((1, 0, 0), "abcde")
    assert spelled("x!", overwrite=True) == ((0, 0, 1), "abcde")
    assert spelled("pq") == ((0, 0, 1), "abcde")
    assert spelled("pq", overwrite=True) == ((1, 0, 0), "pq")
    assert texts(study, "a.txt/notes") == ["mine"]


def test_an_output_that_is_edited_during_the_work_stays(study):
    def slow(source, target):
        (study / "out/a.txt").write_text("meanwhile")
        return shout(source, target)

    assert run(study, jobs_for(study, slow)[:1]) == (0, 0, 1)
    assert texts(study) == ["meanwhile"]


def test_an_index_is_updated_unless_it_was_edited(study):
    run(study, index=b"one")
    assert run(study, index=b"two") == (0, 4, 0)
    assert texts(study, "index") == ["two"]
    (study / "out/index").write_text("notes")
    assert run(study, index=b"three") == (0, 4, 1)
    assert texts(study, "index") == ["notes"]
    assert run(study, index=b"three", overwrite=True) == (0, 4, 0)
    assert texts(study, "index") == ["three"]


def test_a_stop_between_the_record_and_the_move_leaves_the_old_output_known(study, monkeypatch):
    def whisper(source, target):
        return shout(study / "in/b.txt", target)

    def stop(*_):
        shutil.copy(study / "out/.rhosvd/journal.jsonl", study / "as killed")
        raise KeyboardInterrupt

    run(study)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Stage, "commit", stop)
        run(study, jobs_for(study, whisper, settings="new")[:1], overwrite=True)
    assert run(study) == (0, 4, 0)
    shutil.copy(study / "as killed", study / "out/.rhosvd/journal.jsonl")
    assert run(study) == (0, 4, 0)


def test_outputs_keep_their_sources_permissions_and_group(study):
    source = study / "in/a.txt"
    source.chmod(0o640)
    groups = [group for group in os.getgroups() if group != source.stat().st_gid]
    os.chown(source, -1, 4321 if os.geteuid() == 0 else next(iter(groups), -1))
    (study / "in").chmod(0o750)
    run(study, jobs_for(study, spell), index=b"all")
    for name in ("a.txt", "a.txt/0.letter", "index", ".rhosvd/journal.jsonl"):
        status = (study / "out" / name).stat()
        assert (status.st_mode & 0o067, status.st_gid) == (0o040, source.stat().st_gid), name
    assert not (study / "out").stat().st_mode & 0o027


@pytest.mark.parametrize("name", ["out", "out/a.txt"])
def test_an_output_that_links_to_itself(study, name):
    (study / name).parent.mkdir(exist_ok=True)
    (study / name).symlink_to(study / name)
    if name == "out":
        with pytest.raises(InputError, match="not a folder"):
            run(study)
    else:
        assert run(study) == (3, 0, 1)
        assert run(study, overwrite=True) == (1, 3, 0)


def test_ctrl_c_while_workers_start(study):
    (study / "in/a.stall").touch()
    with start(study) as batch:
        wait_for((study / "out/.rhosvd/journal.jsonl").exists)
        os.killpg(batch.pid, signal.SIGINT)
        errors = batch.communicate(timeout=30)[1]
    assert (batch.returncode, errors) == (130, b"interrupted\n")


def test_outputs_of_others_need_overwrite(study):
    (study / "out").mkdir()
    (study / "out/a.txt").write_text("mine")
    assert run(study) == (3, 0, 1)
    other = replace(jobs_for(study)[2], target=study / "out/b.txt")
    assert run(study, [other]) == (0, 0, 1)
    assert [(study / f"out/{name}.txt").read_text() for name in "ab"] == ["mine", "BBB"]
    assert run(study, overwrite=True) == (1, 3, 0)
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
            with pytest.raises(InputError, match="another run is writing"):
                run(study)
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
