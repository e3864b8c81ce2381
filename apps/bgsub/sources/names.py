"""What an input's name says about it. Importing this module loads nothing heavy."""

import os
import re

STDIN = "-"
STILL_SUFFIXES = re.compile(r"\.(bmp|jpe?g|p[gnp]m|png|tiff?|webp)", re.IGNORECASE)
VIDEO_SUFFIXES = re.compile(
    r"\.(3gp|asf|avi|dav|flv|h?26[45]|hevc|m2?ts|m4v|mjpe?g|mkv|mov|mp4|mpe?g|mxf|ogv|ts|webm|wmv|y4m)",
    re.IGNORECASE,
)

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


def is_url(name: str) -> bool:
    return _URL.match(name) is not None


def is_camera(name: str) -> bool:
    return name.isascii() and name.isdigit()


def is_live(name: str) -> bool:
    """Whether `name` is stdin, a URL, or a camera index that no file or folder is called."""
    return name == STDIN or is_url(name) or (is_camera(name) and not os.path.lexists(name))


def redact(name: str) -> str:
    """A URL, even a mistyped one, without the places where cameras take passwords."""
    # Up to the last @, since people type passwords that hold / ? # and @ without escaping them.
    if match := re.fullmatch(r"([\w+.-]+:/+|(?=[^/]*:))(.*)@(.*)", name, re.DOTALL):
        scheme, before, after = match.groups()
        name = f"{scheme}***" if "=" in before else f"{scheme}***@{after}"  # a query's own @
    if is_url(name):
        name = re.sub(r"\?.*", "?***", name, flags=re.DOTALL)
    return re.sub(r"(pass\w*|pwd|token)=.*", r"\1=***", name, flags=re.IGNORECASE | re.DOTALL)
