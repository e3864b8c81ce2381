"""Compression of NIfTI scans: lossless, unless a lossy mode is named.

report = mri.compress("scan.nii", "scan.tkr")
image = mri.load("scan.tkr")  # a nibabel image that decodes only what is read
mri.decompress("scan.tkr", "restored.nii")
mri.register()  # now nibabel.load and nilearn take .tkr paths
"""

from typing import TYPE_CHECKING

from accel.exports import lazy_exports

if TYPE_CHECKING:
    from mri.archive.lazy import load
    from mri.archive.nibabel_plugin import register
    from mri.archive.report import Report
    from mri.compression import compress
    from mri.decompression import decompress
    from mri.inspection import inspect

__all__ = ["Report", "compress", "decompress", "inspect", "load", "register"]

__getattr__, __dir__ = lazy_exports(
    __name__,
    Report="archive.report",
    compress="compression",
    decompress="decompression",
    inspect="inspection",
    load="archive.lazy",
    register="archive.nibabel_plugin",
)
