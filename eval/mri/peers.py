"""Other codecs, as functions and as commands that can be timed like ours.

    python -m eval.mri.peers encode x265 SCAN OUT 28     # the last is the peer's own setting
    python -m eval.mri.peers decode sperr FILE OUT

Each codes a stack of pictures: the slices, or for a series each volume's slices one above another.
"""

import argparse
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import nibabel
import numpy as np

GREY = 4095  # x265 takes 12 bits


def stored_voxels(path: Path) -> np.ndarray:
    return np.asarray(nibabel.load(path).dataobj.get_unscaled())  # type: ignore[attr-defined]


def as_stack(voxels: np.ndarray) -> np.ndarray:
    volumes = voxels.reshape((*voxels.shape[:3], -1), order="F").T
    return volumes[0] if len(volumes) == 1 else volumes.reshape(len(volumes), -1, voxels.shape[0])


def x265_encode(stack: np.ndarray, qp: float) -> bytes:
    """Preset slow, tuned for PSNR, with one key frame, on all cores."""
    import av

    low, span = float(stack.min()), float(stack.max()) - float(stack.min())
    coder = av.CodecContext.create("libx265", "w")
    coder.height, coder.width = stack.shape[1:]
    coder.pix_fmt, coder.time_base = "gray12le", Fraction(1, 25)
    parameters = f"qp={round(qp)}:keyint=-1:scenecut=0:info=0:log-level=none"
    coder.options = {"preset": "slow", "tune": "psnr", "x265-params": parameters}
    packets = []
    for number, picture in enumerate(stack):
        grey = np.rint((picture.astype(np.float32) - low) * (GREY / span)).astype(np.uint16)
        frame = av.VideoFrame.from_ndarray(grey, format="gray12le")
        frame.pts = number
        packets += coder.encode(frame)
    return b"".join(map(bytes, packets + coder.encode(None)))


def x265_decode(data: bytes, like: np.ndarray) -> np.ndarray:
    import av

    coder = av.CodecContext.create("hevc", "r")
    packets = [*coder.parse(data), *coder.parse(None), None]
    grey = np.array(
        [frame.to_ndarray() for packet in packets for frame in coder.decode(packet)], float
    )
    return grey * ((float(like.max()) - float(like.min())) / GREY) + like.min()


def sperr_encode(stack: np.ndarray, level: float, mode: Any = "psnr") -> bytes:
    import imagecodecs

    return bytes(imagecodecs.sperr_encode(stack.astype(np.float32), level, mode))


def sperr_decode(data: bytes, like: np.ndarray | None = None) -> np.ndarray:
    import imagecodecs

    from accel.cores import core_count

    return imagecodecs.sperr_decode(data, numthreads=core_count())


def sz3_encode(stack: np.ndarray, bound: float) -> bytes:
    import pysz

    config = pysz.szConfig()
    config.errorBoundMode, config.absErrorBound = pysz.szErrorBoundMode.ABS, bound
    return pysz.sz.compress(np.ascontiguousarray(stack, np.float32), config)[0].tobytes()


def sz3_decode(data: bytes, like: np.ndarray) -> np.ndarray:
    import pysz

    return pysz.sz.decompress(np.frombuffer(data, np.uint8).copy(), np.float32, like.shape)[0]


def zfp_encode(stack: np.ndarray, tolerance: float) -> bytes:
    import zfpy

    return zfpy.compress_numpy(np.ascontiguousarray(stack, np.float32), tolerance=tolerance)


def zfp_decode(data: bytes, like: np.ndarray) -> np.ndarray:
    import zfpy

    return zfpy.decompress_numpy(data)


def jpeg_xl_bytes(voxels: np.ndarray) -> float:
    """Lossless, at effort 7: of each slice or, for a series, of the better of its volumes and their
    differences. NaN for the types that it does not take."""
    import imagecodecs

    if voxels.dtype.kind == "f" or voxels.itemsize > 2:
        return np.nan

    def size(stack: np.ndarray) -> int:
        grey = stack - stack.min()
        grey = np.ascontiguousarray(grey, np.min_scalar_type(grey.max()))
        return sum(len(imagecodecs.jpegxl_encode(each, lossless=True, effort=7)) for each in grey)

    stack = as_stack(voxels).astype(np.int32)
    if voxels.ndim == 3:
        return size(stack)
    return min(size(stack), size(stack[:1]) + size(np.diff(stack, axis=0)))


class Peer(NamedTuple):
    encode: Callable[[np.ndarray, float], bytes]
    decode: Callable[[bytes, np.ndarray], np.ndarray]
    setting: Callable[[float, float], float]  # for about so many decibels of such a span
    encode_bounded: Callable[[np.ndarray, float], bytes] | None = None


PEERS = {
    "x265": Peer(x265_encode, x265_decode, lambda db, span: min(max(28 - 1.5 * (db - 40), 0), 51)),
    "sperr": Peer(
        sperr_encode,
        sperr_decode,
        lambda db, span: db,
        lambda stack, bound: sperr_encode(stack, bound, "pwe"),
    ),
    "sz3": Peer(sz3_encode, sz3_decode, lambda db, span: 3 * span / 10 ** (db / 20), sz3_encode),
    "zfp": Peer(zfp_encode, zfp_decode, lambda db, span: 40 * span / 10 ** (db / 20)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["encode", "decode"])
    parser.add_argument("peer", choices=["x265", "sperr"])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("setting", type=float, nargs="?")
    options = parser.parse_args()
    if options.action == "encode":
        stack = as_stack(stored_voxels(options.source))
        options.target.write_bytes(PEERS[options.peer].encode(stack, options.setting))
    elif options.peer == "sperr":
        voxels = np.rint(sperr_decode(options.source.read_bytes())).astype(np.int16).T
        nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(options.target)
    else:
        parser.error("x265's stream does not say what range its greys stand for")


if __name__ == "__main__":
    main()
