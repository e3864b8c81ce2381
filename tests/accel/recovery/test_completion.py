import numpy as np
import pytest
import tensorly
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorly.decomposition import tucker

import accel
from eval.core import tensors
from tests.accel.reference import assert_orthonormal, frozen

SHAPE = (30, 25, 20)


def of_ranks(shape, ranks, phase=0, decay=1.0):
    rng = np.random.default_rng(0)

    def draw(*size):
        return rng.normal(size=size) + phase * rng.normal(size=size)

    factors = [draw(n, r) * decay ** np.arange(r) for n, r in zip(shape, ranks, strict=True)]
    return tensorly.tucker_to_tensor((draw(*ranks), factors))


def present(shape, share, seed=1):
    return np.random.default_rng(seed).random(shape) < share


def with_gaps(x, seen):
    return frozen(np.where(seen, x, np.nan).astype(x.dtype))


def error_on(x, result, chosen):
    full = tensorly.tucker_to_tensor((np.asarray(result[0]), list(map(np.asarray, result[1]))))
    peak = float(abs(x).max())
    return np.linalg.norm((full[chosen] - x[chosen]) / peak) / np.linalg.norm(x[chosen] / peak)


@settings(max_examples=25)
@given(
    st.lists(st.integers(8, 12), min_size=3, max_size=4),
    st.sampled_from(["f4", "f8", "c8", "c16"]),
    st.sampled_from("CF"),
    st.data(),
)
def test_a_tensor_of_these_ranks_is_recovered(shape, dtype, order, data):
    ranks = data.draw(
        st.permutations([2, 2, data.draw(st.sampled_from([2, 3, None])), 1][: len(shape)])
    )
    sizes = [rank or length for rank, length in zip(ranks, shape, strict=True)]
    x = of_ranks(shape, sizes, 1j if "c" in dtype else 0).astype(dtype)
    seen = present(shape, 0.6)
    result = accel.complete(np.asarray(with_gaps(x, seen), order=order), ranks)
    assert (result.shape, result.ranks, result.core.dtype) == (x.shape, tuple(sizes), x.dtype)
    assert error_on(x, result, ~seen) < (1e-5 if dtype in ("f4", "c8") else 1e-8)
    assert_orthonormal(result.factors)


def box_missing():
    seen = np.ones(SHAPE, bool)
    seen[5:26, 3:22, 2:18] = False
    return seen


@pytest.mark.parametrize(
    ("x", "ranks", "seen"),
    [
        (of_ranks(SHAPE, (3, 3, 3)), 3, present(SHAPE, 0.06)),
        (of_ranks(SHAPE, (3, 3, 3)), 3, box_missing()),
        (of_ranks(SHAPE, (3, 3, 3)), 3, present((30, 25, 1), 0.4)),
        (of_ranks(SHAPE, (3, 3, 3)), 6, present(SHAPE, 0.3)),
        (of_ranks(SHAPE, (4, 4, 4), decay=0.3), 4, present(SHAPE, 0.2)),
        (of_ranks(SHAPE, (2, 2, 2)) + 1000, 3, present(SHAPE, 0.2)),
        (of_ranks((200, 100), (3, 3)), (3, 5), present((200, 100), 0.3)),
        (of_ranks((900, 8, 7), (3, 3, 3)), 3, present((900, 8, 7), 0.4)),
    ],
    ids=["scarce", "box", "fibres", "spare ranks", "steep", "offset", "matrix", "tall"],
)
def test_hard_cases_are_recovered(x, ranks, seen):
    seen = np.broadcast_to(seen, x.shape)
    assert error_on(x, accel.complete(with_gaps(x, seen), ranks), ~seen) < 1e-7


@pytest.mark.parametrize(
    ("shape", "rank", "condition", "plenty"),
    [
        ((1000, 800), 10, 1000, 2.7),
        ((300, 240), 8, 100, 5),
        ((400, 340), 6, 1000, 10),
    ],
)
def test_weak_components_are_not_lost(shape, rank, condition, plenty):
    rng = np.random.default_rng(0)
    left, right = (rng.normal(size=(length, rank)) for length in shape)
    x = left * np.geomspace(1, 1 / condition, rank) @ right.T
    seen = present(shape, plenty * rank * sum(shape) / x.size)
    assert error_on(x, accel.complete(with_gaps(x, seen), rank), ~seen) < 1e-7


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_that_is_stuck_starts_again(seed):
    x = of_ranks((80, 70, 60), (3, 3, 3), decay=0.12)
    seen = present(x.shape, 0.025, seed)
    assert error_on(x, accel.complete(with_gaps(x, seen), 3), ~seen) < 1e-7


@pytest.mark.parametrize(
    ("rank", "condition", "plenty", "noise", "seed"),
    [(4, 1e3, 6, 0, 11), (6, 1e4, 6, 0, 12), (6, 1e4, 10, 0, 12), (6, 1e4, 6, 1e-3, 12)],
)
def test_a_steep_spectrum_is_fitted_down_to_the_noise(rank, condition, plenty, noise, seed):
    rng, shape = np.random.default_rng(seed), (40, 36, 30)
    factors = [rng.normal(size=(length, rank)) for length in shape]
    x = tensorly.cp_to_tensor((np.geomspace(1, 1 / condition, rank), factors))
    seen = present(shape, plenty * rank * (sum(shape) + rank * (rank - 3)) / x.size, seed + 9)
    noisy = x + noise * x.std() * np.random.default_rng(0).normal(size=shape)
    assert error_on(x, accel.complete(with_gaps(noisy, seen), rank), ~seen) < max(noise, 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_an_exact_fit_with_a_component_on_one_slice_starts_again(seed):
    rng, shape = np.random.default_rng(seed), (40, 30, 20)
    factors = [rng.normal(size=(length, 4)) for length in shape]
    x, seen = tensorly.cp_to_tensor((np.geomspace(1, 1e-10, 4), factors)), present(shape, 0.2)
    assert error_on(x, accel.complete(with_gaps(x, seen), 4), ~seen) < 1e-8


@pytest.mark.parametrize(("dtype", "phase"), [("f8", 0), ("f4", 0), ("c16", 1j)])
def test_a_peak_that_the_gaps_hide_brings_a_warning(dtype, phase):
    distance = np.indices(SHAPE).sum(0)
    x, seen = (np.exp(phase * distance) / (distance + 1)).astype(dtype), present(SHAPE, 0.3)
    seen[:2, :2, :2] = False
    with pytest.warns(accel.ConvergenceWarning, match="the gaps hide a sharp peak"):
        result = accel.complete(with_gaps(x, seen), 4)
    assert error_on(x, result, ~seen) > 30 * result.error


def test_a_peak_that_is_present_brings_no_warning():
    x, seen = 1 / (np.indices(SHAPE).sum(0) + 1), present(SHAPE, 0.5)
    seen[:4, :4] = seen[:4, :, :4] = seen[:, :4, :4] = True
    result = accel.complete(with_gaps(x, seen), 4)
    assert error_on(x, result, ~seen) < 3 * result.error


def test_a_misfit_among_scarce_entries_is_not_passed_off_as_noise():
    x = of_ranks(SHAPE, (4, 3, 3))
    with pytest.warns(accel.ConvergenceWarning, match=r"too few entries.* with 1\.\d for each"):
        accel.complete(with_gaps(x, present(SHAPE, 0.025)), (4, 3, 3))


@pytest.mark.parametrize("shape", [(24, 20), (24, 20, 22)])
def test_blocks_that_nothing_links_are_refused(shape):
    x, seen = of_ranks(shape, [1] * len(shape)), np.zeros(shape, bool)
    for part in (slice(10), slice(10, None)):
        seen[(part,) * len(shape)] = True
    with pytest.raises(ValueError, match=r"separate blocks: none links slice 0 .* with slice 10"):
        accel.complete(with_gaps(x, seen), 1)
    seen[(slice(7, 13),) * len(shape)] = True
    assert error_on(x, accel.complete(with_gaps(x, seen), 1), ~seen) < 1e-6


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_noisy_data_is_predicted_as_well_as_by_tensorly(share):
    x, seen = tensors.decaying((40, 36, 32), noise=0.1), present((40, 36, 32), share)
    result = accel.complete(with_gaps(x, seen), 6)
    theirs = tucker(x * seen, (6, 6, 6), mask=seen.astype(np.float32))
    assert error_on(x, result, ~seen) < 1.002 * error_on(x, theirs, ~seen)
    assert result.error == pytest.approx(error_on(x, result, seen), rel=1e-4)


def test_masked_entries_are_missing_whatever_lies_under_them():
    x, seen = np.rint(20 * of_ranks(SHAPE, (2, 2, 2))), present(SHAPE, 0.5)
    expected = accel.complete(with_gaps(x.astype(np.float32), seen), 2)
    masked = np.ma.masked_array(np.where(seen, x, -32767).astype(np.int16), ~seen)
    for given_as in (masked, list(masked)):
        np.testing.assert_array_equal(accel.complete(given_as, 2).core, expected.core)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e300)])
def test_scale_does_not_matter(dtype, scale):
    x, seen = (of_ranks(SHAPE, (2, 2, 2)) * scale).astype(dtype), present(SHAPE, 0.3)
    assert error_on(x, accel.complete(with_gaps(x, seen), 2), ~seen) < 1e-5


def test_zeros_and_a_tensor_that_lacks_nothing():
    assert not accel.complete(with_gaps(np.zeros(SHAPE), present(SHAPE, 0.5)), 2).core.any()
    x = tensors.decaying(SHAPE)
    assert accel.complete(x, 4).error == accel.rhosvd(x, 4, refine=True).error


def test_what_cannot_be_known_is_refused():
    x = of_ranks(SHAPE, (2, 2, 2))
    with pytest.raises(ValueError, match=r"too few entries: \d+ are present.* have 425 unknowns"):
        accel.complete(with_gaps(x, present(SHAPE, 0.02)), 5)
    with pytest.raises(ValueError, match="too few entries: 0 are present"):
        accel.complete(x * np.nan, 1)
    x[3, 4] = np.nan
    with pytest.raises(ValueError, match="missing in slice 3 of axis 0, slice 4 of axis 1, so"):
        accel.complete(x, (None, None, 2))
    x[7:10] = np.nan
    with pytest.raises(ValueError, match=r"missing in slice 7 of axis 0 \(and 2 more\)"):
        accel.complete(x, 2)
    x[0, 0, 0] = np.inf
    with pytest.raises(ValueError, match="1 NaN or infinite value; mark missing"):
        accel.complete(x, 2)


def test_what_is_in_doubt_is_said():
    x, seen = of_ranks(SHAPE, (3, 3, 3)), present(SHAPE, 0.3)
    with pytest.warns(accel.ConvergenceWarning, match="had not converged after 2 steps"):
        accel.complete(with_gaps(x, seen), 3, max_steps=2)
    seen[:, 4] = False
    seen[0, 4, 0] = True
    with pytest.warns(accel.ConvergenceWarning, match="too few entries in slice 4 of axis 1"):
        accel.complete(with_gaps(x, seen), 3)


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
@pytest.mark.parametrize(("phase", "masked"), [(0, False), (0, True), (1j, False)])
def test_a_torch_tensor_gives_torch_tensors(phase, masked):
    import torch

    x, seen = of_ranks((600, 9, 8), (3, 2, 8), phase), present((600, 9, 8), 0.4)
    tensor = torch.tensor(with_gaps(x, seen))
    if masked:
        tensor = torch.masked.masked_tensor(torch.tensor(x * seen), torch.tensor(seen))
    result = accel.complete(tensor, (3, 2, None))
    assert all(isinstance(part, torch.Tensor) for part in (result.core, *result.factors))
    assert error_on(x, result, ~seen) < 1e-8


@pytest.mark.fpga
def test_an_fpga_is_refused():
    with pytest.raises(accel.DeviceError, match="completion cannot run on the device hls-sim"):
        accel.complete(np.ones(SHAPE), 2, device="hls-sim")
