"""A board that pynq can drive without a board, and the building of the simulators behind it."""
