"""Every goal, measured on the restored file with nibabel and plain NumPy."""

import dataclasses
from fractions import Fraction

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import ndimage
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import mri
from _appkit.errors import InputError
from accel import open_device
from mri import codec
from mri.quality import similarity
from tests.mri import phantoms
from tests.mri.phantoms import NOISE

VOLUME = phantoms.volume()


def restore(tmp_path, values, name="scan.nii", slope=None, intercept=0.0, voxel=2.0, **goal):
    source = phantoms.save(tmp_path / name, values, slope, intercept, voxel=voxel)
    report = mri.compress(source, tmp_path / "scan.tkr", **goal)
    mri.decompress(report.output, tmp_path / "restored.nii")
    return (
        report,
        nibabel.load(source).get_fdata(),
        nibabel.load(tmp_path / "restored.nii").get_fdata(),
    )


def test_the_report_is_of_the_restored_file(tmp_path):
    report, before, after = restore(tmp_path, VOLUME, "scan.nii.gz", 2.5, 100.0, psnr=38)
    psnr = peak_signal_noise_ratio(before, after, data_range=np.ptp(before))
    size = (tmp_path / "scan.tkr").stat().st_size
    assert report.psnr == pytest.approx(psnr)
    assert psnr >= 38
    assert report.relative_error == pytest.approx(
        np.linalg.norm(after - before) / np.linalg.norm(before)
    )
    assert report.max_error == np.abs(after - before).max()
    assert report.noise == pytest.approx(2.5 * NOISE, rel=0.1)
    assert report.ratio == (tmp_path / "restored.nii").stat().st_size / size
    assert report.input_ratio == (tmp_path / "scan.nii.gz").stat().st_size / size


@pytest.mark.parametrize("goal", [{}, {"psnr": 25}, {"ranks": (5, 5, 5)}], ids=str)
def test_the_bound_is_in_scaled_units(tmp_path, goal):
    _, before, after = restore(tmp_path, VOLUME, slope=-0.1, intercept=3.0, max_error=1.5, **goal)
    assert 0.75 < np.abs(after - before).max() <= 1.5


def test_arguments_come_in_any_natural_type(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    phantoms.save(tmp_path / "scan.nii", phantoms.series(3))
    for ranks in (8, np.int64(8), [8, 8, 8], np.full(3, 8)):
        assert mri.compress("~/scan.nii", ranks=ranks, overwrite=True).ranks == (8, 8, 8)
    report = mri.compress("~/scan.nii", "~/out/", psnr=np.float32(30), max_error=np.int16(90))
    assert (report.output, report.error_bound) == (str(tmp_path / "out/scan.tkr"), 90)
    assert mri.decompress("~/scan.tkr", "~/back/").output == str(tmp_path / "back/scan.nii")
    for read in (mri.load, mri.inspect, mri.decompress):
        with pytest.raises(InputError, match="not Report"):
            read(report)


def test_the_device_is_named_only_if_it_decomposed_something(tmp_path):
    class Other(type(open_device("cpu"))):
        name = "other"

    def ran_on(values, **goal):
        source = phantoms.save(tmp_path / "scan.nii", values)
        return mri.compress(source, device=Other(), overwrite=True, **goal).as_json()["device"]

    assert [ran_on(phantoms.series(4), psnr=30), ran_on(VOLUME, ranks=4)] == ["other"] * 2
    assert [ran_on(VOLUME), ran_on(VOLUME, psnr=30), ran_on(VOLUME * 0, psnr=40)] == ["cpu"] * 3


def test_with_no_mode_nothing_is_lost(tmp_path):
    report, _, _ = restore(tmp_path, VOLUME, "sub-01_T1w.nii")
    assert report.mode == "lossless"
    assert (tmp_path / "restored.nii").read_bytes() == (tmp_path / "sub-01_T1w.nii").read_bytes()


def test_a_lossy_copy_never_replaces_an_exact_archive(tmp_path):
    restore(tmp_path, VOLUME, psnr=30)
    exact = mri.compress(tmp_path / "scan.nii", tmp_path / "exact.tkr").output
    with pytest.raises(InputError, match="never replaced"):
        mri.compress(tmp_path / "restored.nii", exact, overwrite=True)
    assert np.array_equal(mri.load(exact).dataobj, VOLUME)
    assert mri.compress(tmp_path / "restored.nii", tmp_path / "scan.tkr", overwrite=True).lossless


def test_ratio(tmp_path):
    restore(tmp_path, VOLUME, ratio=12)
    assert (tmp_path / "scan.nii").stat().st_size / (tmp_path / "scan.tkr").stat().st_size >= 12


@pytest.mark.parametrize(
    ("ranks", "elements"),
    [((6, 5, 4), 6 * 5 * 4 * 12 + 32 * 6 + 32 * 5 + 14 * 4), ((6, 5, 4, 2), 240 + 408 + 12 * 2)],
)
def test_the_papers_ratio_counts_the_core_and_factors(tmp_path, ranks, elements):
    report, before, _ = restore(tmp_path, phantoms.series(), ranks=ranks)
    assert report.ranks[: len(ranks)] == ranks
    assert report.element_ratio == pytest.approx(before.size / elements)


@pytest.mark.parametrize(
    "goal",
    [{"lossy": True}, {"psnr": 30}, {"ratio": 8}, {"max_error": 50}, {"ranks": (4, 4, 4)}],
    ids=str,
)
def test_nan_infinity_and_range_survive(tmp_path, goal):
    values = VOLUME.astype(np.float32)
    values[20, 20, 10:13] = np.nan, np.inf, -np.inf
    report, before, after = restore(tmp_path, values, **goal)
    finite = np.isfinite(before)
    assert not report.lossless
    assert np.array_equal(after[~finite], before[~finite], equal_nan=True)
    assert (
        before[finite].min() <= after[finite].min() <= after[finite].max() <= before[finite].max()
    )


@given(
    values=arrays.arrays(
        st.sampled_from(["i1", "u2", "i4", "i8", "u8", "f4", "f8"]),
        arrays.array_shapes(min_dims=2, max_dims=5, max_side=4),
    )
)
def test_psnr_holds_for_any_values(tmp_path_factory, values):
    folder = tmp_path_factory.mktemp("any")
    report = mri.compress(phantoms.save(folder / "scan.nii", values), psnr=40)
    restored = mri.load(report.output).dataobj.get_unscaled()
    finite = np.isfinite(values)
    exact = [
        (Fraction(a), Fraction(b))
        for a, b in zip(values[finite].tolist(), restored[finite].tolist(), strict=True)
    ]
    peak = max(exact)[0] - min(exact)[0] if exact else 0
    assert sum((a - b) ** 2 for a, b in exact) * 10**4 <= peak**2 * len(exact)
    assert np.array_equal(values[~finite], restored[~finite], equal_nan=True)


def test_lossy_stays_within_a_third_of_the_noise_in_every_volume(tmp_path):
    report, before, after = restore(tmp_path, phantoms.series(), lossy=True)
    errors = (after - before)[phantoms.head_mask(before.shape[:3])]
    assert report.mode == "lossy"
    assert np.sqrt((errors**2).mean(0)).max() <= NOISE / 3
    assert abs(errors.mean()) < 0.01 * NOISE
    assert 0.2 < report.error_to_noise <= 1 / 3


def uneven_scans():
    """Each with the noise of its quiet part, that part, and the share that the error may be."""
    head = phantoms.head_mask(phantoms.FINE)
    x = np.linspace(0, 1, len(head))[:, None, None] + np.zeros(head.shape)
    clean, noise = phantoms.anatomy(phantoms.FINE), np.where(x < 0.3, 5.0, 30.0)
    yield phantoms.acquire(clean, noise), 5, head & (x < 0.3), 0.6
    series = phantoms.acquire(np.repeat(clean[..., None], 8, -1), noise[..., None])
    yield series, 5, head & (x < 0.3), 0.6
    top = head & (np.arange(head.shape[2]) >= 15)
    yield phantoms.acquire(800.0 * head, np.where(top, 10.0, 40.0)), 10, top, 0.7
    # Only the vessels are bright enough to count as tissue, and they are all edges.
    rng = np.random.default_rng(0)
    vessels = head * (ndimage.gaussian_filter(rng.standard_normal(head.shape), 1.5) > 0.085)
    flow = 2500 * ndimage.gaussian_filter(vessels * rng.uniform(0.5, 1.5, head.shape), 0.5)
    yield phantoms.acquire(clean / 3 + flow, 6), 6, head & ~vessels, 1
    # Fine anatomy with little noise: only the air shows how little.
    texture = 1 + 0.05 * rng.standard_normal(head.shape)
    yield phantoms.acquire(clean * texture, 4), 4, head, 0.8


@pytest.mark.parametrize(
    ("values", "noise", "quiet", "share"),
    [*uneven_scans()],
    ids=["volume", "series", "slab", "angiogram", "sharp"],
)
def test_lossy_heeds_the_quietest_region(tmp_path, values, noise, quiet, share):
    report, before, after = restore(tmp_path, values, "sub-01_angio.nii", voxel=1, lossy=True)
    assert not report.lossless
    assert np.sqrt(np.mean((after - before)[quiet] ** 2)) < share * noise


def test_lossy_keeps_a_weak_activation(tmp_path):
    shape = (32, 32, 14)
    blob = ndimage.binary_erosion(phantoms.head_mask(shape), iterations=3)
    on = np.arange(24) // 4 % 2 == 1
    values = phantoms.acquire(
        phantoms.anatomy(shape)[..., None] * (1 + 0.01 * blob[..., None] * on)
    )
    report, before, after = restore(tmp_path, values, lossy=True)
    sizes = [each[blob][:, on].mean() - each[blob][:, ~on].mean() for each in (before, after)]
    assert not report.lossless
    assert sizes[1] == pytest.approx(sizes[0], rel=0.03)


@pytest.mark.parametrize("shape", [phantoms.FINE, VOLUME.shape], ids=["fine", "coarse"])
def test_lossy_keeps_a_mask_exactly(tmp_path, shape):
    values = phantoms.volume(shape) * phantoms.head_mask(shape)
    values[shape[0] // 2, 20, 6:14] = 1
    report, before, after = restore(tmp_path, values, "sub-01_T1w.nii", voxel=1, lossy=True)
    assert report.lossless == (shape != phantoms.FINE)  # only air shows a coarse volume's noise
    assert np.array_equal(after == 0, before == 0)


@pytest.mark.parametrize("box", [np.s_[:3, :3, :3], np.s_[14:18, 14:18, 7, 2], np.s_[:, :8]])
def test_lossy_keeps_any_zeros(tmp_path, box):
    values = phantoms.series(4)
    values[box] = 0
    report, before, after = restore(tmp_path, values, lossy=True)
    assert not report.lossless
    assert np.array_equal(after == 0, before == 0)


def test_lossy_keeps_clipped_voxels_at_their_ceiling(tmp_path):
    values = phantoms.series(4)
    values[14:18, 14:18, 6:8] = 4095
    report, before, after = restore(tmp_path, values, lossy=True)
    assert not report.lossless
    assert (after[before == 4095] == 4095).all()


@pytest.mark.parametrize(("psnr", "warned"), [(25, True), (55, False)])
def test_an_error_above_the_noise_is_said_plainly(tmp_path, psnr, warned):
    report, _, _ = restore(tmp_path, VOLUME, psnr=psnr)
    assert report.exceeds_noise == warned == ("ABOVE THE NOISE" in str(report))


@pytest.mark.parametrize(
    "goal",
    [{}, {"lossy": True}, {"psnr": 50}, {"max_error": 2}, {"ratio": 60}],
    ids=str,
)
def test_a_codec_that_misses_its_goal_is_caught(tmp_path, monkeypatch, goal):
    encode = codec.encode
    monkeypatch.setattr(codec, "encode", lambda voxels, *_: encode(voxels, codec.MaxError(15)))
    with pytest.raises(InputError, match="was not compressed"):
        restore(tmp_path, VOLUME, **goal)
    assert [path.name for path in tmp_path.iterdir()] == ["scan.nii"]


@pytest.mark.parametrize("promise", ["keep_zeros", "keep_maximum"])
def test_a_codec_that_moves_zeros_or_the_maximum_is_caught(tmp_path, monkeypatch, promise):
    def careless(voxels, goal, device):
        return encode(voxels, dataclasses.replace(goal, **{promise: False}), device)

    values, encode = VOLUME.copy(), codec.encode
    values[:8, :8], values[18:22, 18:22, 10:13] = 0, 1500
    monkeypatch.setattr(codec, "encode", careless)
    with pytest.raises(InputError, match="were not kept"):
        restore(tmp_path, values, lossy=True)


@pytest.mark.parametrize(
    ("goal", "cause"),
    [
        ({"ranks": (4, 4, 25)}, "rank 25 .* axis 3 .* at most 24"),
        ({"ranks": (4, 0, 4)}, "rank 0 .* axis 2"),
        ({"ranks": (4, 4)}, "2 ranks .* give 3"),
        ({"ranks": "4,4,4"}, "whole numbers"),
        ({"ranks": 4.5}, "whole numbers"),
        ({"psnr": "40"}, "psnr must be a number"),
        ({"max_error": True}, "max_error must be a number"),
        ({"psnr": 40, "ratio": 4}, "cannot be combined"),
        ({"lossless": True, "max_error": 1}, "cannot be combined"),
        ({"lossy": True, "lossless": True}, "cannot be combined"),
        ({"lossy": "False"}, "True or False"),
        ({"psnr": np.nan}, "above 0"),
        ({"max_error": -1}, "from 0 up"),
        ({"ratio": 1e6}, "cannot meet --ratio"),
    ],
    ids=str,
)
def test_impossible_requests(tmp_path, goal, cause):
    with pytest.raises(InputError, match=cause):
        restore(tmp_path, VOLUME, **goal)


@pytest.mark.parametrize("values", [VOLUME, phantoms.series(9)], ids=["volume", "series"])
def test_inspection_repeats_the_report_and_adds_ssim(tmp_path, monkeypatch, values):
    monkeypatch.setattr(similarity, "_SLAB", 1)
    report, before, after = restore(tmp_path, values, psnr=30)
    stored = mri.inspect(report.output)
    again = mri.inspect(report.output, against=tmp_path / "scan.nii")
    assert (stored.psnr, stored.noise, stored.ranks) == (report.psnr, report.noise, report.ranks)
    assert dataclasses.replace(again, ssim=None, matches=None) == stored
    volumes = (each.reshape(*values.shape[:3], -1).T[::2] for each in (before, after))
    scores = [
        structural_similarity(a, b, data_range=np.ptp(a)) for a, b in zip(*volumes, strict=True)
    ]
    assert again.ssim == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("other", [VOLUME[1:], phantoms.volume(seed=3)], ids=["shape", "voxels"])
def test_inspection_against_another_scan(tmp_path, other):
    report, _, _ = restore(tmp_path, VOLUME, psnr=30)
    with pytest.raises(InputError, match="was not made from"):
        mri.inspect(report.output, against=phantoms.save(tmp_path / "other.nii", other))
