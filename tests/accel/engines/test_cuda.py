"""The GPU's engine: on a GPU if there is one, and else on torch's CPU tensors."""

from itertools import product

import numpy as np
import pytest

import accel
from eval.core import tensors
from tests.accel.reference import assert_near_exact, doubled, true_error, with_phases

pytestmark = pytest.mark.torch


@pytest.fixture
def torch():
    import torch

    return torch


def place_of(torch):
    return torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


def placed(torch, array):
    return torch.from_numpy(array).to(place_of(torch))


def torch_device(torch, max_elements=None):
    from accel.engines.cuda import TorchDevice

    return TorchDevice(place_of(torch), max_elements)


@pytest.mark.parametrize("name", tensors.MAKERS)
def test_a_torch_tensor_gives_torch_tensors(torch, name):
    x = tensors.MAKERS[name]((400, 50, 40))
    result = accel.rhosvd(placed(torch, x).requires_grad_(), 8)
    assert all(isinstance(part, torch.Tensor) for part in (result.core, *result.factors))
    assert result.to_tensor().shape == x.shape
    assert_near_exact(x, result, (8, 8, 8))


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16", "bfloat16", "float64"])
def test_stored_types_and_strides(torch, dtype, device):
    x = placed(torch, abs(tensors.decaying((30, 20, 25)))).mul(20).to(getattr(torch, dtype))
    x = x.permute(2, 0, 1)
    result = accel.rhosvd(x, 5, device=device)
    assert isinstance(result.core, torch.Tensor)
    assert_near_exact(x.double(), result, (5, 5, 5))


@pytest.mark.parametrize("dtype", ["u2", ">i2", "f4"])
@pytest.mark.parametrize(("max_elements", "sends"), [(None, 1), (100_000, 3)])
def test_host_data_is_sent_in_its_stored_type(torch, monkeypatch, dtype, max_elements, sends):
    x = (abs(tensors.decaying((400, 50, 40))) * 100).astype(dtype)
    x.flags.writeable = False
    sent, from_numpy = [], torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda array: sent.append(array) or from_numpy(array))
    result = accel.rhosvd(x, 8, device=torch_device(torch, max_elements))
    assert isinstance(result.core, np.ndarray)
    assert_near_exact(x, result, (8, 8, 8))
    assert max(array.size for array in sent) <= (max_elements or x.size)
    assert sum(array.nbytes for array in sent) < (sends + 0.5) * x.nbytes


def test_nothing_large_comes_back_to_the_host(torch, monkeypatch):
    sizes, to_numpy = [], torch.Tensor.numpy
    monkeypatch.setattr(
        torch.Tensor, "numpy", lambda t, **how: sizes.append(t.numel()) or to_numpy(t, **how)
    )
    accel.rhosvd(placed(torch, tensors.decaying((400, 50, 40))), 8)
    assert 0 < max(sizes) <= 400 * 48  # a basis


def test_precision_survives_the_callers_settings(torch):
    x = tensors.function((60, 60, 60))
    with torch.autocast(place_of(torch).type):
        assert true_error(x, accel.rhosvd(placed(torch, x), 32)) < 1e-5


@pytest.mark.parametrize("own", list(product(["none", "tf32", "ieee"], repeat=3)))
def test_the_callers_precision_is_left_as_it_was_and_still_follows_its_parent(torch, own):
    backends = torch.backends
    levels = backends, backends.cudnn, backends.cuda.matmul, backends.mkldnn.matmul

    def readings(call):
        for level, value in zip(levels, (*own, own[-1]), strict=True):
            level.fp32_precision = value
        call()
        for later in (own[0], "ieee", "tf32"):
            backends.fp32_precision = later
            yield [level.fp32_precision for level in levels]

    def overlapping_calls():
        first, second = (torch_device(torch).engine(np.float32) for _ in range(2))
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert {level.fp32_precision for level in levels} == {"ieee"}

    try:
        assert list(readings(overlapping_calls)) == list(readings(lambda: None))
    finally:
        for level in levels:
            level.fp32_precision = "none"


@pytest.mark.parametrize("shape", [(6, 700, 600), (300, 6, 900), (200_000, 6)])
def test_the_error_holds_though_products_add_in_one_chain(torch, monkeypatch, shape):
    def chained(a, b):
        terms = a.numpy(force=True)[..., :, :, None] * b.numpy(force=True)[..., None, :, :]
        total = np.zeros(np.delete(terms.shape, -2), terms.dtype)
        return placed(torch, terms.cumsum(-2)[..., -1, :].copy() if terms.size else total)

    x = np.random.default_rng(0).normal(1.3, 0.02, shape).astype(np.float32)
    ranks = [1 if length == 6 else None for length in shape] if len(shape) > 2 else 1
    monkeypatch.setattr(torch.Tensor, "__matmul__", chained)
    result = accel.rhosvd(placed(torch, x), ranks)
    monkeypatch.undo()
    error = np.linalg.norm(doubled(result.to_tensor()) - x) / np.linalg.norm(x.astype(float))
    assert result.error == pytest.approx(error, rel=3e-3)


def test_a_tensor_that_must_be_doubled_goes_through_the_memory_check(torch, monkeypatch):
    from accel.engines import cuda

    sizes, upload = [], cuda.TorchEngine.upload
    monkeypatch.setattr(cuda, "_free_bytes", lambda place: 24 * 10_000)
    monkeypatch.setattr(
        cuda.TorchEngine, "upload", lambda e, a: sizes.append(np.prod(a.shape)) or upload(e, a)
    )
    x = tensors.hilbert((40, 40, 40))
    accel.rhosvd(placed(torch, x), tol=1e-2)
    assert max(sizes) == x.size
    sizes.clear()
    assert true_error(x, accel.rhosvd(placed(torch, x), tol=1e-6)) <= 1e-6
    assert max(sizes) <= 10_000


def test_complex_values_a_kept_axis_and_refinement(torch):
    x = with_phases(tensors.decaying((400, 30, 20)))
    lazily_conjugated = placed(torch, x.conj()).conj()
    result, expected = (accel.rhosvd(t, (5, 4, None), refine=True) for t in (lazily_conjugated, x))
    assert_near_exact(x, result, (5, 4, 20))
    np.testing.assert_allclose(doubled(result.factors[1]), expected.factors[1], atol=0.01)
    assert torch.equal(result.factors[2].cpu(), torch.eye(20, dtype=torch.complex64))


def test_a_long_kept_axis_takes_no_room_for_its_identity(torch):
    x = placed(torch, tensors.gaussian((300_000, 3)))
    result = accel.rhosvd(x, (None, 3))
    assert torch.equal(result.factors[0] @ x, x)
    torch.testing.assert_close(result.to_tensor(), x)


def test_a_stream_takes_tensors_that_numpy_cannot_read(torch):
    class Elsewhere(torch.Tensor):
        def __array__(self, *args, **kwargs):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")

    x = tensors.decaying((9, 8, 7))
    core, factors = accel.rhosvd(placed(torch, x), x.shape)
    model = accel.IncrementalTucker(
        core.as_subclass(Elsewhere), [factor.as_subclass(Elsewhere) for factor in factors]
    )
    newest = placed(torch, x[..., -1]).as_subclass(Elsewhere)
    model.update(newest)
    np.testing.assert_allclose(model.reconstruct(newest), x[..., -1], atol=1e-4)


def test_a_place_without_float64_is_refused_before_any_work(torch):
    from accel.engines.cuda import TorchDevice

    with pytest.raises(accel.DeviceError, match="on mps are not supported; pass device='cpu'"):
        TorchDevice(torch.device("mps"))
    with pytest.raises(accel.DeviceError, match="on meta are not supported"):
        accel.rhosvd(torch.ones(3, 3, device="meta"), 1)


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
def test_masked_and_sparse_tensors_are_refused(torch):
    with pytest.raises(ValueError, match="masked values"):
        accel.rhosvd(torch.masked.masked_tensor(torch.eye(3), torch.eye(3) > 0), 1)
    with pytest.raises(ValueError, match="sparse"):
        accel.rhosvd(torch.eye(3).to_sparse(), 1)


def test_a_gpu_is_chosen_by_number(torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    for name in ("cuda:1", torch.device("cuda", 1)):
        assert accel.open_device(name).place == torch.device("cuda", 1)
    with pytest.raises(accel.DeviceError, match="the last GPU is cuda:1"):
        accel.open_device("cuda:2")


@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("options", [{"tol": 0.1}, {"ranks": 4, "method": "kronecker"}])
def test_extreme_scales(torch, scale, options):
    x = tensors.decaying((20, 15, 10)) * np.float32(scale)
    result = accel.rhosvd(placed(torch, x), **options)
    assert result.error == pytest.approx(true_error(x, result), rel=1e-3)


def test_zero_and_nan(torch):
    assert not accel.rhosvd(torch.zeros(4, 5, 6), 2).to_tensor().any()
    with pytest.raises(ValueError, match="6 NaN"):
        accel.rhosvd(torch.full((2, 3), torch.nan), 1)


def test_no_gpu_is_an_error_and_not_a_fallback(torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(accel.DeviceError, match="cuda is not usable"):
        accel.rhosvd(np.eye(3), 1, device="cuda")
