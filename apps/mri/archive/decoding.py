"""The codec's decoder over an archive, with faults reported as damage to that file."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mri.archive import Archive
from mri.codec import CorruptPartError, Decoder
from mri.measure import checksum


@contextmanager
def as_damage(archive: Archive) -> Iterator[None]:
    try:
        yield
    except CorruptPartError as error:
        raise archive.damaged(error) from None


def open_decoder(archive: Archive) -> Decoder:
    """Decodes no voxel, and refuses a header that claims more of them than the parts hold."""
    with as_damage(archive):
        decoder = Decoder(archive.layout.shape, archive.layout.dtype, archive.read_part)
    if decoder.chunk_count + 1 != archive.part_count:
        raise archive.damaged("its header does not match the voxels that it holds")
    return decoder


def stream_voxels(archive: Archive, decoder: Decoder) -> Iterator[np.ndarray]:
    """All voxels in the file's order. Raises at the end unless they are what the encoder saw."""
    running = 0
    with as_damage(archive):
        for voxels in decoder.stream():
            running = checksum(voxels, running)
            yield voxels
    if running != archive.errors.decoded_checksum:
        raise archive.damaged("its decoded voxels fail their checksum")
