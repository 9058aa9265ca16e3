"""Writing a summary again, from the executors' logs."""
