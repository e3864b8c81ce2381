"""For arrays in Zarr's format 3, as their serializer."""

import asyncio
from dataclasses import asdict, dataclass
from typing import Any

from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer

from mri.chunk_codecs.chunk import NAME, encode_chunk, goal_of
from mri.formats.arrays import decode_array


@dataclass(frozen=True)
class RhosvdCodec(ArrayBytesCodec):
    """Lossless, unless given a `psnr` in decibels or a `max_error`, which hold in each chunk."""

    psnr: float | None = None
    max_error: float | None = None

    is_fixed_size = False

    def __post_init__(self) -> None:
        goal_of(self.psnr, self.max_error)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "RhosvdCodec":
        return cls(**data.get("configuration", {}))

    def to_dict(self) -> dict[str, Any]:
        given = {key: float(value) for key, value in asdict(self).items() if value is not None}
        return {"name": NAME, "configuration": given}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError  # how Zarr's codecs say that their size varies

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        chunk, goal = chunk_data.as_numpy_array(), goal_of(self.psnr, self.max_error)
        chunk = chunk.astype(chunk_spec.dtype.to_native_dtype(), copy=False)
        encoded = await asyncio.to_thread(encode_chunk, chunk, goal)
        return chunk_spec.prototype.buffer.from_bytes(encoded)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        chunk = await asyncio.to_thread(decode_array, chunk_data.to_bytes())
        if chunk.shape != chunk_spec.shape:
            raise ValueError(f"a chunk has the shape {chunk.shape}, not {chunk_spec.shape}")
        return chunk_spec.prototype.nd_buffer.from_numpy_array(chunk)
