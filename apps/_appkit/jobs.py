"""One input's work, and how its result is shown."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Outcome:
    text: str  # for a person; may be empty
    fields: dict[str, Any]  # for --json


@dataclass(frozen=True)
class Job:
    """`work(source, target)` returns an Outcome or raises.

    In a batch, it is given a target in an empty staging folder. All that it writes there, or beside
    it, is the job's output, and need not be flushed. It and the other functions must pickle: a
    module's function, or a `functools.partial` of one, whose own paths are absolute.
    """

    source: Path
    target: Path | None  # a file or a folder; None for work that writes nothing
    work: Callable[..., Outcome]
    settings: str = ""  # text, with no path in it, that differs where the outputs would
    inputs: tuple[Path, ...] = ()  # other files whose content the output depends on
    files: tuple[Path, ...] = ()  # what the source consists of, if not itself or all its own files
    is_brief: bool = False  # it takes less time than handing it to a worker does
    keeps_partial: bool = False  # what failed work has written is worth having
    follows: bool = False  # it starts only once the job before it has ended
    # Given the target: the files there that are of this job's kind, if not just the target.
    existing: Callable[[Path], Iterable[Path]] | None = None
    # Given the source and target, when no record says what the outputs there were made from: their
    # Outcome if they are right, InputError if not, and None if only doing the work can tell.
    adopt: Callable[[Path, Path], Outcome | None] | None = None
    # Given the source and target: whether a changed source still holds all that it held.
    extends: Callable[[Path, Path], bool] | None = None
    # Given the source and target: raises InputError if not even --overwrite may replace it.
    guard: Callable[[Path, Path], None] | None = None


def show(outcome: Outcome, *, as_json: bool, quiet: bool) -> None:
    if as_json:
        print(json.dumps(outcome.fields, allow_nan=False), flush=True)
    elif outcome.text and not quiet:
        print(outcome.text, flush=True)
