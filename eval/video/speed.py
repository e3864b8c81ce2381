"""Speed and memory of bgsub beside OpenCV's MOG2, on the same clips and cores.

    python -m eval.video.speed [CLIP...] [--only process quiet apply memory tracking]

Without clips it generates the demo scene at several sizes, and keeps them in --out for next time.

process  file to PNG masks, whole process, against a plain OpenCV script
quiet    CPU time of the command with --masks none on an empty scene, against decoding alone
apply    CPU time of Subtractor.apply against MOG2's apply, both on one thread
memory   peak resident memory of the command, on a clip and on ten times its length
tracking CPU time in blobs, tracks and events, beside the rest of a run that writes no masks
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from eval.processes import Cost, installed, run
from eval.reporting import write_table

BGSUB = [installed("bgsub")]
OPENCV_SCRIPT = """
import sys, cv2
capture, model, number = cv2.VideoCapture(sys.argv[1]), cv2.createBackgroundSubtractorMOG2(), 0
while (frame := capture.read()[1]) is not None:
    number += 1
    cv2.imwrite(f"{sys.argv[2]}/bin{number:06d}.png", cv2.medianBlur(model.apply(frame), 5))
"""
DECODE_SCRIPT = """
import sys, av
with av.open(sys.argv[1]) as container:
    for frame in container.decode(video=0):
        pass
"""
QUIET_SCRIPT = """
import sys, av, numpy as np
scene = next(av.open(sys.argv[1]).decode(video=0)).to_ndarray(format="yuv420p")
rng, group = np.random.default_rng(0), 50
with av.open(sys.argv[2], "w") as container:
    options = {"preset": "veryfast", "tune": "zerolatency", "b": "4M", "g": str(group)}
    stream = container.add_stream("libx264", 25, options)
    stream.height, stream.width = len(scene) * 2 // 3, scene.shape[1]
    packets = []
    for _ in range(group):
        noisy = np.clip(scene + 2 * rng.standard_normal(scene.shape, np.float32) + 0.5, 0, 255)
        packets += stream.encode(av.VideoFrame.from_ndarray(noisy.astype(np.uint8), "yuv420p"))
    for index in range(int(sys.argv[3])):
        packet = av.Packet(bytes(packets[index % group]))
        packet.stream, packet.time_base = stream, packets[0].time_base
        packet.pts = packet.dts = index
        packet.is_keyframe = index % group == 0
        container.mux(packet)
"""
MAKE_CLIP = Path(__file__).parents[2] / "data" / "make_clip.py"
GENERATED = {  # width, height, frames
    "process": ((640, 360, 100), (320, 240, 1000), (320, 240, 5000), (1920, 1080, 500)),
    "quiet": ((1920, 1080, 1500),),
    "apply": ((320, 240, 1000), (1280, 720, 200), (1920, 1080, 500)),
    "tracking": ((320, 240, 1000), (1280, 720, 200)),
    "memory": ((320, 240, 1000), (3840, 2160, 60)),
}
APPLY_FRAMES = 200
WARM_UP_FRAMES = 30  # in which both models start up; they are not timed

Row = dict[str, Any]


def write_masks(command: Sequence[object]) -> tuple[Cost, int]:
    """Run a command whose last argument is a folder, and count the masks that it leaves there."""
    with tempfile.TemporaryDirectory() as folder:
        return run([*command, folder]), len(list(Path(folder).glob("bin*.png")))


def time_process(clip: Path, repeats: int) -> Row:
    commands: tuple[list[object], ...] = (
        [*BGSUB, clip, "--quiet", "--out"],
        [sys.executable, "-c", OPENCV_SCRIPT, clip],
    )
    rounds = [[write_masks(command) for command in commands] for _ in range(repeats)]
    counts = {count for results in rounds for _, count in results}
    if len(counts) > 1:
        raise SystemExit(f"{clip}: the two wrote different numbers of masks, {counts}")
    ours, peer = (
        Cost(*map(statistics.median, zip(*(results[side][0] for results in rounds), strict=True)))
        for side in range(2)
    )
    return {
        "frames": counts.pop(),
        **{f"bgsub_{name}": value for name, value in ours._asdict().items()},
        **{f"opencv_{name}": value for name, value in peer._asdict().items()},
        "times_as_fast": peer.wall_s / ours.wall_s,
    }


def time_quiet(clip: Path, repeats: int) -> Row:
    commands: tuple[list[object], ...] = (
        [*BGSUB, clip, "--quiet", "--masks", "none", "--out"],
        [sys.executable, "-c", DECODE_SCRIPT, clip],
    )
    rounds = [[write_masks(command)[0].cpu_s for command in commands] for _ in range(repeats)]
    ours, decoding = map(statistics.median, zip(*rounds, strict=True))
    return {"bgsub_cpu_s": ours, "decoding_cpu_s": decoding, "times_decoding": ours / decoding}


def time_apply(clip: Path) -> Row:
    import cv2
    from threadpoolctl import threadpool_limits

    from bgsub import Subtractor

    cv2.setNumThreads(1)
    seconds, timed = [0.0, 0.0], 0
    capture = cv2.VideoCapture(str(clip), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    models: list[Any] = [Subtractor(), cv2.createBackgroundSubtractorMOG2()]
    with threadpool_limits(1):
        for index in range(APPLY_FRAMES):
            if (frame := capture.read()[1]) is None:
                break
            timed += index >= WARM_UP_FRAMES
            for side, model in enumerate(models):
                began = time.process_time()
                model.apply(frame)
                seconds[side] += (time.process_time() - began) * (index >= WARM_UP_FRAMES)
    if not timed:
        raise SystemExit(f"{clip}: apply needs more than {WARM_UP_FRAMES} frames")
    ours, peer = (1000 * total / timed for total in seconds)
    return {"subtractor_cpu_ms": ours, "mog2_cpu_ms": peer, "share_of_mog2": ours / peer}


def time_tracking(clip: Path) -> Row:
    from bgsub import subtract
    from bgsub.tracking.tracker import Findings, Tracker

    add, spent = Tracker.add, list[float]()

    def timed(*arguments: Any, **options: Any) -> Findings:
        began = time.thread_time()
        found = add(*arguments, **options)
        spent.append(time.thread_time() - began)
        return found

    with tempfile.TemporaryDirectory() as folder:
        subtract(clip, Path(folder, "to load the kernels"), masks="none", end=1)
        with patch.object(Tracker, "add", timed):
            began = time.process_time()
            subtract(clip, Path(folder, "timed"), masks="none", end=60)
            rest = time.process_time() - began - sum(spent)
    return {"tracker_cpu_ms": 1000 * statistics.mean(spent), "share_added": sum(spent) / rest}


def measure_memory(clip: Path) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        playlist = Path(folder) / "ten times.ffconcat"
        (Path(folder) / "clip").symlink_to(clip.absolute())
        playlist.write_text("ffconcat version 1.0\n" + "file clip\n" * 10)
        (short, frames), (long, more) = (
            write_masks([*BGSUB, path, "--quiet", "--out"]) for path in (clip, playlist)
        )
    return {
        "frames": frames,
        "peak_mb": short.peak_mb,
        "long_frames": more,
        "long_peak_mb": long.peak_mb,
    }


def generated(folder: Path, width: int, height: int, frames: int) -> Path:
    clip = folder / f"{width}x{height}x{frames}"
    if not (clip / "temporalROI.txt").exists():  # written last
        run([sys.executable, MAKE_CLIP, clip, f"--frames={frames}", "--size", width, height])
    return clip / "input.mp4"


def generated_quiet(folder: Path, width: int, height: int, frames: int) -> Path:
    """The empty street under a sensor's noise, at a camera's bit rate: one group, over and over."""
    clip = folder / f"{width}x{height}x{frames}-quiet" / "input.mp4"
    if not clip.exists():
        clip.parent.mkdir(parents=True, exist_ok=True)
        street = generated(folder, width, height, 1)
        run([sys.executable, "-c", QUIET_SCRIPT, street, clip, frames])
    return clip


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("clips", nargs="*", type=Path, metavar="CLIP")
    parser.add_argument("--only", nargs="+", choices=GENERATED, default=GENERATED)
    parser.add_argument("--repeats", type=int, default=3, help="of each process, for the median")
    parser.add_argument("--out", type=Path, default=Path("results"))
    arguments = parser.parse_args(argv)
    measures: dict[str, Callable[[Path], Row]] = {
        "process": partial(time_process, repeats=arguments.repeats),
        "quiet": partial(time_quiet, repeats=arguments.repeats),
        "memory": measure_memory,
        "apply": time_apply,  # these come last, since their imports would count in a child's peak
        "tracking": time_tracking,
    }
    for name, measure in measures.items():
        if name in arguments.only:
            make = generated_quiet if name == "quiet" else generated
            clips = arguments.clips or [make(arguments.out / "clips", *s) for s in GENERATED[name]]
            rows = [{"clip": f"{clip.parent.name}/{clip.name}", **measure(clip)} for clip in clips]
            write_table(rows, arguments.out / f"bgsub_{name}.tsv")


if __name__ == "__main__":
    main()
