"""Anything that merges can be logged. No I/O and no Spark."""
