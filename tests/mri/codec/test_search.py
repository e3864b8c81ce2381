"""The search for a step, on made-up chunks and on a noisy series."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mri.codec import Psnr, Size
from mri.codec.arrays import chunks
from mri.codec.rate.control import RateControl
from mri.codec.rate.search import Search, Trial
from tests.mri.codec.cases import picture, psnr, round_trip

ENDS = (1e-7, 10.0)


def search(error, forecast, count, limit):
    """The total that is found, or None; and how many times each chunk was coded on average."""
    coded = []

    def run(indices, step):
        coded.extend(indices)
        return [Trial(step, error(step), 1, b"") for _ in indices]

    found = Search(run, lambda t: t.error, [forecast] * count, limit * count, ENDS).result()
    return found and sum(trial.error for trial in found) / count, len(coded) / count


@pytest.mark.parametrize("count", [1, 5])
def test_a_plateau_that_the_forecast_misses_does_not_send_the_search_astray(count):
    """Once the noise is all dropped, the error hardly grows with the step."""
    found, passes = search(
        lambda step: 200 * min(step / 0.011, 1) ** 2 + 1000 * step,
        lambda step: 190 + 100 * step,
        count,
        205,
    )
    assert 0.9 * 205 <= found <= 205
    assert passes <= 16


@given(st.floats(0.7, 1.4), st.floats(1.6, 2.4), st.sampled_from([1, 2, 40]))
def test_a_fair_forecast_needs_few_passes(bias, power, count):
    found, passes = search(lambda step: bias * step**power, lambda step: step**2, count, 1)
    assert 0.98 <= found <= 1
    assert passes <= (1.2 if count == 40 else 4)


@given(st.lists(st.floats(0, 3), min_size=1, max_size=9), st.integers(1, 4))
def test_any_errors_end_under_the_limit_or_are_refused(errors, count):
    def error(step):
        return errors[int(np.log(step / ENDS[0]) * 7) % len(errors)]

    found, _ = search(error, lambda step: step, count, 1)
    assert error(ENDS[0]) > 1 if found is None else found <= 1


@pytest.mark.parametrize("goal", [Psnr(38.5), Psnr(39.5), Psnr(42), Size(40_000)])
def test_a_series_near_its_noise_is_coded_about_once(goal, monkeypatch):
    monkeypatch.setattr(chunks, "_LONGEST_RUN", 8)
    voxels, coded, code = picture((36, 32, 16, 64)).astype("i2"), [], RateControl.code
    monkeypatch.setattr(RateControl, "code", lambda *given: coded.append(given[1]) or code(*given))
    decoded, size = round_trip(voxels, goal)
    if isinstance(goal, Size):
        assert 0.98 * goal.limit < size <= goal.limit
    else:
        assert 0 <= psnr(voxels, decoded) - goal.decibels < 0.1
    assert len(coded) <= 2 * len(set(coded))
