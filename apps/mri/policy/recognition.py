"""What --lossy decides: lossy for a recognised magnitude image, lossless for all else.

A wrong "lossless" costs bytes, and a wrong "lossy" may cost a result. So a scan must pass all of:

1. Nothing declares it to be another kind: not its header, folder, name or sidecars.
2. Its values are a scanner's: positive, varied, not small, and not piled up at a ceiling.
3. Its tissue is a picture: brighter than its surroundings, and with no wraps.
4. Its tissue has noise that can be measured.
5. It shows one body in noisy air. This is what tells it from a quantitative map. A masked scan
   needs a name instead, and content that no usual map has: many volumes, or dark fluid.
"""

import math
from dataclasses import dataclass

import numpy as np

from mri.formats.scan import Scan
from mri.policy import objection
from mri.policy.appearance import Appearance, measure_appearance
from mri.policy.names import Name, read_name
from mri.policy.noise import Noise, estimate_noise

_MIN_SIDE = 16  # voxels, along two axes
_MIN_TISSUE = 500  # voxels
_MIN_BRIGHT = 30.0  # scaled units: probabilities, ratios, radians and most statistics are below
_MAX_NEGATIVE = 0.05  # share of voxels
_MAX_RINGING = 0.2  # below zero, over the bright level, which interpolation may leave
_MIN_HEADROOM = 1.02  # the highest value over the bright level: noise would reach further
_MIN_CONTRAST = 1.3
_MAX_JUMPS = 0.025
_MAX_FLAT = 0.4
_SIGNAL_TO_NOISE = (3.0, 2000.0)  # of tissue
_MIN_NOISE = 1.2  # stored levels: below this, rounding alone nearly uses up the allowed error
_MIN_COHERENCE = 0.55
_MIN_AIR = 0.07  # share of what is not blank: a scanner that clears the air leaves a rim
_UNCUT_AIR = 0.3
_AIR_GRAIN = (0.3, 0.68)  # Rayleigh noise has 0.5
_MIN_RUN = 6  # volumes: maps of a few visits or echoes are not a run
_MAX_PERCENT = 100.0  # the bright level of a ratio map
_BRIGHT_FLUID = 1.6  # the bright level over tissue's: 1.2 to 1.5 in T1-weighted and FLAIR brains


@dataclass(frozen=True)
class Verdict:
    reason: str
    noise: Noise | None = None  # None: keep the scan losslessly


def recognise(scan: Scan) -> Verdict:
    """Judge a scan of real numbers."""
    if reason := _check_header(scan) or (scan.path and objection(scan.path)):
        return Verdict(reason)
    noise = estimate_noise(scan)
    if np.count_nonzero(noise.tissue) < _MIN_TISSUE:
        return Verdict("it has too little signal to measure noise in")
    look, name = measure_appearance(scan, noise.tissue), read_name(scan.path)
    if reason := (
        _check_values(scan, look)
        or _check_picture(look)
        or _check_noise(scan, look, noise)
        or _check_body(look, name, scan.volumes.shape[3])
    ):
        return Verdict(reason)
    kind = "series" if scan.volumes.shape[3] > 1 else "image"
    suffix = f" and is named {name.contrast}" if name.is_bids else ""
    return Verdict(f"it looks like a magnitude {kind}{suffix}", noise)


def _check_header(scan: Scan) -> str:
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


def _check_values(scan: Scan, look: Appearance) -> str:
    if look.negative > _MAX_NEGATIVE or look.lowest < -_MAX_RINGING * look.bright:
        return "it has negative values, as phase, statistics, CT and overflowed integers do"
    if look.flat > _MAX_FLAT:
        return "it has flat regions, as labels and masks do"
    if look.bright < _MIN_BRIGHT:
        return "its values are small, as those of probability, statistical and other maps are"
    if look.highest < _MIN_HEADROOM * look.bright:
        return "its values pile up at their maximum, as probabilities do"
    if scan.layout.intercept and look.lowest <= scan.layout.slope / 2:
        return "its zeros are not stored as zero, so they would not be kept"
    return ""


def _check_picture(look: Appearance) -> str:
    if look.jumps > _MAX_JUMPS:
        return "its values jump across their range, as phase and fitted maps do"
    if look.contrast < _MIN_CONTRAST:
        return "not every volume shows tissue against a darker background"
    return ""


def _check_noise(scan: Scan, look: Appearance, noise: Noise) -> str:
    level = look.level / scan.layout.slope
    if level > _SIGNAL_TO_NOISE[1] * noise.level or (
        look.whole_numbers and noise.level < _MIN_NOISE
    ):
        return "it has too little noise to hide an error in"
    if level < _SIGNAL_TO_NOISE[0] * noise.spatial:
        return "it shows more noise than anatomy"
    if noise.needs_air and noise.air == math.inf:
        return "it is coarse and has no air, so its noise cannot be measured"
    return ""


def _check_body(look: Appearance, name: Name, volumes: int) -> str:
    """A run that was filtered or realigned is computed, and has smoother air than a scanner's."""
    if look.computed and volumes == 1:  # only a scanner's air, uncut, shows that it is no map
        air = look.air > _UNCUT_AIR and _AIR_GRAIN[0] < look.air_grain < _AIR_GRAIN[1]
    else:
        air = look.air > _MIN_AIR
    named = name.is_bids or (name.contrast and (name.stripped or volumes > 1))
    body = look.coherence > _MIN_COHERENCE or name.contrast.lower() == "angio"  # only vessels
    if body and (air or (named and _is_no_usual_map(look, volumes))):
        return ""
    return "it shows no body in noisy air, so it could be a quantitative map"


def _is_no_usual_map(look: Appearance, volumes: int) -> bool:
    """Maps of T1, T2 and diffusivity show fluid far brighter than tissue, and ratios are in
    percent."""
    has_dark_fluid = look.bright < min(_BRIGHT_FLUID * look.level, 2 * look.level - look.dark)
    return volumes >= _MIN_RUN or (has_dark_fluid and look.bright > _MAX_PERCENT)
