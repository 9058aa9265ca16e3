"""Real servers for tests and trials, on loopback only."""
