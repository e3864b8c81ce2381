"""What the driver, the simulated device and the export need to know of a core's design.

Importing this module loads nothing heavy.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from accel.engines.device import Network
    from accel.engines.protocol import Engine
    from accel.fpga.boards import Board
    from accel.fpga.layout import Identity
    from accel.fpga.session import Session

DESIGN_NAMES = ("hls", "rtl")  # each is DESIGN in accel.<name>.design


class Simulator(Protocol):
    """A core, seen from its AXI-Lite port. Time may pass during any call, and only then."""

    def read(self, offset: int) -> int:
        """The 32-bit register at a byte offset. The driver polls `control` while it waits."""

    def write(self, offset: int, value: int) -> None: ...


class Design(ABC):
    name: str  # as `--core` takes it
    identity: Identity
    counts_cycles: bool
    packager: str  # the shell command that runs `package.tcl`

    @property
    def top(self) -> str:
        """The top function or module, and the IP's name. Its AXI-Lite port is s_axi_control."""
        return f"rhosvd_{self.name}"

    @abstractmethod
    def check_simulator(self) -> None:
        """Raise DeviceError if a tool that the simulator needs is missing. Compiles nothing."""

    @abstractmethod
    def simulator(self, board: Board, memory: NDArray[np.uint8]) -> Simulator:
        """A core just out of reset, whose masters see byte `address` at `memory[address]`."""

    @abstractmethod
    def engine(self, session: Session) -> Engine:
        """An engine for one decomposition."""

    def network(self, session: Session, model: bytes) -> Network | None:
        """As `Device.network`. It keeps its weights and buffers in the session."""
        return None

    @abstractmethod
    def masters(self, board: Board) -> tuple[str, ...]:
        """The AXI master interfaces, such as m_axi_left. Each gets a DDR port of its own."""

    @abstractmethod
    def sources(self, board: Board) -> dict[str, str]:
        """The text of each file to export, by relative path.

        One of them is `package.tcl`, which `packager` runs in the export's folder to leave the
        core as an IP (of `ip_type`, with clock ap_clk and reset ap_rst_n) somewhere under ip/.
        """


def ip_type(name: str) -> str:
    """The vendor, library, name and version by which Vivado and pynq know a design's IP."""
    return f"rhosvd:accel:rhosvd_{name}:1.0"


def load_design(name: str) -> Design:
    """A design by name. Its module must import without its extra, and complain only when used."""
    return import_module(f"accel.{name}.design").DESIGN
