"""What an input's name says about it. Importing this module loads nothing heavy."""

import os
import re
from pathlib import Path

STDIN = "-"
_STILL_SUFFIXES = re.compile(r"\.(bmp|jpe?g|p[gnp]m|png|tiff?|webp)", re.IGNORECASE)
VIDEO_SUFFIXES = re.compile(
    r"\.(3g[p2]|3gpp|amv|asf|avc|avi|dav|divx|dv|f4v|flv|h?26[345]|hevc|insv|ivf|m[12]v|m2t|m2ts|m4v|mj2"
    r"|mjpe?g|mkv|mod|mov|mp4|mpe?g|mpv|mts|mxf|nut|og[mv]|qt|rm|rmvb|tod|tr?p|ts|vob|vro|webm|wmv"
    r"|wtv|y4m)",
    re.IGNORECASE,
)
# Notes and indexes that lie beside footage, and that nobody would miss among the clips.
NOTE_SUFFIXES = re.compile(
    r"\.(bup|csv|db|html?|ifo|ini|json|log|md|model|moi|pdf|srt|thm|tsv|txt|xml|xmp|ya?ml)",
    re.IGNORECASE,
)
NUMBER = re.compile(r"([0-9]+)")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)


def is_still(path: Path) -> bool:
    return _STILL_SUFFIXES.fullmatch(path.suffix) is not None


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
    if match := re.fullmatch(r"(.*?\w:/+|(?=.*:.*@))(.*)@(.*)", name, re.DOTALL):
        scheme, before, after = match.groups()
        name = f"{scheme}***" if "=" in before else f"{scheme}***@{after}"  # a query's own @
    name = re.sub(r"(\w\w:/[^?#]*[?#]).*", r"\1***", name, flags=re.DOTALL)
    return re.sub(r"(pass\w*|ps?wd?|token)=.*", r"\1=***", name, flags=re.IGNORECASE | re.DOTALL)


def counting_order(name: str) -> list[str | int]:
    """A key that sorts as a person counts: 2 before 10."""
    parts = NUMBER.split(name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
