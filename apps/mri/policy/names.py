"""What a scan's name and place say of its contents."""

import re
from dataclasses import dataclass
from pathlib import Path

from mri.filenames import split_name

_LOSSLESS_FOLDERS = ("fmap", "derivatives")
_BIDS_NAME = re.compile(r"((?:sub|tpl)-[^_]+_(?:[a-zA-Z]+-[^_]+_)*)([a-zA-Z0-9]+)")
_FREE_LABELS = ("sub", "ses", "task", "tpl")  # entities whose values say nothing of the image
# The suffixes of BIDS 1.11 for acquired MR images that are not maps, phase or field maps.
_BIDS_MAGNITUDE = re.compile(
    r"T1w|T2w|PDw|T2starw|FLAIR|inplaneT[12]|PDT2|angio|FLASH|MEGRE|MESE|VFA|IRT1|MP2RAGE|MPM"
    r"|MTS|bold|cbv|sbref|dwi|asl|m0scan",
    re.IGNORECASE,
)
# People end names like BIDS's with these too. Such a name is read as any other is.
_INFORMAL_SUFFIX = re.compile(r"T[12]|T2star|mprage|anat|func|fmri|rest|dti", re.IGNORECASE)
# Words by which dcm2niix, FSL, SPM, ANTs, FreeSurfer, MRtrix and people name other images.
_OTHER_WORD = re.compile(
    r"[a-z0-9]*(mask(?!ed)|label|atlas|parc|phase|field|warp|map|prob|thickness|jacobian)[a-z0-9]*"
    r"|[a-z]*seg(m[a-z]*)?\d*|[a-z]?stats?\d*|rois?|pve|tpm|lesions?"
    r"|ph|pha|real|imag|imaginary|uni|unit1|bias|b1|spm[tf]|(var)?cope\d*|pe\d+|beta|con|resms"
    r"|sigmasquareds|res4d|residuals?|corrp|pvals?|zscores?|t?snr|t?std|t?sd|var|variance"
    r"|e?adc|(col)?fa|md|rd|ad|mk|[lv][123]|tensor|fod|odi|icvf|[a-z]?cb[fv]|mtt|ttp|tmax|att"
    r"|ktrans|perfusion|deltam|q?t[12]rho|qt[12]|r[12](s|star)?|mtr|mtsat|mwf|qsm|chi|f?alff|reho"
    r"|pet|suvr?|ct|dose|ratio"
)
_CONTRAST_WORD = re.compile(r"t[12]w?|flair|mprage|bold|func|fmri|dwi|asl")
_STRIPPED_WORD = re.compile(r"brain|bet|stripped|skullstripped")


@dataclass(frozen=True)
class NameEvidence:
    objection: str = ""  # why the scan must stay lossless
    bids_suffix: str = ""  # a BIDS suffix of a magnitude image
    contrast: bool = False  # a word such as T1 or BOLD
    stripped: bool = False  # a word for skull stripping


def read_name(path: Path | None) -> NameEvidence:
    """The name as given counts, not that of a link's target, which git-annex makes a hash."""
    if path is None:
        return NameEvidence()
    for folder in path.absolute().parent.resolve().parts + path.parent.parts:
        if folder in _LOSSLESS_FOLDERS:
            return NameEvidence(f"it is under {folder}/")
    stem = split_name(path)[0]
    if (bids := _BIDS_NAME.fullmatch(stem)) and not _INFORMAL_SUFFIX.fullmatch(bids[2]):
        return _read_bids_name(*bids.groups())
    words = _words(stem)
    return NameEvidence(
        _objection(words),
        contrast=any(map(_CONTRAST_WORD.fullmatch, words)),
        stripped=any(map(_STRIPPED_WORD.fullmatch, words)),
    )


def _read_bids_name(prefix: str, suffix: str) -> NameEvidence:
    entities = dict(entity.split("-", 1) for entity in prefix.split("_")[:-1])
    if not _BIDS_MAGNITUDE.fullmatch(suffix):
        return NameEvidence(f"its BIDS suffix, {suffix}, is not that of a magnitude image")
    if entities.get("part", "mag") != "mag":
        return NameEvidence("its BIDS name says that it is not the magnitude part")
    labels = " ".join(value for key, value in entities.items() if key not in _FREE_LABELS)
    return NameEvidence(_objection(_words(labels)), suffix)


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(sub|ses|task)-[a-z0-9]+", "", text.lower()))


def _objection(words: list[str]) -> str:
    word = next(filter(_OTHER_WORD.fullmatch, words), None)
    return f'"{word}" in its name suggests that it is not a magnitude image' if word else ""
