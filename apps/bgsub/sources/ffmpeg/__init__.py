"""A container through FFmpeg: container -> packets -> decoding, under the checks of `integrity`."""
