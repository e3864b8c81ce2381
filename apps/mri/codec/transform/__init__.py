"""Cosine tiles, and Tucker factors along time or of a whole scan."""
