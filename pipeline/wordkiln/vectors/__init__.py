"""Trained vectors: querying them, and their files. Nothing here needs Spark or Numba."""
