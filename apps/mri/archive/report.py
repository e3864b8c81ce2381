"""What is said of an archive, to programs and to people."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mri.archive import Archive, Errors
    from mri.codec import Decoder

_MATCHES = {
    "original": "it was made from the scan given",
    "restored": "the scan given is its restored copy, so the error was not measured again",
}


@dataclass(frozen=True)
class Report:
    """An archive and the error of what it decodes to, in the scan's scaled units."""

    input: str | None
    output: str | None
    shape: tuple[int, ...]
    dtype: str
    mode: str  # lossless, lossy, ranks, psnr, ratio or max-error
    reason: str  # why, if the mode was not asked for
    lossless: bool
    method: str  # in words: what is a Tucker decomposition, and what is not
    ranks: tuple[int, ...]  # of the Tucker core, if there is one
    tile: tuple[int, ...]
    bytes: int
    nii_bytes: int
    ratio: float  # nii_bytes over bytes
    element_ratio: float | None  # with ranks: voxels over the elements of the core and factors
    relative_error: float
    psnr: float
    rms_error: float
    max_error: float
    error_bound: float | None  # what max_error was asked to stay within
    noise: float | None
    error_to_noise: float | None  # RMS error in tissue, in the worst volume, over the noise
    input_bytes: int | None = None
    input_ratio: float | None = None
    ssim: float | None = None
    matches: str | None = None  # what the scan that it was inspected against is: original, restored
    device: dict[str, Any] = field(default_factory=dict)

    @property
    def exceeds_noise(self) -> bool:
        return not self.lossless and (self.error_to_noise is None or self.error_to_noise > 1)

    def as_json(self) -> dict[str, Any]:
        """A flat object. JSON has no infinity, so the PSNR of an exact copy is null."""
        fields = asdict(self)
        fields.update(fields.pop("device"), exceeds_noise=self.exceeds_noise)
        return {
            key: None if isinstance(value, float) and not math.isfinite(value) else value
            for key, value in fields.items()
        }

    def __str__(self) -> str:
        rows = {
            "scan": f"{_times(self.shape)} {self.dtype}",
            "mode": f"{self._mode()}: {self.reason}" if self.reason else self._mode(),
            "method": self.method,
            "size": self._size(),
            "error": self._error(),
            "noise": self._noise(),
            "SSIM": "" if self.ssim is None else f"{self.ssim:.5f}",
            "match": _MATCHES[self.matches] if self.matches else "",
        }
        title = " -> ".join(name for name in (self.input, self.output) if name)
        return "\n".join([title, *(f"  {label:7}{text}" for label, text in rows.items() if text)])

    def _mode(self) -> str:
        if self.mode == "lossy":
            return "lossy within a third of the noise"
        bound = f", every voxel within {self.error_bound:g}" if self.error_bound else ""
        return self.mode + bound

    def _size(self) -> str:
        ratios = [f"{self.ratio:.2f}x against .nii"]
        if self.input_ratio:
            ratios.append(f"{self.input_ratio:.2f}x against the input")
        if self.element_ratio:
            ratios.append(f"{self.element_ratio:.2f}x by element count")
        return f"{self.bytes:,} bytes; ratio {', '.join(ratios)}"

    def _error(self) -> str:
        if self.lossless:
            return "none: every voxel is exact"
        return (
            f"relative error {self.relative_error:.4g}, PSNR {self.psnr:.2f} dB, "
            f"worst voxel {self.max_error:.4g}"
        )

    def _noise(self) -> str:
        if self.lossless:
            return ""
        if self.error_to_noise is None:
            return "none can be measured, so the error is above it and may harm an analysis"
        text = f"the error is {self.error_to_noise:.2f}x the scan's noise ({self.noise:.4g})"
        warning = ": ABOVE THE NOISE, so weak effects such as activations may be erased"
        return text + warning if self.exceeds_noise else text


def describe(archive: Archive, decoder: Decoder, errors: Errors, **fields: Any) -> Report:
    """The report of an archive. `fields` gives `input`, `output` and any that have a default."""
    layout, description = archive.layout, archive.description
    nii_bytes = description.metadata.size + layout.voxel_bytes
    ranks = tuple(decoder.ranks)
    by_count = description.mode == "ranks" and ranks
    return Report(
        shape=layout.shape,
        dtype=layout.fields.get_value_label("datatype"),
        mode=description.mode,
        reason=description.reason,
        lossless=errors.lossless,
        method=decoder.method,
        ranks=ranks,
        tile=tuple(decoder.tile),
        bytes=archive.size,
        nii_bytes=nii_bytes,
        ratio=nii_bytes / archive.size,
        element_ratio=_element_ratio(layout.shape, ranks) if by_count else None,
        relative_error=errors.relative,
        psnr=errors.psnr,
        rms_error=errors.rms,
        max_error=errors.worst,
        error_bound=description.bound or None,
        noise=errors.noise or None,
        error_to_noise=errors.tissue_rms / errors.noise if errors.noise else None,
        **fields,
    )


def _element_ratio(shape: tuple[int, ...], ranks: tuple[int, ...]) -> float:
    """The paper's ratio. An axis without a rank stays whole in the core, and has no factor."""
    core = math.prod(ranks) * math.prod(shape[len(ranks) :])
    factors = sum(length * rank for length, rank in zip(shape, ranks, strict=False))
    return math.prod(shape) / (core + factors)


def _times(lengths: tuple[int, ...]) -> str:
    return "x".join(map(str, lengths))
