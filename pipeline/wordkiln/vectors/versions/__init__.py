"""Reads the versions of an output folder, and which of them is current."""
