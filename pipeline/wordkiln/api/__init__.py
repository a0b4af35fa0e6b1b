"""The Python calls that run jobs. `wordkiln` exports them."""
