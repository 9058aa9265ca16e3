"""Seeing logs: the TensorBoard server, the Spark tab and notebook views."""
