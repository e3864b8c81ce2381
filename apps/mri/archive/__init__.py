"""Archives: the container, and what is built on it."""

from mri.archive.container import PART_OVERHEAD, VERSION, Archive, Description, Errors, Writer

__all__ = ["PART_OVERHEAD", "VERSION", "Archive", "Description", "Errors", "Writer"]
