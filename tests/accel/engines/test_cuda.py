"""The GPU's engine, on torch's CPU tensors."""

import numpy as np
import pytest
import tensors

import accel
from tests.accel.reference import assert_near_exact, true_error

pytestmark = pytest.mark.torch


@pytest.fixture
def torch():
    import torch

    return torch


def torch_device(torch, max_elements=None):
    from accel.engines.cuda import TorchDevice

    return TorchDevice(torch.device("cpu"), max_elements)


@pytest.mark.parametrize("name", tensors.MAKERS)
def test_a_torch_tensor_gives_torch_tensors(torch, name):
    x = tensors.MAKERS[name]((400, 50, 40))
    result = accel.rhosvd(torch.from_numpy(x).requires_grad_(), 8)
    assert all(isinstance(part, torch.Tensor) for part in (result.core, *result.factors))
    assert result.to_tensor().shape == x.shape
    assert_near_exact(x, result, (8, 8, 8))


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16", "bfloat16", "float64"])
def test_stored_types_and_strides(torch, dtype, device):
    x = torch.from_numpy(abs(tensors.decaying((30, 20, 25)))).mul(20).to(getattr(torch, dtype))
    x = x.permute(2, 0, 1)
    result = accel.rhosvd(x, 5, device=device)
    assert isinstance(result.core, torch.Tensor)
    assert_near_exact(x.double().numpy(), result, (5, 5, 5))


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
    monkeypatch.setattr(torch.Tensor, "numpy", lambda t: sizes.append(t.numel()) or to_numpy(t))
    accel.rhosvd(torch.from_numpy(tensors.decaying((400, 50, 40))), 8)
    assert 0 < max(sizes) <= 400 * 48  # a basis


def test_precision_survives_the_callers_settings(torch):
    x = tensors.function((60, 60, 60))
    with torch.autocast("cpu"):
        assert true_error(x, accel.rhosvd(torch.from_numpy(x), 32)) < 1e-5


@pytest.mark.parametrize("backend", ["cuda", "mkldnn"])
def test_the_callers_precision_is_left_as_it_was(torch, backend):
    matmul, x = getattr(torch.backends, backend).matmul, tensors.function((60, 60, 60))
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        assert true_error(x, accel.rhosvd(torch.from_numpy(x), 32)) < 1e-5
        assert matmul.fp32_precision == "tf32"
    finally:
        matmul.fp32_precision = before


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
    result = accel.rhosvd(torch.from_numpy(x), **options)
    assert result.error == pytest.approx(true_error(x, result), rel=1e-3)


def test_zero_and_nan(torch):
    assert not accel.rhosvd(torch.zeros(4, 5, 6), 2).to_tensor().any()
    with pytest.raises(ValueError, match="6 NaN"):
        accel.rhosvd(torch.full((2, 3), torch.nan), 1)


def test_no_gpu_is_an_error_and_not_a_fallback(torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(accel.DeviceError, match="cuda is not usable"):
        accel.rhosvd(np.eye(3), 1, device="cuda")
