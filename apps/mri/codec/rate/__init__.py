"""The encoder's choices of tiles, steps and cores for a goal."""
