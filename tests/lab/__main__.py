"""Open a shell, or run a command, with stand-in phones attached."""

import os
import subprocess
import sys
from pathlib import Path

import click

from tests.lab import Lab, LabUnavailable


@click.command(help=__doc__, context_settings={"allow_interspersed_args": False})
@click.option("--phones", "-n", type=click.IntRange(min=0), default=2, show_default=True)
@click.option(
    "--abi", type=click.Choice(["arm64-v8a", "x86_64"]), default="arm64-v8a", show_default=True
)
@click.option("--cpu", type=click.Choice(["cortex-a76", "cortex-a53"]), default="cortex-a76")
@click.option("--system", type=Path, help="A real Android release's folder, with bin and lib64.")
@click.option("--board", is_flag=True, help="Linux boards in place of phones.")
@click.argument("command", nargs=-1)
def main(phones, abi, cpu, system, board, command):
    try:
        with Lab() as lab:
            for _ in range(phones):
                phone = (
                    lab.add_board(abi, cpu=cpu) if board else lab.add(abi, cpu=cpu, system=system)
                )
                click.echo(f"{phone.serial}: simulated {abi} phone in {phone.folder}", err=True)
            command = command or [os.environ.get("SHELL", "sh")]
            sys.exit(subprocess.run([*lab.prefix, *command]).returncode)
    except LabUnavailable as error:
        raise click.ClickException(str(error)) from error


main()
