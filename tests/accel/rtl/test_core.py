"""The hardware, bit for bit against the NumPy model."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accel.engines.protocol import resized
from accel.errors import DeviceError
from accel.fpga.layout import Flag, Opcode, seen_from
from accel.rtl.geometry import GEOMETRIES
from accel.rtl.simulation import model
from tests.accel.rtl.cores import TINY, commands_on, open_core, random_integers

pytestmark = pytest.mark.fpga

LENGTHS = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33])  # around every boundary


def viewed(tensor, mode):
    return tensor.reshape(*seen_from(tensor.shape, mode).values())


def check_everything(device, shape, mode, width, shift, seed=0):
    rng = np.random.default_rng(seed)
    x, factor = random_integers(rng, *shape), random_integers(rng, shape[mode], width)
    other = random_integers(rng, *resized(shape, mode, width))
    with commands_on(device) as (commands, _):
        stored, stored_factor = commands.write(x), commands.write(factor)
        for dtype in (np.int64, np.int16):
            result = commands.mode_product(stored, stored_factor, mode, dtype, shift=shift)
            expected = model.mode_product(viewed(x, mode), factor, shift, dtype)
            np.testing.assert_array_equal(viewed(commands.read(result), mode), expected)
        # This also reads the padding, which must be zero.
        assert commands.inner_product(result, result) == (expected.astype(int) ** 2).sum()
        for right, values in ((commands.write(other), other), (stored, x)):
            np.testing.assert_array_equal(
                commands.contract(stored, right, mode),
                model.contract(viewed(x, mode), viewed(values, mode), 0),
            )


@given(st.tuples(LENGTHS, LENGTHS, LENGTHS), st.integers(0, 2), LENGTHS, st.integers(0, 24))
def test_odd_sizes(tiny, shape, mode, width, shift):
    check_everything(tiny, shape, mode, width, shift)


@pytest.mark.parametrize("mode", range(5))
def test_every_mode_of_a_higher_order(tiny, mode):
    check_everything(tiny, (3, 2, 9, 1, 5), mode, 6, 16)


@pytest.mark.parametrize("mode", range(3))
@pytest.mark.parametrize(
    "conditions",
    [
        {"latency": 1},
        {"latency": 1, "stall_percent": 10, "open_bursts": 100},
        {"latency": 9, "stall_percent": 50, "open_bursts": 1},
        {"latency": 300, "stall_percent": 2, "open_bursts": 100},
    ],
)
def test_stalls_and_latencies(conditions, mode):
    check_everything(open_core(**conditions, seed=mode), (9, 18, 21), mode, 19, 16, seed=mode)


def test_stalls_cost_cycles():
    devices = [open_core(stall_percent=percent) for percent in (0, 30)]
    for device in devices:
        check_everything(device, (9, 9, 9), 1, 5, 16)
    assert devices[1].driver.cycles > 1.2 * devices[0].driver.cycles


@pytest.mark.parametrize("mode", range(3))
def test_the_kv260_configuration_under_stalls(mode):
    device = open_core(GEOMETRIES["kv260"], stall_percent=5, seed=mode)
    check_everything(device, resized((3, 5, 11), mode, 133), mode, 35, 18)


@pytest.mark.parametrize("value", [-32768, 32767])
def test_full_scale_at_the_longest_length(tiny, value):
    longest = TINY.max_length
    exact = value * -32768 * longest
    with commands_on(tiny) as (commands, _):
        row = commands.write(np.full((1, longest), value, np.int16))
        column = commands.write(np.full((longest, 1), -32768, np.int16))
        lowest_row = commands.write(np.full((1, longest), -32768, np.int16))
        assert commands.contract(row, lowest_row, 0).item() == exact
        for shift, dtype in ((0, np.int64), (0, np.int16), (TINY.max_shift, np.int16)):
            result = commands.read(commands.mode_product(row, column, 1, dtype, shift=shift))
            assert result.item() == model.narrow(np.array(exact), shift, dtype)


def test_narrowing_rounds_halves_up_and_saturates(tiny):
    x = np.array([[-32768, -21846, -21845, -3, -1, 0, 1, 3, 21844, 21845]], np.int16)
    expected = [[-32768, -32768, -32767, -4, -1, 0, 2, 5, 32766, 32767]]  # x * 3 / 2
    three = np.array([[3]], np.int16)
    with commands_on(tiny) as (commands, _):
        result = commands.mode_product(
            commands.write(x), commands.write(three), 0, np.int16, shift=1
        )
        assert commands.read(result).tolist() == expected
    assert model.mode_product(x[None], three, 1, np.int16)[0].tolist() == expected


def test_each_command_of_a_list_sees_the_one_before(tiny):
    rng = np.random.default_rng(0)
    x = random_integers(rng, 6, 5, 7)
    with commands_on(tiny) as (commands, session):
        stored = commands.write(x)
        for mode in range(3):
            factor = random_integers(rng, x.shape[mode], 3)
            stored = commands.mode_product(stored, commands.write(factor), mode, np.int16, shift=16)
            x = model.mode_product(viewed(x, mode), factor, 16, np.int16).reshape(stored.shape)
        np.testing.assert_array_equal(commands.read(stored), x)
        assert [len(commands) for commands in session.lists] == [3]


def test_nothing_is_written_outside_the_result():
    device, rng = open_core(), np.random.default_rng(0)
    memory = device.driver.device.memory.contents
    with commands_on(device) as (commands, session):
        x, factor = (commands.write(random_integers(rng, *shape)) for shape in ((3, 9, 5), (9, 7)))
        result = commands.mode_product(x, factor, 1, np.int64).array
        before = memory.copy()
        session.run()
    changed = np.flatnonzero(memory != before)
    changed = changed[changed >= x.array.address]  # the list of commands lies before
    assert result.address <= changed.min() and changed.max() < result.address + 3 * 7 * 8 * 8


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"opcode": Opcode.EIGENVECTORS}, "no such command"),
        ({"opcode": Opcode.ORTHONORMALISE}, "element types"),
        ({"opcode": Opcode.ORTHONORMALISE, "left_type": 6, "outer": 5}, "size"),
        ({"opcode": Opcode.ORTHONORMALISE, "left_type": 6, "left": 4096 + 8}, "address"),
        ({"opcode": Opcode.ORTHONORMALISE, "left_type": 6, "left": 1 << 30}, "a read with"),
        ({"opcode": Opcode.ORTHONORMALISE, "left_type": 6, "result": 1 << 30}, "a write with"),
        ({"opcode": Opcode.CONVOLVE}, "size"),
        ({"flags": Flag.BIAS}, "no such command"),
        ({"flags": Flag.FIT, "bits": 16, "slack": 1}, "size"),
        ({"flags": Flag.FIT, "bits": 15}, "size"),
        ({"flags": Flag.FIT, "bits": 15, "slack": 1, "extra": 1 << 30}, "a write with"),
        ({"flags": Flag.UPPER}, "no such command"),
        ({"left_type": 0}, "element types"),
        ({"right_type": 0}, "element types"),
        ({"result_type": 0}, "element types"),
        ({"opcode": Opcode.CONTRACT}, "element types"),
        *(({name: 0}, "size") for name in ("outer", "length", "inner", "width")),
        *(({name: TINY.max_length + 4}, "size") for name in ("outer", "length", "inner", "width")),
        ({"inner": 6}, "size"),
        ({"outer": TINY.max_length // 4 + 1}, "size"),
        ({"outer": TINY.max_length, "inner": TINY.max_length}, "size"),
        ({"shift": TINY.max_shift + 1}, "size"),
        ({"left": 4098}, "address"),
        ({"result": 1 << 32}, "address"),
        ({"right": 1 << 30}, "answered a read with an error"),
        ({"result": 1 << 30}, "answered a write with an error"),
    ],
)
def test_a_bad_command_is_refused_and_the_core_goes_on(tiny, change, message):
    with commands_on(tiny) as (_, session):
        ones = session.write(np.ones((4, 4), np.int16))
        good = {"opcode": Opcode.MODE_PRODUCT, "outer": 1, "length": 4, "inner": 4, "width": 4}
        good |= {"left": ones, "right": ones, "result": session.empty((4, 4), np.int16)}
        good |= dict.fromkeys(("left_type", "right_type", "result_type"), 3)
        for fields in (good, good | change, good):
            session.submit(**fields)
        with pytest.raises(DeviceError, match=message):
            session.run()
        assert session.register("completed") == 1
        session.submit(**good | {"shift": 1})
        assert (session.read(good["result"]) == 2).all()


@pytest.mark.parametrize("offset", [0, 56, 120])
@pytest.mark.parametrize("target", ["commands", "tensor", "factor", "result"])
def test_one_error_response_reaches_the_caller(target, offset):
    def multiply(device):
        with commands_on(device) as (commands, _):
            x, factor = (commands.write(np.ones(shape, np.int16)) for shape in ((16, 16), (16, 4)))
            result = commands.mode_product(x, factor, 0, np.int16)
            commands.read(result)
        arrays = {"tensor": x, "factor": factor, "result": result}
        return {name: each.array.address for name, each in arrays.items()} | {"commands": 4096}

    address = multiply(open_core())[target] + offset
    kind = "write" if target == "result" else "read"
    with pytest.raises(DeviceError, match=f"answered a {kind} with an error"):
        multiply(open_core(**{f"failing_{kind}": address}))


@pytest.mark.parametrize("board", GEOMETRIES)
def test_widths_hold_the_largest_sums_and_no_more(board):
    geometry = GEOMETRIES[board]
    widths = {geometry.depth: geometry.accumulator_bits, geometry.max_length: geometry.sum_bits}
    for terms, bits in widths.items():
        assert 2 ** (bits - 2) <= terms * 32768**2 < 2 ** (bits - 1)


def test_an_impossible_geometry_is_named():
    with pytest.raises(ValueError, match="columns must be a power of two, at least 4, not 12"):
        replace(TINY, columns=12)
