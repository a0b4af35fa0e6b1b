"""Scores for any vectors, one module a kind of test."""
