"""Reads the corpus, and turns its text into word ids.

- sources/ says where the corpus lies: in files, in a table, or in events that have to be sorted.
- files.py finds the files, and splits.py cuts them into the splits that tasks read.
- formats/ has one reader for each format. columns.py chooses the columns that they read.
- reader.py turns a split's records into lines, and gaps.py notices a lost column.
- stages/ has the stages from lines to word ids. stage.py says what a stage is.
- examples/ has the files of examples that models train on.
"""
