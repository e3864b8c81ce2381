"""Quantises and codes the tiles' coefficients."""
