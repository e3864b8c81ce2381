"""What a scan's name and folder say of its kind.

A name also holds words for subjects, groups and protocols, and those must not decide. So words for
other kinds than magnitude count by how easily they could be something else:

- `ADC` or `mask` counts anywhere;
- `phase` or `lesion` counts unless a contrast follows it: `T2_lesion`, but not `lesion_012_T2`;
- `AD` or `CT` counts only as the last word of a name with no contrast but diffusion: `dti_AD`, but
  neither `AD_012` nor `012_T2_AD`.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from mri.formats.filenames import split_name

_LOSSLESS_FOLDERS = ("fmap", "derivatives", "sourcedata")
_BIDS_NAME = re.compile(r"((?:sub|tpl)-[^_]+_(?:[a-zA-Z]+-[^_]+_)*)([a-zA-Z0-9]+)")
# The suffixes of BIDS 1.11 for acquired MR images that are not maps, phase or field maps.
_BIDS_MAGNITUDE = re.compile(
    r"T1w|T2w|PDw|T2starw|FLAIR|inplaneT[12]|PDT2|angio|FLASH|MEGRE|MESE|VFA|IRT1|MP2RAGE|MPM"
    r"|MTS|bold|cbv|sbref|dwi|asl|m0scan",
    re.IGNORECASE,
)
_DIFFUSION = re.compile(r"dwi|dti|dki|diff", re.IGNORECASE)
_CONTRAST = re.compile(
    rf"t[12](star)?w?|flair|mprage|swi|bold|sbref|func|fmri|asl|{_DIFFUSION.pattern}",
    re.IGNORECASE,
)
# People end names like BIDS's with these too. They do not vouch for a masked scan.
_INFORMAL_SUFFIX = re.compile(r"T[12]|T2star|mprage|anat|func|fmri|rest|dti", re.IGNORECASE)
_STRIPPED = re.compile(r"brain|bet|stripped|skullstripped", re.IGNORECASE)

# The words by which dcm2niix, FSL, SPM, ANTs, FreeSurfer, MRtrix and people name other kinds.
_CERTAIN = re.compile(
    r"\w*(mask|label|warp|jacobian)s?\d*|(a|d|prob|pve|wm|synth)?seg(mentation)?\d*|(a|wm)parc"
    r"|(q?[trb][012](star|s|rho)?|field|pd|chi)map|pve|tpm|[tzf]stat\d*|spm[tf]|(var)?cope\d+"
    r"|resms|sigmasquareds|res4d|corrp|pvals?|zscores?|tsnr|e?adc|colfa|icvf|r?cb[fv]|tmax"
    r"|ktrans|deltam|mtsat|qsm|f?alff|reho|suvr|unit1",
    re.IGNORECASE,
)
_LIKELY = re.compile(
    r"\w*(map|atlas|thickness)s?|parc(els|ellation)?|prob(ability)?|rois?|lesions?|stats?|field"
    r"|ph|pha|phase(diff|[12])?|real|imag(inary)?|uni|bias|residuals?|snr|t?std|variance|tensor"
    r"|fod|odi|mtt|ttp|perfusion|qt[12]|t[12]rho|r2s(tar)?|mtr|mwf|suv|dose|ratio",
    re.IGNORECASE,
)
_ABBREVIATION = re.compile(
    r"fa|md|rd|ad|mk|l[123]|r[12]|b1|att|chi|t?sd|var|pe\d+|con|beta|ct|pet", re.IGNORECASE
)
_SPM_ESTIMATE = re.compile(r"(?<![a-zA-Z])[sw]*(con|beta|ess)_\d{4}(?!\d)")  # in lower case only


@dataclass(frozen=True)
class Name:
    objection: str = ""  # why the scan must stay lossless
    contrast: str = ""  # its BIDS suffix, or its last word such as T1 or BOLD
    is_bids: bool = False
    stripped: bool = False  # it has a word for skull stripping


def read_name(path: Path | None) -> Name:
    """The name as given counts, not that of a link's target, which git-annex makes a hash."""
    if path is None:
        return Name()
    for folder in path.absolute().parent.resolve().parts + path.parent.parts:
        if folder.lower() in _LOSSLESS_FOLDERS:
            return Name(f"it is under {folder}/")
    stem = split_name(path)[0]
    if bids := _BIDS_NAME.fullmatch(stem):
        return _read_bids_name(*bids.groups())
    stem = re.sub(r"(sub|ses|task)-[a-z0-9]+", "", stem, flags=re.IGNORECASE)
    words = _words(stem)
    contrasts = [word for word in words if _CONTRAST.fullmatch(word)]
    return Name(
        _objection(_other_kind(stem)),
        contrasts[-1] if contrasts else "",
        stripped=any(map(_STRIPPED.fullmatch, words)),
    )


def kind_of(path: Path) -> str:
    """The magnitude contrast that a scan is named as, such as "T2" or "bold", or nothing."""
    name = read_name(path)
    return "" if name.objection else name.contrast


def _read_bids_name(prefix: str, suffix: str) -> Name:
    """Only `part`, `rec` and `desc` say what an image is, though converters put ADC in `acq`."""
    entities = dict(entity.split("-", 1) for entity in prefix.split("_")[:-1])
    is_bids = bool(_BIDS_MAGNITUDE.fullmatch(suffix))
    if not (is_bids or _INFORMAL_SUFFIX.fullmatch(suffix)):
        return Name(f"its BIDS suffix, {suffix}, is not that of a magnitude image")
    if entities.get("part", "mag") != "mag":
        return Name("its BIDS name says that it is not the magnitude part")
    word = _other_kind(entities.get("rec", "")) or _other_kind(entities.get("desc", ""))
    word = word or next(filter(_CERTAIN.fullmatch, _words(entities.get("acq", ""))), "")
    return Name(
        _objection(word), suffix, is_bids, bool(_STRIPPED.fullmatch(entities.get("desc", "")))
    )


def _other_kind(stem: str) -> str:
    """The word that names another kind than magnitude, if any does."""
    words = _words(stem)
    contrasts = [index for index, word in enumerate(words) if _CONTRAST.fullmatch(word)]
    found = [
        *filter(_CERTAIN.fullmatch, words),
        *filter(_LIKELY.fullmatch, words[max(contrasts, default=0) :]),
    ]
    if all(_DIFFUSION.fullmatch(words[index]) for index in contrasts):
        found += filter(_ABBREVIATION.fullmatch, words[-1:])
    if not contrasts and (estimate := _SPM_ESTIMATE.search(stem)):
        found.append(estimate[0])
    return found[0] if found else ""


def _words(stem: str) -> list[str]:
    """`T1_map` is one word, so that it still names a map in `T1_map_to_T2`."""
    joined = re.sub(r"(?i)(?<=[trb][12])[\W_](?=map(?![a-z]))", "", stem)
    return re.findall(r"[^\W_]+", joined)


def _objection(word: str) -> str:
    return f'"{word}" in its name suggests that it is not a magnitude image' if word else ""
