"""`accel.rhosvd`: from a caller's array to an operand on a device, and back."""

import sys
from collections.abc import Callable, Iterable
from math import frexp
from typing import Any, Literal, cast

import numpy as np

from accel.checks import check_shape, checked_ranks, core_shape, finite_peak
from accel.devices import Device
from accel.engines.protocol import Engine, Replayer, on_host
from accel.hosvd import refinement, tolerance, unattended
from accel.hosvd.operand import Operand, OutOfRange
from accel.hosvd.panels import Paneled, load
from accel.hosvd.truncation import Decomposition, Ranks, by_kronecker_sketch, truncate
from accel.inputs import admit, is_sparse, is_torch, unscaled
from accel.storage import is_stored, unmasked
from accel.tucker import Tucker, assemble

# A smaller tolerance is worked in float64, where the device has it. For a tensor in storage that
# comes sooner, so that one Gram matrix can give the rank and nothing is read a fourth time.
_FLOAT32_TOLERANCE, _STORED_FLOAT32_TOLERANCE = 2e-5, 2e-2
_FLOOR_MARGIN = 2  # a tolerance must be this many times the part set aside for rounding


def rhosvd(
    x: Any,
    /,
    ranks: int | Iterable[int | None] | None = None,
    *,
    tol: float | None = None,
    refine: bool = False,
    seed: int | np.random.Generator | None = 0,
    method: Literal["auto", "kronecker"] = "auto",
    power_steps: int | None = None,
    device: str | Device | None = None,
) -> Tucker:
    """Tucker decomposition by randomized HOSVD.

    Args:
        x: A real or complex tensor with two or more axes: a NumPy array or memory map, a torch
            tensor, or a Dask, Zarr or HDF5 array. It is neither changed nor copied whole.
        ranks: The core's length along each axis, or one number for all. None keeps an axis as it
            is, with the identity as its factor.
        tol: Instead of ranks, a relative error in the Frobenius norm that is not exceeded.
        refine: Lower the error further by higher-order orthogonal iteration, until it settles.
        seed: The same seed gives the same result; None draws a fresh one.
        method: "auto" picks the fastest accurate route for each axis. "kronecker" is Algorithm 1
            of doi:10.1007/s11227-025-07049-5, and needs ranks.
        power_steps: For "kronecker" only; 1 if not given.
        device: A name or the result of `open_device`. By default, where `x` is.

    Returns:
        `(core, factors)`, with the relative error as `.error`. They are torch tensors if `x` is.
    """
    if is_sparse(x):
        raise ValueError("the tensor is sparse; pass a dense array")
    if not is_torch(x) and not is_stored(x):
        x = unmasked(x)
    check_shape(x.shape)
    if (ranks is None) == (tol is None):
        raise ValueError("give either ranks or tol")
    if tol is not None and not 0 < tol < 1:
        raise ValueError(f"tol must be above 0 and below 1, not {tol}")
    _check_method(method, tol, power_steps)
    wanted = None if ranks is None else checked_ranks(ranks, x.shape)

    given = admit(x, device)
    source, dtype = given.source, given.dtype
    if tol is not None and tol < (
        _STORED_FLOAT32_TOLERANCE if is_stored(x) else _FLOAT32_TOLERANCE
    ):
        dtype = np.promote_types(dtype, np.float64).type

    # A Fortran-ordered tensor is the C-ordered one with its axes reversed.
    flip = isinstance(source, np.ndarray) and _is_fortran_like(source)
    direction = -1 if flip else 1
    axes = range(len(x.shape))[::direction]
    # An axis of length 1 has nothing to find, and would cost two passes.
    order = [mode for axis, mode in enumerate(axes) if x.shape[axis] > 1]
    rng = np.random.default_rng(seed)

    def run(operand: Operand) -> Decomposition:
        if wanted is None:
            state = _within(operand, float(tol or 0), order, rng)
        elif method == "kronecker":
            steps = 1 if power_steps is None else power_steps
            state = by_kronecker_sketch(operand, wanted[::direction], steps, rng)
        else:
            state = truncate(Decomposition(operand), wanted[::direction], order, rng)
        return refinement.refine(state, order, rng) if refine else state

    with given.device.engine(dtype) as engine, np.errstate(all="ignore"):
        smallest = (wanted or (1,) * len(x.shape))[::direction]
        tensor, found = source.T if flip else source, None
        if engine.traits.replays and wanted and method == "auto" and not refine:
            found = unattended.decompose(cast(Replayer, engine), tensor, smallest, order, rng)
        core, factors, error = found or _decompose(engine, tensor, run, smallest)
    factors = {axes[mode]: given.returned(factor) for mode, factor in factors.items()}
    return assemble(given.returned(core.T if flip else core), factors, error)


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
    operand: Operand, tol: float, order: list[int], rng: np.random.Generator
) -> Decomposition:
    floor = _FLOOR_MARGIN * tolerance.TOLERANCE_ROUNDOFFS * operand.engine.traits.roundoff
    floor = float(f"{floor:.2g}")  # the very number that the message offers
    if tol < floor:
        raise ValueError(f"tol {tol:g} is below this device's error floor; use {floor:.2g} or more")
    state = tolerance.to_tolerance(operand, tol, order, rng)
    if state.error > tol:
        raise ValueError(f"tol {tol:g} is out of reach: rounding leaves {state.error:.3g}")
    return state


def _decompose(
    engine: Engine, source: Any, run: Callable[[Operand], Decomposition], zero_ranks: Ranks
) -> tuple[Any, dict[int, Any], float]:
    """Run on the tensor as it is or, if its squares leave the range of floats, rescaled."""
    exponent, dtype = 0, engine.traits.dtype
    try:
        state = _finished(run(_operand(engine, source)))
    except OutOfRange:
        peak = finite_peak(source, remedy="replace them, or leave NaN to accel.complete")
        if peak == 0:
            pairs = enumerate(zip(source.shape, zero_ranks, strict=True))
            starts = {
                mode: np.eye(length, rank, dtype=dtype) for mode, (length, rank) in pairs if rank
            }
            return np.zeros(core_shape(zero_ranks, source.shape), dtype), starts, 0.0
        exponent = frexp(peak)[1]
        state = _finished(run(Paneled(engine, source, exponent=-exponent)))
    parts = [state.operand.whole(), *state.factors.values()]
    if not is_torch(source):
        parts = [on_host(engine, part) for part in parts]
    core, *factors = unscaled(parts, exponent) if exponent else parts
    return core, dict(zip(state.factors, factors, strict=True)), state.error


def _finished(state: Decomposition) -> Decomposition:
    """If every axis was kept, a product with the identity checks, converts and copies the input."""
    if not state.factors:
        whole = state.operand
        mode = int(np.argmin(whole.shape))
        state.operand = whole.product(state.engine.upload(np.eye(whole.shape[mode])), mode)
    return state


def _operand(engine: Engine, source: Any) -> Operand:
    if "distributed" in sys.modules and hasattr(source, "dask"):
        from accel.hosvd import cluster

        if cluster.has_client():
            return cluster.load(engine, source)
    return load(engine, source)
