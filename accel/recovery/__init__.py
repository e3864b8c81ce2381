"""Low-rank tensors from incomplete data: missing entries, or linear measurements."""
