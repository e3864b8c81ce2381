"""What the files around a scan say of its contents. One that cannot be read leaves a doubt."""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from _appkit.tree import absolute
from mri.filenames import DATASET_DESCRIPTION, split_name

_DEPTH = 4  # folders from a scan's own to its study's: datatype, session, subject, study
_NO_UNITS = ("", "arbitrary", "a.u.", "au", "n/a")
# Values of DICOM's Image Type, which dcm2niix copies. Siemens writes P for phase.
_OTHER_IMAGE_TYPE = re.compile(
    r"P|PHASE|REAL|IMAGINARY|UNI|E?ADC|FA|TENSOR|.*MAP(PING)?", re.IGNORECASE
)
_ACQUIRED_ASL = {"control", "label", "m0scan", "norf", "n/a"}


def sidecar_objection(scan: Path | None) -> str:
    """Why the scan must stay lossless, or nothing."""
    for file, read in _sidecars(absolute(scan)) if scan else ():
        try:
            if objection := read(file.read_bytes()):
                return objection
        except (OSError, ValueError, AttributeError, TypeError):  # the last two: JSON of no use
            kind = file.name if file.name == DATASET_DESCRIPTION else f"{file.suffix} sidecar"
            return f"its {kind} cannot be read, and may say that it is a map"
    return ""


def _sidecars(scan: Path) -> Iterator[tuple[Path, Callable[[bytes], str]]]:
    """In BIDS, a file here or above applies if it has the scan's suffix and no other entities."""
    stem = split_name(scan)[0]
    *entities, suffix = stem.split("_")
    kinds = {f"{suffix}.json": _read_metadata}
    if suffix == "asl":
        kinds["aslcontext.tsv"] = _read_asl_context
    if not stem.startswith("sub-") and os.path.lexists(own := scan.with_name(f"{stem}.json")):
        yield own, _read_metadata
    for folder in scan.parents[:_DEPTH]:
        for name in _listing(folder) if stem.startswith("sub-") else ():
            *its_entities, kind = name.split("_")
            if kind in kinds and set(its_entities) <= set(entities):
                yield folder / name, kinds[kind]
        if os.path.lexists(folder / DATASET_DESCRIPTION):
            yield folder / DATASET_DESCRIPTION, _read_description
            return


def _listing(folder: Path) -> list[str]:
    return sorted(os.listdir(folder)) if os.access(folder, os.R_OK) else []  # noqa: PTH208


def _read_metadata(content: bytes) -> str:
    metadata = json.loads(content)
    if str(metadata.get("Units") or "").lower() not in _NO_UNITS:
        return "its sidecar gives it units, which a magnitude image does not have"
    if any(map(_OTHER_IMAGE_TYPE.fullmatch, re.findall(r"\w+", str(metadata.get("ImageType"))))):
        return "its sidecar's ImageType is not that of a magnitude image"
    return ""


def _read_asl_context(content: bytes) -> str:
    kinds = set(re.findall(r"[\w/]+", content.decode().lower())) - {"volume_type"}
    if kinds and kinds <= _ACQUIRED_ASL:
        return ""
    return "its aslcontext.tsv is not a list of acquired volumes only, and may name perfusion maps"


def _read_description(content: bytes) -> str:
    derivative = json.loads(content).get("DatasetType") == "derivative"
    return "it is in a BIDS derivative dataset" if derivative else ""
