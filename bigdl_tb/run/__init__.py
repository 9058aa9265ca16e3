"""A run: workers log to their own files, and the driver reduces those to summaries."""
