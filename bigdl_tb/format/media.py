"""Images and sound, each as a serialized `Summary.Value`."""

import io
import wave
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigdl_tb.format.checks import check_array, check_positive

_GRID_COLUMNS = 8


def image_value(tag: str, pixels: Any, dataformats: Any) -> bytes:
    """uint8 pixels run to 255, and others to 1. A batch becomes one grid."""
    from PIL import Image

    batch = _as_batch(check_array(pixels, "the image"), str(dataformats).strip().upper())
    if batch.dtype != np.uint8:
        batch = (np.nan_to_num(batch * 1.0).clip(0, 1) * 255.0).astype(np.uint8)
    if batch.shape[3] == 1:
        batch = batch.repeat(3, axis=3)
    count, height, width, channels = batch.shape
    columns = min(count, _GRID_COLUMNS)
    cells = np.pad(batch, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    grid = cells.reshape(-1, columns, height, width, channels).swapaxes(1, 2)
    picture, png = Image.fromarray(grid.reshape(-1, columns * width, channels)), io.BytesIO()
    picture.save(png, "PNG")
    size = {"height": picture.height, "width": picture.width, "colorspace": channels}
    return _value(tag, image={**size, "encoded_image_string": png.getvalue()})


def figure_pixels(figure: Any, close: bool) -> NDArray[np.uint8]:
    """A matplotlib figure or a list of them, as NHWC."""
    from matplotlib import pyplot
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    figures = figure if isinstance(figure, list | tuple) else [figure]
    if not figures or not all(isinstance(each, Figure) for each in figures):
        raise TypeError(f"figure must be a matplotlib Figure or a list of them, not {figure!r:.60}")
    pictures = []
    for each in figures:
        canvas = FigureCanvasAgg(each)
        canvas.draw()
        pictures.append(np.asarray(canvas.buffer_rgba())[..., :3])
        if close:
            pyplot.close(each)
    return np.stack(pictures)


def audio_value(tag: str, sound: Any, sample_rate: Any) -> bytes:
    """Samples from -1 to 1: one channel in any shape, or two as columns."""
    rate, samples = check_positive(sample_rate, "sample_rate"), check_array(sound, "the sound")
    channels = 1 if samples.size == max(samples.shape, default=1) else 2
    if channels == 2 and samples.shape[1:] != (2,):
        raise ValueError(f"the sound must have the shape (L,) or (L, 2), not {samples.shape}")
    scaled = np.nan_to_num(samples.astype(np.float64)).clip(-1, 1) * 32767
    with wave.open(wav := io.BytesIO(), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(scaled.round().astype(np.int16).tobytes())
    audio = {
        "sample_rate": rate,
        "length_frames": samples.size // channels,
        "num_channels": channels,
    }
    content = {"content_type": "audio/wav", "encoded_audio_string": wav.getvalue()}
    return _value(tag, audio={**audio, **content})


def _as_batch(pixels: NDArray[Any], axes: str) -> NDArray[Any]:
    if "".join(sorted(axes)) not in ("HW", "CHW", "HNW", "CHNW"):
        raise ValueError(f"dataformats must be like 'CHW', 'HWC', 'HW' or 'NCHW', not {axes!r}")
    if pixels.ndim == len(axes):
        missing = "".join(axis for axis in "NC" if axis not in axes)
        expanded = pixels.reshape(pixels.shape + (1,) * len(missing))
        batch: NDArray[Any] = expanded.transpose([(axes + missing).index(axis) for axis in "NHWC"])
        if batch.size and batch.shape[3] in (1, 3, 4):
            return batch
    raise ValueError(
        f"an image of shape {pixels.shape} is not {axes!r} with 1, 3 or 4 channels: set dataformats"
    )


def _value(tag: str, **content: Any) -> bytes:
    from tensorboard.compat.proto.summary_pb2 import Summary

    return Summary.Value(tag=tag, **content).SerializeToString()
