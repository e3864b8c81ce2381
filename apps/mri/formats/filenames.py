"""The names of scans, archives and the files that go with them."""

import os
import re
from pathlib import Path

from _appkit.errors import InputError

ARCHIVE_SUFFIX = ".tkr"
DATASET_DESCRIPTION = "dataset_description.json"  # at the top of a BIDS study
MARKER_SUFFIX = ".lossy.json"
SCAN_SUFFIX = re.compile(r"\.(nii|hdr|img)(\.gz)?\Z", re.IGNORECASE | re.ASCII)

_CIFTI = re.compile(
    r"\.([dp]{1,2}conn|[dp](tseries|scalar|label)|pconn(series|scalar)|sdseries|dfan"
    r"|dfibersamp|dfansamp)\.nii(\.gz)?\Z",
    re.IGNORECASE,
)
_APPLE_DOUBLE = "._"  # macOS leaves ._scan.nii beside scan.nii on other file systems


def as_path(name: str | os.PathLike[str]) -> Path:
    """A path given from Python, where no shell has expanded its `~`."""
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"a path is a str or a pathlib.Path, not {type(name).__name__}")
    return Path(os.path.expanduser(name))  # noqa: PTH111, as Path's raises for ~scan.nii


def names_folder(output: str | os.PathLike[str]) -> bool:
    return str(output).endswith(("/", os.sep))


def output_path(output: str | os.PathLike[str] | None, default: Path) -> Path:
    """`default` if there is no `output`, and its name in `output` if that ends in a slash."""
    if output is None:
        return default
    return as_path(output) / default.name if names_folder(output) else as_path(output)


def split_name(path: Path) -> tuple[str, str]:
    """("scan", ".nii.gz") for scan.nii.gz. The suffix is empty if it is not one of NIfTI's."""
    match = SCAN_SUFFIX.search(path.name)
    return (path.name[: match.start()], match.group()) if match else (path.name, "")


def has_scan_name(path: Path) -> bool:
    name = path.name
    return bool(split_name(path)[1]) and not (_CIFTI.search(name) or name.startswith(_APPLE_DOUBLE))


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ARCHIVE_SUFFIX and not path.name.startswith(_APPLE_DOUBLE)


def is_pair(path: Path) -> bool:
    """Whether the name is that of either half of a .hdr/.img pair."""
    return split_name(path)[1][:4].lower() in (".hdr", ".img")


def scan_files(path: Path) -> tuple[Path, ...]:
    """The file itself, or the header and the image of the pair that it belongs to."""
    if not is_pair(path):
        return (path,)
    stem, suffix = split_name(path)
    halves = (".HDR", ".IMG") if suffix[:4].isupper() else (".hdr", ".img")
    return tuple(
        path if half.lower() == suffix[:4].lower() else path.with_name(stem + half + suffix[4:])
        for half in halves
    )


def existing_scan_files(path: Path) -> tuple[Path, ...]:
    """As `scan_files`, but the other half of a pair may differ from this one in being gzipped."""

    def find(half: Path) -> Path:
        gzipped = half.suffix.lower() == ".gz"
        other = half.with_suffix("") if gzipped else half.with_name(half.name + ".gz")
        return other if half != path and not half.exists() and other.exists() else half

    return tuple(find(half) for half in scan_files(path))


def archive_name(scan: Path) -> str:
    return split_name(scan)[0] + ARCHIVE_SUFFIX


def marker_path(scan: Path) -> Path:
    """The file that says that `scan` was restored from a lossy archive."""
    return scan.parent / (split_name(scan)[0] + MARKER_SUFFIX)
