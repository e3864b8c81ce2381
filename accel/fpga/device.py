"""A loaded core as a device of `accel.rhosvd`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from accel.engines.device import Device
from accel.engines.protocol import Engine
from accel.errors import DeviceError
from accel.fpga.driver import Driver
from accel.fpga.session import Session

if TYPE_CHECKING:
    from accel.engines.device import Network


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
        self._ran: dict[str, None] = {}  # the kinds of work, in order

    @contextmanager
    def engine(self, dtype: type[np.inexact]) -> Iterator[Engine]:
        if issubclass(dtype, np.complexfloating):
            raise DeviceError(f"the device {self.name} takes no complex values; use cpu or cuda")
        with self._turn(), closing(Session(self.driver)) as session:
            self.driver.check_core()
            self.last_session, self._ran["decomposition"] = session, None
            yield self.driver.design.engine(session)

    def network(self, model: bytes) -> Network | None:
        with self._turn():
            session = Session(self.driver)
            loaded = self.driver.design.network(session, model)
        if loaded is None:
            return None

        def run(images: Sequence[np.ndarray]) -> list[np.ndarray]:
            with self._turn():
                self.driver.check_core()
                session.lists.clear()  # it may serve for months
                self._ran["network"] = None
                return loaded(images)

        return run

    def report(self) -> dict[str, Any]:
        counted = {"device_cycles": self.driver.cycles} if self.driver.design.counts_cycles else {}
        ran = {"device_starts": self.driver.starts, "device_ran": list(self._ran)}
        return super().report() | ran | counted
