"""A folder's DICOM files as one lossless pack, which docs/dicom.md describes.

pack = write_pack(files, folder / PACK_NAME)
for member in Pack(folder / PACK_NAME).members:
    content = b"".join(pack.read(member))

Importing this loads nothing heavy, and only writing a pack loads pydicom.
"""

from typing import TYPE_CHECKING

from accel.exports import lazy_exports
from mri.formats.dicom.files import PACK_NAME, PACK_SUFFIX, digest, is_dicom, is_pack

if TYPE_CHECKING:
    from mri.formats.dicom.index import Member
    from mri.formats.dicom.reader import Pack
    from mri.formats.dicom.writer import write_pack

__all__ = [
    "PACK_NAME",
    "PACK_SUFFIX",
    "Member",
    "Pack",
    "digest",
    "is_dicom",
    "is_pack",
    "write_pack",
]

__getattr__, __dir__ = lazy_exports(__name__, Member="index", Pack="reader", write_pack="writer")
