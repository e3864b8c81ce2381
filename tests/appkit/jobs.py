"""Work for batches to do. The source's text says how it behaves."""

import os
import sys
import time
from pathlib import Path

from _appkit.batches import Batch
from _appkit.errors import InputError, exit_on_error
from _appkit.jobs import Job, Outcome
from _appkit.outputs import atomic_output


def shout(source, target):
    text = source.read_text()
    if text == "bad":
        raise InputError("it is bad")
    if text == "bug":
        raise KeyError("oops")
    if text == "crash":
        os._exit(9)
    with atomic_output(target) as partial:
        partial.write_text("half")
        stall = source.with_suffix(".stall")
        if stall.exists():
            stall.unlink()
            source.with_suffix(f".pid{os.getpid()}").touch()
            time.sleep(60)
        partial.write_text(text.upper())
    return Outcome(f"wrote {target.name}", {"threads": os.environ.get("OPENBLAS_NUM_THREADS")})


def spell(source, target):
    """A folder with a file for each letter, which fails at a `!`."""
    target.mkdir()
    for index, letter in enumerate(source.read_text()):
        if letter == "!":
            raise InputError(f"{target} stops short")
        (target / f"{index}.letter").write_text(letter)
    return Outcome("", {})


def letters_in(target):
    return target.glob("*.letter")


def jobs_for(folder, work=shout, **options):
    sources = sorted((folder / "in").glob("*.txt"))
    return [Job(source, folder / "out" / source.name, work, **options) for source in sources]


def main():
    with exit_on_error():
        folder = Path(sys.argv[1])
        with Batch(folder / "out", folder / "in") as batch:
            batch.run(jobs_for(folder), scheduler=sys.argv[2] or None)
