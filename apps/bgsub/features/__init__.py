"""Learned features: `dino` describes a frame, and `hints` makes that a plane of evidence."""
