"""Cycles of the integer core: the paper's case, large cubes, and the cycle model beside them.

    python eval/rtl_speed.py paper [--scan scan.nii.gz]
    python eval/rtl_speed.py cube
    python eval/rtl_speed.py modelled

Times on the core are cycles at the board's assumed clock. The host's time is this machine's.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from fpga_paper import PAPER_RANKS, PAPER_SHAPE, paper_crop
from numpy.typing import NDArray
from reporting import write_table
from rtl_modelled import ModelledDesign
from tensors import decaying

import accel
from accel.fpga.boards import BOARDS, SIMULATED_BOARD
from accel.fpga.device import FpgaDevice
from accel.fpga.layout import REGISTERS, Control, Flag, Opcode
from accel.fpga.opening import open_simulated
from accel.rtl.cycles import estimate
from accel.rtl.design import DESIGN
from accel.rtl.geometry import GEOMETRIES

REPEATS = 5
Row = dict[str, Any]


class Probe:
    """Stands between the driver and a simulator, to time it and to note each list's counters."""

    def __init__(self, device: FpgaDevice) -> None:
        self.simulator = device.driver.device.simulator
        device.driver.device.simulator = self
        self.seconds = 0.0  # of CPU time in the simulator
        self.counters: list[tuple[int, int]] = []  # cycles and busy cycles

    def write(self, offset: int, value: int) -> None:
        start = time.process_time()
        self.simulator.write(offset, value)
        self.seconds += time.process_time() - start

    def read(self, offset: int) -> int:
        start = time.process_time()
        value = self.simulator.read(offset)
        if offset == REGISTERS["control"].offset:
            while not value & Control.DONE:  # here, so that waiting is not counted as host work
                value = self.simulator.read(offset)
            cycles, busy = (self.simulator.read(REGISTERS[n].offset) for n in ("cycles", "busy"))
            self.counters.append((cycles, busy))
        self.seconds += time.process_time() - start
        return value


def command_rows(device: FpgaDevice, probe: Probe) -> list[Row]:
    """The commands of the last decomposition. The engine runs each as a list of its own."""
    assert device.last_session is not None
    geometry, lists = GEOMETRIES[device.driver.board.name], device.last_session.lists
    rows = []
    for (command,), (cycles, busy) in zip(lists, probe.counters[-len(lists) :], strict=True):
        sizes = [int(command[name]) for name in ("outer", "length", "inner", "width")]
        needed = math.prod(sizes)
        if command["flags"] & Flag.UPPER:
            needed = needed // sizes[3] * (sizes[3] + 1) // 2
        modelled = estimate(command, geometry, DESIGN.conditions)
        rows.append(
            {
                "command": Opcode(command["opcode"]).name.lower(),
                "outer, length, inner, width": ", ".join(map(str, sizes)),
                "cycles": cycles,
                "busy_percent": 100 * busy / cycles,
                "needed_percent": 100 * needed / (geometry.multipliers * cycles),
                "model_percent_off": 100 * (modelled.cycles / cycles - 1),
                "bytes": modelled.bytes_moved,
            }
        )
    return rows


def paper_tensor(scan: Path | None) -> NDArray[Any]:
    """The middle of a scan, or without one a 12-bit synthetic tensor."""
    if scan is not None:
        return paper_crop(scan)
    tensor = decaying(PAPER_SHAPE)
    return np.rint((tensor - tensor.min()) * (4095 / np.ptp(tensor))).astype(np.int16)


def reconstruct(tucker: accel.Tucker, device: FpgaDevice) -> NDArray[Any]:
    """On the core, as the paper does, starting with the mode that grows least."""
    with device.engine(np.float32) as engine:
        restored = engine.upload(tucker.core)
        for mode in np.argsort(np.divide(tucker.shape, tucker.ranks)).tolist():
            restored = engine.mode_product(restored, engine.upload(tucker.factors[mode].T), mode)
        return engine.download(restored)


def stage_row(work: Callable[[], object], device: FpgaDevice, probe: Probe) -> Row:
    """The core's cycles and traffic, and the median of the host's CPU time."""
    host_seconds = []
    for _ in range(REPEATS):
        traffic, cycles = probe.simulator.traffic, device.driver.cycles
        start, probe.seconds = time.process_time(), 0.0
        work()
        host_seconds.append(time.process_time() - start - probe.seconds)
    assert device.last_session is not None
    cycles = device.driver.cycles - cycles
    core, host = cycles / device.driver.board.clock_mhz / 1e6, statistics.median(host_seconds)
    return {
        "cycles": cycles,
        "core_ms": 1e3 * core,
        "host_ms": 1e3 * host,
        "host_percent": 100 * host / (host + core),
        "core_bytes_read": probe.simulator.traffic.bytes_read - traffic.bytes_read,
        "core_bytes_written": probe.simulator.traffic.bytes_written - traffic.bytes_written,
        "host_bytes_sent": device.last_session.bytes_written,
        "host_bytes_fetched": device.last_session.bytes_read,
    }


def paper(options: argparse.Namespace) -> None:
    tensor, device = paper_tensor(options.scan), open_simulated(DESIGN, BOARDS[options.board])
    probe = Probe(device)
    tucker = accel.rhosvd(tensor, PAPER_RANKS, device=device)
    stages: dict[str, tuple[Callable[[], object], NDArray[Any]]] = {
        "decompose": (
            partial(accel.rhosvd, tensor, PAPER_RANKS, device=device),
            tucker.to_tensor(),
        ),
        "reconstruct": (partial(reconstruct, tucker, device), reconstruct(tucker, device)),
    }
    rows = []
    for stage, (work, restored) in stages.items():
        error = float(np.linalg.norm(restored - tensor) / np.linalg.norm(tensor))
        rows.append({"stage": stage, **stage_row(work, device, probe), "error": error})
        write_table(command_rows(device, probe), options.out / f"rtl_paper_{stage}.tsv")
    write_table(rows, options.out / "rtl_paper.tsv")


def cube(options: argparse.Namespace) -> None:
    device = open_simulated(DESIGN, BOARDS[options.board])
    probe = Probe(device)
    tucker = accel.rhosvd(decaying((256,) * 3), 32, device=device)
    write_table(command_rows(device, probe), options.out / "rtl_cube.tsv")
    print(f"{device.driver.cycles} cycles, error {tucker.error:.5f}")


def modelled(options: argparse.Namespace) -> None:
    rows = []
    for shape, ranks in ((PAPER_SHAPE, PAPER_RANKS), ((256,) * 3, 32), ((512,) * 3, 32)):
        tensor = paper_tensor(options.scan) if shape == PAPER_SHAPE else decaying(shape)
        for board in BOARDS.values():
            device = open_simulated(ModelledDesign(), board)
            accel.rhosvd(tensor, ranks, device=device)
            rows.append(
                {
                    "tensor": "x".join(map(str, shape)),
                    "board": board.name,
                    "modelled_cycles": device.driver.cycles,
                    "modelled_ms": device.driver.cycles / board.clock_mhz / 1e3,
                }
            )
    write_table(rows, options.out / "rtl_modelled.tsv")


def main() -> None:
    cases = {case.__name__: case for case in (paper, cube, modelled)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--scan", type=Path, help="a scan of at least 128x128x30 voxels")
    parser.add_argument("--board", choices=BOARDS, default=SIMULATED_BOARD.name, help="to simulate")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    cases[options.case](options)


if __name__ == "__main__":
    main()
