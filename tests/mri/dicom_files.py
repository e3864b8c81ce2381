"""Generated DICOM series, written by pydicom."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

from tests.mri import phantoms

ROOT = "1.2.826.0.1.3680043.8.498."


def save(path, pixels, number=1, slice_=0, syntax=uid.ExplicitVRLittleEndian, bare=False, **tags):
    """`pixels` is (rows, columns), after any frames and before any colours."""
    data = Dataset()
    data.SOPClassUID, data.SOPInstanceUID = uid.MRImageStorage, f"{ROOT}2.{number}"
    data.SeriesInstanceUID, data.InstanceNumber = f"{ROOT}1", number
    data.ImagePositionPatient = [-100, -100, 3 * slice_]
    data.file_meta = FileMetaDataset()
    colour = pixels.ndim > 2 and pixels.shape[-1] == 3
    kind = "RGB" if colour else "MONOCHROME2"
    data.set_pixel_data(pixels, kind, 8 * pixels.itemsize, generate_instance_uid=False)
    data.update(tags)
    if syntax == uid.RLELossless:
        data.compress(syntax, generate_instance_uid=False)
    if syntax == uid.ExplicitVRBigEndian:
        data.PixelData = pixels.byteswap().tobytes()
    data.file_meta.TransferSyntaxUID = syntax
    if bare:
        del data.file_meta
    path.parent.mkdir(parents=True, exist_ok=True)
    encoding = {"implicit_vr": syntax.is_implicit_VR, "little_endian": syntax.is_little_endian}
    data.save_as(path, **encoding, enforce_file_format=not bare)
    return path


def volumes(count=4, shape=(32, 32, 6)):
    """(volume, slice, row, column)"""
    return np.ascontiguousarray(phantoms.series(count, shape).T)


def series(folder, values, **options):
    """A file for each slice of each volume."""
    return [
        save(folder / f"IM{number}", values[index], number, index[1], **options)
        for number, index in enumerate(np.ndindex(values.shape[:2]), 1)
    ]


def assorted(folder):
    """One of each kind of file."""
    values = volumes(3, (15, 13, 4))
    colours = (np.stack([*values[:, 1]], -1) // 5).astype("u1")
    files = [
        *series(folder, values),
        save(folder / "frames.dcm", values[1] + 1),
        save(folder / "repeat.dcm", values[0, 1], 99),
        save(folder / "colour.dcm", colours),
        save(folder / "rle.dcm", values[2] + 2, syntax=uid.RLELossless),
        save(folder / "deflated.dcm", values[2] + 3, syntax=uid.DeflatedExplicitVRLittleEndian),
    ]
    whole = files[0].read_bytes()
    for name, content in {"cut": whole[:-9], "é.ima": whole[:140] + b"\xff" * 99, "0": b""}.items():
        (folder / name).write_bytes(content)
        files.append(folder / name)
    return files
