"""What is known of one job's outputs."""

from dataclasses import dataclass, field
from typing import Any

from _appkit.batches.stamps import Stamp


@dataclass(frozen=True)
class Record:
    target: str  # relative to the output folder, as are the outputs
    source: str = ""  # absolute, or relative to the folder of inputs; empty for an index
    outputs: dict[str, str] = field(default_factory=dict)  # each file's SHA-256
    content: str = ""  # a digest of `stamps`; empty if nobody knows what the outputs were made from
    stamps: dict[str, Stamp] = field(default_factory=dict)  # of the source's files
    inputs: list[str] = field(default_factory=list)  # the SHA-256 of each of the job's other inputs
    settings: str = ""
    fields: dict[str, Any] = field(default_factory=dict)  # the outcome's, less input and output
    finished: bool = True
    recipe: str = ""  # what release 0.2.0 kept in place of `content`


def without_paths(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in ("input", "output")}
