"""What a NIfTI header says of the voxels, and every byte of the file that is not a voxel."""

import math
import struct
from dataclasses import dataclass

import numpy as np
from nibabel.nifti1 import Nifti1Header, Nifti1Image
from nibabel.nifti2 import Nifti2Header, Nifti2Image
from nibabel.spatialimages import HeaderDataError

from _appkit.errors import InputError

LONGEST_HEADER = 540  # bytes, NIfTI-2's
MAX_METADATA = 256 << 20  # bytes that a file may hold besides its voxels

# A comment extension with this text goes with a lossy image wherever nibabel saves it.
LOSSY_COMMENT = b"rhosvd: restored from a lossy archive; not the original scan"

# By a header's first field, which is its size: its class and its byte order.
_HEADER_KINDS = {
    struct.pack(f"{order}i", kind.sizeof_hdr): (kind, order)
    for kind in (Nifti1Header, Nifti2Header)
    for order in "<>"
}
_EXTENDER = 4  # bytes between a header and its extensions
_CIFTI_INTENTS = range(3000, 3100)
_COLOUR_TYPES = (128, 2304)  # RGB and RGBA, which are never scaled
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # in a metre and a micron, by the low bits of xyzt_units
# The 128-bit float and complex types, which NumPy lacks on most machines, are kept as raw bytes.
_OPAQUE_TYPES = {1536: "V16", 2048: "V32"}


@dataclass(frozen=True)
class Layout:
    """Where the voxels are and what they mean: value = slope * stored + intercept."""

    fields: Nifti1Header
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    slope: float
    intercept: float
    paired: bool

    @property
    def voxel_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_real(self) -> bool:
        """Whether voxels are plain numbers, and not complex, RGB or 128 bits wide."""
        return self.dtype.kind in "iuf"

    @property
    def voxel_size(self) -> np.ndarray:
        """Along x, y and z, in mm. A side that the header leaves unset is 1."""
        unit = _MILLIMETRES.get(int(self.fields["xyzt_units"]) & 7, 1.0)
        sides = np.abs(self.fields["pixdim"][1:4].astype(float))
        return np.where(np.isfinite(sides) & (sides > 0), sides * unit, 1.0)

    @property
    def offset_is_ambiguous(self) -> bool:
        """Early NIfTI-1 let voxels start at byte 348, and the final standard reads that as 352."""
        return not self.paired and self.offset < self.fields.sizeof_hdr + _EXTENDER


@dataclass(frozen=True)
class Metadata:
    """A scan without its voxels."""

    header: bytes  # a pair's whole .hdr file; empty for a single file
    before: bytes  # what precedes the voxels in their file: a single file's header and extensions
    after: bytes

    @property
    def size(self) -> int:
        return len(self.header) + len(self.before) + len(self.after)

    @property
    def says_lossy(self) -> bool:
        return LOSSY_COMMENT in (self.header or self.before)


def is_nifti(start: bytes) -> bool:
    """Whether a file's first bytes are NIfTI's, and not those of another format."""
    return start[344:348] in (b"n+1\0", b"ni1\0") or start[4:8] in (b"n+2\0", b"ni2\0")


def image_class(header: Nifti1Header) -> type[Nifti1Image]:
    """nibabel's class for a single file with this kind of header."""
    return Nifti2Image if isinstance(header, Nifti2Header) else Nifti1Image


def parse_header(start: bytes, name: object) -> Layout:
    """Read the first bytes of the file called `name`, without any of nibabel's repairs."""
    fields = _fields(start, name)
    if fields["magic"].item() not in (fields.single_magic, fields.pair_magic):
        raise InputError(
            f"{name} is Analyze 7.5, not NIfTI; convert it with nib-convert or fslchfiletype"
        )
    if int(fields["intent_code"]) in _CIFTI_INTENTS:
        raise InputError(f"{name} is CIFTI, not a volume; keep it as it is, or gzip it")
    paired = fields["magic"].item() == fields.pair_magic
    offset = float(fields["vox_offset"])
    if not 0 <= offset <= MAX_METADATA:
        raise InputError(f"{name} has a damaged header: its voxels start at byte {offset:g}")
    if not paired and offset < fields.sizeof_hdr:  # the standard's reading of an unset offset
        offset = fields.sizeof_hdr + _EXTENDER
    slope, intercept = float(fields["scl_slope"]), float(fields["scl_inter"])
    if slope == 0 or not math.isfinite(slope) or fields["datatype"] in _COLOUR_TYPES:
        slope, intercept = 1.0, 0.0
    return Layout(
        fields,
        _shape(fields, name),
        _dtype(fields, name),
        int(offset),
        slope,
        intercept if math.isfinite(intercept) else 0.0,
        paired,
    )


def join_pair(metadata: Metadata, layout: Layout) -> Metadata:
    """A pair as one .nii file. Only the header's magic and voxel offset change."""
    fields = layout.fields.copy()
    extensions = metadata.header[fields.sizeof_hdr :].ljust(_EXTENDER, b"\0")
    extensions += bytes(-(fields.sizeof_hdr + len(extensions)) % 16)
    fields["magic"] = fields.single_magic
    fields["vox_offset"] = fields.sizeof_hdr + len(extensions)
    return Metadata(b"", fields.binaryblock + extensions, metadata.after)


def _fields(start: bytes, name: object) -> Nifti1Header:
    if start[:4] in _HEADER_KINDS:
        kind, order = _HEADER_KINDS[start[:4]]
        if len(start) < kind.sizeof_hdr:
            raise InputError(f"{name} is truncated: it ends inside its header")
        return kind(start[: kind.sizeof_hdr], order, check=False)
    if start[128:132] == b"DICM":
        raise InputError(f"{name} is DICOM; name its folder to pack it, or convert with dcm2niix")
    if start[:4] == b"\0\0\0\1":
        raise InputError(f"{name} is MGH/MGZ; convert it to NIfTI with nib-convert or mri_convert")
    raise InputError(f"{name} is not a NIfTI file" if start else f"{name} is empty")


def _shape(fields: Nifti1Header, name: object) -> tuple[int, ...]:
    try:
        if 1 <= fields["dim"][0] <= 7 and min(shape := fields.get_data_shape()) > 0:
            return tuple(shape)
    except HeaderDataError:
        pass
    raise InputError(f"{name} has a damaged header: its dimensions are {fields['dim'].tolist()}")


def _dtype(fields: Nifti1Header, name: object) -> np.dtype:
    code = int(fields["datatype"])
    if code in _OPAQUE_TYPES:
        return np.dtype(_OPAQUE_TYPES[code])
    try:
        if (dtype := fields.get_data_dtype()).itemsize:
            return dtype
    except KeyError:
        pass
    raise InputError(f"{name} has data type {code}, which is not a voxel type of whole bytes")
