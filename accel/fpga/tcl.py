"""Tcl scripts, whose settings stand together at their head for a user to change."""

from collections.abc import Sequence
from pathlib import Path

Value = str | float | Sequence["Value"]


def configured(script: Path, **settings: Value) -> str:
    """The script's text, with a variable for each setting after its opening comment."""
    comment, _, body = script.read_text(encoding="utf-8").partition("\n\n")
    variables = [f"set {name} {_word(value)}" for name, value in settings.items()]
    return "\n".join([comment, *variables, "", body])


def _word(value: Value) -> str:
    """Words and lists of ours, which hold nothing that Tcl would need quoted."""
    return (
        "{" + " ".join(map(_word, value)) + "}" if isinstance(value, list | tuple) else str(value)
    )
