"""The codec's decoder over an archive, with faults reported as damage to that file."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from mri.archive.container import Archive
from mri.codec import CorruptPartError, Decoder
from mri.formats.nifti import Metadata, join_pair
from mri.formats.voxels import checksum, file_bytes

_BLOCK = 1 << 22  # bytes given at a time, which a writer may hold a copy of


@contextmanager
def as_damage(archive: Archive) -> Iterator[None]:
    try:
        yield
    except CorruptPartError as error:
        raise archive.damaged(error) from None


def open_decoder(archive: Archive) -> Decoder:
    """Decodes no voxel, and refuses a header that claims more of them than the parts hold."""
    with as_damage(archive):
        decoder = Decoder(
            archive.layout.shape, archive.layout.dtype, archive.read_part, archive.version
        )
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


def single_file_metadata(archive: Archive) -> Metadata:
    """The scan's metadata, or that of the one .nii that its pair would make."""
    metadata, layout = archive.description.metadata, archive.layout
    return join_pair(metadata, layout) if layout.paired else metadata


def nii_blocks(archive: Archive, metadata: Metadata | None = None) -> Iterator[bytes | memoryview]:
    """The file that holds the voxels: a whole .nii, unless `metadata` is that of a pair.

    Every part is checked first, so that a pipe gets nothing from a damaged archive.
    """
    metadata = metadata or single_file_metadata(archive)
    archive.verify_parts()
    decoder = open_decoder(archive)
    yield metadata.before
    for voxels in stream_voxels(archive, decoder):
        content = file_bytes(voxels)
        yield from (content[start : start + _BLOCK] for start in range(0, len(content), _BLOCK))
    yield metadata.after
