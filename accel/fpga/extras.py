"""The packages that only an extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager

from accel.errors import DeviceError


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a missing package into a DeviceError that names the extra which brings it."""
    try:
        yield
    except ImportError as error:
        raise DeviceError(
            f"{purpose} needs the {extra} extra ({error}); in a clone, pip install '.[{extra}]' "
            "with Python 3.10 to 3.12"
        ) from error
