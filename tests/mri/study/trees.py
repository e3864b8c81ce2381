"""Running the commands on folders, and reading the folders back."""

import gzip
import json
from pathlib import Path

import numpy as np
from click.testing import CliRunner
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage

INDEXES = {"SHA256SUMS", "rhosvd-manifest.jsonl"}


def invoke(command, *arguments, exit_code=0):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert exit_code in (None, result.exit_code), result.output
    assert "internal error" not in result.stderr
    return result


def run(command, *arguments, exit_code=0):
    result = invoke(command, *arguments, "--json", exit_code=exit_code)
    return [json.loads(line) for line in result.stdout.splitlines()]


def named(lines, status):
    return {Path(line["input"]).name for line in lines if line["status"] == status}


def contents(folder):
    """Each file's bytes, unpacked if it is gzipped."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        path.relative_to(folder).as_posix(): _unpacked(path.read_bytes())
        for path in files
        if ".rhosvd" not in path.parts
    }


def times(folder):
    paths = [Path(folder), *Path(folder).rglob("*")]
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in paths}


def _unpacked(content):
    try:
        return gzip.decompress(content)
    except (OSError, EOFError):
        return content


def write_dicom(path, number):
    image = Dataset()
    image.SOPClassUID, image.SOPInstanceUID = MRImageStorage, f"2.25.{number + 1}"
    image.InstanceNumber = number
    pixels = np.random.default_rng(number).integers(0, 500, (16, 16), np.uint16)
    image.set_pixel_data(pixels, "MONOCHROME2", 12, generate_instance_uid=False)
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save_as(path, enforce_file_format=True)
