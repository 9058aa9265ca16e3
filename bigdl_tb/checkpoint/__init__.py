"""Checkpoints, fingerprints of models, and the metrics of both."""
