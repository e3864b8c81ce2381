"""Voxels as the codec sees them: chunks, ranges of values, and sums that never vary."""
