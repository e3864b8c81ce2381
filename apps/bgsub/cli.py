"""The `bgsub` command."""

import os
from pathlib import Path
from typing import Any

import click

from _appkit import options as shared
from _appkit.errors import exit_on_error
from _appkit.jobs import Outcome, show
from _appkit.process import use_one_blas_thread
from bgsub import batches
from bgsub.destination import MASK_FORMS
from bgsub.report import Interrupted
from bgsub.settings import FEATURES, Settings
from bgsub.sources.folders import is_one_clip
from bgsub.sources.timing import TIMEOUT, Timing, parse_seconds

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
@click.option("--overlay", type=FILE, metavar="MP4", help="Write a video with the masks drawn in.")
@click.option("--save-background", type=FILE, metavar="IMAGE", help="Write the empty scene.")
@click.option("--save-model", type=FILE, metavar="FILE", help="Write the model as it ends.")
@click.option("--load-model", type=FILE, metavar="FILE", help="Start from a saved model.")
@click.option("--background", type=FILE, metavar="IMAGE", help="Start from the empty scene.")
@click.option("--roi", type=FILE, metavar="IMAGE", help="Watch only where this image is white.")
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
    scheduler: str | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Write a foreground mask for every frame, with tables of frames, objects and events.

    An INPUT is a video, a folder of stills, a camera index, an RTSP or HTTP URL, or - for stdin.
    Several inputs, or a folder of clips, are mirrored into DIR, and DIR/all_events.csv lists the
    events of them all; a rerun does only what is left.
    """
    use_one_blas_thread()
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # it has much to say of an absent camera
    given = {name: options.pop(name) for name in Settings.__dataclass_fields__ if name in options}
    settings = {name: value for name, value in given.items() if value is not None}
    with exit_on_error(quiet=quiet):
        Settings(**settings)
        Timing(options["start"], options["end"], options["fps"])
        options |= settings
        if len(inputs) > 1 or scheduler or not is_one_clip(inputs[0], out):
            batches.run_clips(
                inputs,
                out,
                options,
                scheduler=scheduler,
                overwrite=overwrite,
                as_json=as_json,
                quiet=quiet,
            )
            return
        try:
            outcome = batches.run_clip(inputs[0], out, overwrite=overwrite, quiet=quiet, **options)
        except Interrupted as stop:
            show(Outcome(str(stop.report), stop.report.as_dict()), as_json=as_json, quiet=quiet)
            raise
        show(outcome, as_json=as_json, quiet=quiet)
