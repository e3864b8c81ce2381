"""What the files around a scan say of its contents. One that cannot be read leaves a doubt."""

import json
import os
import re
from collections.abc import Callable, Iterator
from itertools import combinations
from pathlib import Path

from _appkit.tree import absolute
from mri.filenames import DATASET_DESCRIPTION, split_name

_DEPTH = 4  # folders from a scan's own to its study's: datatype, session, subject, study
_MOST_ENTITIES = 12  # in a name; each one doubles the sidecars to look for
_NO_UNITS = ("", "arbitrary", "a.u.", "au", "n/a")
# Values of DICOM's Image Type, which dcm2niix copies. Siemens writes P for phase.
_OTHER_IMAGE_TYPE = re.compile(r"p|phase|real|imaginary|uni|e?adc|fa|tensor|.*map(ping)?")
_ACQUIRED_ASL = {"control", "label", "m0scan", "norf", "n/a"}

_Reader = Callable[[str], str]  # from a file's text, in lower case, to an objection


def sidecar_objection(scan: Path) -> str:
    """Why the scan must stay lossless, or nothing. Case matters in neither keys nor values."""
    if split_name(scan)[0].count("-") > _MOST_ENTITIES:
        return "its name has too many entities to look for all of its sidecars"
    for file, read in _sidecars(absolute(scan)):
        try:
            content = file.read_bytes()
            if objection := read(content.decode(json.detect_encoding(content)).lower()):
                return objection
        except (OSError, ValueError, AttributeError, TypeError):  # the last two: JSON of no use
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


def _read_metadata(text: str) -> str:
    metadata = json.loads(text)
    if any(str(metadata.get(key) or "").strip() not in _NO_UNITS for key in ("units", "unit")):
        return "its sidecar gives it units, which a magnitude image does not have"
    if any(map(_OTHER_IMAGE_TYPE.fullmatch, re.findall(r"\w+", str(metadata.get("imagetype"))))):
        return "its sidecar's ImageType is not that of a magnitude image"
    return ""


def _read_asl_context(text: str) -> str:
    kinds = set(re.findall(r"[\w/]+", text)) - {"volume_type"}
    if kinds and kinds <= _ACQUIRED_ASL:
        return ""
    return "its aslcontext.tsv is not a list of acquired volumes only, and may name perfusion maps"


def _read_description(text: str) -> str:
    derivative = "derivative" in str(json.loads(text).get("datasettype"))
    return "it is in a BIDS derivative dataset" if derivative else ""
