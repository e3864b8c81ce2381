"""The default's decision: lossy for a recognised magnitude image, lossless for all else.

A scan must pass every test. A wrong "lossless" costs bytes; a wrong "lossy" may cost a result.
"""

import math
from dataclasses import dataclass

import numpy as np

from mri.formats.scan import Scan
from mri.policy.appearance import Appearance, measure_appearance
from mri.policy.names import NameEvidence, read_name
from mri.policy.noise import Noise, estimate_noise
from mri.policy.sidecars import sidecar_objection

_MIN_SIDE = 16  # voxels, along two axes
_MIN_TISSUE = 500  # voxels
_MIN_NOISE = 1.2  # stored levels: below this, rounding alone nearly uses up the allowed error
_SIGNAL_TO_NOISE = (3.0, 2000.0)  # of tissue in a magnitude image
_MIN_BRIGHT = 30.0  # scaled units: probabilities, ratios, radians and most statistics are below
_MAX_NEGATIVE = 0.05  # share of voxels
_MAX_CLEARLY_NEGATIVE = 0.005  # interpolation rings a little below zero
_MAX_FLAT = 0.4
_MAX_SATURATED = 0.1
_HARD_CEILING = 1.005  # headroom: noise would reach further
_MAX_JUMPS = 0.025
_MIN_CONTRAST = 1.3
_MIN_DARK = 0.05
_MIN_COHERENCE = 0.35
_MAX_FILLER = 0.1
_AIR_GRAIN = (0.3, 0.68)  # Rayleigh noise has 0.5
_MASKED_BORDER = 0.06
_MASKED_SURFACE = 0.25
_TOUCHED_SURFACE = 0.05
_TOUCHED_TISSUE = 0.005
_CLEARED_BACKGROUND = 0.5  # share of the dark voxels that is blank
_MAX_CLEARED_CONTRAST = 60.0  # a scanner that clears the air leaves a rim of noise
_MIN_HEADROOM = 1.15
_SOLID_BLANKS = 5.0  # blanks for each blank edge; a speckle of zeros has 1 to 3
_MIN_BLANK = 0.03


@dataclass(frozen=True)
class Verdict:
    reason: str
    noise: Noise | None = None  # None: keep the scan losslessly
    keep_zeros: bool = False


def recognise(scan: Scan) -> Verdict:
    """Judge a scan of real numbers."""
    name = read_name(scan.path)
    if reason := _header_objection(scan) or name.objection or sidecar_objection(scan.path):
        return Verdict(reason)
    noise = estimate_noise(scan)
    if np.count_nonzero(noise.tissue) < _MIN_TISSUE:
        return Verdict("it has too little signal to measure noise in")
    look = measure_appearance(scan, noise.tissue)
    is_series = scan.volumes.shape[3] > 1
    reason = _content_objection(scan, look, noise)
    if not reason and not name.bids_suffix:
        reason = _doubt(look, name, is_series)
    if reason:
        return Verdict(reason)
    solid_blanks = look.blank > max(_MIN_BLANK, _SOLID_BLANKS * look.blank_edges)
    touched = look.cut_surface > _TOUCHED_SURFACE or look.cut_tissue > _TOUCHED_TISSUE
    keep_zeros = _is_masked(look) or touched or solid_blanks
    if keep_zeros and scan.layout.intercept:
        return Verdict("it has a blank background that is not stored as zero")
    if noise.needs_air and noise.air == math.inf:
        return Verdict("it is coarse and has no air, so its noise cannot be measured")
    kind = "series" if is_series else "image"
    named = f" and is named {name.bids_suffix}" if name.bids_suffix else ""
    return Verdict(f"it looks like a magnitude {kind}{named}", noise, keep_zeros)


def _header_objection(scan: Scan) -> str:
    layout = scan.layout
    if layout.fields["intent_code"]:
        return f"its header has a NIfTI intent ({layout.fields.get_value_label('intent_code')})"
    if math.prod(layout.shape[4:]) > 1:
        return "it has more than four axes, as warps and tensors do"
    if sorted(scan.volumes.shape[:3])[1] < _MIN_SIDE:
        return "it is too small to recognise"
    if layout.slope < 0:
        return "its slope is negative"
    return ""


def _content_objection(scan: Scan, look: Appearance, noise: Noise) -> str:
    """What no name can outweigh."""
    slope = scan.layout.slope
    if look.clearly_negative > _MAX_CLEARLY_NEGATIVE:
        return "it has negative values, as phase, field, statistical and CT images do"
    if look.flat > _MAX_FLAT:
        return "it has flat regions, as labels and masks do"
    if look.bright < _MIN_BRIGHT:
        return "its values are small, as those of probability, statistical and other maps are"
    if look.saturated > _MAX_SATURATED and (_is_cleared(look) or look.headroom < _HARD_CEILING):
        return "its values pile up at their maximum, as probabilities do"
    if look.filler > _MAX_FILLER:
        return "its background is a constant other than zero"
    if look.jumps > _MAX_JUMPS:
        return "its values jump across their range, as phase and fitted maps do"
    if look.level > _SIGNAL_TO_NOISE[1] * noise.level * slope:
        return "it has no measurable noise"
    if look.level < _SIGNAL_TO_NOISE[0] * noise.spatial * slope:
        return "it shows more noise than anatomy"
    if look.weakest_contrast < _MIN_CONTRAST:
        return "not every volume shows tissue against a darker background"
    if look.whole_numbers and noise.level < _MIN_NOISE:
        return "its noise is about one grey level or less, so there is little to gain"
    return ""


def _doubt(look: Appearance, name: NameEvidence, is_series: bool) -> str:
    """What a BIDS name would have settled."""
    if look.negative > _MAX_NEGATIVE:
        return "its background is partly negative, which a magnitude image's is not"
    if name.contrast and (name.stripped or is_series):
        return ""
    if _is_cleared(look) and (
        _is_masked(look)
        or look.weakest_contrast > _MAX_CLEARED_CONTRAST
        or look.headroom < _MIN_HEADROOM
        or not (look.graded or is_series)
    ):
        return "it is masked and has no BIDS name, so it could be a quantitative map"
    if look.dark < _MIN_DARK:
        return "it shows no air and has no BIDS name, so it could be a quantitative map"
    if look.coherence < _MIN_COHERENCE:
        return "it shows scattered blobs and not a body, as statistical maps do"
    if not (look.graded or is_series or _AIR_GRAIN[0] < look.air_grain < _AIR_GRAIN[1]):
        return "it was computed and has no BIDS name, so it could be a quantitative map"
    return ""


def _is_masked(look: Appearance) -> bool:
    """Whether blanks cut through tissue."""
    cut = look.border > _MASKED_BORDER or look.cut_surface > _MASKED_SURFACE
    return cut and look.blank > _MIN_BLANK


def _is_cleared(look: Appearance) -> bool:
    """Whether the background is mostly blank, and not noise."""
    return look.blank > _CLEARED_BACKGROUND * look.dark
