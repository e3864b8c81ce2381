"""Write the golden packs and chunks that are missing: `python -m tests.mri.write_golden_packs`.

Those that exist are never rewritten, since every later release must still open them.
"""

import hashlib
import json
import tempfile
from pathlib import Path

import numpy as np

from mri import codec
from mri.formats import dicom
from mri.formats.arrays import decode_array, encode_array
from mri.formats.dicom.index import VERSION
from tests.mri import dicom_files

FOLDER = Path(__file__).with_name("golden") / "packs"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def describe_file(path):
    return [sha256(path.read_bytes()), path.stat().st_mtime_ns, path.stat().st_mode & 0o777]


def describe_array(array):
    return [sha256(array.tobytes("A")), str(array.dtype), list(array.shape)]


def record(path, expected):
    path.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")


def main():
    if not (pack := FOLDER / f"v{VERSION}-codec{codec.VERSION}.tkd").exists():
        with tempfile.TemporaryDirectory() as scratch:
            files = dicom_files.assorted(Path(scratch))
            dicom.write_pack(files, pack)
            record(pack, {file.name: describe_file(file) for file in files})
    values = dicom_files.volumes(3, (20, 18, 6))
    for name, array, goal in (
        ("lossless", values, codec.Lossless()),
        ("psnr", np.asfortranarray(values[0].T, ">f4"), codec.Psnr(35)),
    ):
        if not (chunk := FOLDER / f"codec{codec.VERSION}-{name}.chunk").exists():
            chunk.write_bytes(encode_array(array, goal, reverse=array.flags.c_contiguous))
            record(chunk, describe_array(decode_array(chunk.read_bytes())))


if __name__ == "__main__":
    main()
