"""The driver under real pynq, with the HLS core behind it, and with that core made to misbehave."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pynq
import pytest
from pynq.buffer import PynqBuffer

import accel
from accel.errors import DeviceError
from accel.fpga import driver
from accel.fpga.layout import LONGEST_LIST, REGISTERS, Control, Identity, Status
from accel.fpga.opening import open_simulated
from accel.hls.design import DESIGN, HlsDesign
from tests.accel.fpga.cases import TENSOR, decomposes

pytestmark = pytest.mark.fpga


class Tampered(HlsDesign):
    """Reads of the registers in `forced` give its value, or raise it."""

    def __init__(self, **forced):
        self.forced = forced
        self.resets = 0

    def simulator(self, board, memory):
        self.resets += 1
        core = super().simulator(board, memory)
        honest = core.read

        def read(offset):
            for name, value in self.forced.items():
                if REGISTERS[name].offset == offset:
                    if isinstance(value, BaseException):
                        raise value
                    return value
            return honest(offset)

        core.read = read
        return core


def allocated(device):
    device.driver.free_spare()
    return device.driver.device.memory.allocated


def test_pynq_binds_the_driver_and_reads_the_registers_from_the_hwh():
    device = open_simulated(DESIGN)
    core = device.driver._overlay.core
    assert isinstance(device.driver._overlay, pynq.Overlay)
    assert isinstance(core, driver.CoreIP)
    assert int(core.register_map.identity) == Identity.HLS
    core.set("commands", 5 << 32 | 7)
    assert (int(core.register_map.commands_1), int(core.register_map.commands_2)) == (7, 5)
    assert device.report() == {"device": "hls-sim", "device_starts": 0, "device_ran": []}


@pytest.mark.parametrize(
    ("operation", "caller"), [("flush", "editing"), ("flush", "run"), ("invalidate", "fetch")]
)
def test_a_driver_that_skips_a_flush_fails(monkeypatch, operation, caller):
    def squared_norm():
        with open_simulated(DESIGN).engine(np.float32) as engine:
            try:
                return engine.download(
                    engine.squared_norm(engine.upload(np.full((2, 2), 3)))
                ).item()
            except DeviceError:
                return None

    assert squared_norm() == 36
    real = getattr(PynqBuffer, operation)
    monkeypatch.setattr(
        PynqBuffer, operation, lambda self: sys._getframe(1).f_code.co_name == caller or real(self)
    )
    assert squared_norm() != 36


@pytest.mark.parametrize(("register", "value"), [("identity", 7), ("board", 0)])
def test_a_foreign_core_is_refused(register, value):
    with pytest.raises(DeviceError, match=f"has {register} {value:#x}, and this driver needs"):
        open_simulated(Tampered(**{register: value}))


def test_a_core_of_the_older_format_is_told_to_be_exported_again():
    # Version 1 had nothing where the identity is now.
    with pytest.raises(DeviceError, match=r"commands of version 1, .* export it again"):
        open_simulated(Tampered(version=1, identity=0))


def test_a_core_that_changes_between_decompositions_is_refused():
    design = Tampered()
    device = open_simulated(design)
    design.forced = {"identity": Identity.RTL}
    with pytest.raises(DeviceError, match="another bitstream has replaced"):
        decomposes(device)
    assert not allocated(device)


def test_a_core_that_never_answers_is_refused(monkeypatch):
    monkeypatch.setattr(driver, "PATIENCE", 0.001)
    with pytest.raises(DeviceError, match="did not finish"):
        open_simulated(Tampered(control=0))


@pytest.mark.parametrize(
    ("forced", "error", "message", "resets"),
    [
        ({"control": Control.START}, DeviceError, "did not finish in .* s", 2),
        ({"control": KeyboardInterrupt("stop")}, KeyboardInterrupt, "stop", 2),
        ({"status": Status.READ_ERROR}, DeviceError, "at squared_norm .* read with an error", 1),
        ({"status": 77}, DeviceError, "status 77", 1),
        ({"completed": 0}, DeviceError, "stopped early", 1),
    ],
)
def test_a_failure_is_reported_frees_all_and_leaves_a_usable_core(
    monkeypatch, forced, error, message, resets
):
    monkeypatch.setattr(driver, "PATIENCE", 0.001)
    design = Tampered()
    device = open_simulated(design)
    with pytest.raises(error, match=message), device.engine(np.float32) as engine:
        design.forced = forced
        engine.download(engine.squared_norm(engine.upload(TENSOR)))
    assert not allocated(device)
    assert design.resets == resets
    design.forced = {}
    assert decomposes(device)


def test_buffers_are_freed_after_success_and_after_bad_input():
    device = open_simulated(DESIGN)
    assert decomposes(device)
    assert not allocated(device)
    with pytest.raises(ValueError, match=r"finite|NaN"):
        accel.rhosvd(TENSOR * np.nan, 4, device=device)
    assert not allocated(device)


def test_small_buffers_serve_the_next_call_and_large_ones_are_freed(monkeypatch):
    device = open_simulated(DESIGN, capacity=8 << 20)
    accel.rhosvd(np.ones((70, 70, 70)), 1, device=device)
    assert sum(device.driver.device.memory.allocated.values()) <= 1 << 20
    device.driver.free_spare()
    assert decomposes(device)
    monkeypatch.setattr(pynq, "allocate", pytest.fail)
    assert decomposes(device)


def test_running_out_of_contiguous_memory():
    device = open_simulated(DESIGN, capacity=1 << 20)
    with pytest.raises(DeviceError, match=r"no [\d.]+ MiB left .* 1 MiB of contiguous memory"):
        accel.rhosvd(np.ones((30_000, 2)), 1, device=device)
    assert not allocated(device)


def test_an_operand_lives_until_its_command_has_run():
    device = open_simulated(DESIGN)
    with device.engine(np.float32) as engine:
        norms = [engine.squared_norm(engine.upload(np.full((1, 1), n))) for n in range(5)]
        assert not engine.session.lists
        assert [engine.download(norm).item() for norm in norms] == [0, 1, 4, 9, 16]
        assert len(engine.session.lists) == 1
        del norms
        assert len(allocated(device)) == 1  # the command list


@pytest.mark.parametrize("capacity", [100_000, 128 << 20])
def test_a_long_queue_runs_when_the_list_or_memory_is_full(capacity):
    with open_simulated(DESIGN, capacity=capacity).engine(np.float32) as engine:
        total, shear = engine.upload(np.eye(2)), engine.upload([[1, 1], [0, 1]])
        for _ in range(LONGEST_LIST + 9):
            total = engine.mode_product(total, shear, 1)
        assert engine.download(total).tolist() == [[1, LONGEST_LIST + 9], [0, 1]]


def test_any_type_and_strides_are_uploaded():
    values = np.arange(120).reshape(4, 5, 6)
    with open_simulated(DESIGN).engine(np.float32) as engine:
        for array in (values.astype(">i2").T, values.astype(np.uint8)[::-1, ::2], values > 9):
            assert np.array_equal(engine.download(engine.upload(array)), array)


def test_a_reset_that_fails_is_one_clear_error(monkeypatch):
    def refuse(*_):
        raise RuntimeError("buffers still allocated")

    monkeypatch.setattr(driver, "PATIENCE", 0.001)
    design = Tampered()
    device = open_simulated(design)
    design.forced = {"control": Control.START}
    monkeypatch.setattr(device.driver.device, "download", refuse)
    with pytest.raises(DeviceError, match=r"cannot reset it \(buffers still allocated\)"):
        decomposes(device)


def test_threads_take_turns_at_one_device():
    device = open_simulated(DESIGN)
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(decomposes, [device] * 6))
