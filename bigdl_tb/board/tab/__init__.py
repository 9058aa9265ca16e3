"""The Spark tab: which worker is slow, and which failed."""
