"""Cameras, streams and pipes: `reader` follows the `feeds` that `watch` connects in turn."""
