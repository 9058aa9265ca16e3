"""What needs Spark itself: the data source."""
