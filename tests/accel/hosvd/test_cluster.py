import numpy as np
import pytest

import accel
from accel.hosvd import panels
from eval.core import tensors
from tests.accel.reference import assert_near_exact, true_error

pytestmark = pytest.mark.cluster


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(panels, "STORED_PANEL_ELEMENTS", 100_000)
    monkeypatch.setattr(panels, "_AWKWARD_ELEMENTS", 400_000)


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request):
    if request.param == "threads":
        yield
    else:
        from distributed import Client

        with Client(request.getfixturevalue("dask_cluster").address):
            yield


def logged(x, chunks, log):
    """A Dask array that adds a line to `log` for each chunk read, with the process that read it."""
    import dask.array as da

    def read(block, block_id=None):
        import os

        with log.open("a") as file:
            file.write(f"{block_id}|{os.getpid()}\n")
        return block

    return da.from_array(x, chunks).map_blocks(read, meta=x[:0, :0, :0])


@pytest.mark.parametrize("chunks", [(20, 60, 50), (300, 60, 4), ((100, 30, 170), 25, 20)])
def test_three_reads_whatever_the_chunks(scheduler, chunks, tmp_path, request):
    import os

    x = tensors.bright_slices((300, 60, 50))
    assert_near_exact(x, accel.rhosvd(logged(x, chunks, tmp_path / "log"), 8), (8, 8, 8))
    reads = [line.split("|") for line in (tmp_path / "log").read_text().splitlines()]
    assert np.unique([chunk for chunk, _ in reads], return_counts=True)[1].max() <= 3
    here = {process for _, process in reads} == {str(os.getpid())}
    assert here == (request.node.callspec.params["scheduler"] == "threads")


def test_tolerance_kronecker_and_nan(scheduler):
    import dask.array as da

    x = (tensors.decaying((100, 60, 50)) * 100).astype(np.int16)
    lazy = da.from_array(x, 30)
    assert true_error(x, accel.rhosvd(lazy, tol=0.1)) <= 0.1
    result = accel.rhosvd(lazy, 5, method="kronecker")
    assert result.error == pytest.approx(accel.rhosvd(x, 5, method="kronecker").error, rel=1e-3)
    with pytest.raises(ValueError, match=f"{(x == 7).sum()} NaN"):
        accel.rhosvd(da.where(lazy == 7, np.nan, lazy), 5)
    with pytest.raises(ValueError, match="masked"):
        accel.rhosvd(da.ma.masked_equal(lazy, 7), 5)


@pytest.mark.parametrize("library", ["zarr", "h5py"])
def test_zarr_and_hdf5_as_they_are(library, tmp_path):
    x = tensors.decaying((100, 60, 50))
    if library == "zarr":
        import zarr

        result = accel.rhosvd(zarr.array(x, chunks=(25, 20, 25)), 6)
    else:
        import h5py

        with h5py.File(tmp_path / "x.h5", "w") as file:
            result = accel.rhosvd(file.create_dataset("x", data=x), 6)
    assert_near_exact(x, result, (6, 6, 6))
