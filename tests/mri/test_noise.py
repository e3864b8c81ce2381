import nibabel
import numpy as np
import pytest

from mri.formats.scan import read_scan
from mri.policy.noise import estimate_noise
from tests.mri import phantoms
from tests.mri.phantoms import NOISE


def measure(values):
    return estimate_noise(read_scan(nibabel.Nifti1Image(values, np.eye(4))))


@pytest.mark.parametrize("noise", [2.0, 12.0, 60.0])
def test_a_volume_gives_the_noise_that_was_added(noise):
    clean = np.linspace(600, 900, 48)[:, None, None] * phantoms.head_mask((48, 48, 48))
    found = measure(phantoms.acquire(clean, noise))
    assert found.level == pytest.approx(noise, rel=0.05)
    # The mask's hard edge reaches a sixth of the sample, and can only add.
    assert 0.97 < found.spatial / noise < 1.25


def test_tissue_is_the_head():
    agreement = measure(phantoms.volume()).tissue == phantoms.head_mask()
    assert agreement.mean() > 0.95


def test_fixed_texture_is_not_noise():
    found = measure(phantoms.series())
    assert found.spatial > 3 * NOISE
    assert found.level == pytest.approx(0.97 * NOISE, rel=0.06)


@pytest.mark.parametrize(
    ("shape", "voxel", "unit"),
    [(phantoms.FINE, 3, "mm"), (phantoms.FINE, 0.003, "meter"), ((32, 32, 14), 0.3, "mm")],
    ids=["human", "in metres", "mouse"],
)
def test_a_lone_volume_of_a_run_takes_its_noise_from_the_air(shape, voxel, unit):
    image = nibabel.Nifti1Image(phantoms.series(1, shape)[..., 0], np.diag([*[voxel] * 3, 1]))
    image.header.set_xyzt_units(unit, "sec")
    found = estimate_noise(read_scan(image))
    assert found.spatial > 3 * NOISE
    assert found.level == pytest.approx(NOISE, rel=0.1)


def test_ghosts_in_the_air_are_not_noise():
    texture = 1 + 0.3 * np.random.default_rng(0).standard_normal((48, 48, 20))
    clean = phantoms.anatomy((48, 48, 20)) * texture
    ghosts = 0.1 * sum(np.roll(clean, 24, axis) for axis in (0, 1))
    assert 0.8 < measure(phantoms.acquire(clean + ghosts, 4)).level / 4 < 1.1


def test_the_air_of_many_coils_gives_the_noise_of_each():
    coils = np.random.default_rng(0).normal(0, NOISE, (32, 40, 44, 24))
    coils[0] += 3 * phantoms.anatomy()
    assert measure(np.linalg.norm(coils, axis=0)).air == pytest.approx(NOISE, rel=0.04)


def test_two_coarse_echoes_take_their_noise_from_the_air():
    texture = 1 + 0.2 * np.random.default_rng(0).standard_normal((40, 44, 24, 1))
    echoes = phantoms.acquire(phantoms.anatomy()[..., None] * texture * [1, 0.5])
    found = estimate_noise(read_scan(nibabel.Nifti1Image(echoes, np.diag([3, 3, 3, 1]))))
    assert found.between_volumes > 2 * NOISE
    assert found.level == pytest.approx(NOISE, rel=0.1)


def test_changing_contrast_is_not_noise():
    """As in diffusion, where each volume has its own attenuation."""
    texture = 1 + 0.04 * np.random.default_rng(0).standard_normal((40, 44, 24, 1))
    found = measure(phantoms.acquire(phantoms.anatomy()[..., None] * texture * [1, 0.8, 0.65]))
    assert found.temporal > 5 * NOISE
    assert found.level == pytest.approx(NOISE, rel=0.1)


def test_label_and_control_differences_are_not_noise():
    perfusion = 40 * np.random.default_rng(0).random((40, 44, 24, 1)) * (np.arange(6) % 2)
    found = measure(phantoms.acquire(phantoms.anatomy()[..., None] + perfusion))
    assert found.level == pytest.approx(NOISE, rel=0.06)


def test_the_quietest_volume_sets_the_level():
    volumes = [
        phantoms.acquire(phantoms.anatomy(), noise, seed)
        for seed, noise in enumerate([40, 40, 10, 40])
    ]
    assert measure(np.stack(volumes, -1)).level < 12


def test_slices_that_motion_correction_blanked_are_not_a_quiet_region():
    run = phantoms.series(20)[:, :, 4:]
    run[:, :, :2, 6:14] = 0
    assert measure(run).level == pytest.approx(NOISE, rel=0.1)


def test_a_repeated_volume_is_not_free_of_noise():
    assert measure(np.stack([phantoms.volume()] * 3, -1)).level == pytest.approx(NOISE, rel=0.1)


def test_nan_and_thin_axes_are_left_out():
    values = np.random.default_rng(0).normal(500, 5, (120, 1, 120)).astype(np.float32)
    values[:30] = np.nan
    values[40, 0, 40] = np.inf
    assert measure(values).level == pytest.approx(5, rel=0.06)


@pytest.mark.parametrize("value", [0, 7, np.nan])
def test_a_constant_has_no_noise(value):
    assert measure(np.full((9, 9, 9), value, np.float32)).level < 1e-12
