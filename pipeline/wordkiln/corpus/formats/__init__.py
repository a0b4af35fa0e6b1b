"""One reader for each format of tables. Each gives the `Records` of a file split."""
