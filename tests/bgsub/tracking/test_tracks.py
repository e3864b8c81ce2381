import math

import numpy as np
import pytest

from bgsub.tracking.marks import Marks
from bgsub.tracking.tracker import Tracker
from tests.bgsub.tracking.following import dark, follow


def ends(result):
    return [(round(end.track.x), round(end.track.y)) for end in result.real]


@pytest.mark.parametrize("fps", [1, 5, 25, 60])
def test_a_walker_is_one_track_of_the_true_length_at_any_rate(fps):
    (end,) = follow([dark((0, 30, 50), (3, 150, 140), (5, 250, 140))], seconds=6, fps=fps).real
    assert end.tally.distance == pytest.approx(250, rel=0.02)
    assert end.tally.frames == 5 * fps + 1
    assert end.tally.peak_area == pytest.approx(math.pi * 8.5 * 16.5, rel=0.1)


def test_a_walkers_sway_adds_little_to_a_straight_path():
    rng, times = np.random.default_rng(0), np.arange(251) / 25
    route = zip(times, 30 + 25 * times, 100 + rng.normal(0, 1.5, times.shape), strict=True)
    (end,) = follow([dark(*route, radii=(5, 12))], seconds=10.02).real
    assert end.tally.distance == pytest.approx(250, rel=0.08)


def test_a_tight_circle_keeps_its_length():
    angles = np.linspace(0, 4 * math.pi, 201)
    route = zip(
        angles / math.pi * 2, 160 + 25 * np.cos(angles), 120 + 25 * np.sin(angles), strict=True
    )
    (end,) = follow([dark(*route, radii=(12, 12))], seconds=8.02).real
    assert end.tally.distance == pytest.approx(100 * math.pi, rel=0.04)


def test_a_ragged_outline_adds_under_a_tenth_of_a_pixel_a_frame():
    rng = np.random.default_rng(0)

    def fray(_, mask):
        rim = np.roll(mask, 1, 0) ^ np.roll(mask, -1, 0) | np.roll(mask, 1, 1) ^ np.roll(
            mask, -1, 1
        )
        mask ^= rim * (rng.random(mask.shape) < 0.3)

    (end,) = follow([dark((0, 99, 99), (5, 99, 99), radii=(12, 18))], spoil=fray).real
    assert end.tally.distance < 0.1 * end.tally.frames


def test_a_track_outlasts_a_short_gap_but_not_a_long_one():
    def blind(frames):
        return lambda number, mask: mask.fill(0) if number in frames else None

    walker = dark((0, 30, 100), (5, 280, 100))
    assert len(follow([walker], spoil=blind(range(40, 60))).real) == 1
    assert len(follow([walker], spoil=blind(range(40, 80))).real) == 2


def test_a_walker_cut_in_two_by_a_pole_is_one_track():
    def pole(_, mask):
        mask[:, 150:158] = 0

    assert len(follow([dark((0, 60, 99), (5, 260, 99), radii=(14, 30))], spoil=pole).real) == 1


@pytest.mark.parametrize("fps", [5, 25])
def test_two_alike_who_pass_each_other_keep_their_numbers(fps):
    pair = [dark((0, 40, 100), (4, 280, 100)), dark((0, 280, 104), (4, 40, 104))]
    assert ends(follow(pair, fps=fps)) == [(280, 100), (40, 104)]


def test_a_small_one_comes_out_from_behind_a_large_one_with_its_number():
    small = dark((0, 40, 100), (6, 280, 100), radii=(4, 6))
    assert (
        len(follow([small, dark((0, 160, 100), (6, 160, 100), radii=(35, 50))], seconds=6).real)
        == 2
    )


def test_two_who_came_in_together_part_into_two_tracks():
    pair = [dark((0, 30, 110 + s), (2, 130, 110 + s), (4, 230, 110 + 7 * s)) for s in (-10, 10)]
    assert sorted(ends(follow(pair))) == [(230, 40), (230, 180)]


def test_two_who_cross_a_line_side_by_side_count_twice():
    pair = [dark((0, 30, 110 + 4 * s), (2, 130, 110 + s), (4, 230, 110 + s)) for s in (-14, 14)]
    assert [c.direction for c in follow(pair, line="180,0,180,240").crossings] == ["right"] * 2


@pytest.mark.parametrize("line", ["gate=160,60,160,140", "gate=160,140,160,60"])
def test_a_crossing_has_its_frame_and_the_direction_on_the_screen(line):
    there_and_back = dark((0, 61, 100), (2, 261, 100), (4, 61, 100))
    assert follow([there_and_back], line=line).crossings == [
        ("gate", 1, 26, 1.0, "right"),
        ("gate", 1, 77, 3.04, "left"),
    ]


def test_a_line_is_a_segment():
    round_the_end = dark((0, 100, 50), (2, 100, 190), (3, 220, 190), (5, 220, 50))
    result = follow(
        [round_the_end], line=["a=0,120,150,120", "b=170,120,999,120", "c=130,120,190,120"]
    )
    assert [(c.line, c.direction) for c in result.crossings] == [("a", "down"), ("b", "up")]


@pytest.mark.parametrize(("last_x", "crossings"), [(60, 0), (260, 1)])
def test_dithering_on_a_line_gives_no_row(last_x, crossings):
    dither = [(1 + step / 5, 160 + 2 * (-1) ** step, 100) for step in range(10)]
    result = follow([dark((0, 60, 100), *dither, (4, last_x, 100))], line="160,0,160,240")
    assert len(result.crossings) == crossings


def test_a_zone_has_each_entry_and_the_time_inside():
    dither = [(4 + step / 5, 200 + 2 * (-1) ** step, 100) for step in range(1, 5)]
    walker = dark((0, 50, 100), (2, 250, 100), (3, 250, 100), (4, 200, 100), *dither)
    (end,) = follow([walker], zone=["pen=100,0,200,240", "far=0,200,99,240"]).real
    assert end.tally.zones == {
        "pen": [2, pytest.approx(1.4, abs=0.1), pytest.approx(0.5, abs=0.05)]
    }


def test_a_cut_ends_every_track():
    tracker, mask = Tracker(25, Marks()), np.pad(np.full((9, 9), 255, np.uint8), 20)
    numbers = [tracker.add(n, n / 25, mask, mask, cut=n == 3).numbers for n in range(1, 5)]
    assert numbers == [[1], [1], [2], [2]]


def test_two_thousand_blobs_each_keep_their_number():
    tracker, mask = Tracker(25, Marks()), np.zeros((480, 620), np.uint8)
    mask[:, :600] = np.tile(np.pad(np.full((4, 4), 255, np.uint8), 4), (40, 50))
    for number in range(1, 9):
        moved = np.roll(mask, number, axis=1)
        assert tracker.add(number, number / 25, moved, moved).numbers == list(range(1, 2001))


def test_a_ghost_that_pulls_a_track_back_for_a_moment_adds_no_crossing():
    def trail(number, mask):
        mask[84:117, 110:180] |= np.uint8(255 * (number in (56, 57)))

    result = follow([dark((0, 61, 100), (4, 261, 100))], spoil=trail, line="160,0,160,240")
    assert [crossing.direction for crossing in result.crossings] == ["right"]
