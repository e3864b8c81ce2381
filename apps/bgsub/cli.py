"""The `bgsub` command."""

import os
from pathlib import Path
from typing import Any

import click

from _appkit import options as shared
from _appkit.errors import exit_on_error
from _appkit.jobs import Outcome, show
from _appkit.process import use_one_blas_thread
from bgsub.batches.search import is_one_clip
from bgsub.report import Interrupted
from bgsub.results.destination import MASK_FORMS
from bgsub.runs import Order, read_options
from bgsub.settings import DETAILS, FEATURES, Settings
from bgsub.sources.timing import TIMEOUT, parse_seconds

FILE = click.Path(path_type=Path)


def _ranks(text: str) -> tuple[int, ...]:
    try:
        return tuple(map(int, text.split(",")))
    except ValueError:
        raise ValueError(f"{text!r} is not three whole numbers, such as 4,4,4") from None


def _setting(flag: str, kind: Any, metavar: str | None, text: str) -> Any:
    """An option with no default of its own, so that a loaded model keeps what is not given."""
    default = getattr(Settings, flag[2:].replace("-", "_"))
    shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
    suffix = "" if default is None else f"  [default: {shown}]"
    return click.option(flag, type=kind, metavar=metavar, help=text + suffix)


def _mark(flag: str, metavar: str, text: str) -> Any:
    return click.option(flag, multiple=True, metavar=metavar, help=text + " May be repeated.")


@click.command(no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option("-o", "--out", type=FILE, required=True, metavar="DIR", help="For masks and tables.")
@click.option(
    "--masks",
    type=click.Choice(MASK_FORMS),
    default="png",
    show_default=True,
    help="A PNG for each frame, one lossless masks.mkv, or only the tables.",
)
@click.option("--clips", is_flag=True, help="Write each event's video and picture, and index.html.")
@click.option(
    "--overlay", type=FILE, metavar="MP4", help="Write a video with the objects outlined."
)
@click.option("--save-background", type=FILE, metavar="IMAGE", help="Write the empty scene.")
@click.option("--save-model", type=FILE, metavar="FILE", help="Write the model as it ends.")
@click.option("--load-model", type=FILE, metavar="FILE", help="Start from a saved model.")
@click.option("--background", type=FILE, metavar="IMAGE", help="Start from the empty scene.")
@click.option("--roi", type=FILE, metavar="IMAGE", help="Watch only where this image is white.")
@_mark("--region", "X1,Y1,X2,Y2,...", "Watch only this rectangle or polygon.")
@_mark("--ignore", "X1,Y1,X2,Y2,...", "Do not watch this one.")
@_mark("--zone", "[NAME=]X1,Y1,X2,Y2,...", "Time each track in this one.")
@_mark("--line", "[NAME=]X1,Y1,X2,Y2", "List the tracks that cross this line.")
@click.option("--continue", "continues", is_flag=True, help="A folder's clips are one recording.")
@click.option(
    "--start", type=parse_seconds, default="0", metavar="TIME", help="Seconds or H:MM:SS."
)
@click.option("--end", type=parse_seconds, default="inf", metavar="TIME", help="Stop before this.")
@click.option("--fps", type=float, help="The rate of stills [default: 25]; overrides timestamps.")
@click.option(
    "--timeout",
    type=float,
    default=TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for a live source's next frame, reconnecting if need be; or inf.",
)
@click.option("--skip-damage", is_flag=True, help="Leave out damaged frames, and go on.")
@_setting("--sensitivity", float, None, "Above 1 finds fainter objects; below 1, fewer false ones.")
@_setting("--detail", click.Choice(DETAILS), None, "fine suits objects of a few pixels only.")
@_setting("--min-area", int, "PIXELS", "Drop smaller blobs.")
@_setting("--hold", parse_seconds, "SECONDS", "How long a still object stays foreground, or inf.")
@_setting("--features", click.Choice(FEATURES), None, "learned adds a pretrained network's.")
@_setting("--weights", str, "DIR", "That network's files, in place of a download.")
@_setting("--initial-frames", int, "N", "Frames in the tensor that gives the initial factors.")
@_setting("--ranks", _ranks, "A,B,T", "Tucker ranks along a tile's rows, its columns, and time.")
@_setting("--forgetting", float, None, "The share of the past that each update keeps.")
@_setting("--median", int, "SIDE", "The median filter's size; 1 for none.")
@shared.device
@shared.bitstream
@shared.scheduler
@shared.overwrite
@shared.as_json
@shared.quiet
@shared.version
def main(
    inputs: tuple[str, ...],
    out: Path,
    device: str,
    bitstream: Path | None,
    scheduler: str | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Write a foreground mask for every frame, with tables of objects, tracks and events.

    An INPUT is a video, a folder of stills, a camera index, an RTSP or HTTP URL, or - for stdin.
    Several inputs, or a folder of clips, are mirrored into DIR, and DIR/all_events.csv lists the
    events of them all. A rerun does only what is left, and replaces nothing without --overwrite.
    """
    use_one_blas_thread()
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # it has much to say of an absent camera
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # the stages already keep the cores busy
    with exit_on_error(quiet=quiet):
        given = {name: value for name, value in options.items() if value is not None}
        order = Order(*read_options(out, **given), device, bitstream, overwrite)
        if len(inputs) > 1 or scheduler or not is_one_clip(inputs[0], out):
            from bgsub.batches.jobs import run_clips

            run_clips(inputs, order, scheduler=scheduler, as_json=as_json, quiet=quiet)
            return
        try:
            report = order.run(inputs[0], progress=not quiet)
        except Interrupted as stop:
            show(Outcome(str(stop.report), stop.report.as_dict()), as_json=as_json, quiet=quiet)
            raise
        show(Outcome(str(report), report.as_dict()), as_json=as_json, quiet=quiet)
