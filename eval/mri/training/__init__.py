"""Fitting the three networks of the MRI codec."""
