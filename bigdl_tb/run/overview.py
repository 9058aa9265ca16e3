"""A run's curves as they stand, for notebooks. Looking at them settles nothing."""

from html import escape
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigdl_tb.format.columns import Columns
from bigdl_tb.reader.files import RunFiles
from bigdl_tb.reader.points import scalars_of
from bigdl_tb.run.driver import Driver
from bigdl_tb.run.spec import SUMMARIES, RunSpec
from bigdl_tb.storage.deadline import Caller

# By tag: steps in ascending order, and their values.
Curves = dict[str, tuple[NDArray[np.int64], NDArray[Any]]]

_WAIT_SECONDS = 2.0
_MAX_ROWS = 20


def stored_curves(files: RunFiles) -> Curves:
    tags, parts = scalars_of(files, None)
    points = Columns.join(parts)
    order = np.lexsort((points.step, points.code))
    starts = np.searchsorted(points.code[order], np.arange(1, len(tags)))
    return {
        tag: (points.step[rows], points.value[rows])
        for tag, rows in zip(tags, np.split(order, starts), strict=False)
        if len(rows)
    }


def run_curves(spec: RunSpec, driver: Driver | None, *, wait: bool) -> dict[str, Curves]:
    """By summary, with the steps that have not settled. `wait` first takes in what is under way."""
    unsettled = {}
    if driver and not driver.forked and not driver.closed:
        if wait:
            driver.flush(settle=False)
        unsettled = {key: driver.preview(*key) for key in driver.series_keys()}
        if wait:
            driver.flush_summaries()  # what has settled before the preview is then on storage
    found = {name: stored_curves(RunFiles.of(spec.folder / name)) for name in SUMMARIES}
    for (name, tag), points in unsettled.items():
        if new := {step: p.value for step, p in points.items() if p and isinstance(p.value, float)}:
            steps, values = found[name].get(tag, (np.empty(0, np.int64), np.empty(0)))
            kept = ~np.isin(steps, list(points))
            steps = np.append(steps[kept], list(new))
            order = np.argsort(steps, kind="stable")
            found[name][tag] = steps[order], np.append(values[kept], list(new.values()))[order]
    return found


def run_html(spec: RunSpec, driver: Driver | None) -> str:
    title = f"<b>Run</b> <code>{as_text(str(spec.folder))}</code>"
    title = f"<p>{title} ({'closed' if spec.closed else 'open'})</p>"
    caller = Caller(lambda error: OSError(str(error)), _WAIT_SECONDS)
    try:
        found = caller.call(lambda _: run_curves(spec, driver, wait=False))
    except OSError as error:
        return f"{title}<p>Its values cannot be read for now: {as_text(str(error))}</p>"
    rows = [
        _row("td", name, tag, str(steps[-1]), f"{values[-1]:.6g}")
        for name, curves in found.items()
        for tag, (steps, values) in sorted(curves.items())
    ]
    if not rows:
        return f"{title}<p>No values yet.</p>"
    header = _row("th", "Summary", "Tag", "Last step", "Value")
    rest = f"<p>And {len(rows) - _MAX_ROWS} more.</p>" if len(rows) > _MAX_ROWS else ""
    return f"{title}<table>{header}{''.join(rows[:_MAX_ROWS])}</table>{rest}"


def as_text(text: str) -> str:
    """For HTML or SVG. XML has no way to write control characters."""
    return escape("".join(each if each.isprintable() else "\ufffd" for each in text))


def _row(kind: str, *cells: str) -> str:
    # The classes keep Jupyter from typesetting what lies between dollar signs.
    inner = "".join(f"<{kind}>{as_text(cell)}</{kind}>" for cell in cells)
    return f'<tr class="tex2jax_ignore mathjax_ignore">{inner}</tr>'
