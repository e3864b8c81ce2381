"""The MRI codec beside its peers, and the fitting of its networks."""
