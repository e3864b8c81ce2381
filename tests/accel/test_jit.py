import subprocess
import sys

KERNEL = "from accel.jit import outer\n{}\n@outer\ndef {}():\n    return {}\n"


def test_a_cached_kernel_follows_a_change_to_one_that_it_calls(tmp_path):
    (tmp_path / "caller.py").write_text(KERNEL.format("from callee import inner", "run", "inner()"))
    for value in (1, 22):
        (tmp_path / "callee.py").write_text(KERNEL.format("", "inner", value))
        command = [sys.executable, "-c", "import caller; print(caller.run())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == value
