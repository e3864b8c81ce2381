import pytest

from bgsub.stages import ReadAhead, WriteBehind, batched


def test_reading_ahead_is_bounded_and_stops():
    made = []

    def endless():
        try:
            while True:
                made.append(len(made))
                yield made[-1]
        finally:
            made.append("closed")

    ahead = ReadAhead(endless(), 3)
    assert next(iter(ahead)) == 0
    ahead.close()
    assert made[-1] == "closed"
    assert len(made) <= 1 + 3 + 2


def test_items_before_a_failure_come_through():
    seen = []
    with pytest.raises(ZeroDivisionError):
        seen.extend(ReadAhead(batched((6 // n for n in (1, 2, 3, 0, 6)), 2), 1))
    assert seen == [[6, 3], [2]]


def test_nothing_is_written_after_a_failure():
    written = []
    behind = WriteBehind(lambda n: written.append(6 // n), 5)
    with pytest.raises(ZeroDivisionError):
        for n in (1, 2, 0, 3):
            behind.put(n)
        behind.close()
    assert written == [6, 3]
