import itertools
import re
import sys

import pytest

from _appkit import progress


def shown(capsys, monkeypatch, *, terminal, total=3000, quiet=False):
    monkeypatch.setattr(progress, "monotonic", itertools.count().__next__)  # a second a frame
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    with progress.progress_bar("night.mp4", total, "frame", quiet=quiet) as bar:
        for _ in range(3000):
            bar.update()
    return capsys.readouterr().err


@pytest.mark.parametrize("total", [3000, 100, None])
def test_a_log_gets_a_few_whole_lines(capsys, monkeypatch, total):
    lines = shown(capsys, monkeypatch, terminal=False, total=total).split("\n")
    assert lines.pop() == ""
    assert 10 < len(lines) < 20
    assert all(re.fullmatch(r"night.mp4: [ -~]+frame/s]", line) for line in lines)


def test_a_terminal_gets_one_line_that_is_wiped(capsys, monkeypatch):
    text = shown(capsys, monkeypatch, terminal=True)
    assert "\n" not in text
    assert "3000/3000" in text
    assert text.endswith("\r\x1b[K")


def test_quiet_shows_nothing(capsys, monkeypatch):
    assert shown(capsys, monkeypatch, terminal=True, quiet=True) == ""
