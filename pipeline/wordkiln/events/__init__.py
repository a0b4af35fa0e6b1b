"""Builds sequences of items from a table with a row for each event."""
