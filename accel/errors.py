"""Errors of devices, and warnings. Bad arguments raise ValueError."""


class DeviceError(RuntimeError):
    """A device is missing, cannot hold the tensor, or failed. Nothing falls back to the CPU."""


class ConvergenceWarning(RuntimeWarning):
    """An iteration stopped at its limit, or the data leave part of the result undetermined."""
