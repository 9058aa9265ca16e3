"""The `SummaryWriter` of torch and tensorboardX."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from time import strftime, time
from typing import Any
from urllib.parse import quote

from bigdl_tb.format import binned, media, tensors
from bigdl_tb.format.checks import check_mapping, check_number, check_step, check_tag, check_text
from bigdl_tb.format.events import resume_events, value_event
from bigdl_tb.format.names import check_suffix, hostname
from bigdl_tb.format.scalars import scalar_value as simple_value
from bigdl_tb.storage.location import Options, PathArg, locate
from bigdl_tb.writer.base import Writer
from bigdl_tb.writer.engine import Engine
from bigdl_tb.writer.fan_out import FanOut, addressed
from bigdl_tb.writer.patience import DEFAULT_TIMEOUT_MILLIS, Patience
from bigdl_tb.writer.sink import Discard, sink_for

_MAX_NAME_BYTES = 255


def _not_offered(name: str) -> Callable[..., None]:
    def refuse(*_: object, **__: object) -> None:
        raise NotImplementedError(f"bigdl_tb's SummaryWriter does not offer {name}")

    return refuse


class SummaryWriter(Writer):
    """Takes their arguments. `max_queue` is ignored, and `flush_secs` is only an upper limit."""

    def __init__(
        self,
        log_dir: PathArg | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        write_to_disk: bool = True,
        *,
        logdir: PathArg | None = None,
        timeout_millis: int = DEFAULT_TIMEOUT_MILLIS,
        storage_options: Options = None,
    ) -> None:
        if log_dir and logdir:
            raise TypeError("give the folder once: as log_dir or as logdir")
        default = f"runs/{strftime('%b%d_%H-%M-%S')}_{hostname()}{comment or ''}"
        folder = locate(log_dir or logdir or default, storage_options)
        self.log_dir = self.logdir = os.fspath(log_dir or logdir or default)
        self._purge = b""
        if purge_step is not None:
            self._purge = resume_events(check_step(purge_step, "purge_step"))
        self._purged: set[str] = set()
        engine = functools.partial(
            Engine,
            folder,
            Patience(timeout_millis),
            suffix=check_suffix(filename_suffix),
            longest_seconds=check_number(flush_secs, "flush_secs"),
        )
        super().__init__(
            engine(make_sink=sink_for if write_to_disk else Discard),
            engine(make_sink=FanOut if write_to_disk else Discard),  # for the folders below
        )
        self._engine.open()
        if self._purge:
            self._engine.put(self._purge, 2)

    @property
    def path(self) -> str:
        """The folder, as an absolute path or a URI."""
        return str(self._engine.folder)

    def get_logdir(self) -> str:
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
        *,
        display_name: str = "",
        summary_description: str = "",
    ) -> None:
        if not (new_style or double_precision or display_name or summary_description):
            self._engine.add_scalar(
                tag,
                scalar_value,
                0 if global_step is None else global_step,
                time() if walltime is None else check_number(walltime, "walltime"),
            )
            return
        words: Any = display_name, summary_description
        bits = 64 if double_precision else 32 if new_style else None
        if isinstance(new_style, str):  # tensorboardX has its two texts in these places
            words, bits = (new_style, double_precision or summary_description), None
        value = tensors.described_scalar(check_tag(tag), check_number(scalar_value), bits, *words)
        self._add(value, global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log `main_tag` in the folder `<main_tag>/<key>` for each key, to share one chart."""
        main_tag, walltime = check_tag(main_tag), time() if walltime is None else walltime
        events = {}
        for key, number in check_mapping(tag_scalar_dict, "tag_scalar_dict").items():
            value = simple_value(main_tag, check_number(number))
            events[_folder(f"{main_tag}/{check_tag(key)}")] = _event(value, global_step, walltime)
        for below, event in events.items():
            if self._purge and below not in self._purged:
                self._purged.add(below)
                self._engines[1].put(addressed(below, self._purge), 2)
            self._engines[1].put(addressed(below, event), 1)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: Any = None,
        global_step: Any = None,
        *,
        name: str | None = None,
    ) -> None:
        """Log one trial, in a folder of its own."""
        from bigdl_tb.format.dashboards import experiment_value, session_values

        if isinstance(hparam_domain_discrete, str):  # tensorboardX has the name in this place
            name, hparam_domain_discrete = hparam_domain_discrete, None
        if run_name is not None and not isinstance(run_name, str):  # and then the step
            run_name, global_step = None, run_name
        metrics = check_mapping(metric_dict, "metric_dict")
        values = [simple_value(check_tag(tag), check_number(x)) for tag, x in metrics.items()]
        trial = [experiment_value(hparam_dict, metrics, hparam_domain_discrete)]
        events = [
            _event(value, 0, None) for value in [*trial, *session_values(hparam_dict).values()]
        ]
        events += [_event(value, global_step, None) for value in values]
        below = _folder(check_text(run_name or name or str(time()), "the trial's name"))
        self._engines[1].put(addressed(below, b"".join(events)), len(events))

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        value = binned.torch_histogram(check_tag(tag), values, bins, max_bins)
        self._add(value, global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: Any,
        max: Any,
        num: Any,
        sum: Any,
        sum_squares: Any,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        statistics = min, max, num, sum, sum_squares
        value = binned.raw_histogram(check_tag(tag), statistics, bucket_limits, bucket_counts)
        self._add(value, global_step, walltime)

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        value = tensors.text_value(f"{check_tag(tag)}/text_summary", text_string)
        self._add(value, global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        self._add(media.image_value(check_tag(tag), img_tensor, dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        if isinstance(img_tensor, list) and "N" not in dataformats.upper():
            dataformats = f"N{dataformats.strip()}"  # tensorboardX takes a list of images
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Any = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        self.add_image(tag, media.figure_pixels(figure, close), global_step, walltime, "NHWC")

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: Any = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        self._add(media.audio_value(check_tag(tag), snd_tensor, sample_rate), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        value = tensors.pr_curve_value(check_tag(tag), labels, predictions, num_thresholds, weights)
        self._add(value, global_step, walltime)

    def add_custom_scalars(self, layout: Mapping[str, Any]) -> None:
        from bigdl_tb.format.dashboards import layout_value

        self._add(layout_value(layout), None, None)

    add_custom_scalars_marginchart = _not_offered("that method: use add_custom_scalars")
    add_custom_scalars_multilinechart = add_custom_scalars_marginchart
    add_embedding = _not_offered("add_embedding")
    add_graph = _not_offered("add_graph")
    add_image_with_boxes = _not_offered("add_image_with_boxes: draw them, and use add_image")
    add_mesh = _not_offered("add_mesh")
    add_onnx_graph = _not_offered("add_onnx_graph")
    add_openvino_graph = _not_offered("add_openvino_graph")
    add_pr_curve_raw = _not_offered("add_pr_curve_raw: use add_pr_curve")
    add_tensor = _not_offered("add_tensor")
    add_video = _not_offered("add_video")
    export_scalars_to_json = _not_offered("export_scalars_to_json: use `bigdl-tb export`")
    use_metadata = _not_offered("use_metadata: pass global_step and walltime to each call")

    def _add(self, value: bytes, step: Any, walltime: float | None) -> None:
        self._engine.put(_event(value, step, walltime), 1)


def _event(value: bytes, step: Any, walltime: float | None) -> bytes:
    walltime = time() if walltime is None else check_number(walltime, "walltime")
    return value_event(value, 0 if step is None else check_step(step, "global_step"), walltime)


@functools.lru_cache(maxsize=65536)
def _folder(name: str) -> str:
    """A path that stays below the log folder, and that every store allows."""
    parts = [
        re.sub(r"[:\\%\x00-\x1f]", lambda unsafe: quote(unsafe[0]), part)
        if part.strip(".")
        else part.replace(".", "%2E") or "%2F"
        for part in name.split("/")
    ]
    if any(len(part.encode()) > _MAX_NAME_BYTES for part in parts) or len(name) > 2048:
        raise ValueError(f"{name[:40]!r}... is too long for a folder's name")
    return "/".join(parts)
