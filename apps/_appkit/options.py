"""Command-line options that mean the same in every command."""

from pathlib import Path

import click

from accel.devices import DEVICE_NAMES

version = click.version_option(package_name="rhosvd")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object per input.")
quiet = click.option("--quiet", is_flag=True, help="Show no progress and no summary.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace existing outputs.")
device = click.option(
    "--device",
    type=click.Choice(DEVICE_NAMES),
    default="cpu",
    show_default=True,
    help="Where the decomposition runs; `rhosvd devices` lists what is usable.",
)
bitstream = click.option(
    "--bitstream",
    type=click.Path(path_type=Path),
    help="The core's .bit file, with its .hwh beside it, for --device fpga.",
)
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run the batch on this Dask cluster, which must share the file system.",
)
