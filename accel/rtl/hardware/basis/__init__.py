"""Gram-Schmidt, and its memory, which holds a network's maps while there is no basis to find."""
