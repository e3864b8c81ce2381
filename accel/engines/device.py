"""What lends out engines. Importing this module loads nothing heavy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from contextlib import AbstractContextManager

    import numpy as np

    from accel.engines.protocol import Engine

    # uint8 images of (height, width, channels), of any sizes, to the network's result for each.
    Network = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


class Device(ABC):
    """An open device. It serves any number of decompositions, one at a time."""

    name: str

    @abstractmethod
    def engine(self, dtype: type[np.inexact]) -> AbstractContextManager[Engine]:
        """An engine for one decomposition, in `dtype` or the nearest that the device has.

        Leaving the context gives up all that the engine holds on the device.
        """

    def network(self, model: bytes) -> Network | None:
        """An ONNX model of 8-bit maps, if the device can run one itself."""
        return None

    def report(self) -> dict[str, Any]:
        """What ran since the device was opened, as the fields that `--json` prints."""
        return {"device": self.name}
