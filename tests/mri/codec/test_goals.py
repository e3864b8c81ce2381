"""Every goal holds on what the parts decode to."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import ndimage

import accel
from mri.codec import Lossless, MaxError, Psnr, Ranks, Size, Unbiased, UnreachableGoalError
from mri.codec.parts import tiled
from tests.mri.codec.cases import decoder_of, parts_of, picture, psnr, round_trip

REAL = [
    f"{order}{kind}{size}"
    for order in "<>"
    for kind in "uif"
    for size in (1, 2, 4, 8)[2 * (kind == "f") :]
]
OTHER = ["<c8", ">c16", "V16", "V32", [(name, "u1") for name in "RGB"], [(n, "u1") for n in "RGBA"]]
small_shapes = arrays.array_shapes(min_dims=1, max_dims=5, max_side=5)
any_voxels = arrays.arrays(st.sampled_from(REAL), small_shapes)


def exact_errors(voxels, decoded):
    """After checking that special values are in place and the rest within the range."""
    finite = np.isfinite(voxels)
    assert np.array_equal(decoded[~finite], voxels[~finite], equal_nan=True)
    exact, found = (list(map(Fraction, each[finite].tolist())) for each in (voxels, decoded))
    assert all(min(exact) <= value <= max(exact) for value in set(found))
    span = max(exact, default=0) - min(exact, default=0)
    return [abs(a - b) for a, b in zip(exact, found, strict=True)], span


@settings(max_examples=60)
@given(
    st.sampled_from(REAL + OTHER), small_shapes, st.sampled_from([1, 2, 256]), st.integers(0, 99)
)
def test_lossless_keeps_every_bit(dtype, shape, levels, seed):
    size = np.prod(shape) * np.dtype(dtype).itemsize
    raw = np.random.default_rng(seed).integers(levels, size=size, dtype=np.uint8)
    voxels = raw.view(dtype).reshape(shape)
    assert round_trip(voxels, Lossless())[0].tobytes() == voxels.tobytes()


@pytest.mark.parametrize(
    ("make", "bits"),
    [
        (lambda x: x.astype(">i2"), 7),
        (lambda x: x.astype("i8") - 2**60, 7),
        (lambda x: x.astype("i2") * np.float32(0.37), 7.5),
        (lambda x: (x * 2.0**30).astype("i8"), 38),
        (lambda x: (x * (x > 500)).astype("f4"), 16),
        (lambda x: x.astype(">f8"), 53),
        (lambda x: (x + 1j * x[::-1]).astype("c8"), 50),
        (lambda x: (x > 500) * 2.5 + (x > 880), 1.3),
    ],
)
def test_lossless_models_real_pictures(make, bits):
    voxels = make(picture((40, 36, 20), noise=5))
    decoded, size = round_trip(voxels, Lossless())
    assert decoded.tobytes() == voxels.tobytes()
    assert 8 * size / voxels.size < bits


@settings(max_examples=50)
@given(any_voxels, st.sampled_from([0, 1e-12, 1e-6, 0.01, 0.4, 30]), st.integers(0, 2))
def test_the_bound_holds_for_any_values(voxels, share, mode):
    bound = float(min(exact_errors(voxels, voxels)[1] * Fraction(share), Fraction(1e308)))
    goal = [MaxError(bound), Psnr(20, bound), Ranks((1,), bound)][mode]
    errors, _ = exact_errors(voxels, round_trip(voxels, goal)[0])
    assert max(errors, default=0) <= bound


@settings(max_examples=60)
@given(any_voxels, st.sampled_from([1, 30, 70, 130, 400]))
def test_psnr_holds_for_any_values(voxels, decibels):
    errors, span = exact_errors(voxels, round_trip(voxels, Psnr(decibels))[0])
    assert sum(e * e for e in errors) <= len(errors) * span**2 * Fraction(10 ** (-decibels / 10))


@pytest.mark.parametrize("shape", [(50, 44, 30), (200, 90), (24, 20, 12, 9), (3, 60, 70)])
@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_psnr_is_met_closely(shape, unit):
    voxels = picture(shape)
    assert 38 <= psnr(voxels, round_trip(voxels * unit, Psnr(38))[0] / unit) < 38.15


@pytest.mark.parametrize("limit", [300, 4000, 30_000])
def test_a_size_is_filled(limit):
    parts = parts_of(picture((50, 44, 30)).astype("i2"), Size(limit, part_overhead=8))
    assert 0.95 * limit < sum(len(part) + 8 for part in parts) <= limit


def test_a_size_that_allows_it_is_lossless_and_one_too_small_is_refused():
    voxels = picture((30, 30, 10)).astype("i2")
    assert np.array_equal(round_trip(voxels, Size(voxels.nbytes))[0], voxels)
    for each in (voxels, np.zeros((9, 9))):
        with pytest.raises(UnreachableGoalError, match="5 bytes"):
            parts_of(each, Size(5))


@pytest.mark.parametrize("goal", [Psnr(40), Size(6000)])
def test_labels_that_are_smaller_when_exact_are_kept_so(goal):
    voxels = ((picture((60, 60, 30), noise=0) > 500) * 100).astype("u1")
    assert np.array_equal(round_trip(voxels, goal)[0], voxels)


def test_tiles_are_much_smaller_than_one_core_of_the_same_error():
    voxels = picture((60, 60, 40), noise=2)
    decoded, size = round_trip(voxels, Ranks((30, 30, 20)))
    assert round_trip(voxels, Psnr(psnr(voxels, decoded)))[1] < 0.6 * size


def test_thick_slices_cost_the_same_along_any_axis():
    voxels = np.stack([picture((64, 64), seed=seed) for seed in range(10)], axis=-1)
    sizes = [round_trip(np.moveaxis(voxels, 2, axis), Psnr(35))[1] for axis in range(3)]
    assert max(sizes) < 1.05 * min(sizes)


def hosvd_error(tensor, ranks):
    core = tensor
    for axis, rank in enumerate(ranks):
        unfolded = np.moveaxis(tensor, axis, 0).reshape(tensor.shape[axis], -1)
        factor = np.linalg.svd(unfolded, full_matrices=False)[0][:, :rank]
        core = np.moveaxis(np.tensordot(factor.T, core, (1, axis)), 0, axis)
    return np.sqrt(np.sum(tensor**2) - np.sum(core**2))


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize(
    ("shape", "ranks"),
    [
        ((40, 36, 20), (12, 10, 7)),
        ((40, 36), (5, 5)),
        ((40, 36, 20), (2, 30, 20)),
        ((20, 18, 12, 10), (8, 8, 5)),
        ((20, 18, 12, 10), (8, 8, 5, 3)),
        ((20, 18, 12, 2, 3), (8, 8, 5)),
    ],
)
def test_ranks_are_exact_and_as_good_as_the_hosvd(shape, ranks, cut, request):
    if cut:
        request.getfixturevalue("small_chunks")
    voxels = picture(shape).astype("f4")
    decoder = decoder_of(voxels, parts_of(voxels, Ranks(ranks)))
    assert decoder.ranks == ranks
    error = np.linalg.norm(decoder.read().astype(float) - voxels)
    assert error < 1.03 * hosvd_error(voxels.astype(float), ranks)


def test_bad_ranks_and_lossy_complex_voxels_are_refused():
    for ranks, message in [((9, 2, 2), "rank 9 .* axis 1"), ((2, 2, 2, 2), "4 ranks")]:
        with pytest.raises(ValueError, match=message):
            parts_of(np.ones((4, 4, 4)), Ranks(ranks))
    with pytest.raises(UnreachableGoalError, match="complex64"):
        parts_of(np.ones((4, 4), "c8"), Psnr(30))


@pytest.mark.parametrize(("dtype", "rms"), [("f4", 3.3), ("i2", 3.3), ("i2", 0.6), ("f8", 1e-5)])
def test_unbiased_holds_in_each_volume_and_keeps_zeros(dtype, rms):
    voxels = picture((30, 28, 14, 6))
    tissue = voxels[..., 0] > 400
    voxels = ((voxels - 380) * (voxels[..., :1] > 300)).astype(dtype)
    decoded, size = round_trip(voxels, Unbiased(rms, tissue, keep_zeros=True))
    assert np.array_equal(decoded == 0, voxels == 0)
    errors = np.sqrt(np.mean((decoded[tissue].astype(float) - voxels[tissue]) ** 2, axis=0))
    assert errors.max() <= rms
    if rms > 1:
        assert errors.min() > 0.8 * rms
        assert size < 0.7 * round_trip(voxels, Lossless())[1]


def test_unbiased_keeps_an_effect_far_below_the_noise():
    voxels = picture((36, 36, 18, 16))
    effect = np.random.default_rng(1).choice([-2.0, 2.0], voxels.shape)
    before, after = (round_trip(each, Unbiased(3.3))[0] for each in (voxels, voxels + effect))
    assert np.mean((after - before) * effect) / 4 == pytest.approx(1, abs=0.02)


def test_padding_around_a_picture_costs_little():
    voxels = picture((64, 64, 16)).astype("i2")
    x, y = np.ogrid[-32:32, -32:32]
    padded = np.where((x * x + y * y > 900)[..., None], np.int16(-3000), voxels)
    decoded, size = round_trip(padded, Psnr(45))
    assert np.array_equal(decoded == -3000, padded == -3000)
    assert size < round_trip(voxels, Psnr(psnr(voxels, voxels + 22)))[1]


@pytest.mark.parametrize("goal", [Psnr(40), Ranks((5, 5, 5)), Unbiased(3)])
def test_factors_come_from_the_chosen_device_in_a_few_calls(goal, monkeypatch):
    device, used, rhosvd = accel.open_device("cpu"), [], accel.rhosvd
    monkeypatch.setattr(
        accel, "rhosvd", lambda *a, **k: used.append(k["device"]) or rhosvd(*a, **k)
    )
    parts_of(picture((20, 20, 12, 4)), goal, device=device)
    assert used.count(device) == 1


def test_unbiased_keeps_clipped_voxels():
    voxels = picture((30, 28, 14)).clip(0, 880).astype("i2")
    for keep in (False, True):
        decoded = round_trip(voxels, Unbiased(3.3, keep_maximum=keep))[0]
        assert np.all(decoded[voxels == 880] == 880) == keep


def test_the_filter_saves_bytes_at_sharp_edges(monkeypatch):
    voxels = ndimage.gaussian_filter((picture((96, 96, 12), noise=0) > 500) * 900.0, 0.8)
    with_filter = round_trip(voxels, Psnr(36))[1]
    monkeypatch.setattr(tiled, "_FILTERED_COMPONENTS", 0)
    assert with_filter < 0.96 * round_trip(voxels, Psnr(36))[1]
