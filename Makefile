# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
# pynq holds NumPy below 2, which has wheels for Python 3.12 and older.
FPGA_PYTHON ?= $(shell for p in $(PYTHON) python3.12 python3.11 python3.10; do \
	$$p -c 'import sys; sys.exit(sys.version_info >= (3, 13))' 2>/dev/null && echo $$p && break; done)
# PyAV 19 needs Python 3.12 or later.
PYAV19_PYTHON ?= $(shell for p in $(PYTHON) python3.14 python3.13 python3.12; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && echo $$p && break; done)
PYTEST = OPENBLAS_NUM_THREADS=1 $(1)/bin/pytest -q -n auto --dist worksteal
FPGA_TESTS = tests/accel/fpga tests/accel/hls tests/accel/rtl
WITHOUT_FPGA = $(addprefix --ignore=,$(FPGA_TESTS))
PYAV_TESTS = $(addprefix tests/bgsub/,outputs test_damaged_files.py test_live.py \
	test_recordings.py test_replay.py test_stills.py test_video_files.py)
# These test files, processes and containers, and do no arithmetic that other tests leave out.
WITHOUT_PLUMBING = $(addprefix --ignore=tests/,appkit mri/study bgsub/test_batches.py \
	bgsub/test_damaged_files.py bgsub/test_live.py bgsub/test_recordings.py bgsub/test_reruns.py)

.PHONY: demo test lint test-numpy2 test-numpy1 test-pynq30 test-pyav19 test-torch test-browser

demo: .venv/.base
	.venv/bin/python data/make_clip.py demo/clip
	.venv/bin/python data/copy_scan.py demo/scan.nii.gz
	.venv/bin/bgsub demo/clip/input.mp4 --out demo/masks --clips --overlay demo/overlay.mp4 --overwrite
	.venv/bin/mri-compress demo/scan.nii.gz --overwrite
	.venv/bin/mri-decompress demo/scan.tkr -o demo/restored.nii.gz --overwrite
	.venv/bin/mri-inspect demo/scan.tkr --against demo/scan.nii.gz
	@echo "Open the review page in a browser: $(CURDIR)/demo/masks/index.html"

test: lint test-numpy2 test-numpy1 test-pynq30

lint: .venv/.test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

test-numpy2: .venv/.test
	$(call PYTEST,.venv) $(WITHOUT_FPGA) -m "not fpga and not torch and not browser"

test-numpy1: .venv-numpy1/.test
	$(call PYTEST,.venv-numpy1) $(WITHOUT_PLUMBING) \
		-m "not torch and not cluster and not install and not browser"

# The driver on the pynq that Kria-PYNQ installs, which the path puts before the environment's own.
test-pynq30: .venv-numpy1/pynq30/.test
	PYTHONPATH=.venv-numpy1/pynq30 .venv-numpy1/bin/pytest -q \
		tests/accel/fpga/test_attached.py tests/accel/fpga/test_driver.py

test-pyav19: .venv-pyav19/.test
	$(call PYTEST,.venv-pyav19) $(PYAV_TESTS) -m "not browser"

# Apart from `test`, since on Linux pip takes a CUDA build of several GB unless it has a CPU one.
test-torch: .venv/.torch
	$(call PYTEST,.venv) $(WITHOUT_FPGA) -m torch

# The review page, in the Chromium that is on the path or in $$CHROMIUM.
test-browser: .venv/.browser
	.venv/bin/pytest -q tests/bgsub -m browser

.venv/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -c constraints.txt -e .
	touch $@

.venv/.test: .venv/.base
	.venv/bin/pip install -q -c constraints.txt -e ".[cluster,lint,test]" h5py
	touch $@

.venv/.torch: .venv/.test
	.venv/bin/pip install -q -c constraints.txt -e ".[train]"
	touch $@

.venv/.browser: .venv/.test
	.venv/bin/pip install -q -c constraints.txt -e ".[browser]"
	touch $@

.venv-numpy1/.test: pyproject.toml constraints-numpy1.txt
	@test -n "$(FPGA_PYTHON)" || { echo "pynq needs Python 3.10 to 3.12; set FPGA_PYTHON"; exit 1; }
	$(FPGA_PYTHON) -m venv .venv-numpy1
	.venv-numpy1/bin/pip install -q -c constraints-numpy1.txt -e ".[rtl,test]"
	touch $@

.venv-numpy1/pynq30/.test: .venv-numpy1/.test
	.venv-numpy1/bin/pip install -q --no-deps --upgrade --target $(@D) pynq==3.0.1
	touch $@

.venv-pyav19/.test: pyproject.toml constraints.txt
	@test -n "$(PYAV19_PYTHON)" || { echo "PyAV 19 needs Python 3.12 or later; set PYAV19_PYTHON"; exit 1; }
	$(PYAV19_PYTHON) -m venv .venv-pyav19
	grep -v '^av==' constraints.txt > .venv-pyav19/constraints.txt
	.venv-pyav19/bin/pip install -q -c .venv-pyav19/constraints.txt -e . "av==19.*" hypothesis pytest-xdist
	touch $@
