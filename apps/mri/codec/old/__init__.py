"""Decodes what only earlier versions of the format hold. Nothing here writes."""
