"""Following the executors' logs, within a budget of calls."""
