"""Cycles of the integer core: the paper's case, a frame's network, and large cubes.

    python -m eval.fpga.speed paper [--scan scan.nii.gz]
    python -m eval.fpga.speed network [--model network.onnx]
    python -m eval.fpga.speed modelled

Times on the core are cycles at the board's assumed clock. The host's time is this machine's.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

import accel
from accel.engines.protocol import Engine, Replayer
from accel.fpga.boards import BOARDS, SIMULATED_BOARD
from accel.fpga.device import FpgaDevice
from accel.fpga.layout import REGISTERS, Control
from accel.fpga.opening import open_simulated
from accel.rtl.design import DESIGN
from accel.rtl.network.graph import read_graph
from eval.core.tensors import decaying
from eval.fpga.modelled import ModelledDesign
from eval.fpga.paper import PAPER_RANKS, PAPER_SHAPE, paper_crop
from eval.reporting import write_table

SIMULATED_RUNS, RESTING_RUNS = 3, 101
NETWORK = Path(__file__).parents[2] / "apps/bgsub/model/network.onnx"
MODEL_SIZES = {"1920x1080": (272, 480), "320x240": (128, 160)}  # in whole tiles, by frame size
Row = dict[str, Any]


class Probe:
    """Stands between the driver and a simulator, to time it and to note its counters.

    The copies by which the simulated board stands in for a cache are the simulator's time too.
    While `resting`, the core only seems to run: memory holds the results of the last start, and
    the same call gets the same buffers. So the simulator does not empty the host's caches.
    """

    def __init__(self, device: FpgaDevice) -> None:
        board = device.driver.device
        self.simulator, board.simulator = board.simulator, self
        board.flush, board.invalidate = self._timed(board.flush), self._timed(board.invalidate)
        self.write = self._timed(self.simulator.write)
        self._read = self._timed(self._wait)
        self._registers: dict[int, int] = {}
        self.seconds = 0.0  # of CPU time in the simulator
        self.resting = False

    def _timed(self, function: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            if not self.resting:
                start = time.process_time()
                function(*arguments)
                self.seconds += time.process_time() - start

        return call

    def _wait(self, offset: int) -> None:
        """Until the core is done, so that waiting is not counted as the host's work."""
        value = self.simulator.read(offset)
        while offset == REGISTERS["control"].offset and not value & Control.DONE:
            value = self.simulator.read(offset)
        self._registers[offset] = value

    def read(self, offset: int) -> int:
        self._read(offset)
        return self._registers[offset]


def paper_tensor(scan: Path | None) -> NDArray[Any]:
    """The middle of a scan, or without one a 12-bit synthetic tensor."""
    if scan is not None:
        return paper_crop(scan)
    tensor = decaying(PAPER_SHAPE)
    return np.rint((tensor - tensor.min()) * (4095 / np.ptp(tensor))).astype(np.int16)


def _expansion(engine: Engine, inputs: list[Any]) -> list[Any]:
    """Starting with the mode that grows least."""
    restored, *factors = inputs
    for mode in np.argsort([factor.shape[1] / factor.shape[0] for factor in factors]).tolist():
        restored = engine.mode_product(restored, factors[mode], mode)
    return [restored]


def reconstruct(tucker: accel.Tucker, device: FpgaDevice) -> NDArray[Any]:
    """On the core, as the paper does. The scan is in Fortran order, and so is its core."""
    with device.engine(np.float32) as engine:
        arrays = [tucker.core.T, *(factor.T for factor in tucker.factors[::-1])]
        results = cast(Replayer, engine).replay(_expansion, arrays)
    assert results is not None
    return results[0].values.T


def stage_row(work: Callable[[], object], device: FpgaDevice, probe: Probe) -> Row:
    """The core's cycles and traffic, and medians of the host's CPU time."""

    def host_ms(repeats: int) -> float:
        seconds = []
        for _ in range(repeats):
            start, probe.seconds = time.process_time(), 0.0
            work()
            seconds.append(time.process_time() - start - probe.seconds)
        return 1e3 * statistics.median(seconds)

    driver = device.driver
    before = (driver.starts, driver.cycles, *probe.simulator.traffic[1:])
    cold = host_ms(SIMULATED_RUNS)
    after = (driver.starts, driver.cycles, *probe.simulator.traffic[1:])
    starts, cycles, read, written = (np.subtract(after, before) // SIMULATED_RUNS).tolist()
    busy = driver.register("busy")
    probe.resting = True
    warm = host_ms(RESTING_RUNS)
    probe.resting = False
    return {
        "starts": starts,
        "cycles": cycles,
        "busy_percent": 100 * busy / cycles,
        "core_ms": cycles / driver.board.clock_mhz / 1e3,
        "host_ms": warm,
        "host_ms_beside_simulator": cold,
        "core_bytes_read": read,
        "core_bytes_written": written,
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
    write_table(rows, options.out / "rtl_paper.tsv")


def network(options: argparse.Namespace) -> None:
    """A whole frame at once, which is the most that `bgsub` can ask for."""
    device, model = open_simulated(DESIGN, BOARDS[options.board]), options.model.read_bytes()
    run, probe, layers = device.network(model), Probe(device), read_graph(model).layers
    assert run is not None
    rows = []
    for frame, size in MODEL_SIZES.items():
        planes = np.zeros((*size, layers[0].weights.shape[2]), np.uint8)
        rows.append({"frame": frame, **stage_row(partial(run, [planes]), device, probe)})
    write_table(rows, options.out / "rtl_network.tsv")


def modelled(options: argparse.Namespace) -> None:
    rows = []
    for shape, ranks in ((PAPER_SHAPE, PAPER_RANKS), ((256,) * 3, 32)):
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
    cases = {case.__name__: case for case in (paper, network, modelled)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    parser.add_argument("--scan", type=Path, help="a scan of at least 128x128x30 voxels")
    parser.add_argument("--model", type=Path, default=NETWORK, help="an ONNX network")
    parser.add_argument("--board", choices=BOARDS, default=SIMULATED_BOARD.name, help="to simulate")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    cases[options.case](options)


if __name__ == "__main__":
    main()
