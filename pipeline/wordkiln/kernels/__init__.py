"""Numba code on plain arrays. Nothing here knows about Spark, files or settings."""
