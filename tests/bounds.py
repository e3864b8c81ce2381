"""Cached Numba kernels check no index, so a test of that needs a process of its own."""

import os
import subprocess
import sys

from tests.examples import ROOT


def run_with_bounds_checks(test, folder):
    run = f"import tests.conftest, {test.__module__} as t; t.{test.__name__}()"
    variables = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0", "NUMBA_CACHE_DIR": str(folder)}
    subprocess.run(
        [sys.executable, "-W", "error", "-W", "ignore:Cannot cache", "-c", run],
        cwd=folder,
        env={**os.environ, **variables, "PYTHONPATH": str(ROOT)},
        check=True,
    )
