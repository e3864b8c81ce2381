"""The core's counters, and the cycle model against them."""

import numpy as np
import pytest

from accel.engines.protocol import resized
from accel.rtl.geometry import GEOMETRIES
from accel.rtl.simulation.cycles import estimate
from accel.rtl.simulation.memory import Conditions
from tests.accel.rtl.cores import commands_on, open_core

pytestmark = pytest.mark.fpga

KV260 = GEOMETRIES["kv260"]


def run(kind, shape, mode, width, **conditions):
    """The command, the core's cycles and busy cycles, and the cycles and bytes at its ports."""
    device = open_core(KV260, **conditions)
    before = device.driver.device.simulator.traffic
    with commands_on(device) as (commands, session):
        x = commands.write(np.zeros(shape, np.int16))
        if kind == "gram":
            commands.contract(x, x, mode)
        elif kind == "contract":
            other = commands.write(np.zeros(resized(shape, mode, width), np.int16))
            commands.contract(x, other, mode)
        else:
            factor = commands.write(np.zeros((shape[mode], width), np.int16))
            commands.read(commands.mode_product(x, factor, mode, kind))
    elapsed, *moved = np.subtract(device.driver.device.simulator.traffic, before)
    counters = session.register("cycles"), session.register("busy")
    return session.lists[0][0], *counters, elapsed, sum(moved)


@pytest.mark.parametrize("mode", range(3))
@pytest.mark.parametrize("kind", [np.int16, np.int64, "contract", "gram"])
def test_the_model_is_within_five_percent(kind, mode):
    conditions = {"latency": (40, 10, 120)[mode]}
    shape = resized((21, 13, 27), mode, 150)
    command, cycles, busy, elapsed, moved = run(kind, shape, mode, 41, **conditions)
    modelled = estimate(command, KV260, Conditions(**conditions))
    assert modelled.cycles == pytest.approx(cycles, rel=0.05)
    assert (modelled.busy, modelled.bytes_moved) == (busy, moved)
    assert elapsed - 60 < cycles < elapsed  # the rest is the driver's use of the control port


def test_a_slab_of_the_256_cube_keeps_the_array_busy():
    _, cycles, busy, _, _ = run(np.int16, (256, 16, 256), 0, 32)
    assert busy * KV260.multipliers == 256 * 16 * 256 * 32
    assert busy > 0.9 * cycles
