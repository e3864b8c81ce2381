"""The memory that the simulator and the cycle model put behind the core's ports."""

from dataclasses import dataclass

NOWHERE = 2**64 - 1


@dataclass(frozen=True)
class Conditions:
    """Each port moves a beat a cycle in each direction, and answers in order."""

    latency: int = 40  # cycles from an address to its first beat, and from a last beat to its reply
    open_bursts: int = 16  # that a port accepts in each direction before it has answered one
    stall_percent: int = 0  # the chance that a channel stalls in a cycle
    seed: int = 0  # of the stalls
    failing_read: int = NOWHERE  # a byte address whose beat is answered with an error
    failing_write: int = NOWHERE
