"""Archives for `nibabel.load`. All that we assume of nibabel's private workings is here.

It has no plug-in interface. `load` asks each class in `all_image_classes` whether a path may be its
own, and `save` looks in their `valid_exts`.
"""

import os
from pathlib import Path
from typing import Any

import nibabel
from nibabel.imageclasses import all_image_classes

from mri.formats.filenames import is_archive


class _ArchiveLoader:
    """Makes plain NIfTI images with no file name, so that none is ever saved over its archive."""

    valid_exts = ()
    makeable = rw = False

    @staticmethod
    def path_maybe_image(filename: str, sniff: Any = None, *_: Any) -> tuple[bool, Any]:
        return is_archive(Path(filename)), sniff

    @staticmethod
    def from_filename(
        filename: str | os.PathLike[str], *, mmap: Any = True, keep_file_open: Any = None
    ) -> nibabel.Nifti1Image:
        from mri.archive.lazy import load

        return load(filename)


def register() -> None:
    """Let `nibabel.load`, and so nilearn, open .tkr paths in this process."""
    classes: list[Any] = all_image_classes
    if _ArchiveLoader not in classes:
        classes.append(_ArchiveLoader)
