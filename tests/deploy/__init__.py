"""The product as it is deployed: installed, on YARN, and on a secured HDFS."""
