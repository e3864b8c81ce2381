"""Simulated cores of any geometry, behind the real driver."""

from contextlib import closing, contextmanager

import numpy as np

from accel.fpga.boards import SIMULATED_BOARD
from accel.fpga.opening import open_simulated
from accel.fpga.session import Session
from accel.rtl.commands import Commands
from accel.rtl.design import RtlDesign
from accel.rtl.geometry import Geometry
from accel.rtl.simulation.memory import Conditions

# So small that short tensors have many tiles, blocks and steps, and reach the longest length.
TINY = Geometry(
    4, 4, 8, 16, 16, 8, 2, 32, basis_lanes=8, basis_depth=256, max_rank=32, max_length=1 << 14
)


def open_core(geometry=TINY, capacity=8 << 20, **conditions):
    design = RtlDesign(Conditions(**conditions), {SIMULATED_BOARD.name: geometry})
    device = open_simulated(design, capacity=capacity)
    device.driver.design = design  # the driver assumes the board's own geometry
    return device


@contextmanager
def commands_on(device):
    with closing(Session(device.driver)) as session:
        yield Commands(session, device.driver.design.geometries[SIMULATED_BOARD.name]), session


def random_integers(rng, *shape):
    return rng.integers(-32768, 32768, shape).astype(np.int16)
