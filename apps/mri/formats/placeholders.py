"""What git-annex and Git LFS leave in the place of a file that has not been fetched."""

from pathlib import Path

from _appkit.errors import InputError

_POINTERS = (b"/annex/objects/", b"version https://git-lfs.github.com/spec/")


def check_fetched(path: Path) -> None:
    """Raise unless `path` is a regular file that holds its own content."""
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a link with no content; fetch it (git annex get, datalad get)")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file; save it to one first")
    with path.open("rb") as file:
        if file.peek().startswith(_POINTERS):
            raise InputError(
                f"{path} is a pointer with no content; fetch it (git annex get, git lfs pull)"
            )
