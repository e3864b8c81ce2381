"""The core's own bases and scales, and decompositions that take one start."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import accel
from accel.errors import DeviceError
from accel.fpga.layout import Flag, Opcode
from accel.rtl import recording
from accel.rtl.simulation import model
from tests.accel.fpga.cases import decaying
from tests.accel.reference import exact_error, true_error
from tests.accel.rtl.cores import TINY, commands_on, open_core, random_integers

pytestmark = pytest.mark.fpga


def orthonormalised(device, vectors, dtype=np.int64):
    count, length = vectors.shape
    values = np.rint(vectors * 2**29 / (np.linalg.norm(vectors, axis=1).max() or 1))
    stored = np.full(TINY.padded(vectors.shape), 12345, np.int64)  # the padding does not count
    stored[:, :length] = values
    if dtype == np.int32:
        stored = np.stack([stored - 777, np.full_like(stored, 777)], 2).astype(np.int32)
    with commands_on(device) as (_, session):
        result = session.empty(stored.shape[:2], np.int16)
        sizes = {"outer": count, "length": length, "inner": stored.shape[1], "width": count}
        left = session.write(stored)
        session.submit(Opcode.ORTHONORMALISE, left=left, result=result, slack=10, **sizes)
        rows = session.read(result) / 2**15
    assert not rows[:, length:].any()
    return rows[:, :length]


@given(
    st.integers(1, 35), st.integers(1, 9), st.integers(0, 9), st.sampled_from([np.int32, np.int64])
)
def test_a_basis_is_lapacks_and_orthonormal_whatever_the_rank(tiny, length, count, rank, dtype):
    count = min(count, length)
    rank, rng = min(rank, count), np.random.default_rng(length)
    vectors = rng.normal(size=(count, rank)) @ rng.normal(size=(rank, length))
    rows = orthonormalised(tiny, vectors, dtype)
    np.testing.assert_allclose(rows @ rows.T, np.eye(count), atol=(1 + length**0.5) / 2**15)
    q, r = np.linalg.qr(vectors.T)
    np.testing.assert_allclose(rows[:rank], (q * np.sign(r.diagonal())).T[:rank], atol=2e-4)


@pytest.mark.parametrize("conditions", [{"latency": 1}, {"stall_percent": 40, "open_bursts": 2}])
def test_a_basis_that_fills_the_unit_and_cancels_to_a_millionth(conditions):
    rng = np.random.default_rng(0)
    q = np.linalg.qr(rng.normal(size=(64, 32)))[0].T
    vectors = (np.tril(rng.normal(size=(32, 32)), -1) + np.eye(32)) * np.logspace(0, -6, 32) @ q
    rows = orthonormalised(open_core(**conditions), vectors)
    np.testing.assert_allclose(rows @ rows.T, np.eye(32), atol=1e-4)
    np.testing.assert_allclose(rows[:8], q[:8], atol=1e-4)


def test_a_basis_beyond_the_unit_is_refused(tiny):
    assert TINY.holds_basis(64, 32) and not TINY.holds_basis(65, 29)
    with pytest.raises(DeviceError, match="a size is past its limits"):
        orthonormalised(tiny, np.eye(29, 65))


@given(st.integers(0, 15), st.integers(0, 30), st.integers(1, 3), st.booleans())
def test_the_core_fits_a_shift_from_any_guess(tiny, smaller, guess, slack, gram):
    rng = np.random.default_rng(guess)
    x, factor = random_integers(rng, 5, 9) >> smaller, random_integers(rng, 7, 9)
    sums = x.astype(int) @ (x if gram else factor).T
    bits, dtype, flags = (30, np.int32, Flag.SPLIT) if gram else (15, np.int16, Flag.TRANSPOSED)
    with commands_on(tiny) as (commands, session):
        left, right = (commands.write(each).array for each in (x, x if gram else factor))
        result, note = session.empty((5, 8), dtype), session.empty((1,), np.int64)
        sizes = (1, 5, 12, 5) if gram else (5, 9, 1, 7)
        session.submit(
            Opcode.CONTRACT if gram else Opcode.MODE_PRODUCT,
            **dict(zip(("outer", "length", "inner", "width"), sizes, strict=True)),
            left=left,
            right=right,
            result=result,
            extra=note,
            flags=flags | Flag.FIT,
            shift=guess,
            bits=bits,
            slack=slack,
        )
        found, shift = session.read(result), session.read(note).item()
    expected = model.narrow(sums, shift, np.int64)
    assert abs(expected).max() <= 2**bits
    assert abs(expected).max() >= 2 ** (bits - slack - 1) or shift == 0
    if gram:
        limbs = found.view(np.int16).astype(int)
        found = limbs[:, ::2] + (limbs[:, 1::2] << 15)
    np.testing.assert_array_equal(found, np.pad(expected, [(0, 0), (0, 8 - sums.shape[1])]))


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [
        ((17, 9), (3, 3)),
        ((9, 14, 11), (4, 14, None)),
        ((6, 7, 8, 3), (3, 3, 1, 2)),
        ((200, 3, 4), (8, 2, 2)),  # steps on the tensor
        ((40, 2, 3), (9, 2, 2)),  # more columns than fibres
    ],
)
def test_a_decomposition_takes_one_start(tiny, shape, ranks):
    tensor, before = decaying(shape), tiny.report()["device_starts"]
    result = accel.rhosvd(tensor, ranks, device=tiny)
    assert tiny.report()["device_starts"] == before + 1
    assert true_error(tensor, result) < 1.03 * exact_error(tensor, result.ranks)
    assert result.error == pytest.approx(true_error(tensor, result), rel=0.01)


def test_a_shapes_list_is_built_once_and_serves_any_values(tiny, monkeypatch):
    tensors = [decaying((10, 9, 8)), np.random.default_rng(0).integers(0, 9, (10, 9, 8))]
    first = accel.rhosvd(tensors[0], 3, device=tiny)
    monkeypatch.setattr(recording, "assembled", pytest.fail)
    other, again = (accel.rhosvd(tensor, 3, device=tiny) for tensor in tensors[::-1])
    assert true_error(tensors[1], other) < 1.03 * exact_error(tensors[1], other.ranks)
    np.testing.assert_array_equal(again.core, first.core)


def test_the_host_takes_over_a_rank_that_the_core_cannot_hold(tiny):
    tensor, ranks = np.random.default_rng(0).normal(size=(40, 8, 6)), (TINY.max_rank + 1, 7, 5)
    result = accel.rhosvd(tensor, ranks, device=tiny)
    assert true_error(tensor, result) < 1.03 * exact_error(tensor, ranks)
    assert not any(
        (each["opcode"] == Opcode.ORTHONORMALISE).any() for each in tiny.last_session.lists
    )
