"""The register map and command format, and the page that prints them."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from accel.fpga.layout import COMMAND_BYTES, FIELDS, REGISTERS
from eval.fpga.tables import tables

pytestmark = pytest.mark.fpga


def test_registers_leave_vitis_its_own_words():
    # UG1399: 0x00 to 0x18 are reserved, and so is one word after each argument. Its own maps put
    # an output 16 bytes before the next register.
    control, *arguments = REGISTERS.values()
    assert control.offset == 0 and arguments[0].offset > 0x18
    for first, second in pairwise(arguments):
        assert second.offset % 4 == 0
        assert second.offset >= first.offset + (first.bits // 8 + 4 if first.writable else 16)


def test_fields_are_aligned_and_apart():
    ends = [field.offset for field in FIELDS[1:]] + [COMMAND_BYTES]
    for field, end in zip(FIELDS, ends, strict=True):
        size = np.dtype(field.dtype).itemsize
        assert size in (4, 8) and field.offset % size == 0 and field.offset + size <= end


def test_the_page_has_the_generated_tables():
    page = (Path(__file__).parents[3] / "docs" / "fpga.md").read_text(encoding="utf-8")
    for name, table in tables().items():
        assert table in page, f"paste the table '{name}' from `python -m eval.fpga.tables`"
