"""The package's version. It stands apart, so that the report need not import the public names."""

__version__ = "0.3.0"
