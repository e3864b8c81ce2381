"""Saved models: a zip of NumPy arrays, with no pickles. docs/masks.md lists them."""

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
VERSION = 2
MOST_BYTES = 1 << 30  # unpacked; a model of 8K video takes a twentieth of this
NOWHERE = -1000.0  # a level that no frame comes near, where a pixel has no former mean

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
        np.savez(file, header=np.array(text), **saved.arrays)  # type: ignore[arg-type]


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
        if header["version"] == 1:
            arrays = _from_version_1(arrays)
        return Saved(float(header["fps"]), Settings(**header["settings"]), arrays)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        MemoryError,  # an array's header may declare any size
        OverflowError,
        RuntimeError,
        TypeError,
        ValueError,
    ):
        raise damaged(path) from None


def _from_version_1(old: Arrays) -> Arrays:
    """Version 1 kept variances, left out the chroma of grey, and had fewer planes."""

    def in_colour(image: np.ndarray) -> np.ndarray:
        return np.pad(image, ((0, 3 - len(image)), (0, 0), (0, 0)))

    noise = np.sqrt(np.abs(take(old, "noise", old["mean"][:2])[0]) * 2 / np.pi)
    former = in_colour(old.get("former", old["mean"]))
    return old | {
        "mean": in_colour(old["mean"]),
        "former": np.where(old.get("stay", 0) > 0, former, NOWHERE),
        "noise": noise,
        "activity": noise,
        "arrival": np.abs(old["last_seen"] - old["mean"][0]),
        "recent": old["last_seen"],
        "age": old["lessons"],
    }


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is not a saved bgsub model, or is damaged")


def take(arrays: Arrays, name: str, like: np.ndarray) -> np.ndarray:
    """A saved array, which must have the shape of `like`, in the type of `like`."""
    if arrays[name].shape != like.shape:
        raise ValueError(f"{name} has the shape {arrays[name].shape}, not {like.shape}")
    return arrays[name].astype(like.dtype, order="C")
