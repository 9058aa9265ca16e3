"""Bytes and names: framing, events, histograms and records. Nothing here does I/O."""
