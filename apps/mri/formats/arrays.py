"""An array as one string of bytes that describes itself: a Zarr chunk, or pixels in a pack."""

import json
import struct
import zlib
from itertools import accumulate, pairwise

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from _appkit.blas import one_blas_thread
from mri import codec

_NUMBER = struct.Struct("<I")  # first the description's length, and last a checksum


@one_blas_thread()
def encode_array(array: np.ndarray, goal: codec.Goal, *, reverse: bool) -> bytes:
    """The codec takes the axes as x, y, z and time, or with `reverse` from last to first."""
    if array.dtype.hasobject or not array.dtype.itemsize:
        raise ValueError(f"an array of {array.dtype} cannot be compressed; store numbers")
    parts = []
    if array.size:
        encoding = codec.encode(np.asfortranarray(array.T if reverse else array), goal)
        parts = [encoding.head, *encoding.chunks]
    fields = {
        "codec": codec.VERSION,
        "dtype": dtype_to_descr(array.dtype),
        "shape": array.shape,
        "order": "F" if array.flags.fnc else "C",
        "reverse": reverse,
        "parts": [len(part) for part in parts],
    }
    description = json.dumps(fields, separators=(",", ":")).encode()
    content = b"".join([_NUMBER.pack(len(description)), description, *parts])
    return content + _NUMBER.pack(zlib.crc32(content))


def decode_array(encoded: bytes) -> np.ndarray:
    """The array, laid out in memory as it was. Raises ValueError."""
    content, checksum = encoded[: -_NUMBER.size], encoded[-_NUMBER.size :]
    if len(content) < _NUMBER.size or _NUMBER.pack(zlib.crc32(content)) != checksum:
        raise codec.CorruptPartError("a compressed array fails its checksum")
    start = _NUMBER.size + _NUMBER.unpack_from(content)[0]
    fields = json.loads(content[_NUMBER.size : start])
    if fields["codec"] > codec.VERSION:
        raise ValueError(f"an array is in the newer format {fields['codec']}; upgrade rhosvd")
    shape, dtype = tuple(fields["shape"]), descr_to_dtype(fields["dtype"])
    if not fields["parts"]:
        return np.zeros(0, dtype).reshape(shape)
    parts = [content[a:b] for a, b in pairwise(accumulate(fields["parts"], initial=start))]
    coded = (shape[::-1] if fields["reverse"] else shape) or (1,)
    voxels = codec.Decoder(coded, dtype, parts.__getitem__, fields["codec"]).read()
    array = voxels.T if fields["reverse"] else voxels
    return np.asarray(array, order=fields["order"]).reshape(shape)
