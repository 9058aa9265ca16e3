"""`bigdl-tb compact`: one event file for each folder."""

from typing import Any

import click

from bigdl_tb.cli.options import json_option, storage_option
from bigdl_tb.cli.output import counted, json_line, plain, progress


@click.command()
@click.argument("path")
@click.option("--force", is_flag=True, help="Also where a writer seems to be at work.")
@storage_option
@json_option
def compact(path: str, force: bool, storage_options: dict[str, Any], as_json: bool) -> None:
    """Merge the event files of each folder in PATH into one.

    It is safe to stop at any moment. Exits with 1 if a folder was left as it was, such as a live
    run's.
    """
    from bigdl_tb.cli.liveness import Liveness
    from bigdl_tb.reader.compaction import compact_folder
    from bigdl_tb.reader.files import entry_at, find_runs
    from bigdl_tb.storage.location import locate

    top = locate(path, storage_options)
    if not entry_at(top).is_dir:
        raise ValueError(f"{top} is a file: give its folder")
    runs, liveness = find_runs(top), Liveness()
    done: list[dict[str, Any]] = []
    left: list[dict[str, str]] = []
    with progress(len(runs), " folders") as bar:
        for run in runs:
            try:
                if not force and (sign := liveness.sign_of_life(run.folder)):
                    raise ValueError(f"{sign}; wait, or pass --force")
                before, after = compact_folder(run.folder)
                done.append({"run": run.name, "before": before, "after": after})
            except (OSError, ValueError) as error:
                left.append({"run": run.name, "reason": str(error)})
            bar.update()
    if as_json:
        click.echo(json_line({"ok": not left, "done": done, "left": left}))
    else:
        for each in left:
            click.echo(plain(f"Left {each['run']}: {each['reason']}"), err=True)
        before, after = (sum(each[key] for each in done) for key in ("before", "after"))
        click.echo(f"{counted(len(done), 'folder')} done: {counted(before, 'file')}, now {after:,}")
    raise SystemExit(1 if left else 0)
