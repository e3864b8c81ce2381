"""The codec, which sees only arrays: voxels in, independently decodable byte parts out, and back.

encoding = encode(voxels, Psnr(40))
parts = [encoding.head, *encoding.chunks]
restored = Decoder(voxels.shape, voxels.dtype, parts.__getitem__).read()

Its folders import one way: arrays <- entropy <- transform <- bands and prediction <- parts <- rate
and old.
"""

from mri.codec.decoder import VERSION, Decoder
from mri.codec.encoder import Encoding, encode
from mri.codec.errors import CorruptPartError, UnreachableGoalError
from mri.codec.goals import Goal, Lossless, MaxError, Psnr, Ranks, Size, Unbiased

__all__ = [
    "VERSION",
    "CorruptPartError",
    "Decoder",
    "Encoding",
    "Goal",
    "Lossless",
    "MaxError",
    "Psnr",
    "Ranks",
    "Size",
    "Unbiased",
    "UnreachableGoalError",
    "encode",
]
