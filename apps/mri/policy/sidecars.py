"""What the files around a scan say of its contents. One that cannot be read leaves a doubt."""

import json
import os
import re
from collections.abc import Callable, Iterator
from itertools import combinations
from pathlib import Path

from _appkit.tree import absolute
from mri.formats.filenames import DATASET_DESCRIPTION, split_name

_DEPTH = 4  # folders from a scan's own to its study's: datatype, session, subject, study
_MOST_ENTITIES = 12  # in a name; each one doubles the sidecars to look for
_NO_UNITS = {"", "arbitrary", "a.u.", "au", "n/a"}
# Values of DICOM's Image Type, which dcm2niix copies. Siemens writes P for phase.
_OTHER_IMAGE_TYPE = re.compile(r"p|phase|real|imaginary|uni|e?adc|fa|tensor|.*map(ping)?")
_ACQUIRED_ASL = {"control", "label", "m0scan", "norf", "n/a"}

_Reader = Callable[[bytes], str]  # from a file's content to an objection


def sidecar_objection(scan: Path) -> str:
    """Why the scan must stay lossless, or nothing. Case matters in neither keys nor values."""
    if split_name(scan)[0].count("-") > _MOST_ENTITIES:
        return "its name has too many entities to look for all of its sidecars"
    for file, read in _sidecars(absolute(scan)):
        try:
            if objection := read(file.read_bytes()):
                return objection
        except (OSError, ValueError, AttributeError):  # the last: JSON that is no object
            kind = file.name if read is _read_description else f"{file.suffix} sidecar"
            return f"its {kind} cannot be read, and may say that it is a map"
    return ""


def _sidecars(scan: Path) -> Iterator[tuple[Path, _Reader]]:
    """In BIDS, a file here or above applies if it has the scan's suffix and no other entities.

    Each possible name is tried, since listing a large folder for every scan in it is slow.
    """
    stem = split_name(scan)[0]
    *parts, suffix = stem.split("_")
    kinds: dict[str, _Reader] = {f"{suffix}.json": _read_metadata}
    if suffix.lower() == "asl":
        kinds["aslcontext.tsv"] = _read_asl_context
    entities = [part for part in parts if "-" in part]
    subsets = (each for size in range(len(entities) + 1) for each in combinations(entities, size))
    inherited = {"_".join([*each, kind]): read for each in subsets for kind, read in kinds.items()}
    yield from _existing(scan.parent, {f"{stem}.json": _read_metadata})
    for folder in scan.parents[:_DEPTH]:
        yield from _existing(folder, inherited if stem.startswith("sub-") else {})
        if description := [*_existing(folder, {DATASET_DESCRIPTION: _read_description})]:
            yield from description
            return


def _existing(folder: Path, readers: dict[str, _Reader]) -> Iterator[tuple[Path, _Reader]]:
    for name, read in readers.items():
        stem, _, extension = name.rpartition(".")
        for spelling in (name, f"{stem}.{extension.upper()}", f"{stem}.{extension.title()}"):
            if os.path.lexists(f"{folder}/{spelling}"):
                yield folder / spelling, read


def _read_metadata(content: bytes) -> str:
    if not set(_values(content, "units", "unit")) <= _NO_UNITS:
        return "its sidecar gives it units, which a magnitude image does not have"
    words = re.findall(r"\w+", " ".join(_values(content, "imagetype")))
    if any(map(_OTHER_IMAGE_TYPE.fullmatch, words)):
        return "its sidecar's ImageType is not that of a magnitude image"
    return ""


def _read_asl_context(content: bytes) -> str:
    text = content.decode(json.detect_encoding(content)).lower()
    kinds = set(re.findall(r"[\w/]+", text)) - {"volume_type"}
    if kinds and kinds <= _ACQUIRED_ASL:
        return ""
    return "its aslcontext.tsv is not a list of acquired volumes only, and may name perfusion maps"


def _read_description(content: bytes) -> str:
    derivative = any("derivative" in value for value in _values(content, "datasettype"))
    return "it is in a BIDS derivative dataset" if derivative else ""


def _values(content: bytes, *keys: str) -> list[str]:
    """What a JSON object gives for these keys in any case, as text in lower case."""
    fields = json.loads(content).items()
    return [str(value).strip().lower() for key, value in fields if value and key.lower() in keys]
