"""The `bigdl-tb` command."""
