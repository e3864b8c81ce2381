"""A rerun adds what is missing, skips what is unchanged, and replaces nothing unasked."""

import csv
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from io import BytesIO
from itertools import count
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import bgsub as library
from _appkit.batches.lock import hold
from bgsub import pipeline
from bgsub.outputs.event_table import read_events
from bgsub.outputs.recorder import Recorder
from bgsub.results.ledger import Ledger
from bgsub.subtractor import Subtractor
from tests.bgsub.footage import bgsub, images, masks_in, played, refusal, write_stills


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RHOSVD_THREADS", "1")
    record("clip.ts")


@cache
def footage(take, options):
    """60 frames of H.264 in a transport stream, and where each frame's bytes begin."""
    data = BytesIO()
    with av.open(data, "w", "mpegts") as container:
        stream = container.add_stream("libx264", 25, {"x264-params": options}, width=96, height=64)
        for image in np.roll(images(60), 8 * take, axis=1):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    with av.open(BytesIO(data.getvalue())) as container:
        starts = [packet.pos for packet in container.demux(video=0) if packet.size]
    return data.getvalue(), [*starts, None]


def record(name, frames=60, take=0, options="bframes=0:keyint=10"):
    """What a recorder has written after so many frames. Each `take` is another recording."""
    data, starts = footage(take, options)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data[: starts[frames]])


def contents(folder, stamp=Path.read_bytes):
    files = (path for path in Path(folder).rglob("*") if ".rhosvd" not in path.parts)
    return {str(path.relative_to(folder)): stamp(path) for path in files if path.is_file()}


def untouched(folder):
    return contents(folder, lambda path: (path.stat().st_ino, path.stat().st_mtime_ns))


def column(path, name):
    with Path(path).open(newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def numbers(folder):
    return list(map(int, column(Path(folder, "frames.csv"), "frame")))


def status(*arguments):
    return json.loads(bgsub(*arguments, "--json").stdout)["status"]


@contextmanager
def modelled_frames():
    seen, apply = [], Subtractor.advance
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Subtractor, "advance", lambda *given: seen.append(1) or apply(*given))
        yield seen


class Killed(BaseException):
    pass


@contextmanager
def stopped(how, frame):
    """Stop a run once it has written this frame, with checkpoints at 8, 16, 24 and so on."""
    write, note, calls = Recorder.write, Ledger.note_running, count()

    def write_and_stop(self, frames, *rest):
        write(self, frames, *rest)
        if frames[-1].number == frame and how == "ctrl-c":
            signal.raise_signal(signal.SIGINT)
        elif frames[-1].number == frame:
            patch.setattr(Recorder, "close", lambda self: self._files.close())  # no closing rows
            raise Killed

    def note_some(self, checkpoint, model):
        if next(calls) == 0 or checkpoint.last_frame % 8 == 0:
            note(self, checkpoint, model)

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(pipeline, "MAX_BATCH", 4)
        patch.setattr(pipeline, "CHECKPOINT_SECONDS", (0, 0))
        patch.setattr(Recorder, "write", write_and_stop)
        patch.setattr(Ledger, "note_running", note_some)
        yield


def test_an_unchanged_clip_is_skipped_even_after_a_copy():
    first = library.subtract("clip.ts", "a/out", overlay="a/seen.mp4", hold=60)
    shutil.copytree("a", "b", copy_function=shutil.copy)
    shutil.copy("clip.ts", "renamed.ts")
    before = untouched("b")
    again = library.subtract("renamed.ts", "b/out", overlay="b/seen.mp4", overwrite=True)
    assert (again.skipped, again.frames, again.events) == (True, 60, first.events)
    assert "up to date" in bgsub("renamed.ts", "-o", "b/out").stdout
    assert untouched("b") == before


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        (lambda: Path("out/events.csv").write_text("checked"), "", "events.csv was edited"),
        (lambda: Path("out/bin000009.png").write_text("painted"), "", "bin000009.png was edited"),
        (lambda: record("clip.ts", take=1), "", "source that has since changed"),
        (lambda: record("clip.ts", 30), "", "source that has since changed"),
        (lambda: shutil.rmtree("out/.rhosvd"), "", "already holds"),
        (lambda: Path("mine.mp4").write_text("mine"), "--overlay mine.mp4", "mine.mp4 exists"),
        (lambda: None, "--min-area 9", "other settings"),
        (lambda: None, "--line 40,0,40,64", "other settings"),
    ],
)
def test_what_differs_stays_until_overwrite(change, options, cause):
    bgsub("clip.ts", "-o", "out")
    change()
    before, run = contents("."), ("clip.ts", "-o", "out", *options.split())
    assert cause in refusal(*run)
    assert contents(".") == before
    assert status(*run, "--overwrite") == "done"
    assert status(*run) == "skipped"
    assert [path.name for path in Path("out/.rhosvd").iterdir()] == ["clip.jsonl"]


def test_overwrite_keeps_finished_results_until_the_new_ones_are_whole():
    run = ("clip.ts", "-o", "out", "--overlay", "out/seen.mp4", "--overwrite")
    bgsub(*run)
    before = contents("out")
    with stopped("ctrl-c", 20):
        bgsub(*run, "--min-area", 9, code=130)
    Path("clip.ts").write_bytes(Path("clip.ts").read_bytes()[:-100])
    refusal(*run)
    assert contents("out") == before


def test_what_is_missing_is_added_and_nothing_else_is_touched():
    bgsub("clip.ts", "-o", "out", "--overlay", "out/seen.mp4")
    whole = contents("out")
    Path("out/bin000020.png").unlink()
    before = untouched("out")
    assert status("clip.ts", "-o", "out", "--clips") == "done"
    assert untouched("out").items() >= before.items()
    assert contents("out").items() >= whole.items()
    assert {"index.html", "clips/event0001.mp4"} <= contents("out").keys()
    assert status("clip.ts", "-o", "out", "--overlay", "out/seen.mp4") == "skipped"


def test_the_events_of_a_damaged_clip_outlast_its_name():
    Path("clip.ts").write_bytes(Path("clip.ts").read_bytes()[:-100])
    refusal("clip.ts", "-o", "out")
    assert read_events(Path("out"))
    record("clip.ts", take=1)
    assert "has since changed" in refusal("clip.ts", "-o", "out")


@pytest.mark.parametrize(("how", "redone"), [("ctrl-c", 24), ("kill", 28)])
@pytest.mark.parametrize("options", ["--clips --line 40,0,40,64", "--masks video"])
def test_a_stopped_clip_resumes_where_it_stopped(how, redone, options):
    bgsub("clip.ts", "-o", "whole", *options.split())
    with stopped(how, 36):
        bgsub("clip.ts", "-o", "out", *options.split(), code=130)
    with modelled_frames() as seen:
        report = json.loads(bgsub("clip.ts", "-o", "out", *options.split(), "--json").stdout)
    assert len(seen) == redone
    assert (report["frames"], report["first_frame"], report["events"]) == (60, 1, 1)
    assert numbers("out") == list(range(1, 61))
    for table, name in (("events.csv", "start_frame"), ("events.csv", "end_frame")):
        assert column(f"out/{table}", name) == column(f"whole/{table}", name)
    if "video" in options:
        (ours, times), (whole, whole_times) = (played(f"{n}/masks.mkv") for n in ("out", "whole"))
        assert times == whole_times
    else:
        ours, whole = masks_in(Path("out")), masks_in(Path("whole"))
        assert column("out/crossings.csv", "track") == column("whole/crossings.csv", "track")
    assert (ours != whole).mean() < 0.005
    assert status("clip.ts", "-o", "out", *options.split()) == "skipped"
    assert [path.name for path in Path("out/.rhosvd").iterdir()] == ["clip.jsonl"]


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_the_overlay_of_a_stopped_clip_ends_whole(how):
    bgsub("clip.ts", "-o", "whole", "--overlay", "whole.mp4")
    with stopped(how, 36):
        bgsub("clip.ts", "-o", "out", "--overlay", "seen.mp4", code=130)
    if how == "kill":
        Path("seen.mp4").unlink()  # a killed process never closes it
    bgsub("clip.ts", "-o", "out", "--overlay", "seen.mp4")
    (ours, times), (whole, whole_times) = played("seen.mp4"), played("whole.mp4")
    assert times == whole_times
    assert np.abs(ours.astype(int) - whole).mean(axis=(1, 2)).max() < 5
    assert numbers("out") == list(range(1, 61))


@pytest.mark.parametrize("how", ["ctrl-c", "kill"])
def test_a_note_in_a_stopped_clips_table_stays(how):
    with stopped(how, 36):
        bgsub("clip.ts", "-o", "out", code=130)
    with Path("out/events.csv").open("a") as file:
        file.write("the fox again\n")
    assert "events.csv was edited" in refusal("clip.ts", "-o", "out")


def test_a_recording_that_has_grown_is_extended():
    record("clip.ts", 35)
    bgsub("clip.ts", "-o", "out")
    before = {name: stamp for name, stamp in untouched("out").items() if name.endswith(".png")}
    record("clip.ts")
    with modelled_frames() as seen:
        bgsub("clip.ts", "-o", "out")
    assert len(seen) == 25
    assert untouched("out").items() >= before.items()
    assert numbers("out") == list(range(1, 61))
    assert column("out/events.csv", "end_frame") == ["60"]


@pytest.mark.parametrize("frames", [30, 31, 32])
def test_a_recording_that_grows_between_its_b_frames_gets_them_all(frames):
    options = "bframes=2:b-adapt=0"
    record("clip.ts", frames, options=options)
    bgsub("clip.ts", "-o", "out", "--skip-damage")
    record("clip.ts", options=options)
    bgsub("clip.ts", "-o", "out", "--skip-damage")
    seconds = list(map(float, column("out/frames.csv", "seconds")))
    assert seconds == pytest.approx(np.arange(60) / 25)


def test_stills_may_be_added_only_at_the_end():
    write_stills(Path("stills"), images(20)[:12], "{}0.png")
    bgsub("stills", "-o", "out")
    write_stills(Path("stills"), images(20), "{}0.png")
    bgsub("stills", "-o", "out")
    assert numbers("out") == list(range(1, 21))
    shutil.copy("stills/10.png", "stills/15.png")
    assert "has since changed" in refusal("stills", "-o", "out")


def test_one_run_at_a_time_holds_a_folder():
    record("night/a.ts")
    with hold(Path("out/a")):
        assert "another run" in refusal("clip.ts", "-o", "out/a")
        assert "another run" in refusal("night", "-o", "out/a")
        assert "another run" in refusal("night", "-o", "out")


@pytest.mark.parametrize("clip", ["night/a.ts", "night"])
def test_outputs_are_no_more_readable_than_their_clip(clip):
    record("night/a.ts")
    Path("night/a.ts").chmod(0o600)
    extras = "--clips --overlay a.mp4 --save-model a.model --save-background a.png --continue"
    bgsub(clip, "-o", "out", *extras.split())
    written = [path for path in (*Path("out").rglob("*"), *Path().glob("a.*")) if path.is_file()]
    assert len(written) > 70
    assert [path for path in written if stat.S_IMODE(path.stat().st_mode) != 0o600] == []


class Nights(RuleBasedStateMachine):
    """A recorder, a user who annotates and deletes, and runs that may be stopped."""

    names = st.sampled_from(["a", "b"])

    def __init__(self):
        super().__init__()
        shutil.rmtree("night", ignore_errors=True)
        shutil.rmtree("out", ignore_errors=True)
        self.clips = {}  # what the recorder has written: the take, and its frames
        self.done = {}  # what each folder is of: the take, and the setting once it is finished
        self.notes = set()
        for name in "ab":
            self.reuse_name(name)
        self.run(0, False, None)

    @rule(name=names)
    def reuse_name(self, name):
        take = self.clips.get(name, (0,))[0] + 1
        self.clips[name] = take % 8, 16
        record(f"night/{name}.ts", 16, take % 8)

    @rule(name=names)
    def grow(self, name):
        take, frames = self.clips[name]
        self.clips[name] = take, min(frames + 12, 40)
        record(f"night/{name}.ts", self.clips[name][1], take)

    @rule(name=names, table=st.sampled_from(["events.csv", "frames.csv"]))
    def annotate(self, name, table):
        with Path("out", name, table).open("a") as file:
            file.write("seen by the night shift\n")
        self.notes.add(name)

    @rule(name=names)
    def delete_a_mask(self, name):
        Path("out", name, "bin000002.png").unlink(missing_ok=True)

    @rule(
        area=st.sampled_from([0, 0, 9]),
        overwrite=st.booleans(),
        stop=st.none() | st.tuples(st.sampled_from(["kill", "ctrl-c"]), st.sampled_from([12, 20])),
    )
    def run(self, area, overwrite, stop):
        for name, (take, frames) in self.clips.items():
            folder = Path("out", name)
            old_take, old_area = self.done.get(name, (take, None))
            is_held = name in self.notes or old_take != take or old_area not in (None, area)
            before = contents(folder)
            with stopped(*stop or ("", 0)):
                try:
                    library.subtract(f"night/{name}.ts", folder, min_area=area, overwrite=overwrite)
                except library.Interrupted:
                    pass
                except ValueError:
                    assert is_held and not overwrite
                    assert contents(folder) == before
                    continue
                else:
                    assert numbers(folder) == list(range(1, frames + 1))
                    assert len(masks_in(folder)) == frames
                    assert overwrite or not is_held
                    self.done[name] = take, area
                    self.notes.discard(name)
                    continue
            assert overwrite or not is_held
            if contents(folder) != before:  # it was stopped in place
                assert old_area is None or not is_held
                self.done[name] = take, None
                self.notes.discard(name)


def test_nothing_is_lost_over_runs_edits_and_kills():
    run_state_machine_as_test(Nights, settings=settings(max_examples=15, stateful_step_count=10))


def test_a_batch_outlasts_a_real_kill_and_a_real_ctrl_c():
    for name in "ab":
        Path("night").mkdir(exist_ok=True)
        Path(f"night/{name}.ts").write_bytes(Path("clip.ts").read_bytes() * 25)
    run = ["night", "-o", "out", "--masks", "video", "--quiet"]
    tables = [Path("out", name, "frames.csv") for name in "ab"]
    for how, size in ((signal.SIGKILL, 3_000), (signal.SIGINT, 12_000)):
        with subprocess.Popen(
            [Path(sys.executable).with_name("bgsub"), *run],
            env=os.environ | {"RHOSVD_THREADS": "2"},
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process:
            while not any(table.exists() and table.stat().st_size > size for table in tables):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            os.killpg(process.pid, how)
            said = process.stderr.read()
    assert (process.returncode, said) == (130, b"interrupted\n")
    assert column("out/all_events.csv", "clip")  # the event under way has its row
    bgsub(*run)
    for name in "ab":
        assert numbers(f"out/{name}") == list(range(1, 1501))
        assert len(played(f"out/{name}/masks.mkv")[1]) == 1500
    assert not list(Path("out").rglob(".partial*"))


def test_a_kill_while_extending_costs_only_the_new_part():
    record("clip.ts", 35)
    bgsub("clip.ts", "-o", "out")
    record("clip.ts")
    with stopped("kill", 39):
        bgsub("clip.ts", "-o", "out")
    with modelled_frames() as seen:
        bgsub("clip.ts", "-o", "out")
    assert (len(seen), numbers("out")) == (25, list(range(1, 61)))


def test_the_page_goes_with_its_clips():
    bgsub("clip.ts", "-o", "out", "--clips", "--masks", "none")
    bgsub("clip.ts", "-o", "out", "--overwrite", "--masks", "none", "--min-area", 9)
    assert {Path(name).suffix for name in contents("out")} == {".csv"}
