"""Moved to `accel.streaming.batched`."""

from accel.streaming.batched import IncrementalSubspaces

__all__ = ["IncrementalSubspaces"]
