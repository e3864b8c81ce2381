"""mri-compress, mri-decompress and mri-inspect."""

from pathlib import Path

import click

from _appkit import options
from _appkit.errors import InputError, exit_on_error
from _appkit.process import use_one_blas_thread
from mri import commands
from mri.policy.settings import Settings
from mri.study.planning import Coder
from mri.study.running import Running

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

    Nothing is lost unless you name a lossy mode. A folder's DICOM files are packed, its other
    files are copied, and SHA256SUMS lists them all. A rerun adds what is missing, and replaces
    nothing without --overwrite. Research software, not cleared for diagnosis.
    """
    with exit_on_error(quiet=quiet):
        if ranks and any(scan.name.strip(",").isdecimal() and not scan.exists() for scan in scans):
            raise InputError("join the ranks with commas and no spaces, as in --ranks 64,64,17")
        settings = Settings(ranks, psnr, ratio, max_error, lossless, lossy)
        if ranks is None:  # only a whole scan's decomposition has large products
            use_one_blas_thread()
        bitstream = bitstream and bitstream.absolute()
        running = Running(scheduler, overwrite, as_json, quiet, device not in ("cuda", "fpga"))
        commands.compress(scans, out, Coder(settings, device, bitstream), running, dry_run=dry_run)


@click.command("mri-decompress")
@click.argument("archives", metavar="ARCHIVE...", nargs=-1, required=True, type=_PATH)
@click.option("-o", "--out", metavar="PATH", help=f"- for stdout, or: {_OUTPUT_HELP}")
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
        commands.decompress(archives, out, Running(scheduler, overwrite, as_json, quiet))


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
    """Verify the checksums of .tkr archives, and show their shape, mode and error.

    In an archived study, also find any file that is missing, changed or extra.
    """
    with exit_on_error(quiet=quiet):
        use_one_blas_thread()
        commands.inspect(archives, against, figure, Running(scheduler, overwrite, as_json, quiet))
