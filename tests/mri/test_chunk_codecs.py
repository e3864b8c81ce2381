"""The codec in real numcodecs and Zarr, which find it through the package's entry points."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from mri import codec
from mri.chunk_codecs.numcodecs_codec import Rhosvd
from mri.chunk_codecs.zarr_codec import RhosvdCodec
from tests.mri import phantoms

SERIES = np.ascontiguousarray(phantoms.series(6).T)


@pytest.fixture(autouse=True, scope="module")
def registered():
    numcodecs.register_codec(Rhosvd)
    zarr.registry.register_codec("rhosvd", RhosvdCodec)


def stored(path, values, zarr_format=3, goal=(), **options):
    """`values` as a fresh reader of the store gets them."""
    if zarr_format == 3:
        options.update(serializer={"name": "rhosvd", "configuration": dict(goal)}, compressors=None)
    else:
        options.update(compressors={"id": "rhosvd", **dict(goal)})
    array = zarr.create_array(
        path, shape=values.shape, dtype=values.dtype, zarr_format=zarr_format, **options
    )
    array[...] = values
    return zarr.open_array(path, mode="r")


@given(
    values=arrays.arrays(
        st.sampled_from(["?", "u1", "<i2", ">u2", "i8", "f2", "f4", ">f8", "c8"]),
        arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=4),
    ),
    order=st.sampled_from("CF"),
)
def test_any_array_comes_back_bit_for_bit(values, order):
    values, coder = np.asarray(values, order=order), numcodecs.get_codec({"id": "rhosvd"})
    back = coder.decode(encoded := coder.encode(values))
    assert (back.shape, back.dtype) == (values.shape, values.dtype)
    assert back.tobytes("A") == values.tobytes("A")
    coder.decode(memoryview(encoded), out := np.zeros_like(values))
    assert out.tobytes() == values.tobytes()


@pytest.mark.parametrize("values", [SERIES[0, 7], SERIES[0], SERIES], ids=np.ndim)
@pytest.mark.parametrize(
    "options", [{}, {"zarr_format": 2}, {"zarr_format": 2, "order": "F"}], ids=str
)
def test_zarr_with_chunks_that_overhang(tmp_path, values, options):
    array = stored(tmp_path, values, chunks=(4, 9, 32, 20)[-values.ndim :], **options)
    assert np.array_equal(array[...], values)
    assert np.array_equal(array[3, 5:9], values[3, 5:9])


def test_shards_are_smaller_than_with_zarrs_own_codecs(tmp_path):
    layout = {"chunks": (6, 7, 32, 32), "shards": SERIES.shape}
    ours = stored(tmp_path / "ours", SERIES, **layout)
    assert np.array_equal(ours[...], SERIES)
    usual = zarr.create_array(tmp_path / "usual", data=SERIES, **layout)
    assert ours.nbytes_stored() < 0.85 * usual.nbytes_stored()


def test_axes_in_either_order_are_coded_alike():
    sizes = [len(Rhosvd().encode(np.ascontiguousarray(each))) for each in (SERIES, SERIES.T)]
    assert abs(sizes[0] - sizes[1]) <= len("false") - len("true")


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("goal", [{"psnr": 35}, {"max_error": np.int8(9)}], ids=str)
def test_goals_hold(tmp_path, zarr_format, goal):
    error = stored(tmp_path, SERIES, zarr_format, goal, chunks=SERIES.shape)[...] - 1.0 * SERIES
    assert 0 < np.abs(error).max() <= goal.get("max_error", np.inf)
    assert 20 * np.log10(np.ptp(SERIES) / np.sqrt(np.mean(error**2))) >= goal.get("psnr", 0)


@pytest.mark.parametrize("make", [Rhosvd, RhosvdCodec])
def test_settings_are_checked_and_travel(make):
    assert pickle.loads(pickle.dumps(make(psnr=40))) == make(psnr=40) != make()
    for goal in ({"psnr": -1}, {"psnr": "40"}, {"max_error": np.nan}):
        with pytest.raises(ValueError, match="must be a number"):
            make(**goal)


def test_damage_and_a_faulty_codec_are_noticed(monkeypatch):
    encoded = Rhosvd().encode(SERIES[0])
    for damaged in (b"", encoded[:-1], encoded[:99] + b"?!" + encoded[101:]):
        with pytest.raises(ValueError, match="checksum"):
            Rhosvd().decode(damaged)
    encode = codec.encode
    monkeypatch.setattr(codec, "encode", lambda voxels, goal: encode(voxels | 1, goal))
    with pytest.raises(ValueError, match="not stored"):
        Rhosvd().encode(SERIES[0])


def test_a_reader_needs_no_import_of_ours(tmp_path):
    """The entry points are those of pyproject.toml, which an installation may predate."""
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    info = tmp_path / "points-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: points\nVersion: 1\n")
    points = re.findall(r'\[project\.entry-points\."(.+)"\]\n(.+)', project)
    (info / "entry_points.txt").write_text(
        "".join(f"[{group}]\n{line}\n" for group, line in points).replace('"', "")
    )
    for zarr_format in (2, 3):
        stored(tmp_path / f"v{zarr_format}", SERIES[0], zarr_format)
    script = "import zarr; print([int(zarr.open_array(v)[...].sum()) for v in ('v2', 'v3')])"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.decode().strip() == str([int(SERIES[0].sum())] * 2), done.stderr
