from pathlib import Path

import numpy as np
import pytest
from bidsschematools.schema import load_schema

from eval.mri.recognition import judge, maps_of_series, maps_of_volume
from mri.formats.marker import is_marked
from mri.formats.scan import read_scan
from mri.policy import kind_of
from mri.policy.names import read_name
from mri.policy.recognition import recognise
from tests.mri import phantoms

VOLUME = phantoms.volume()
STRIPPED = phantoms.volume(phantoms.FINE) * phantoms.head_mask(phantoms.FINE)
MAPS = dict([*maps_of_volume(VOLUME), *maps_of_series(phantoms.series().astype(np.float32))])


def verdict(path, values, **header):
    return recognise(read_scan(phantoms.save(path, values, **header)))


@pytest.mark.parametrize("name", MAPS)
def test_a_map_with_no_name_is_lossless(name):
    assert judge(MAPS[name]).noise is None


def test_content_outweighs_a_wrong_name(tmp_path):
    """Only a map of rates, scaled up, is the very picture that T1 weighting gives."""
    maps = dict(maps_of_volume(phantoms.volume(phantoms.FINE)))
    path = tmp_path / "sub-01_T1w.nii"
    lossy = {kind for kind in maps if verdict(path, maps[kind], voxel=1).noise}
    assert lossy <= {"R1 in 1000/s"}


@pytest.mark.parametrize(
    "values",
    [
        VOLUME,
        VOLUME * np.float32(1.37),
        VOLUME + np.random.default_rng(0).random(VOLUME.shape),
        phantoms.volume((128, 128, 3))[..., 1],
        VOLUME[..., None],
        phantoms.series(),
        phantoms.acquire(phantoms.anatomy(), noise=80),
        phantoms.acquire(phantoms.anatomy()[..., None] * [1, 0.3, 0.25, 0.1]),
    ],
    ids=["volume", "scaled", "floats", "slice", "one volume", "series", "very noisy", "diffusion"],
)
def test_raw_magnitude_images_are_lossy(values):
    found = judge(values)
    assert found.noise, found.reason


@pytest.mark.parametrize("name", ["sub-01_desc-brain_T1w.nii.gz", "T1_brain.nii"])
def test_a_stripped_scan_with_a_name_is_lossy(tmp_path, name):
    found = verdict(tmp_path / name, STRIPPED, voxel=1)
    assert found.noise


@pytest.mark.parametrize("name", ["scan.nii", "T1.nii"])
def test_a_stripped_scan_could_otherwise_be_a_map(tmp_path, name):
    assert "quantitative" in verdict(tmp_path / name, STRIPPED, voxel=1).reason


def test_one_volume_of_a_run_with_cleared_air_is_lossless(tmp_path):
    """Its texture would be taken for noise, and the error would be above the real noise."""
    run = phantoms.series() * phantoms.head_mask((32, 32, 14))[..., None]
    assert verdict(tmp_path / "bold_brain.nii", run).noise
    assert "cannot be measured" in verdict(tmp_path / "bold_brain.nii", run[..., 0]).reason


def test_a_few_voxels_that_overflowed_keep_a_series_lossless():
    run = phantoms.series().astype(np.uint16) * np.uint16(20)
    assert judge(run.view(np.int16)).noise
    run[15, 15, 7, 3] = 40000
    assert "negative" in judge(run.view(np.int16)).reason


def test_zeros_that_are_not_stored_as_zero_are_lossless(tmp_path):
    found = verdict(tmp_path / "sub-01_T1w.nii", STRIPPED - np.int16(500), intercept=500)
    assert "not stored as zero" in found.reason


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"intent": "estimate"}, "intent"),
        ({"slope": 1e-3}, "small"),
        ({"slope": -1}, "slope"),
        ({"intercept": -1024}, "negative"),
    ],
)
def test_the_header_can_object(tmp_path, header, cause):
    found = verdict(tmp_path / "sub-01_T1w.nii", VOLUME, **header)
    assert found.noise is None
    assert cause in found.reason


@pytest.mark.parametrize(
    "name",
    [
        "sub-01_T1map",
        "sub-01_UNIT1",
        "sub-01_part-phase_bold",
        "sub-01_part-real_T2starw",
        "sub-01_dseg",
        "sub-01_rec-ADC_dwi",
        "sub-01_desc-brain_mask",
        "sub-01_label-GM_probseg",
        "sub-01_dir-AP_epi",
        "sub-01_magnitude1",
        "sub-01_pet",
        "sub-01_SomethingNew",
        "sub-01_part-phase_T2star",
        "sub-01_T1w_brain_pve_1",
        "sub-01_bold_tsnr",
        "fmap/sub-01_T1w",
        "study/derivatives/x/sub-01_T1w",
        "gre_e2_ph",
        "ep2d_diff_ADC",
        "dti_FA",
        "aparc+aseg",
        "zstat1",
        "spmT_0001",
        "con_0001",
        "varcope1",
        "T1map",
        "t1_map",
        "B1",
        "brainmask",
        "mp2rage_UNI",
        "rCBF",
        "1Warp",
        "R2star",
        "sourcedata/sub-01_T1w",
        "Derivatives/sub-01_T1w",
        "FMAP/sub-01_T1w",
        "sub-01_acq-ADC_dwi",
        "sub-01_desc-FA_dwi",
        "AD_012_ADC",
        "ADC_to_T1",
        "T1_map_to_T2",
        "MCI_012_T2_lesion",
        "CON_012_dti_AD",
        "wcon_0001_sub03",
        "ct",
    ],
)
def test_names_that_object(name):
    assert read_name(Path(f"{name}.nii.gz")).objection


@pytest.mark.parametrize(
    "name",
    [
        "sub-01_T1w",
        "sub-ct_ses-md_task-phase_run-1_bold",
        "sub-01_part-mag_T2w",
        "sub-01_acq-b1000_dwi",
        "sub-01_asl",
        "t1_mprage_sag_p2_iso",
        "ep2d_bold_resting_state",
        "flash_FA15",
        "scan",
        "sub-01_T1w_defaced",
        "sub-01_T1",
        "sub-01_ses-2_rest",
    ],
)
def test_names_that_do_not(name):
    assert not read_name(Path(f"{name}.nii.gz")).objection


def test_suffixes_agree_with_the_bids_schema():
    """The schema has no class of magnitude images, so the list that decides is our own."""
    rules = load_schema().rules.files.raw

    def passing(*groups):
        suffixes = {suffix for group in groups for suffix in group.suffixes}
        return {each for each in suffixes if read_name(Path(f"sub-01_{each}.nii")).is_bids}

    maps = rules.anat.parametric, rules.dwi.ScannerDerivatives, rules.fmap.fieldmaps
    assert not passing(*maps, rules.func.phase, rules.anat.defacemask)
    for group in (rules.anat.nonparametric, rules.func.func, rules.dwi.dwi, rules.perf.asl):
        assert set(group.suffixes) - passing(group) <= {"PD", "T2star"}  # deprecated, as ambiguous


GROUPS = "AD CON con MD MCI CT PET RD Lesion phase2 Hatfield Segal MAP ATLAS beta dose V1 R1"


@pytest.mark.parametrize(
    "form",
    ["{}_012_T2", "{}_0012_T2", "012_{}_T2", "{}-12-bold", "{}_012_dwi", "sub-01_acq-{}_T2w"],
)
def test_words_for_groups_and_protocols_never_decide(form):
    names = [Path(form.format(group) + ".nii") for group in GROUPS.split()]
    assert not [name for name in names if read_name(name).objection]
    assert len(set(map(kind_of, names)) - {""}) == 1


@pytest.mark.parametrize("name", ["012_T2_AD", "T2_CON_0012", "AD_012", "bold_r1", "dwi_AD_012"])
def test_an_abbreviation_out_of_its_place_does_not_decide(name):
    assert not read_name(Path(f"{name}.nii")).objection


ASL = "sub-01/perf/sub-01_echo-1_asl"
CONTEXT = "volume_type\nm0scan\ncontrol\nlabel\n"


@pytest.mark.parametrize(
    ("scan", "sidecar", "content", "objects"),
    [
        (ASL, "sub-01/perf/sub-01_aslcontext.tsv", CONTEXT + "cbf", True),
        (ASL, "aslcontext.tsv", CONTEXT + "deltaM", True),
        (ASL, "aslcontext.tsv", "", True),
        (ASL, "aslcontext.tsv", (CONTEXT + "cbf").encode("utf-16"), True),
        (ASL, "aslcontext.tsv", "\ufeff" + CONTEXT.replace("\n", "\r\n"), False),
        (ASL, "sub-01/perf/sub-01_run-2_aslcontext.tsv", CONTEXT + "cbf", False),
        (ASL, f"{ASL}.json", '{"Units": "mL/100g/min"}', True),
        (ASL, "sub-01/sub-01_asl.json", '{"Units": "Hz"}', True),
        (ASL, f"{ASL}.JSON", '{"Units": "Hz"}', True),
        (ASL, "asl.json", '{"EchoTime": NaN}', False),
        (ASL, "asl.json", '{"units": "Hz"}', True),
        (ASL, "aslcontext.tsv", CONTEXT.encode("utf-16"), False),
        (ASL, "dataset_description.json", '{"DatasetType": "Derivative"}', True),
        (ASL, "asl.json", '{"Units": "arbitrary"}', False),
        (ASL, "bold.json", '{"Units": "rad"}', False),
        (ASL, f"{ASL}.json", '{"Units": ', True),
        (ASL, f"{ASL}.json", "[]", True),
        (ASL, "dataset_description.json", '{"DatasetType": "derivative"}', True),
        (ASL, "dataset_description.json", '{"DatasetType": "raw"}'.encode("utf-16"), False),
        ("gre_7", "gre_7.json", '{"ImageType": ["ORIGINAL", "PRIMARY", "P", "ND"]}', True),
        ("mp2_7", "mp2_7.json", '{"ImageType": ["DERIVED", "PRIMARY", "T1 MAP", "ND"]}', True),
        ("mpr_7", "mpr_7.json", '{"ImageType": ["ORIGINAL", "PRIMARY", "M", "NORM"]}', False),
    ],
)
def test_files_around_a_scan_can_object(tmp_path, scan, sidecar, content, objects):
    (tmp_path / scan).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / sidecar).write_bytes(content.encode() if isinstance(content, str) else content)
    assert (verdict(tmp_path / f"{scan}.nii", VOLUME).noise is None) == objects


def test_a_marker_is_not_of_the_original_beside_it(tmp_path):
    (tmp_path / "scan.lossy.json").write_text('{"file": "scan.nii"}')
    (tmp_path / "scan.nii").touch()
    assert is_marked(tmp_path / "scan.nii")
    assert not is_marked(tmp_path / "scan.nii.gz")
    (tmp_path / "scan.lossy.json").write_text("{}")
    assert is_marked(tmp_path / "scan.nii.gz")
