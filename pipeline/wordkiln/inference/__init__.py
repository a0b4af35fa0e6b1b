"""Trained models at work on new text. They need Numba, but no JVM."""
