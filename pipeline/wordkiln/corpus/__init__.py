"""Reads the corpus, and turns its text into word ids.

sources/     where the corpus lies: in files, in a table, or in events that have to be sorted
files.py     finds the files, and splits.py cuts them into the splits that tasks read
formats/     one reader for each format. columns.py chooses the columns that they read
reader.py    turns a split's records into lines, and gaps.py notices a lost column
stages/      the stages from lines to word ids. stage.py says what a stage is
examples/    the files of examples that models train on
"""
