"""Metrics' pictures. They use no pyplot, which is for one thread and may open windows."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_COLOUR = "#e8710a"
_NUMBERED_CLASSES = 12
_drawing = threading.Lock()  # matplotlib's fonts are shared


def draw(paint: Callable[..., None], data: Sequence[Any]) -> NDArray[np.uint8]:
    with _drawing:
        figure = Figure(figsize=(4.8, 4.4), dpi=100)
        canvas = FigureCanvasAgg(figure)
        paint(figure.add_axes((0.15, 0.13, 0.8, 0.79)), *data)
        canvas.draw()
        return np.array(canvas.buffer_rgba())[..., :3]


def roc(axes: Any, false_rate: Floats, true_rate: Floats, auc: float) -> None:
    _unit_square(axes, f"ROC (AUC {auc:.4f})", "False positive rate", "True positive rate")
    axes.plot(false_rate, true_rate, color=_COLOUR)


def calibration(axes: Any, predicted: Floats, observed: Floats, shares: Floats) -> None:
    _unit_square(axes, "Calibration", "Predicted probability", "Share that is positive")
    axes.plot(predicted, observed, color=_COLOUR)
    axes.scatter(predicted, observed, s=8 + 400 * shares, color=_COLOUR)


def confusion(axes: Any, matrix: Floats, names: list[str], title: str) -> None:
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    axes.imshow(shares, cmap="Oranges", vmin=0, vmax=1)
    names = [_drawable(name) for name in names]
    long = max(map(len, names)) > 4
    style = {"fontsize": 8 if len(names) <= 20 else 6, "parse_math": False}
    axes.set_xticks(range(len(names)), names, rotation=90 * long, **style)
    axes.set_yticks(range(len(names)), names, **style)
    axes.set(title=title, xlabel="Predicted", ylabel="True")
    if long:
        axes.set_position((0.27, 0.28, 0.7, 0.64))
    if len(names) <= _NUMBERED_CLASSES:
        for (row, column), weight in np.ndenumerate(matrix):
            colour = "white" if shares[row, column] > 0.6 else "black"
            text = f"{weight:.0f}" if 10 <= weight < 1e5 else f"{weight:.2g}"
            size = 9 if len(names) <= 6 else 6
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)


def _drawable(name: str) -> str:
    """matplotlib would warn of each character that its font lacks."""
    font = get_font(findfont(FontProperties()))
    name = name if len(name) <= 12 else f"{name[:6]}…{name[-5:]}"
    return "".join(each if font.get_char_index(ord(each)) else "?" for each in name)


def _unit_square(axes: Any, title: str, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    axes.set(title=title, xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.grid(alpha=0.3)
