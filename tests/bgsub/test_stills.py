import struct

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.bgsub.footage import (
    bgsub,
    images,
    lumas,
    masks_in,
    read,
    refusal,
    table,
    write_stills,
    write_video,
)


def as_grey(frames):
    return np.array([cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in frames], int)


def test_an_untidy_folder_gives_the_masks_of_the_video(tmp_path):
    folder = write_stills(tmp_path / "夜 [1]", name="cam2 frame{}.PNG")
    for stray in ("Thumbs.db", "notes.txt", "._cam2 frame1.PNG", "preview.mp4"):
        (folder / stray).write_text("stray")
    for stray in ("ROI.png", "cam2 frame7 copy.png", "thumbs/1.png", "thumbs/2.png"):
        write_stills((folder / stray).parent, images(1, 32, 32), stray.split("/")[-1])
    bgsub(folder, "--out", folder / "masks")
    bgsub(write_video(tmp_path / "a.mkv", codec="ffv1", pixels="bgr0"), "--out", tmp_path / "out")
    assert masks_in(tmp_path / "out").any()
    np.testing.assert_array_equal(masks_in(folder / "masks"), masks_in(tmp_path / "out"))


@pytest.mark.parametrize("suffix", ["png", "jpg", "JPEG", "bmp", "tif", "webp", "ppm"])
def test_formats_decode_as_opencv_decodes_them(tmp_path, suffix):
    write_stills(tmp_path, images(4, 95, 63), "{}." + suffix)
    expected = as_grey(cv2.imread(str(tmp_path / f"{n}.{suffix}")) for n in range(1, 5))
    assert np.abs(lumas(read(tmp_path)) - expected).mean() < 0.7


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_stills_keep_their_contrast(tmp_path, suffix):
    frames = as_grey(images(8))
    write_stills(tmp_path, (frames + 7400).astype(np.uint16), "{}." + suffix)
    assert np.ptp(lumas(read(tmp_path)) - frames) <= 1


def test_exif_orientation_is_applied(tmp_path):
    jpeg = cv2.imencode(".jpg", images()[9])[1].tobytes()
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    path = tmp_path / "a.jpg"
    path.write_bytes(jpeg[:2] + b"\xff\xe1" + struct.pack(">H", 2 + len(exif)) + exif + jpeg[2:])
    assert np.abs(lumas(read(path)) - as_grey([np.rot90(images()[9], -1).copy()])).mean() < 3


@pytest.mark.parametrize(
    ("step", "fps", "warns"), [(5, None, True), (5, 0.2, False), (0, None, False)]
)
def test_a_time_lapse_is_told_its_rate(tmp_path, caplog, step, fps, warns):
    for index, image in enumerate(images(4)):
        exif = Image.Exif()
        exif[ExifTags.Base.DateTime] = f"2024:03:01 22:00:{index * step:02d}"
        Image.fromarray(image).save(tmp_path / f"{index}.jpg", exif=exif)
    read(tmp_path, fps=fps)
    assert "give --fps 0.2" in caplog.text if warns else not caplog.text


def test_grey_stills_among_coloured_ones_get_neutral_chroma(tmp_path):
    write_stills(tmp_path, [images()[0], images()[1, ..., 0]])
    assert (read(tmp_path)[1].planes.cb == 128).all()


def test_a_span_of_stills_keeps_its_numbers(tmp_path):
    frames = read(write_stills(tmp_path), start=2, end=3.5, fps=2)
    assert [(frame.number, frame.seconds) for frame in frames] == [(5, 2), (6, 2.5), (7, 3)]


def test_freely_named_stills_are_all_frames(tmp_path):
    for name, image in zip(("a", "B", "c10"), images()[3:], strict=False):
        write_stills(tmp_path, [image], f"{name}.png")
    assert np.abs(lumas(read(tmp_path)) - as_grey(images()[3:6])).max() <= 1


@pytest.mark.parametrize(
    ("other", "cause"), [("b{}.png", "several sequences"), ("a{}.jpg", "same frame")]
)
def test_an_ambiguous_folder_is_refused(tmp_path, other, cause):
    for name in ("a{}.png", other):
        write_stills(tmp_path / "in", images(5), name)
    assert cause in refusal(tmp_path / "in", "--out", tmp_path / "out")


def test_signed_levels_do_not_wrap_at_zero(tmp_path):
    grey = as_grey(images(6))
    for name, levels in (
        ("signed", np.int16(4 * grey - 500)),
        ("plain", np.uint16(4 * grey + 32268)),
    ):
        write_stills(tmp_path / name, levels, "{}.tif")
        bgsub(
            tmp_path / name,
            "--out",
            tmp_path / f"{name}-out",
            "--save-background",
            tmp_path / f"{name}.png",
        )
    signed, plain = (cv2.imread(str(tmp_path / f"{name}.png")) for name in ("signed", "plain"))
    np.testing.assert_array_equal(signed, plain)
    assert signed.std() > 5


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_a_cut_still_is_named(tmp_path, suffix, kept):
    path = write_stills(tmp_path / "in", images(8), "{}." + suffix) / f"6.{suffix}"
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert f"frame 6, {path}" in refusal(tmp_path / "in", "--out", tmp_path / "out")
    assert len(masks_in(tmp_path / "out")) == 5


@pytest.mark.parametrize("threads", ["1", "3"])
def test_damaged_stills_can_be_skipped(tmp_path, monkeypatch, threads):
    monkeypatch.setattr("bgsub.sources.ffmpeg.container.THREADED_PIXELS", 0)
    monkeypatch.setenv("RHOSVD_THREADS", threads)
    folder = write_stills(tmp_path / "in", images(8))
    for number in (1, 6):
        (folder / f"{number}.png").write_text("cut")
    assert "with 2 gaps" in bgsub(folder, "--out", tmp_path / "out", "--skip-damage").stdout
    assert [row["frame"] for row in table(tmp_path / "out/frames.csv")] == [2, 3, 4, 5, 7, 8]


def test_a_stack_in_one_file_does_not_pass_for_its_first_frame(tmp_path):
    cv2.imwritemulti(str(tmp_path / "a.tif"), list(images(3)))
    assert "several frames" in refusal(tmp_path / "a.tif", "--out", tmp_path / "out")


def test_stills_may_change_size(tmp_path):
    write_stills(tmp_path, [*images(3), images(1, 48, 32)[0]])
    assert [frame.planes.luma.shape for frame in read(tmp_path)] == [(64, 96)] * 3 + [(32, 48)]
