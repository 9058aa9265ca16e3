"""The group of commands, and the turning of errors and warnings into plain lines."""

import warnings
from typing import Any

import click

from bigdl_tb.cli.doctor import doctor


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: click.echo(f"Warning: {text}", err=True)
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # as under `| head`: click ends quietly
            except (OSError, ValueError, ImportError) as error:
                raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands, commands=[doctor], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="bigdl_tb")
def main() -> None:
    """TensorBoard logs on local disks, HDFS and object stores."""
