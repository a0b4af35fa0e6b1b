"""Reads rows that pair texts: an anchor, texts that match it, and texts that do not."""
