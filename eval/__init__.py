"""Measurements and training. Run each from the checkout's top, as `python -m eval.video.masks`."""
