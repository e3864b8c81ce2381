"""A loaded core as a device of `accel.rhosvd`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

import numpy as np

from accel.engines.device import Device
from accel.engines.protocol import Engine
from accel.errors import DeviceError
from accel.fpga.driver import Driver
from accel.fpga.session import Session


class FpgaDevice(Device):
    """Loading the core, and each decomposition, waits for a `turn`; by default, among threads."""

    def __init__(
        self,
        name: str,
        load: Callable[[], Driver],
        turn: Callable[[], AbstractContextManager[Any]] | None = None,
    ) -> None:
        lock = threading.RLock()
        self.name = name
        self._turn = turn or (lambda: lock)
        with self._turn():
            self.driver = load()
        self.last_session: Session | None = None  # for what it counted

    @contextmanager
    def engine(self, dtype: type[np.inexact]) -> Iterator[Engine]:
        if issubclass(dtype, np.complexfloating):
            raise DeviceError(f"the device {self.name} takes no complex values; use cpu or cuda")
        with self._turn(), closing(Session(self.driver)) as session:
            self.driver.check_core()
            self.last_session = session
            yield self.driver.design.engine(session)

    def report(self) -> dict[str, Any]:
        counted = {"device_cycles": self.driver.cycles} if self.driver.design.counts_cycles else {}
        return super().report() | counted
