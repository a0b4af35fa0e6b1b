"""One module a file format. Each reads and writes a `FileContent`."""
