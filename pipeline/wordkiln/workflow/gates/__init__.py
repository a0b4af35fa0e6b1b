"""The checks that a version must pass to become current."""
