"""Codes a chunk of integers exactly, each by a prediction from those before it.

A voxel is predicted in three stages: along time, by an HOSVD of the chunk (`time`); from its
neighbours, by weights fitted to the chunk (`linear`, `regression`); and by a small network, which
also says how sure it is (`network`). `wavefront` takes 16 voxels at a time through them all.
"""
