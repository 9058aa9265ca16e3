"""Line charts as one SVG, whose size does not grow with the number of points."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigdl_tb.run.overview import as_text
from bigdl_tb.run.repair.rewrite import Curves

_COLUMNS, _CELL = 2, 440
_LEFT, _TOP, _WIDTH, _HEIGHT = 70, 32, 340, 160
_LEGEND, _LINE = _TOP + _HEIGHT + 38, 16
# Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def draw(charts: Mapping[str, Curves], note: str) -> str:
    """`charts` holds, by title, the curves by name."""
    names = sorted({name for curves in charts.values() for name in curves})
    colours = {name: _COLOURS[index % len(_COLOURS)] for index, name in enumerate(names)}
    titles, parts, y = list(charts), [], 0
    for first in range(0, len(titles), _COLUMNS):
        row = titles[first : first + _COLUMNS]
        for column, title in enumerate(row):
            inner = "".join(_chart(title, charts[title], colours))
            parts.append(f'<g transform="translate({column * _CELL} {y})">{inner}</g>')
        y += _LEGEND + _LINE * max(len(charts[title]) for title in row)
    if note:
        parts.append(_text(8, y + _LINE, note))
        y += 2 * _LINE
    width = _CELL * max(1, min(len(titles), _COLUMNS))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" '
        f'viewBox="0 0 {width} {y}" font-family="sans-serif" font-size="11" fill="#333">'
        f'<rect width="100%" height="100%" fill="#fff"/>{"".join(parts)}</svg>'
    )


def _chart(title: str, curves: Curves, colours: Mapping[str, str]) -> Iterator[str]:
    first = min(int(steps[0]) for steps, _, _ in curves.values())
    last = max(int(steps[-1]) for steps, _, _ in curves.values())
    finite = np.concatenate([values[np.isfinite(values)] for _, _, values in curves.values()])
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    yield _text(_LEFT, 20, _shorten(title, 46), 'font-size="13" font-weight="bold"')
    yield f'<path d="M{_LEFT} {_TOP}v{_HEIGHT}h{_WIDTH}" fill="none" stroke="#999"/>'
    for value, label in _ticks(low, high) if len(finite) else []:
        y = _TOP + _HEIGHT * (1 - _share(value, low, high))
        yield f'<path d="M{_LEFT} {y:.1f}h{_WIDTH}" stroke="#e4e4e4"/>'
        yield _text(_LEFT - 6, y + 4, label, 'text-anchor="end"')
    for step in sorted({first, (first + last) // 2, last}):
        share = (step - first) / (last - first) if last > first else 0.5
        anchor = {0.0: "start", 1.0: "end"}.get(share, "middle")
        yield _text(
            _LEFT + _WIDTH * share, _TOP + _HEIGHT + 15, str(step), f'text-anchor="{anchor}"'
        )
    for index, (name, (steps, _, values)) in enumerate(curves.items()):
        # Unsigned, since the distance between two steps may not fit an int64.
        offsets = steps.astype(np.uint64) - np.uint64(first % 2**64)
        xs = _LEFT + _WIDTH * _share(offsets.astype(float), 0, last - first)
        good = np.isfinite(values)
        ys = _TOP + _HEIGHT * (1 - _share(np.where(good, values, low).astype(float), low, high))
        yield (
            f'<path class="curve" d="{_line(xs, ys, good)}" fill="none" stroke="{colours[name]}" '
            'stroke-width="1.5" stroke-linejoin="round" stroke-linecap="round"/>'
        )
        legend = f"{_shorten(name, 30)}: {values[-1]:.6g} at step {steps[-1]}"
        if not good.all():
            legend += f" ({np.count_nonzero(~good)} not finite)"
        yield _text(_LEFT, _LEGEND + _LINE * index, legend, f'fill="{colours[name]}"')


def _line(xs: NDArray[Any], ys: NDArray[Any], good: NDArray[np.bool_]) -> str:
    """Keeps the ends and extremes of each column of pixels, so that no spike is lost."""
    rows = np.flatnonzero(good)
    if not len(rows):
        return ""
    pieces: list[list[int]] = []
    for column in np.split(rows, np.flatnonzero(np.diff(xs[rows].astype(int))) + 1):
        if not pieces or column[0] > pieces[-1][-1] + 1:  # what is not finite leaves a gap
            pieces.append([])
        extremes = column[[0, int(ys[column].argmin()), int(ys[column].argmax()), -1]]
        pieces[-1] += np.unique(extremes).tolist()
    dot = "m-1.5 0a1.5 1.5 0 1 0 3 0a1.5 1.5 0 1 0-3 0"
    return "".join(
        "M" + "L".join(f"{xs[row]:.1f} {ys[row]:.1f}" for row in piece) + dot * (len(piece) == 1)
        for piece in pieces
    )


def _share(value: Any, low: float, high: float) -> Any:
    span = high / 2 - low / 2  # halves cannot overflow
    return (value / 2 - low / 2) / span if span else value * 0 + 0.5


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Round values, with as many digits as tell them apart."""
    size, rough = max(abs(low), abs(high)), high / 5 - low / 5
    if rough <= max(size * 1e-14, 1e-300):
        return [(low, f"{low:.6g}")]
    power = 10.0 ** math.floor(math.log10(rough))
    gap = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    digits = max(6, math.ceil(math.log10(size / power)) + 1)
    numbers = range(math.ceil(low / gap), math.floor(high / gap) + 1)
    return [(number * gap, f"{number * gap:.{digits}g}") for number in numbers]


def _shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{as_text(text)}</text>'
