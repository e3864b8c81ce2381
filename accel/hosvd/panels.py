"""Tensors that go through an engine a panel at a time.

A panel is a box of whole fibres along one mode. This serves input that must be converted (so that
it is never copied whole), that lives on disk, or that is too large for a device.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accel.engines.protocol import Engine, Tensor, resized
from accel.hosvd.operand import Array, Operand, Resident, ResidentArray, Samplable, total
from accel.linalg import widened
from accel.storage import (
    STORED_PANEL_ELEMENTS,
    Box,
    boxes,
    is_stored,
    largest_box,
    panel_edges,
    read,
    scaled,
)

PANEL_ELEMENTS = 1 << 20  # converted in memory, within the processor's cache
_MIN_FIBRES = 64  # fewer in a panel, and its products no longer run at matrix speed
_AWKWARD_ELEMENTS = 1 << 26  # a panel that chunks force past this size is avoided
_SPILL_BYTES = 1 << 29  # a larger product of a stored tensor goes to a temporary file


def load(engine: Engine, array: Any, energy: float | None = None) -> Operand:
    """An array as an operand: whole if the engine can take it so, or else in panels."""
    traits, size = engine.traits, prod(array.shape)
    if size <= (traits.max_elements or size):
        if is_stored(array):
            fits = size <= STORED_PANEL_ELEMENTS
        else:
            fits = not traits.in_place or size <= PANEL_ELEMENTS or _is_native(array, traits.dtype)
        if fits:
            resident = ResidentArray if traits.in_place else Resident
            return resident(engine, engine.upload(read(array)), energy)
    paneled = PaneledArray if traits.in_place and not is_stored(array) else Paneled
    return paneled(engine, array, energy=energy)


def _is_native(array: NDArray[Any], dtype: type[np.inexact]) -> bool:
    return array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned


class Paneled(Operand):
    """`source` times 2**exponent. Sums and products of its panels are gathered on the host."""

    def __init__(
        self, engine: Engine, source: Any, *, exponent: int = 0, energy: float | None = None
    ) -> None:
        self.engine, self.source, self.exponent, self._energy = engine, source, exponent, energy
        self.shape = tuple(source.shape)
        self.costly_to_read = is_stored(source)

    def is_awkward(self, mode: int) -> bool:
        return largest_box(panel_edges(self.source, mode, 1)) > _AWKWARD_ELEMENTS

    def _edges(self, mode: int | None) -> list[Sequence[int]]:
        usual = STORED_PANEL_ELEMENTS if self.costly_to_read else PANEL_ELEMENTS
        usual = max(usual, 0 if mode is None else _MIN_FIBRES * self.shape[mode])
        limit = self.engine.traits.max_elements or usual
        return panel_edges(self.source, mode, min(limit, usual) if self.costly_to_read else limit)

    def _uploads(self, mode: int | None) -> Iterator[tuple[Box, Tensor]]:
        for box in boxes(self._edges(mode)):
            yield box, self.engine.upload(scaled(read(self.source, box), self.exponent))

    def _panels(self, mode: int | None) -> Iterator[tuple[Box, Resident]]:
        """One read of the tensor, which also finds its energy."""
        energy = 0.0
        for box, tensor in self._uploads(mode):
            panel = Resident.measured(self.engine, tensor)
            energy += panel.energy
            if not np.isfinite(energy):
                break
            yield box, panel
        self._learn_energy(energy)

    def _sum(self, mode: int, term: Callable[[Resident], Tensor]) -> Tensor:
        terms = (self.engine.download(term(panel)) for _, panel in self._panels(mode))
        return self.engine.upload(sum(map(widened, terms)))

    def _gather(
        self, mode: int, width: int, reduce: Callable[[Resident], tuple[Resident, float]]
    ) -> tuple[Operand, float]:
        """Join the panels' products, and add up their losses."""
        reduced, energy, lost, noise = self._allocate(mode, width), 0.0, 0.0, 0.0
        for box, panel in self._panels(mode):
            part, part_lost = reduce(panel)
            reduced[_spanning(box, mode)] = self.engine.download(part.tensor)
            energy, lost, noise = energy + part.energy, lost + part_lost, noise + part.noise
        gathered = load(self.engine, reduced, energy)
        gathered.gathered_noise = noise
        return gathered, lost

    def _allocate(self, mode: int, width: int) -> Array:
        shape, dtype = resized(self.shape, mode, width), np.dtype(self.engine.traits.dtype)
        size = prod(shape) * dtype.itemsize
        if not self.costly_to_read or size <= _SPILL_BYTES:
            return np.empty(shape, dtype)
        with tempfile.TemporaryFile() as file:
            # Real zeros, so that a full disk is an OSError here and not a bus error in the map.
            zeros = bytes(1 << 24)
            file.writelines(zeros for _ in range(0, size, len(zeros)))
            return np.memmap(file, dtype, "r+", shape=shape)

    def _squared_norm(self) -> float:
        return sum(panel.energy for _, panel in self._panels(None))

    def gram(self, mode: int) -> Tensor:
        return self._sum(mode, lambda panel: panel.gram(mode))

    def power_step(self, basis: Tensor, mode: int) -> Tensor:
        return self._sum(mode, lambda panel: panel.power_step(basis, mode))

    def product(self, factor: Tensor, mode: int, energy: float | None = None) -> Operand:
        width = factor.shape[1]
        return self._gather(mode, width, lambda panel: (panel.product(factor, mode), 0.0))[0]

    def project(self, basis: Tensor, mode: int) -> tuple[Operand, float]:
        return self._gather(mode, basis.shape[1], lambda panel: panel.project(basis, mode))

    def whole(self) -> Tensor:
        return read(self.source)


class PaneledArray(Paneled, Samplable):
    """In memory. Its panels are cut in C order, so their fibres follow one another."""

    def fibres(self, mode: int) -> NDArray[Any]:
        return np.moveaxis(self.source, mode, 0)

    def fibre_energies(self, mode: int) -> Array:
        measure = self.sampler.fibre_energies
        energies = np.concatenate([measure(tensor, mode) for _, tensor in self._uploads(mode)])
        self._learn_energy(total(energies))
        return energies

    def sample(self, mode: int, numbers: NDArray[np.intp], weights: Array) -> Resident:
        return ResidentArray(self.engine, self.source, self.energy).sample(mode, numbers, weights)

    def project_fibres(self, basis: Tensor, mode: int, energies: Array) -> tuple[Operand, Array]:
        reduced, lost = self._allocate(mode, basis.shape[1]), np.empty_like(energies)
        energy, start = 0.0, 0
        for box, tensor in self._uploads(mode):
            span = slice(start, start + tensor.size // self.shape[mode])
            panel = ResidentArray(self.engine, tensor, total(energies[span]))
            part, lost[span] = panel.project_fibres(basis, mode, energies[span])
            reduced[_spanning(box, mode)] = part.tensor
            energy, start = energy + part.energy, span.stop
        return load(self.engine, reduced, energy), lost


def _spanning(box: Box, mode: int) -> Box:
    return (*box[:mode], slice(None), *box[mode + 1 :])
