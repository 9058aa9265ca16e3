"""Scalars as an inline chart."""

import posixpath

from bigdl_tb.board.cell import Output
from bigdl_tb.board.chart import draw
from bigdl_tb.reader.files import RunFiles, confirmed_files, entry_at
from bigdl_tb.reader.points import scalar_curves
from bigdl_tb.reader.tables import Tags, tag_set
from bigdl_tb.run.layout import is_worker_folder
from bigdl_tb.run.overview import run_curves
from bigdl_tb.run.repair.rewrite import Curves
from bigdl_tb.run.run import Run
from bigdl_tb.run.spec import resolve_log_dir
from bigdl_tb.storage.location import Location, Options, PathArg

_MAX_CHARTS = 24


def plot(
    path: PathArg | Run | None = None, tags: Tags = None, *, storage_options: Options = None
) -> str:
    """Draw a chart for each tag, with a line for each run but the executors', and return the SVG.

    A notebook shows it in the cell. `path` is a file, a folder or a `Run`.
    """
    wanted = tag_set(tags)
    if isinstance(path, Run):
        top, runs = path._spec.folder, run_curves(path._spec, path._driver, wait=True)
    else:
        top = resolve_log_dir(path, storage_options)
        runs = {files.name: scalar_curves(files) for files in _runs(top)}
    known = sorted({tag for curves in runs.values() for tag in curves})
    if missing := sorted((wanted or set()) - set(known)):
        raise ValueError(f"{top} has no scalars tagged {missing}; it has {known[:_MAX_CHARTS]}")
    chosen = known[:_MAX_CHARTS] if wanted is None else sorted(wanted)
    note = "" if chosen else "No scalars yet."
    if wanted is None and len(known) > len(chosen):
        note = f"{len(chosen)} of {len(known)} tags are drawn: choose others with tags=."
    charts: dict[str, Curves] = {
        tag: {name: curves[tag] for name, curves in sorted(runs.items()) if tag in curves}
        for tag in chosen
    }
    svg = draw(charts, note)
    return Output.shown(svg, {"image/svg+xml": svg, "text/plain": f"<Chart of {top}>"})


def _runs(top: Location) -> list[RunFiles]:
    """Unlike the readers' walk, this one spares the listing of a thousand executors' folders."""
    entry = entry_at(top)
    if not entry.is_dir:
        return [RunFiles(top.parent.name, top.parent, [entry], is_one_file=True)]
    runs, pending = [], [""]
    while pending:
        below = pending.pop()
        entries = (top / below).entries()
        folders = (posixpath.join(below, each.name) for each in entries if each.is_dir)
        pending += [folder for folder in folders if not is_worker_folder(folder)]
        if files := confirmed_files(top / below, entries):
            runs.append(RunFiles(below or top.name, top / below, files))
    return runs
