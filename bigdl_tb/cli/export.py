"""`bigdl-tb export`: scalars as CSV, JSON Lines or Parquet."""

import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import click

from bigdl_tb.cli.options import run_option, storage_option, tag_option

_FORMATS = ("csv", "jsonl", "parquet")
_EXTENSIONS = {f".{name}": name for name in _FORMATS} | {".ndjson": "jsonl", ".pq": "parquet"}


@click.command()
@click.argument("path")
@click.option("-o", "--output", metavar="FILE", default="-", help="A path or URI to write to.")
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="By default FILE's extension, or CSV on standard output.",
)
@run_option
@tag_option
@storage_option
def export(
    path: str,
    output: str,
    form: str | None,
    runs: tuple[str, ...],
    tags: tuple[str, ...],
    storage_options: dict[str, Any],
) -> None:
    """Write the scalars in PATH as a table: run, tag, step, value, wall_time."""
    from bigdl_tb.cli.reading import chosen_runs, with_progress
    from bigdl_tb.cli.table_files import whole_file, write_table
    from bigdl_tb.reader.tables import scalar_batches
    from bigdl_tb.storage.location import locate

    output = output.strip()
    if not output:
        raise click.UsageError("--output needs a file's name")
    form = form or (
        "csv" if output == "-" else _EXTENSIONS.get(os.path.splitext(output)[1].lower())
    )
    if form is None:
        raise click.UsageError(
            f"{output!r} does not end in .csv, .jsonl or .parquet: rename it, or pass --format"
        )
    on_terminal = output == "-" and sys.stdout.isatty()
    if on_terminal and form == "parquet":
        raise click.UsageError("Parquet is not for a terminal: pass --output")
    chosen = chosen_runs(locate(path, storage_options), runs)

    def batches() -> Iterator[Any]:
        missing = set(tags)
        for run in chosen if on_terminal else with_progress(chosen):
            for batch in scalar_batches(run, frozenset(tags) or None):
                if missing:
                    missing -= set(batch["tag"].unique().to_pylist())
                yield batch
        for tag in sorted(missing):
            warnings.warn(f"no scalar has the tag {tag!r}", RuntimeWarning, stacklevel=1)

    if output == "-":
        write_table(form, batches(), sys.stdout.buffer, on_terminal=on_terminal)
        sys.stdout.buffer.flush()
    else:
        with whole_file(locate(output, storage_options)) as file:
            write_table(form, batches(), file)
