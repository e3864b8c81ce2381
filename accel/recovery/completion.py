"""`accel.complete`: a Tucker model of a tensor with missing entries."""

import warnings
from collections.abc import Iterable, Sequence
from math import prod, sqrt
from typing import Any

import numpy as np

from accel.checks import check_shape, checked_ranks, core_shape, is_count
from accel.devices import Device
from accel.errors import ConvergenceWarning
from accel.hosvd.decompose import rhosvd
from accel.hosvd.truncation import Ranks
from accel.inputs import admit, unscaled, with_nans
from accel.recovery.entries import Array, Entries
from accel.recovery.fitting import count_unknowns, fit, is_loose
from accel.tucker import Tucker, assemble

_ENOUGH = 4  # entries for each unknown; with fewer, a fit that went astray looks like a noisy one


def complete(
    x: Any,
    /,
    ranks: int | Iterable[int | None],
    *,
    max_steps: int = 2000,
    seed: int | np.random.Generator | None = 0,
    device: str | Device | None = None,
) -> Tucker:
    """Fit a Tucker model to the entries that are present; its `to_tensor()` predicts the rest.

    Args:
        x: A real or complex tensor whose missing entries are NaN or masked. It is not changed.
        ranks: The core's length along each axis, or one number for all. None keeps an axis as it
            is, so that each of its slices has a core of its own.
        max_steps: A `ConvergenceWarning` says if these passes over the tensor were too few.
        seed: The same seed gives the same result; None draws a fresh one.
        device: "cpu" or a GPU. By default, where `x` is.

    Returns:
        `(core, factors)`, whose `.error` is the relative error on the entries that are present.
        A `ConvergenceWarning` says if there are signs that the rest is far worse.

    Raises:
        ValueError: There are fewer entries than the model has unknowns, a slice has none, or
            they fall into blocks that share no slice.
    """
    x = with_nans(x)
    check_shape(x.shape)
    wanted = checked_ranks(ranks, x.shape)
    if not is_count(max_steps):
        raise ValueError(f"max_steps must be a whole number from 1, not {max_steps}")
    sizes, given = core_shape(wanted, x.shape), admit(x, device)
    # Each pass ends with the mode that grows most, so that all before it is small.
    last = min(reversed(range(x.ndim)), key=lambda mode: sizes[mode] / x.shape[mode])
    axes = [*(axis for axis in range(x.ndim) if axis != last), last]
    unknowns = count_unknowns(x.shape, sizes)

    with given.array_engine("completion") as engine, np.errstate(all="ignore"):
        entries = Entries(engine, engine.xp.moveaxis(engine.upload(given.source), last, -1))
        if entries.density == 1:
            return rhosvd(x, wanted, refine=True, seed=seed, device=device)
        counts: dict[tuple[int, ...], Array] = {
            (a,): entries.counts[axes.index(a)] for a in range(x.ndim)
        }
        # Axes of full rank share nothing, so each of their joint indices stands alone.
        if len(full := tuple(a for a in axes if sizes[a] == x.shape[a] > 1)) > 1:
            counts[full] = entries.sums(entries.weights, *map(axes.index, full)).real
        _check_counts(counts, wanted, sizes, unknowns)
        if (unlinked := entries.unlinked()).any():
            raise ValueError(
                f"the entries fall into separate blocks: none links slice 0 of axis {last} with "
                f"{_slices(unlinked, (last,))}, even through others; complete each block alone"
            )
        if not entries.energy:
            return rhosvd(given.returned(np.zeros(x.shape, given.dtype)), wanted, device=device)
        found = fit(entries, [wanted[a] for a in axes], max_steps, np.random.default_rng(seed))
        hides_a_peak = not found.is_exact and is_loose(entries, found.model, found.lost)
    model, error = found.model, sqrt(found.lost / entries.energy)
    if not found.has_converged:
        message = (
            f"completion had not converged after {max_steps} steps, at an error of {error:.3g}; "
            "lower the ranks, or raise max_steps"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    elif not found.is_exact and entries.count < _ENOUGH * unknowns:
        message = (
            f"too few entries to be sure of the rest: with {entries.count / unknowns:.1f} for each "
            f"unknown, their error may be far above the {error:.3g} of those that are present; "
            "lower the ranks"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    elif hides_a_peak:
        message = (
            "the gaps hide a sharp peak of the model, so their error may be far above the "
            f"{error:.3g} of the entries that are present; measure more entries near the peaks"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    parts = [np.moveaxis(model.core, -1, last).copy(), *model.factors.values()]
    core, *factors = map(given.returned, unscaled(parts, entries.exponent))
    modes = [axes[mode] for mode in model.factors]
    return assemble(core, dict(zip(modes, factors, strict=True)), error)


def _check_counts(
    counts: dict[tuple[int, ...], Array], ranks: Ranks, sizes: Sequence[int], unknowns: int
) -> None:
    """`counts` has how many entries are present at each index of an axis, or of several."""
    if (present := int(counts[(0,)].sum())) < unknowns:
        raise ValueError(
            f"too few entries: {present} are present, and ranks {tuple(ranks)} have {unknowns} "
            "unknowns; lower the ranks"
        )
    for axes, found in counts.items():
        if not found.all():
            raise ValueError(
                f"every entry is missing in {_slices(found == 0, axes)}, so nothing can be said "
                "of it; leave out such slices"
            )
    for axes, found in counts.items():
        size = prod(sizes[axis] for axis in axes)
        if (found < (needed := min(size, prod(sizes) // size))).any():
            message = (
                f"too few entries in {_slices(found < needed, axes)}: with fewer than {needed}, "
                "the rest of a slice is a guess; lower the ranks"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=3)


def _slices(chosen: Array, axes: tuple[int, ...]) -> str:
    places = np.argwhere(chosen)
    names = (f"slice {index} of axis {axis}" for index, axis in zip(places[0], axes, strict=True))
    return ", ".join(names) + (f" (and {len(places) - 1} more)" if len(places) > 1 else "")
