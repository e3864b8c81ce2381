"""Scaling, and whole decompositions on the integer core."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from tensorly.tenalg import mode_dot

import accel
from accel.errors import DeviceError
from accel.fpga.opening import open_simulated
from accel.rtl.scaling import fill_range
from eval.fpga.modelled import ModelledDesign
from tests.accel.fpga.cases import decaying
from tests.accel.reference import exact_error, true_error
from tests.accel.rtl.cores import open_core

pytestmark = pytest.mark.fpga


@pytest.fixture(scope="module")
def modelled():
    """The same integers from BLAS, for tensors that would take long to simulate."""
    return open_simulated(ModelledDesign())


def scan_like(shape):
    """12 bits, with the large mean that makes a scan's core hard to hold in int16."""
    tensor = decaying(shape)
    return np.rint(2000 + tensor * (2000 / abs(tensor).max())).astype(np.uint16)


@given(arrays(np.float64, (3, 4), elements=st.floats(-1e300, 1e300)))
def test_scaling_fills_the_range_and_rounds_to_nearest(array):
    values = np.empty(array.shape, np.int16)
    exponent, noise = fill_range(array, values)
    errors = np.ldexp(array, -exponent) - values
    assert abs(errors).max() <= 0.5
    assert abs(values.astype(int)).max() >= 16384 or not array.any()
    assert noise == pytest.approx((errors**2).sum())


@pytest.mark.parametrize("dtype", [">i2", "i4", "i8", "f4", ">f8"])
def test_whole_numbers_of_16_bits_stay_exact(dtype):
    array, values = np.array([[-32768, 1], [32767, 0]], dtype).T, np.empty((2, 2), np.int16)
    assert fill_range(array, values) == (0, 0) and (values == array).all()


@pytest.mark.parametrize("mean", [0, 3])
@pytest.mark.parametrize("noise", [1e-3, 3e-3])
def test_a_small_error_is_within_3_percent_of_the_exact_hosvds(modelled, mean, noise):
    rng = np.random.default_rng(0)
    tensor = rng.normal(size=(8, 8, 8))
    for mode, length in enumerate((100, 90, 30)):
        tensor = mode_dot(tensor, rng.normal(size=(length, 8)) + mean * np.eye(1, 8), mode)
    tensor += rng.normal(0, noise * np.sqrt(np.mean(tensor**2)), tensor.shape)
    result = accel.rhosvd(tensor, 8, device=modelled)
    assert true_error(tensor, result) < 1.03 * exact_error(tensor, (8, 8, 8))


def test_the_papers_case_takes_under_a_million_cycles(modelled):
    tensor, ranks = scan_like((128, 128, 30)), (64, 64, 17)
    device = accel.open_device("rtl-sim")
    result = accel.rhosvd(tensor, ranks, device=device)
    assert true_error(tensor, result) < 1.03 * exact_error(tensor, ranks)
    report = device.report()
    assert report["device"] == "rtl-sim" and report["device_starts"] == 1
    assert 100_000 < report["device_cycles"] < 1_000_000

    before = modelled.driver.cycles
    assert accel.rhosvd(tensor, ranks, device=modelled).error == pytest.approx(result.error, 0.01)
    assert modelled.driver.cycles - before == pytest.approx(report["device_cycles"], rel=0.05)


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [((17, 9), (3, 3)), ((9, 14, 11), (4, 5, 3)), ((6, 7, 8, 1), (3, 3, 4, 1)), ((300, 5, 6), 3)],
)
@pytest.mark.parametrize("order", "CF")
def test_any_order_and_layout(tiny, shape, ranks, order):
    tensor = np.asarray(decaying(shape), order=order)
    result = accel.rhosvd(tensor, ranks, device=tiny)
    assert true_error(tensor, result) < 1.03 * exact_error(tensor, result.ranks)
    assert result.error == pytest.approx(true_error(tensor, result), rel=0.01)
    for factor in result.factors:
        np.testing.assert_allclose(factor.T @ factor, np.eye(factor.shape[1]), atol=1e-6)


@pytest.mark.parametrize("size", [1e-200, 1e-20, 1e20, 1e200])
def test_any_magnitude(tiny, size):
    tensor = decaying((9, 8, 7))
    core, factors = accel.rhosvd(tensor * size, 4, device=tiny)
    found = true_error(tensor, (core.astype(np.float64) / size, factors))
    assert found < 1.03 * exact_error(tensor, (4, 4, 4))


@pytest.mark.parametrize("ranks", [(4, 3, 3), (4, 3, None), (None, None, None)])
def test_refinement_and_kept_axes(modelled, ranks):
    tensor = decaying((40, 30, 20))
    on_core, on_cpu = (
        accel.rhosvd(tensor, ranks, refine=True, device=d) for d in (modelled, "cpu")
    )
    assert true_error(tensor, on_core) == pytest.approx(on_cpu.error, rel=1e-3, abs=3e-4)


@pytest.mark.parametrize("goal", [{"ranks": (1, 5, 8, 8)}, {"tol": 0.2}])
def test_an_axis_of_length_1_costs_no_cycles(modelled, goal):
    def cycles(tensor, **goal):
        before = modelled.driver.cycles
        accel.rhosvd(tensor, device=modelled, **goal)
        return modelled.driver.cycles - before

    tensor, without = scan_like((10, 32, 32)), {"ranks": (5, 8, 8)} if "ranks" in goal else goal
    assert cycles(tensor[None], **goal) == cycles(tensor, **without)


def test_the_papers_method(tiny):
    tensor = decaying((14, 12, 10))
    found, on_cpu = (
        true_error(tensor, accel.rhosvd(tensor, 4, method="kronecker", device=device))
        for device in (tiny, "cpu")
    )
    assert found == pytest.approx(on_cpu, rel=0.01)


def test_zeros_and_values_that_are_not_finite(tiny):
    tensor = np.zeros((5, 6, 7))
    assert not accel.rhosvd(tensor, 2, device=tiny).core.any()
    tensor[1, 2, 3] = np.nan
    with pytest.raises(ValueError, match="1 NaN or infinite value"):
        accel.rhosvd(tensor, 2, device=tiny)


def test_a_tensor_beyond_memory_goes_through_in_panels():
    tensor, ranks = scan_like((40, 36, 32)), (4, 4, 4)
    device = open_core(capacity=256 << 10)
    result = accel.rhosvd(tensor, ranks, device=device)
    assert device.last_session.bytes_written > 2 * tensor.nbytes
    assert true_error(tensor, result) < 1.03 * exact_error(tensor, ranks)


def test_a_tolerance_below_the_floor_is_refused_before_any_work(tiny):
    with pytest.raises(ValueError, match=r"below this device's error floor; use 0\.004 or more"):
        accel.rhosvd(decaying((8, 8, 8)), tol=0.0039, device=tiny)
    assert not tiny.last_session.lists


@pytest.mark.parametrize("shape", [(200, 200, 9), (60, 60, 24, 7)])
@pytest.mark.parametrize("tol", [0.004, 0.03])
def test_tolerances_are_met_though_one_entry_holds_the_cores_energy(modelled, shape, tol):
    tensor = np.random.default_rng(0).normal(2000, 100, shape).astype(np.int16)
    result = accel.rhosvd(tensor, tol=tol, device=modelled)
    assert true_error(tensor, result) <= min(tol, 1.05 * result.error)


def test_an_outlier_that_drowns_the_rest_is_counted_in_the_error(modelled):
    tensor = np.random.default_rng(0).uniform(-0.4, 0.4, (80, 80, 80))
    tensor[1, 2, 3] = 20_000
    result = accel.rhosvd(tensor, 2, device=modelled)
    assert result.error == pytest.approx(true_error(tensor, result), rel=0.1)
    with pytest.raises(ValueError, match="out of reach"):
        accel.rhosvd(tensor, tol=0.005, device=modelled)


@pytest.mark.parametrize("mode", range(3))
@pytest.mark.parametrize("overshoot", [1, 5])
def test_the_residual_even_where_the_reconstruction_overshoots(tiny, mode, overshoot):
    tensor = decaying((9, 10, 3))
    basis = np.linalg.qr(np.random.default_rng(0).normal(size=(tensor.shape[mode], 2)))[0]
    reduced = overshoot * mode_dot(tensor, basis.T, mode)
    with tiny.engine(np.float32) as engine:
        found = engine.squared_residual(*map(engine.upload, (tensor, reduced, basis)), mode)
        expected = ((tensor - mode_dot(reduced, basis, mode)) ** 2).sum()
        assert engine.download(found).item() == pytest.approx(expected, rel=1e-3)


def test_a_bus_error_reaches_the_user():
    device = open_core(failing_read=(4096 + 256 * 128) + 64)  # in the first buffer after the list
    with pytest.raises(DeviceError, match="memory answered a read with an error"):
        accel.rhosvd(decaying((8, 8, 8)), 2, device=device)
    device.driver.free_spare()
    assert not device.driver.device.memory.allocated
