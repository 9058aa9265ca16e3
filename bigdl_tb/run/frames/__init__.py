"""Metrics over a Spark DataFrame. pyspark loads only with these modules."""
