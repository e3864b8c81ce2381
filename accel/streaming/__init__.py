"""Models that follow a stream by incremental SVD: one tensor, or many small subspaces."""
