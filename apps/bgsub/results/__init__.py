"""A clip's output folder: its files' names, its checkpoint, and what a rerun may do there.

Nothing here loads anything heavy.
"""
