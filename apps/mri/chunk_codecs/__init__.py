"""The codec for chunked arrays, which numcodecs and Zarr 3 find by the name `rhosvd`."""
