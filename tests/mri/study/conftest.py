import pytest

from accel.cores import THREADS_VARIABLE


@pytest.fixture(autouse=True)
def in_one_process(tmp_path, monkeypatch):
    """The workers have their own tests."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(THREADS_VARIABLE, "1")
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # most of these tests' time
