"""Event files back into records and tables."""
