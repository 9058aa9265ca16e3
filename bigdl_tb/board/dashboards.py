"""The dashboards that the server offers: not those that open the log folder by themselves."""

from importlib.metadata import entry_points
from typing import Any

from tensorboard.plugins.audio.audio_plugin import AudioPlugin
from tensorboard.plugins.core.core_plugin import CorePluginLoader
from tensorboard.plugins.custom_scalar.custom_scalars_plugin import CustomScalarsPlugin
from tensorboard.plugins.distribution.distributions_plugin import DistributionsPlugin
from tensorboard.plugins.histogram.histograms_plugin import HistogramsPlugin
from tensorboard.plugins.hparams.hparams_plugin import HParamsPlugin
from tensorboard.plugins.image.images_plugin import ImagesPlugin
from tensorboard.plugins.mesh.mesh_plugin import MeshPlugin
from tensorboard.plugins.metrics.metrics_plugin import MetricsPlugin
from tensorboard.plugins.pr_curve.pr_curves_plugin import PrCurvesPlugin
from tensorboard.plugins.scalar.scalars_plugin import ScalarsPlugin
from tensorboard.plugins.text.text_plugin import TextPlugin

from bigdl_tb.board.tab.plugin import SparkTab


def dashboards() -> list[Any]:
    # Ours is named here, since a zip on the path has no entry points.
    installed = entry_points(group="tensorboard_plugins")
    return [
        CorePluginLoader(),
        MetricsPlugin,
        ScalarsPlugin,
        CustomScalarsPlugin,
        ImagesPlugin,
        AudioPlugin,
        DistributionsPlugin,
        HistogramsPlugin,
        TextPlugin,
        PrCurvesPlugin,
        HParamsPlugin,
        MeshPlugin,
        SparkTab,
        *(each.load() for each in installed if each.name not in ("projector", "bigdl_tb")),
    ]
