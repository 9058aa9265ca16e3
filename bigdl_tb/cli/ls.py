"""`bigdl-tb ls`: the runs below a folder, and their tags."""

from typing import TYPE_CHECKING, Any

import click

from bigdl_tb.cli.options import json_option, run_option, storage_option, tag_option
from bigdl_tb.cli.output import json_line, print_table

if TYPE_CHECKING:
    from bigdl_tb.reader.files import RunFiles


@click.command()
@click.argument("path")
@run_option
@tag_option
@storage_option
@json_option
def ls(
    path: str,
    runs: tuple[str, ...],
    tags: tuple[str, ...],
    storage_options: dict[str, Any],
    as_json: bool,
) -> None:
    """List the runs in PATH, with their tags, steps and last values."""
    from bigdl_tb.cli.reading import chosen_runs, with_progress
    from bigdl_tb.storage.location import locate

    found: list[dict[str, Any]] = [
        {
            "run": run.name,
            "files": len(run.files),
            "bytes": sum(entry.size for entry in run.files),
            "tags": _describe(run, frozenset(tags) or None),
        }
        for run in with_progress(chosen_runs(locate(path, storage_options), runs))
    ]
    if as_json:
        click.echo(json_line({"runs": found}))
        return
    rows = [("RUN", "TAG", "KIND", "POINTS", "STEPS", "LAST")]
    for run in found:
        for tag in run["tags"]:
            steps = f"{tag['min_step']}..{tag['max_step']}"
            last = "" if tag["last_value"] is None else f"{tag['last_value']:.7g}"
            rows.append((run["run"], tag["tag"], tag["kind"], f"{tag['count']:,}", steps, last))
        if not run["tags"] and not tags:
            rows.append((run["run"], "", "", "0", "", ""))
    print_table(rows)


def _describe(run: "RunFiles", tags: frozenset[str] | None) -> list[dict[str, Any]]:
    import numpy as np

    from bigdl_tb.format.columns import Columns
    from bigdl_tb.format.decoder import Decoder
    from bigdl_tb.format.records import PLUGIN_NAME

    decoder = Decoder(None, tags)
    parts: list[Columns] = []
    others: dict[tuple[str, str], list[int]] = {}  # steps only, since images are large
    for data, found in run.scans():
        columns, values, resumed = decoder.decode(data, found)
        if resumed is not None:
            parts = [part.select(part.step < resumed) for part in parts]
            others = {key: [s for s in steps if s < resumed] for key, steps in others.items()}
        parts.append(columns)
        for value in values:
            if value.plugin != PLUGIN_NAME:
                others.setdefault((value.tag, value.plugin or "tensor"), []).append(value.step)

    rows: list[tuple[Any, ...]] = [
        (*key, len(steps), min(steps), max(steps), None) for key, steps in others.items() if steps
    ]
    points = Columns.join(parts)
    order = np.argsort(points.code, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(points.code[order])) + 1):
        if len(own):
            tag, last = decoder.tags[points.code[own[0]]], float(points.value[own[-1]])
            span = int(points.step[own].min()), int(points.step[own].max())
            rows.append((tag, "scalars", len(own), *span, last))
    fields = "tag", "kind", "count", "min_step", "max_step", "last_value"
    return [dict(zip(fields, row, strict=True)) for row in sorted(rows)]
