"""Write the golden archives that this format version lacks: `python -m tests.mri.write_golden`.

Those that exist are never rewritten, since every later release must still open them.
"""

import hashlib
import json
import tempfile
from pathlib import Path

import numpy as np

import mri
from mri.archive import VERSION
from tests.mri import phantoms

FOLDER = Path(__file__).with_name("golden")
CHECKSUMS = FOLDER / "checksums.json"  # SHA-256 of each restored .nii


def cases():
    volume, series = phantoms.volume((20, 22, 12)), phantoms.series(5, (20, 20, 10))
    waves = 900 * np.sin(np.tensordot([0.5, 0.31, 2], np.indices((48, 48, 2)), 1))
    floats = volume / np.float32(7)
    floats[9, 9, 4:7] = np.nan, np.inf, -np.inf
    return {
        "lossy": (series, {"lossy": True}),
        "lossy-masked": (series * phantoms.head_mask(series.shape[:3])[..., None], {"lossy": True}),
        "lossless": (series[2:18, 2:18, 3:7], {}),
        "lossless-labels": ((volume // 300).astype(np.uint8), {}),
        "lossless-float": (floats[4:16, 4:16], {}),
        "lossless-masked": (volume * phantoms.head_mask(volume.shape), {}),
        "lossless-complex": (volume[:6, :6, :4].astype(np.complex64) * 1j, {}),
        "psnr": (volume, {"psnr": 35}),
        "psnr-series": (series, {"psnr": 30}),
        "psnr-long-tiles": (waves.astype(np.int16), {"psnr": 40}),
        "psnr-based": (phantoms.series(130, (10, 10, 6)), {"psnr": 25}),
        "psnr-bounded-float": (floats, {"psnr": 30, "max_error": 9}),
        "ratio": (volume, {"ratio": 6}),
        "max-error": (volume, {"max_error": 30}),
        "ranks": (series, {"ranks": (5, 5, 4)}),
        "ranks-bounded": (volume, {"ranks": (5, 5, 4), "max_error": 90}),
    }


def restored_checksum(archive, folder):
    restored = Path(mri.decompress(archive, folder / f"{archive.stem}.nii").output)
    return hashlib.sha256(restored.read_bytes()).hexdigest()


def main():
    checksums = json.loads(CHECKSUMS.read_text()) if CHECKSUMS.exists() else {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, (values, goal) in cases().items():
            archive = FOLDER / f"v{VERSION}-{name}.tkr"
            if not archive.exists():
                mri.compress(
                    phantoms.save(Path(scratch, "sub-01_T1w.nii"), values), archive, **goal
                )
                checksums[archive.name] = restored_checksum(archive, Path(scratch))
    CHECKSUMS.write_text(json.dumps(checksums, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
