import csv
import json
import os
from contextlib import closing
from datetime import datetime

import cv2
import numpy as np
import pytest

from bgsub.outputs.event_table import join_events, read_checked, read_events
from bgsub.outputs.page import Entry, render_page
from bgsub.outputs.recorder import Recorder
from bgsub.planes import Planes
from bgsub.results.filenames import results_in
from bgsub.sources import open_source
from bgsub.sources.source import Frame
from bgsub.tracking.marks import Marks
from tests.bgsub.footage import played, table
from tests.bgsub.outputs.recording import picture, record, write_clip

MARKS = Marks.parse(line="gate=80,0,80,96", zone="pen=40,0,105,96")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = write_clip(tmp_path_factory.mktemp("clip") / "a.mp4")
    os.utime(path, (0, 1_700_000_014))
    return path


def tables(folder):
    return {path.name: path.read_text() for path in folder.glob("*.csv")}


def through_json(state):
    return json.loads(json.dumps(state, allow_nan=False))


def test_the_tables_tell_what_happened(clip, tmp_path):
    assert record(clip, tmp_path, marks=MARKS).summary == (2, 2, {}, {"gate": 2})
    assert tables(tmp_path)["tracks.csv"].splitlines()[:2] == [
        "track,start_frame,end_frame,start_seconds,end_seconds,frames,start_x,start_y,end_x,end_y,"
        "distance,net_travel,speed,peak_area,left_out",
        "1,41,61,4.000000,6.000000,21,13.50,49.50,143.50,49.50,130.00,130.00,65.00,400,",
    ]
    assert [row["track"] for row in table(tmp_path / "objects.csv")] == [1] * 21 + [2] * 21
    assert tables(tmp_path)["crossings.csv"].splitlines() == [
        "line,track,frame,seconds,direction",
        "gate,1,52,5.100000,right",
        "gate,2,92,9.100000,right",
    ]
    assert tables(tmp_path)["zones.csv"].splitlines()[:2] == [
        "zone,track,start_seconds,seconds,entries",
        "pen,1,4.400000,1.100,1",
    ]
    first, _ = table(tmp_path / "events.csv")
    assert (first["start_frame"], first["end_frame"], first["peak_area"]) == (41, 61, 400)
    assert datetime.fromisoformat(first["start_time"]).timestamp() == 1_700_000_004
    assert first["time_estimated"] == 1
    assert first["importance"] == pytest.approx(100 * (130 + 20) * 20 / (160 * 96), abs=0.01)


@pytest.mark.parametrize(
    ("name", "cell"),
    [("=1+1", "'=1+1"), ("@a", "'@a"), ("-x", "'-x"), ("a\r=1", "a\r=1"), ('é, "b"\n', 'é, "b"\n')],
)
def test_a_name_stays_one_cell_of_text(clip, tmp_path, name, cell):
    marks = Marks.parse(line={name: "80,0,80,96"}, zone={name: "40,0,105,96"})
    record(clip, tmp_path, marks=marks, frames=(35, 65), overlay=tmp_path / "a.mp4")
    for file in ("crossings.csv", "zones.csv"):
        with (tmp_path / file).open(encoding="utf-8", newline="") as text:
            assert [row[0] for row in csv.reader(text)][1:] == [cell]


@pytest.mark.parametrize("stop", [10, 42, 52, 53, 66, 139])
def test_a_resumed_run_gives_the_tables_of_an_unbroken_one(clip, tmp_path, stop):
    whole = record(clip, tmp_path / "whole", marks=MARKS)
    state = through_json(record(clip, tmp_path / "parts", marks=MARKS, frames=(1, stop)).state())
    rest = record(clip, tmp_path / "parts", marks=MARKS, frames=(stop + 1, 999), resume=state)
    assert tables(tmp_path / "parts") == tables(tmp_path / "whole")
    assert rest.summary == whole.summary


@pytest.mark.parametrize(
    ("split", "parts"), [(4.1, [2, 1]), (5.2, [2, 1]), (6.5, [1, 1]), (9, [1, 2])]
)
def test_tracks_and_events_go_on_into_the_next_file(tmp_path, split, parts):
    state, summaries = None, []
    for name, span in (("a", (0, split)), ("b", (split, 12))):
        clip = write_clip(tmp_path / f"{name}.mp4", span=span)
        recorder = record(clip, tmp_path / name, marks=MARKS, after=state)
        state, summaries = through_json(recorder.state()), [*summaries, recorder.summary]
    events = join_events((name, read_events(tmp_path / name)) for name in "ab")
    assert sum(summary.events for summary in summaries) == len(events) == 2
    assert list(map(len, events)) == parts

    def cells(file, column):
        return [row[column] for name in "ab" for row in table(tmp_path / name / file)]

    assert cells("crossings.csv", "track") == [1, 2]
    assert sum(cells("zones.csv", "entries")) == 2
    assert sum(cells("tracks.csv", "distance")) == pytest.approx(260, abs=1)


def test_after_a_change_of_size_the_marks_are_rescaled_and_every_video_plays(clip, tmp_path):
    options = {"masks": "video", "overlay": tmp_path / "overlay.mp4", "clips": True}
    with (
        closing(open_source(clip)) as source,
        closing(Recorder(tmp_path, source, MARKS, **options)) as recorder,
    ):
        for index in range(120):
            scale = 1 if index < 70 else 3
            luma = picture(index / 10).repeat(scale, axis=0).repeat(scale, axis=1)
            frame = Frame(index + 1, index / 10, Planes(luma))
            recorder.write([frame], [np.uint8(255) * (luma < 70)], [index == 70])
    assert [row["frame"] for row in table(tmp_path / "crossings.csv")] == [52, 92]
    assert [row["frame"] for row in table(tmp_path / "frames.csv") if row["cut"]] == [71]
    names = ("masks.mkv", "masks-2.mkv", "overlay.mp4", "clips/event0002.mp4")
    assert [played(tmp_path / name)[0].shape for name in names] == [
        (70, 96, 160),
        (50, 288, 480),
        (120, 96, 160),
        (60, 96, 160),
    ]


def test_the_overlay_outlines_an_object_and_leaves_it_in_view(clip, tmp_path):
    record(clip, tmp_path, marks=MARKS, overlay=tmp_path / "a.mp4", frames=(1, 60))
    image = played(tmp_path / "a.mp4", "bgr24")[0][56].astype(int)  # the square is at x = 108
    colourful = np.ptp(image, axis=2) > 40
    assert abs(image[46:54, 114:122] - 20).max() < 12
    assert colourful[58:61, 110:126].any(axis=0).all()  # its outline
    assert colourful[30:38, 118:126].any()  # its number
    assert image[70:90, 80].min() > 200  # the line
    assert colourful[70:90, 39:42].any(axis=1).all()  # the zone
    assert not colourful[70:90, 110:].any()


def test_outputs_are_as_private_as_their_source_and_all_are_listed(clip, tmp_path):
    (private := tmp_path / "private").touch(0o600)
    record(clip, tmp_path / "out", marks=MARKS, masks="png", clips=True, like=private)
    files = {path for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert set(results_in(tmp_path / "out")) == files
    assert cv2.imread(str(tmp_path / "out/bin000050.png")).any()


@pytest.mark.parametrize(
    ("edit", "starts", "is_told"),
    [
        (lambda text: text.replace("\n", "\r\n") + ",,,\r\n", [4, 8], False),
        (lambda text: text.replace(",", ";").replace(".", ","), [4, 8], False),
        (lambda text: text + "a fox\n", [4, 8], True),
        (lambda text: text.replace("4.000000", "nan"), [8], True),
        (lambda text: "Monday\n" + text, [], True),
    ],
)
def test_a_table_saved_again_is_read_or_named(clip, tmp_path, edit, starts, is_told):
    record(clip, tmp_path)
    text = edit((tmp_path / "events.csv").read_text())
    (tmp_path / "events.csv").write_bytes(text.encode("utf-8-sig"))
    assert [float(row["start_seconds"]) for row in read_checked(tmp_path)[0]] == starts
    page = render_page(tmp_path, [Entry(str(clip), tmp_path)])
    assert ("not as bgsub wrote them" in page) == is_told
