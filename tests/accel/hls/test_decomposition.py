"""`accel.rhosvd` on the simulated core."""

import subprocess
import sys

import numpy as np
import pytest

import accel
from accel.errors import DeviceError
from accel.fpga.boards import BOARDS
from accel.fpga.layout import Opcode
from accel.fpga.opening import open_simulated
from accel.hls import model
from accel.hls.design import DESIGN
from accel.hls.sizes import SIZES
from tests.accel.fpga.cases import decaying
from tests.accel.reference import exact_error, true_error

pytestmark = pytest.mark.fpga


@pytest.fixture(scope="module")
def device():
    return accel.open_device("hls-sim")


def opcodes(device):
    return {opcode for commands in device.last_session.lists for opcode in commands["opcode"]}


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [((128, 128, 30), (64, 64, 17)), ((300, 9, 20), (5, 9, 3)), ((6, 5, 7, 4), (3, 1, 4, 2))],
)
def test_error_is_within_3_percent_of_the_exact_hosvd(device, shape, ranks):
    tensor = decaying(shape)
    result = accel.rhosvd(tensor, ranks, device=device)
    assert true_error(tensor, result) < 1.03 * exact_error(tensor, ranks)
    assert result.error == pytest.approx(true_error(tensor, result), rel=1e-3)


def test_the_tensor_is_sent_once_and_every_step_runs_on_the_core(device):
    tensor = decaying((300, 40, 30))
    core, factors = accel.rhosvd(tensor, 4, device=device)
    session = device.last_session
    assert 4 * tensor.size <= session.bytes_written < 1.05 * 4 * tensor.size
    # To see that a mode has settled, the host reads its last two bases, with 16 spare columns.
    result, bases = core.size + sum(f.size for f in factors), 2 * sum(tensor.shape) * (4 + 16)
    assert session.bytes_read <= 4 * (result + bases)
    assert opcodes(device) >= set(Opcode) - {Opcode.SQUARED_DISTANCE, Opcode.CONVOLVE}
    assert sum(map(len, session.lists)) > 2 * len(session.lists)


@pytest.mark.parametrize("tol", [0.1, 6e-3, 1e-5])
def test_a_tolerance_is_kept(device, tol):
    i = np.arange(1.0, 51)
    tensor = 1 / (i[:, None, None] + i[:, None] + i)
    result = accel.rhosvd(tensor, tol=tol, device=device)
    assert true_error(tensor, result) <= tol
    assert max(result.core.shape) < 10


def test_refinement_and_a_kept_axis(device):
    tensor = decaying((40, 30, 20))
    on_core, on_cpu = (
        accel.rhosvd(tensor, (4, 3, None), refine=True, device=d) for d in (device, "cpu")
    )
    assert true_error(tensor, on_core) == pytest.approx(on_cpu.error, rel=2e-4)


def test_complex_values_are_refused(device):
    with pytest.raises(DeviceError, match="hls-sim takes no complex values"):
        accel.rhosvd(np.ones((4, 4), complex), 1, device=device)


def test_the_papers_algorithm(device):
    tensor = decaying((40, 30, 20))
    on_core, on_cpu = (
        accel.rhosvd(tensor, 9, method="kronecker", device=d) for d in (device, "cpu")
    )
    assert true_error(tensor, on_core) == pytest.approx(true_error(tensor, on_cpu), rel=1e-3)


@pytest.mark.parametrize("goal", [{"ranks": (6, 5, 4)}, {"ranks": (70, 60, 50)}, {"tol": 1e-4}])
def test_a_tensor_beyond_contiguous_memory_goes_in_blocks(goal):
    tensor = decaying((90, 80, 70))
    small = open_simulated(DESIGN, capacity=1 << 20)
    assert 4 * tensor.size > small.driver.capacity
    result = accel.rhosvd(tensor, device=small, **goal)
    limit = goal.get("tol") or 1.03 * exact_error(tensor, goal["ranks"])
    assert true_error(tensor, result) <= limit


@pytest.mark.parametrize("scale", [0, 1e-30, 1e13, 1e60])
def test_any_magnitude(device, scale):
    tensor = decaying((300, 8, 7))
    core, factors = accel.rhosvd(tensor * scale, 3, device=device)
    expected = float(np.linalg.norm(accel.rhosvd(tensor, 3, device=device).core)) * scale
    assert np.linalg.norm(core.astype(np.float64)) == pytest.approx(expected, rel=1e-3, abs=0)
    assert all(np.allclose(factor.T @ factor, np.eye(3), atol=1e-5) for factor in factors)


def test_the_highest_rank():
    small = open_simulated(DESIGN, BOARDS["pynq-z2"])
    tensor = decaying((200, 15, 15))
    result = accel.rhosvd(tensor, (128, 15, 15), device=small)
    assert true_error(tensor, result) < 1.03 * exact_error(tensor, (128, 15, 15))
    for goal in ({"ranks": (129, 15, 15)}, {"tol": 1e-4}):
        with pytest.raises(DeviceError, match=r"core holds 128|a rank above 128"):
            accel.rhosvd(tensor, device=small, **goal)


def test_an_axis_past_the_limit_is_refused(device):
    with pytest.raises(DeviceError, match=r"axis of 32769 is too long .* up to 32768"):
        accel.rhosvd(np.ones((32769, 2)), 1, device=device)


def test_the_library_needs_none_of_the_commands_dependencies():
    # The 32-bit PYNQ-Z2 has no wheels for these.
    absent = "av", "click", "cv2", "nibabel", "numba", "scipy", "skimage", "tensorly"
    absent += "isal", "threadpoolctl", "zstandard"
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "import accel, numpy;"
        "print(accel.rhosvd(numpy.ones((300, 4, 5)), 2, device='hls-sim').core.shape)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(2, 2, 2)\n", "")


@pytest.mark.parametrize("board", BOARDS)
def test_the_model_never_beats_the_array_and_the_arrays_fit_the_board(board):
    sizes, chip = SIZES[board], BOARDS[board]
    ideal = 512**4 / (sizes.pe_rows * sizes.pe_columns)
    assert ideal < model.contract_cycles(sizes, 1, 512, 512**2, 512) < 3 * ideal
    assert ideal < model.mode_product_cycles(sizes, 512, 512, 512, 512) < 4 * ideal
    if board in ("kv260", "xcvu9p"):
        multiplying = 32 * 256**3 / (sizes.pe_rows * sizes.pe_columns)
        assert model.mode_product_cycles(sizes, 1, 256, 256**2, 32) < 1.5 * multiplying
    on_chip = 2048 * chip.bram18 + 16384 * chip.uram  # bytes, in words of 32 bits
    assert sum(model.memory_bytes(sizes).values()) < 0.8 * on_chip
