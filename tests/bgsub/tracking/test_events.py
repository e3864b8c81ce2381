import json
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bgsub.tracking.events import Event, EventFinder, Moment
from bgsub.tracking.marks import Marks
from bgsub.tracking.tracker import Tracker
from data.scenes import staged as scenes
from eval.video import events as evaluation
from tests.bgsub.tracking.following import dark, follow


def found(times, areas, fps):
    finder, events = EventFinder(fps), []
    for number, (seconds, area) in enumerate(zip(times, areas, strict=True), 1):
        events += finder.add(Moment(number, seconds, area), seconds if area else math.inf, math.inf)
    return events + finder.finish()


def test_an_event_bridges_gaps_of_under_a_second():
    areas = [0] * 5 + [3, 9, 4] + [0] * 20 + [2] + [0] * 30 + [7] * 4
    assert found(np.arange(len(areas)) / 25, areas, 25) == [
        Event(1, 6, 29, 0.2, 1.12, 7, 9, tracks=1),
        Event(2, 60, 63, 2.36, 2.48, 60, 7, tracks=1),
    ]


@pytest.mark.parametrize(("fps", "events"), [(25, 2), (0.05, 1)])
def test_an_event_ends_where_frames_are_missing_but_not_in_a_time_lapse(fps, events):
    assert len(found([0, 0.1, 0.2, 60, 60.1, 60.2], [9] * 6, fps)) == events


@given(st.lists(st.booleans(), max_size=60))
def test_events_are_the_runs_of_activity_between_gaps(activity):
    frames = np.flatnonzero(activity) + 1
    runs = np.split(frames, np.flatnonzero(np.diff(frames) > 4) + 1) if len(frames) else []
    events = found(np.arange(len(activity)) / 4, activity, 4)
    assert [(e.start_frame, e.end_frame) for e in events] == [(run[0], run[-1]) for run in runs]


@pytest.mark.parametrize("fps", [10, 30])
@pytest.mark.parametrize(
    ("nuisance", "reasons"),
    [
        (scenes.rain, {"rain or snow", "insect or drop"}),
        (scenes.snow, {"rain or snow"}),
        (scenes.insects, {"insect or drop", "light"}),
        (scenes.clock, {"clock"}),
        (scenes.beam, {"light", "flicker"}),
    ],
)
def test_a_nuisance_makes_no_event_or_crossing_and_is_named(nuisance, reasons, fps):
    result = follow([], [nuisance(np.random.default_rng(7))], fps=fps, line="0,120,320,120")
    assert (result.events, result.crossings) == ([], [])
    assert Counter(result.reasons).most_common(1)[0][0] in reasons


@pytest.mark.parametrize("seed", [7, 8])
@pytest.mark.parametrize(
    ("visitor", "frames"),
    [(scenes.distant_walker, (26, 126)), (scenes.bird, (26, 30)), (scenes.sitter, (26, 126))],
)
def test_a_visitor_in_the_rain_is_an_event_from_its_first_frame(visitor, frames, seed):
    rng = np.random.default_rng(seed)
    (event,) = follow([visitor(rng, 1)], [scenes.rain(rng)], seconds=6).events
    assert event[0] == pytest.approx(frames[0], abs=2)
    assert frames[1] <= event[1] < frames[1] + 10  # a drop may stand in for it where it vanished


@pytest.mark.parametrize("level", [20, 200])
@pytest.mark.parametrize("fps", [1 / 60, 1, 25])
def test_an_animal_in_one_frame_of_a_time_lapse_is_an_event(fps, level):
    animal = scenes.body([(2.9 / fps, 99, 99), (3.1 / fps, 99, 99)], (14, 8), level)
    assert follow([animal], seconds=8 / fps, fps=fps).events == [(4, 4)]


def test_a_bag_that_is_little_darker_than_the_floor_is_an_event_while_it_lies():
    def bag(image, seconds):
        if seconds >= 1:
            image[90:120, 90:120] = image[90:120, 90:120].mean() - 18

    def outlined(number, mask):
        mask[90:120, 90:120] = 255 * (number > 25)

    assert follow([bag], spoil=outlined).events == [(26, 125)]


def test_a_speck_that_flickers_is_not():
    result = follow([dark((1, 99, 99), (1.05, 99, 99), radii=(2, 2))], seconds=2)
    assert (result.events, result.reasons) == ([], ["flicker"])


def test_the_state_stays_small_through_endless_snow_and_a_clock():
    rng = np.random.default_rng(0)
    tracker, sizes = Tracker(10, Marks.parse(line="0,120,320,120")), []
    for number, shot in enumerate(
        scenes.film([], [scenes.snow(rng), scenes.clock(rng)], 60, 10), 1
    ):
        tracker.add(number, shot.seconds, shot.image, shot.changed)
        if number % 100 == 0:
            sizes.append(len(json.dumps(tracker.state())))
    assert max(sizes) < 1.3 * sizes[0]


def test_the_evaluation_counts_a_clean_scene_and_notices_a_missed_one():
    shots = list(evaluation.staged("none", 7))
    counts = evaluation.score(shots, "changed")
    assert counts == Counter(events=4, right=4, visits=4, found=4, visitors=6)
    for shot in shots[245:260] + shots[535:570]:
        shot.changed.fill(0)
    counts = evaluation.score(shots, "changed")
    assert counts["found"] == counts["visits"] - 1
    assert counts["switches"] > 0


def test_a_flagged_patch_with_nothing_in_it_is_not():
    def ghost(number, mask):
        mask[90:130, 90:130] = 255 * (number > 10)

    result = follow([], spoil=ghost)
    assert (result.events, result.reasons) == ([], ["light"])
