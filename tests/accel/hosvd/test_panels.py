import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import accel
from accel import storage
from accel.hosvd import panels, truncation
from eval.core import tensors
from tests.accel.reference import assert_near_exact, true_error, with_phases


class Chunked:
    """Stands as Zarr and HDF5 arrays do, and counts how often each chunk is read."""

    def __init__(self, array, chunks):
        self.array, self.chunks, self.shape, self.dtype = array, chunks, array.shape, array.dtype
        self.reads = np.zeros([-(-n // c) for n, c in zip(array.shape, chunks, strict=True)], int)
        self.largest = 0

    def __getitem__(self, box):
        spans = zip(box, self.chunks, strict=True)
        self.reads[tuple(slice(s.start // c, -(-s.stop // c)) for s, c in spans)] += 1
        self.largest = max(self.largest, self.array[box].size)
        return self.array[box].copy()


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(panels, "STORED_PANEL_ELEMENTS", 50_000)
    monkeypatch.setattr(panels, "PANEL_ELEMENTS", 50_000)
    monkeypatch.setattr(panels, "_AWKWARD_ELEMENTS", 200_000)
    monkeypatch.setattr(panels, "_SPILL_BYTES", 300_000)


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=2, max_size=4),
    st.integers(1, 500),
    st.data(),
)
def test_panels_cover_each_element_and_chunk_once(axes, elements, data):
    shape, chunks = zip(*axes, strict=True)
    mode = data.draw(st.integers(0, len(shape) - 1))
    source = Chunked(np.zeros(shape), chunks)
    for box in storage.boxes(storage.panel_edges(source, mode, elements)):
        assert source[box].shape[mode] == shape[mode]
        source.array[box] += 1
    assert (source.array == 1).all()
    assert (source.reads == 1).all()
    assert source.largest <= max(elements, np.prod(chunks) // chunks[mode] * shape[mode])


@pytest.mark.parametrize("chunks", [(1, 90, 80), (400, 90, 1), (30, 11, 13)])
@pytest.mark.parametrize("make", [tensors.slowly_falling, tensors.hidden_fibres, tensors.function])
@pytest.mark.parametrize("gram_limit", [10, 4096])
def test_a_stored_tensor_is_read_three_times_at_most(chunks, make, gram_limit, monkeypatch):
    monkeypatch.setattr(truncation, "_STORED_GRAM_LIMIT", gram_limit)
    x = make((400, 90, 80))
    source = Chunked(x, chunks)
    assert_near_exact(x, accel.rhosvd(source, 10), (10, 10, 10))
    assert source.reads.max() <= 3
    assert source.largest <= x.size / 10


@pytest.mark.parametrize("tol", [0.1, 0.01, 1e-4])
def test_a_tolerance_on_a_stored_tensor(tol):
    x = tensors.decaying((200, 90, 80), noise=1e-5)
    source = Chunked(x, (20, 20, 20))
    assert true_error(x, accel.rhosvd(source, tol=tol)) <= tol
    assert source.reads.max() <= 3


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f4", ">i2"])
def test_a_memory_map(tmp_path, order, dtype):
    x = np.asarray(tensors.decaying((120, 90, 80)) * 100, dtype, order=order)
    np.save(tmp_path / "x.npy", x)
    assert_near_exact(x, accel.rhosvd(np.load(tmp_path / "x.npy", mmap_mode="r"), 8), (8, 8, 8))


@pytest.mark.parametrize("order", "CF")
def test_integers_are_sampled_through_panels(order):
    x = np.asarray(tensors.hidden_fibres((150, 100, 90)) * 10_000, np.int16, order=order)
    assert_near_exact(x, accel.rhosvd(x, 28), (28, 28, 28))


@pytest.mark.parametrize("wrap", [lambda x: Chunked(x, (20, 20, 20)), lambda x: x[::-1]])
def test_complex_values_a_kept_axis_and_refinement_in_panels(wrap):
    x = wrap(with_phases(tensors.decaying((120, 50, 40))))
    values, ranks = getattr(x, "array", x), (6, 5, None)
    result = accel.rhosvd(x, ranks, refine=True)
    assert_near_exact(values, result, (6, 5, 40))
    assert result.error == pytest.approx(
        accel.rhosvd(values.copy(), ranks, refine=True).error, 1e-3
    )


def test_nan_in_the_last_panel():
    x = np.ones((100, 90, 80), np.float32)
    x[-1, -1, -1] = np.nan
    with pytest.raises(ValueError, match="1 NaN or infinite value;"):
        accel.rhosvd(Chunked(x, (10, 10, 10)), 4)
