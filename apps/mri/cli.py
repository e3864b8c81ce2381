"""mri-compress, mri-decompress and mri-inspect."""

from functools import partial
from pathlib import Path

import click

from _appkit import options
from _appkit.errors import InputError, exit_on_error
from _appkit.jobs import show
from _appkit.process import use_one_blas_thread
from accel.devices import open_device
from mri import study, work
from mri.settings import Settings

_PATH = click.Path(path_type=Path, readable=False)
_OUTPUT_HELP = "The output file, or the folder that mirrors the inputs.  [default: beside each]"


def _ranks(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(map(int, text.split(",")))
    except ValueError:
        raise click.BadParameter(f"give whole numbers, as in 64,64,17, not {text}") from None


@click.command("mri-compress")
@click.argument("scans", metavar="SCAN...", nargs=-1, required=True, type=_PATH)
@click.option("-o", "--out", metavar="PATH", help=_OUTPUT_HELP)
@click.option(
    "--ranks", metavar="A,B,C", callback=_ranks, help="One Tucker decomposition at these ranks."
)
@click.option("--psnr", metavar="DB", type=float, help="At least this PSNR; peak is max minus min.")
@click.option("--ratio", metavar="R", type=float, help="At least R times smaller than .nii.")
@click.option(
    "--max-error",
    metavar="E",
    type=float,
    help="Every voxel within E, in scaled units; alone, or with --psnr or --ranks.",
)
@click.option("--lossless", is_flag=True, help="Restore byte for byte.  [the default]")
@click.option(
    "--lossy", is_flag=True, help="Magnitude images within a third of their noise; others exact."
)
@click.option("--dry-run", is_flag=True, help="Show the mode that each file would get.")
@options.device
@options.bitstream
@options.scheduler
@options.overwrite
@options.as_json
@options.quiet
@options.version
def compress(
    scans: tuple[Path, ...],
    out: str | None,
    ranks: tuple[int, ...] | None,
    psnr: float | None,
    ratio: float | None,
    max_error: float | None,
    lossless: bool,
    lossy: bool,
    dry_run: bool,
    device: str,
    bitstream: Path | None,
    scheduler: str | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
) -> None:
    """Compress NIfTI scans, or folders of them such as a BIDS study, to .tkr archives.

    Nothing is lost unless you name a lossy mode. Research software, not cleared for diagnosis.
    """
    with exit_on_error(quiet=quiet):
        if ranks and any(scan.name.strip(",").isdecimal() and not scan.exists() for scan in scans):
            raise InputError("join the ranks with commas and no spaces, as in --ranks 64,64,17")
        settings = Settings(ranks, psnr, ratio, max_error, lossless, lossy)
        if ranks is None:  # only a whole scan's decomposition has large products
            use_one_blas_thread()
        bitstream = bitstream and bitstream.absolute()
        each = partial(work.compress, settings=settings, device=device, bitstream=bitstream)
        plan = study.plan_compression(scans, out, each, f"{settings} {device}")
        if dry_run:
            plan = study.as_dry_run(plan, settings)
        elif plan.is_batch and not scheduler and device != "cpu":
            open_device(device, bitstream=bitstream)  # one error for the run, not one for each scan
        _run(plan, scheduler, overwrite, as_json, quiet, parallel=device not in ("cuda", "fpga"))


@click.command("mri-decompress")
@click.argument("archives", metavar="ARCHIVE...", nargs=-1, required=True, type=_PATH)
@click.option("-o", "--out", metavar="PATH", help=_OUTPUT_HELP)
@options.scheduler
@options.overwrite
@options.as_json
@options.quiet
@options.version
def decompress(
    archives: tuple[Path, ...],
    out: str | None,
    scheduler: str | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
) -> None:
    """Restore NIfTI scans from .tkr archives, or from folders of them.

    A lossy scan gets a .lossy.json beside it, and never replaces its own original.
    """
    with exit_on_error(quiet=quiet):
        use_one_blas_thread()
        _run(study.plan_decompression(archives, out), scheduler, overwrite, as_json, quiet)


@click.command("mri-inspect")
@click.argument("archives", metavar="ARCHIVE...", nargs=-1, required=True, type=_PATH)
@click.option(
    "--against",
    metavar="SCAN",
    type=_PATH,
    help="Measure again, with SSIM, against the original scan or folder; or check a restored one.",
)
@click.option(
    "--figure",
    metavar="PNG",
    type=_PATH,
    help="With --against, draw original, restored and difference in three planes.",
)
@options.scheduler
@options.overwrite
@options.as_json
@options.quiet
@options.version
def inspect(
    archives: tuple[Path, ...],
    against: Path | None,
    figure: Path | None,
    scheduler: str | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
) -> None:
    """Verify the checksums of .tkr archives, and show their shape, mode, ranks and error."""
    with exit_on_error(quiet=quiet):
        use_one_blas_thread()
        plan = study.plan_inspection(archives, against, figure)
        _run(plan, scheduler, overwrite, as_json, quiet)


def _run(
    plan: study.Plan,
    scheduler: str | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
    parallel: bool = True,
) -> None:
    if plan.is_batch or scheduler:
        from _appkit.batch import run_batch

        plan.make_folders()
        run_batch(
            plan.jobs,
            plan.root,
            overwrite=overwrite,
            as_json=as_json,
            quiet=quiet,
            scheduler=scheduler,
            parallel=parallel,
        )
    else:
        (job,) = plan.jobs
        outcome = job.work(job.source, job.target, overwrite=overwrite, quiet=quiet)
        show(outcome, as_json=as_json, quiet=quiet)
