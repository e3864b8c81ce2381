"""The training of the mask network; `train` runs it."""
