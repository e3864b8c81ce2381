import os
import subprocess
import sys

KERNEL = "from _appkit.jit import outer\n{}\n@outer\ndef {}():\n    return {}\n"


def test_a_cached_kernel_follows_a_change_to_one_that_it_calls(tmp_path):
    caller, callee = (tmp_path / "app/codec" / name / "kernel.py" for name in ("a", "b"))
    for path in (caller, callee):
        path.parent.mkdir(parents=True)
    caller.write_text(KERNEL.format("from app.codec.b.kernel import inner", "run", "inner()"))
    for value in (1, 22):
        callee.write_text(KERNEL.format("", "inner", value))
        command = [sys.executable, "-c", "from app.codec.a.kernel import run; print(run())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == value


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "lone.py").write_text(KERNEL.format("", "run", 7))
    (blocked := tmp_path / "__pycache__").touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    command = [sys.executable, "-c", "import lone; print(lone.run())"]
    assert int(subprocess.check_output(command, cwd=tmp_path, env=os.environ | places)) == 7
