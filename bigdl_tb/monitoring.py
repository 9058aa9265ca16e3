"""Metrics of models, checkpoints and writers, for Prometheus.

with monitoring.model_write(path, api_label="pyspark.ml"):
    model.save(path)
monitoring.serve(9464)
"""

from bigdl_tb.checkpoint.blocks import checkpoint_read, checkpoint_write, model_read, model_write
from bigdl_tb.checkpoint.export import log_to, push, serve
from bigdl_tb.checkpoint.fingerprint import (
    Fingerprint,
    compute_fingerprint,
    parse_path_and_singleprint,
    path_and_singleprint,
    read_fingerprint,
)
from bigdl_tb.checkpoint.metrics import registry

__all__ = [
    "Fingerprint",
    "checkpoint_read",
    "checkpoint_write",
    "compute_fingerprint",
    "log_to",
    "model_read",
    "model_write",
    "parse_path_and_singleprint",
    "path_and_singleprint",
    "push",
    "read_fingerprint",
    "registry",
    "serve",
]
