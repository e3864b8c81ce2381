"""`accel.rhosvd`: from a caller's array to an operand on a device, and back."""

import sys
from collections.abc import Callable, Iterable
from math import frexp
from typing import Any, Literal

import numpy as np

from accel.checks import check_shape, checked_ranks, finite_peak, working_type
from accel.devices import Device, open_device
from accel.engines.protocol import Engine, on_host
from accel.hosvd import tolerance, truncation
from accel.hosvd.operand import Operand, OutOfRange
from accel.hosvd.panels import Paneled, load
from accel.storage import is_stored, scaled, unmasked
from accel.tucker import Tucker

# A smaller tolerance is worked in float64, where the device has it. For a tensor in storage that
# comes sooner, so that one Gram matrix can give the rank and nothing is read a fourth time.
_FLOAT32_TOLERANCE, _STORED_FLOAT32_TOLERANCE = 2e-5, 2e-2
_FLOOR_MARGIN = 2  # a tolerance must be this many times the part set aside for rounding


def rhosvd(
    x: Any,
    /,
    ranks: int | Iterable[int] | None = None,
    *,
    tol: float | None = None,
    seed: int | np.random.Generator | None = 0,
    method: Literal["auto", "kronecker"] = "auto",
    power_steps: int | None = None,
    device: str | Device | None = None,
) -> Tucker:
    """Tucker decomposition by randomized HOSVD.

    Args:
        x: A real tensor with two or more axes: a NumPy array or memory map, a torch tensor, or a
            Dask, Zarr or HDF5 array. It is neither changed nor copied whole.
        ranks: The core's length along each axis, or one number for all.
        tol: Instead of ranks, a relative error in the Frobenius norm that is not exceeded.
        seed: The same seed gives the same result; None draws a fresh one.
        method: "auto" picks the fastest accurate route for each axis. "kronecker" is Algorithm 1
            of doi:10.1007/s11227-025-07049-5, and needs ranks.
        power_steps: For "kronecker" only; 1 if not given.
        device: A name or the result of `open_device`. By default, where `x` is.

    Returns:
        `(core, factors)`, with the relative error as `.error`. They are torch tensors if `x` is.
    """
    is_torch = _is_torch(x)
    if not is_torch and not is_stored(x):
        if hasattr(x, "nnz"):
            raise ValueError("the tensor is sparse; pass a dense array")
        x = unmasked(x)
    check_shape(x.shape)
    if (ranks is None) == (tol is None):
        raise ValueError("give either ranks or tol")
    if tol is not None and not 0 < tol < 1:
        raise ValueError(f"tol must be above 0 and below 1, not {tol}")
    _check_method(method, tol, power_steps)
    wanted = None if ranks is None else checked_ranks(ranks, x.shape)

    if is_torch:
        from accel.engines import cuda

        source, dtype, device = cuda.admit(x, device)
    else:
        source, dtype = x, working_type(x.dtype)
    if tol is not None and tol < (
        _STORED_FLOAT32_TOLERANCE if is_stored(x) else _FLOAT32_TOLERANCE
    ):
        dtype = np.float64

    # A Fortran-ordered tensor is the C-ordered one with its axes reversed.
    flip = isinstance(source, np.ndarray) and _is_fortran_like(source)
    direction = -1 if flip else 1
    order = range(len(x.shape))[::direction]
    rng = np.random.default_rng(seed)

    def run(operand: Operand) -> truncation.Decomposition:
        if wanted is None:
            return _within(operand, float(tol or 0), order, rng)
        if method == "kronecker":
            steps = 1 if power_steps is None else power_steps
            return truncation.by_kronecker_sketch(operand, wanted[::direction], steps, rng)
        return truncation.to_ranks(operand, wanted[::direction], order, rng)

    with (
        open_device("cpu" if device is None else device).engine(dtype) as engine,
        np.errstate(all="ignore"),
    ):
        smallest = (wanted or (1,) * len(x.shape))[::direction]
        core, factors, error = _decompose(engine, source.T if flip else source, run, smallest)
    core, factors = core.T if flip else core, factors[::direction]
    if is_torch:
        core, *factors = (cuda.beside(x, part) for part in (core, *factors))
    return Tucker(core, factors, error)


def _is_torch(x: Any) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def _check_method(method: str, tol: float | None, power_steps: int | None) -> None:
    if method not in ("auto", "kronecker"):
        raise ValueError(f"unknown method {method!r}; use 'auto' or 'kronecker'")
    if method == "kronecker" and tol is not None:
        raise ValueError("method 'kronecker' needs ranks, not tol")
    if power_steps is not None and (method != "kronecker" or power_steps < 0):
        raise ValueError("power_steps is for method 'kronecker', and must be 0 or more")


def _is_fortran_like(array: np.ndarray) -> bool:
    strides = [abs(step) for step, n in zip(array.strides, array.shape, strict=True) if n > 1]
    return len(strides) > 1 and strides[0] < strides[-1]


def _within(
    operand: Operand, tol: float, order: range, rng: np.random.Generator
) -> truncation.Decomposition:
    floor = _FLOOR_MARGIN * tolerance.TOLERANCE_ROUNDOFFS * operand.engine.traits.roundoff
    floor = float(f"{floor:.2g}")  # the very number that the message offers
    if tol < floor:
        raise ValueError(f"tol {tol:g} is below this device's error floor; use {floor:.2g} or more")
    state = tolerance.to_tolerance(operand, tol, order, rng)
    if state.error > tol:
        raise ValueError(f"tol {tol:g} is out of reach: rounding leaves {state.error:.3g}")
    return state


def _decompose(
    engine: Engine,
    source: Any,
    run: Callable[[Operand], truncation.Decomposition],
    zero_ranks: tuple[int, ...],
) -> tuple[Any, list[Any], float]:
    """Run on the tensor as it is or, if its squares leave the range of floats, rescaled."""
    exponent = 0
    try:
        state = run(_operand(engine, source))
    except OutOfRange:
        peak = finite_peak(source)
        if peak == 0:
            pairs = zip(source.shape, zero_ranks, strict=True)
            dtype = engine.traits.dtype
            return np.zeros(zero_ranks, dtype), [np.eye(*pair, dtype=dtype) for pair in pairs], 0.0
        exponent = frexp(peak)[1]
        state = run(Paneled(engine, source, exponent=-exponent))
    core = state.operand.whole()
    factors = [state.factors[mode] for mode in range(len(source.shape))]
    if not _is_torch(source):
        core, *factors = (on_host(engine, part) for part in (core, *factors))
    if exponent:
        core, factors = _unscaled(core, factors, exponent)
    return core, factors, state.error


def _operand(engine: Engine, source: Any) -> Operand:
    if "distributed" in sys.modules and hasattr(source, "dask"):
        from accel.hosvd import cluster

        if cluster.has_client():
            return cluster.load(engine, source)
    return load(engine, source)


def _unscaled(core: Any, factors: list[Any], exponent: int) -> tuple[Any, list[Any]]:
    """Undo the rescaling, in float64 if the core is beyond float32's full precision."""
    top = exponent + frexp(float(abs(core).max()))[1]
    if top > np.finfo(np.float64).maxexp:
        raise ValueError("the core of this tensor is too large for float64; scale the tensor down")
    if not -100 < top <= np.finfo(np.float32).maxexp:
        core, *factors = (
            part.astype(np.float64) if isinstance(part, np.ndarray) else part.double()
            for part in (core, *factors)
        )
    return scaled(core, exponent), factors
