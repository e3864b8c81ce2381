"""The device `fpga`, on a simulated board that also has a real one's clocks and shared state."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pynq
import pytest
from pynq.pl_server import global_state
from pynq.pl_server.embedded_device import EmbeddedDevice

import accel
from accel.errors import DeviceError
from accel.fpga import check_fpga
from accel.fpga.boards import BOARDS, DEFAULT_CAPACITY
from accel.fpga.simulation.board import SimulatedBoard
from accel.hls.design import DESIGN
from tests.accel.fpga.cases import decomposes

pytestmark = [
    pytest.mark.fpga,
    pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20"),  # pynq's own use
]

CLOCK_REGISTERS = 0xFF5E_0000  # CRL_APB, in AMD's UG1087
IOPLL_CTRL, PL0_REF_CTRL = 0x20 // 4, 0xC0 // 4
CRYSTAL_MHZ = 100 / 3


def record_download(path):
    """As pynq's EmbeddedDevice does, in whichever process."""
    digest = global_state.bitstream_hash(path)
    state = {"bitfile_name": str(path), "active_name": "board", "timestamp": ""}
    global_state.save_global_state(global_state.GlobalState(**state, bitfile_hash=digest))


class Board(SimulatedBoard):
    arch = "aarch64"

    def __init__(self):
        super().__init__(DESIGN, BOARDS["kv260"], DEFAULT_CAPACITY)
        self.clocks = np.zeros(64, np.uint32)
        self.boot(pll_mhz=1000)

    def boot(self, pll_mhz):
        self.clocks[IOPLL_CTRL] = round(pll_mhz / CRYSTAL_MHZ) << 8

    def mmap(self, address, length):
        if address < 0xF000_0000:
            return super().mmap(address, length)
        return self.clocks if address == CLOCK_REGISTERS else np.zeros(length // 4, np.uint32)

    def get_bitfile_metadata(self, bitfile_name):
        parser = super().get_bitfile_metadata(bitfile_name)
        parser.clock_dict = parser.clock_dict_view.clock_dict
        return parser

    def download(self, bitstream, parser):
        pll, divisors = int(self.clocks[IOPLL_CTRL]), int(self.clocks[PL0_REF_CTRL])
        self.mhz = CRYSTAL_MHZ * (pll >> 8) / (divisors >> 8 & 63) / (divisors >> 16 & 63)
        record_download(bitstream.bitfile_name)
        super().download(bitstream, parser)


@pytest.fixture
def board(monkeypatch, tmp_path):
    monkeypatch.setattr(global_state, "STATE_DIR", str(tmp_path))
    monkeypatch.setattr(pynq.ps, "CPU_ARCH", Board.arch)  # pynq 3.0 asks the host, not the device
    pynq.Device.active_device = Board()
    yield pynq.Device.active_device
    del pynq.Device._active_device
    if hasattr(pynq.Clocks, "_real_instance"):
        del pynq.Clocks._real_instance


@pytest.fixture
def bitstream(board, tmp_path):
    with board.bitstream() as path:
        return shutil.copytree(path.parent, tmp_path / "my build") / path.name


def test_fpga_loads_the_bitstream_on_pynqs_active_device(bitstream, monkeypatch):
    monkeypatch.chdir(bitstream.parent)
    device = accel.open_device("fpga", bitstream=bitstream.name)
    assert decomposes(device)
    assert (device.report()["device"], device.report()["device_ran"]) == ("fpga", ["decomposition"])
    check_fpga("fpga")


def test_a_board_is_found_from_any_thread(board, bitstream, monkeypatch):
    def probe():
        asyncio.get_event_loop()  # as pynq's XrtDevice does when it is made
        return [board]

    monkeypatch.setattr(EmbeddedDevice, "_probe_", probe)
    monkeypatch.setattr(pynq.Device, "_devices", [], raising=False)
    del pynq.Device._devices, pynq.Device._active_device
    with ThreadPoolExecutor(2) as pool:
        opening = [pool.submit(accel.open_device, "fpga", bitstream=bitstream) for _ in range(2)]
    assert all(decomposes(device.result()) for device in opening)


def test_a_board_is_not_reloaded_under_a_decomposition(bitstream):
    # The lock is on an open file, so it holds between threads as it does between processes.
    first = accel.open_device("fpga", bitstream=bitstream)
    with ThreadPoolExecutor(1) as pool:
        with first.engine(np.float32) as engine:
            second = pool.submit(accel.open_device, "fpga", bitstream=bitstream)
            assert wait([second], timeout=0.5).not_done
            assert engine.download(engine.squared_norm(engine.upload([[3]]))) == 9
        assert decomposes(second.result())


def test_a_design_that_another_process_loaded_is_not_touched(board, bitstream, tmp_path):
    device = accel.open_device("fpga", bitstream=bitstream)
    (tmp_path / "other.bit").write_text("another design")
    record_download(tmp_path / "other.bit")
    board.simulator = None  # any access to a register would raise something else
    with pytest.raises(DeviceError, match="another bitstream has replaced"):
        decomposes(device)


def test_the_same_bitstream_may_be_opened_twice(bitstream):
    devices = [accel.open_device("fpga", bitstream=bitstream) for _ in range(2)]
    assert all(map(decomposes, devices))


@pytest.mark.parametrize(("pll_mhz", "core_mhz"), [(1000, 200), (1500, 187.5), (800, 160)])
def test_the_clock_is_never_above_the_one_that_met_timing(board, bitstream, pll_mhz, core_mhz):
    board.boot(pll_mhz)
    accel.open_device("fpga", bitstream=bitstream)
    assert board.mhz == pytest.approx(core_mhz)


def test_a_simulator_leaves_the_boards_clock_alone(board, bitstream):
    accel.open_device("hls-sim")
    accel.open_device("fpga", bitstream=bitstream)
    assert board.mhz == pytest.approx(200)
    board.clocks[PL0_REF_CTRL] = 0
    accel.open_device("hls-sim")
    assert board.clocks[PL0_REF_CTRL] == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("rhosvd:accel", "other:accel", "holds no rhosvd core"), ("</", "<", "pynq cannot load")],
)
def test_a_foreign_or_damaged_design_is_not_downloaded(board, bitstream, old, new, message):
    handoff = bitstream.with_suffix(".hwh")
    handoff.write_text(handoff.read_text().replace(old, new))
    with pytest.raises(DeviceError, match=message):
        accel.open_device("fpga", bitstream=bitstream)
    assert not hasattr(board, "simulator")
