"""Saved models: a zip of NumPy arrays, with no pickles. docs/bgsub.md lists them."""

import json
import zipfile
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from _appkit.errors import InputError
from _appkit.outputs import atomic_output
from bgsub.settings import Settings

FORMAT = "bgsub model"
VERSION = 1
MOST_BYTES = 1 << 30  # unpacked; a model of 8K video takes a twentieth of this

Arrays = dict[str, np.ndarray]


class Saved(NamedTuple):
    fps: float
    settings: Settings
    arrays: Arrays


def write(path: Path, saved: Saved) -> None:
    # The folder of weights belongs to a machine, not to the model.
    settings = asdict(saved.settings) | {"weights": None}
    header = {"format": FORMAT, "version": VERSION, "fps": saved.fps, "settings": settings}
    text = json.dumps(header, default=lambda number: number.item())
    with atomic_output(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, header=np.array(text), **saved.arrays)  # type: ignore[arg-type]


def read(path: Path) -> Saved:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                raise ValueError("too large")
        with np.load(path, allow_pickle=False) as archive:
            header = json.loads(archive["header"].item())
            if header["format"] != FORMAT:
                raise ValueError("another format")
            if header["version"] > VERSION:
                raise InputError(
                    f"{path} is a model of version {header['version']}, and this release reads "
                    f"up to {VERSION}; upgrade rhosvd"
                )
            arrays = {name: archive[name] for name in archive.files if name != "header"}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("not finite")
        return Saved(float(header["fps"]), Settings(**header["settings"]), arrays)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        RuntimeError,
        TypeError,
        ValueError,
    ):
        raise damaged(path) from None


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is not a saved bgsub model, or is damaged")


def take(arrays: Arrays, name: str, like: np.ndarray) -> np.ndarray:
    """A saved array, which must have the shape of `like`, in the type of `like`."""
    if arrays[name].shape != like.shape:
        raise ValueError(f"{name} has the shape {arrays[name].shape}, not {like.shape}")
    return arrays[name].astype(like.dtype, order="C")
