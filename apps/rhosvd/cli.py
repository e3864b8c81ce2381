"""The `rhosvd` command: which devices are usable, and exporting an FPGA core."""

import json
from pathlib import Path

import click

from _appkit import options
from _appkit.errors import InputError, describe, exit_on_error
from _appkit.outputs import atomic_output, check_output
from accel.devices import DEVICE_NAMES, open_device
from accel.errors import DeviceError
from accel.fpga import FPGA_NAMES, check_fpga
from accel.fpga.boards import BOARDS
from accel.fpga.design import DESIGN_NAMES, load_design
from accel.fpga.export import BITSTREAM_SCRIPT, BUILD_SCRIPT, project_files


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@options.version
def main() -> None:
    """The devices that run the decomposition for bgsub and mri-compress."""


@main.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per device.")
def devices(as_json: bool) -> None:
    """List what --device can use here, and why not the rest."""
    with exit_on_error():
        for name in DEVICE_NAMES:
            reason = _obstacle(name)
            if as_json:
                click.echo(json.dumps({"device": name, "usable": not reason, "reason": reason}))
            else:
                click.echo(f"{name:8} {f'not usable: {reason}' if reason else 'usable'}")


@main.command()
@click.option(
    "--core",
    type=click.Choice(DESIGN_NAMES, case_sensitive=False),
    required=True,
    help="hls: float32, in Vitis HLS C++. rtl: integers, in Verilog.",
)
@click.option(
    "--board",
    "board_name",
    type=click.Choice(tuple(BOARDS), case_sensitive=False),
    required=True,
    help="What to size the core for. The xcvu9p gets the IP only.",
)
@click.option("--out", type=click.Path(path_type=Path), required=True, help="The folder to write.")
@options.overwrite
@options.quiet
@click.option("--json", "as_json", is_flag=True, help="Print the result as a JSON object.")
def export(
    core: str, board_name: str, out: Path, overwrite: bool, quiet: bool, as_json: bool
) -> None:
    """Write an FPGA core's sources, and the scripts that build it with AMD's tools."""
    with exit_on_error(quiet=quiet):
        if out.exists() and not out.is_dir():
            raise InputError(f"the output {out} is a file; name a folder")
        check_output(out / BUILD_SCRIPT, overwrite=overwrite)  # before any wait for Yosys
        design, board = load_design(core), BOARDS[board_name]
        files = project_files(design, board)
        _write_files(out, files, overwrite=overwrite)
    if as_json:
        result = {"core": core, "board": board.name, "out": str(out), "files": sorted(files)}
        click.echo(json.dumps(result | {"builds_bitstream": board.runs_pynq}))
    elif not quiet:
        product = (
            f"{design.top}.bit and {design.top}.hwh"
            if board.runs_pynq
            else f"the IP only: the {board.title} has no processor, so PYNQ cannot drive it"
        )
        click.echo(
            f"wrote {len(files)} files to {out}; there, `sh {BUILD_SCRIPT}` builds {product}"
        )


def _obstacle(name: str) -> str | None:
    try:
        if name in FPGA_NAMES:
            check_fpga(name)
        else:
            open_device(name)
    except DeviceError as error:
        return describe(error)
    return None


def _write_files(folder: Path, files: dict[str, str], *, overwrite: bool) -> None:
    for name in {*files, BITSTREAM_SCRIPT}:
        check_output(folder / name, overwrite=overwrite)
    (folder / BITSTREAM_SCRIPT).unlink(missing_ok=True)  # another board's must not stay
    for name, text in files.items():
        with atomic_output(folder / name) as partial:
            partial.write_text(text, encoding="utf-8")
