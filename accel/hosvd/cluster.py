"""A Dask array on a cluster: panels are worked on where they are, and large products stay there."""

from collections.abc import Callable
from math import prod
from typing import Any

import dask
import dask.array as da
import numpy as np
from distributed import get_client

from accel.engines.protocol import Engine, Tensor, resized
from accel.hosvd import panels
from accel.hosvd.operand import Operand, Resident
from accel.linalg import widened
from accel.storage import unmasked

_FAN_IN = 8  # partial sums added by one task


def has_client() -> bool:
    try:
        get_client()
    except ValueError:
        return False
    return True


def load(engine: Engine, array: Any, energy: float | None = None) -> Operand:
    if engine.traits.in_place and prod(array.shape) > panels.STORED_PANEL_ELEMENTS:
        return Distributed(engine, array, energy=energy)
    return panels.load(engine, array, energy)


class Distributed(panels.Paneled):
    def _visit(self, mode: int, visit: Callable[[Resident], tuple[Any, ...]]) -> tuple[Any, list]:
        """The array cut into panels, and a task for each: its energy, then what `visit` returns."""
        cut = self.source.rechunk([tuple(np.diff(cuts).tolist()) for cuts in self._edges(mode)])
        shared = dask.delayed(visit, pure=False)  # one node, so each worker gets the basis once
        task = dask.delayed(_on_panel, pure=False)
        return cut, [task(self.engine, block, shared) for block in cut.to_delayed().flat]

    def _squared_norm(self) -> float:
        _, tasks = self._visit(len(self.shape) - 1, lambda panel: ())
        return float(_added(tasks).compute()[0])

    def _sum(self, mode: int, term: Callable[[Resident], Tensor]) -> Tensor:
        _, tasks = self._visit(mode, lambda panel: (widened(term(panel)),))
        energy, total = _added(tasks).compute()
        self._learn_energy(energy)
        return self.engine.upload(total)

    def _gather(
        self, mode: int, width: int, reduce: Callable[[Resident], tuple[Resident, float]]
    ) -> tuple[Operand, float]:
        def visit(panel: Resident) -> tuple[Any, ...]:
            part, lost = reduce(panel)
            return part.energy, lost, part.tensor

        cut, tasks = self._visit(mode, visit)
        tasks = dask.persist(*tasks)
        energy, kept, lost = _added([task[:3] for task in tasks]).compute()
        self._learn_energy(energy)
        grid = np.empty(cut.numblocks, dtype=object)
        for index, task in zip(np.ndindex(grid.shape), tasks, strict=True):
            shape = [sizes[i] for sizes, i in zip(cut.chunks, index, strict=True)]
            dtype = self.engine.traits.dtype
            grid[index] = da.from_delayed(task[3], resized(shape, mode, width), dtype)
        return load(self.engine, da.block(grid.tolist()), kept), lost


def _on_panel(engine: Engine, block: Any, visit: Callable[[Resident], Any]) -> tuple[Any, ...]:
    with np.errstate(all="ignore"):  # overflow shows in the energy
        panel = Resident.measured(engine, engine.upload(unmasked(block)))
        return panel.energy, *visit(panel)


def _added(tasks: list) -> Any:
    """The sum, item by item, of the tuples that the tasks give, as a tree of tasks."""
    while len(tasks) > 1:
        groups = (tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN))
        tasks = [dask.delayed(_add, pure=False)(*group) for group in groups]
    return tasks[0]


def _add(*tuples: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(sum(items) for items in zip(*tuples, strict=True))
