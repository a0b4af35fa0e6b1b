"""Decides which documents to remove. The stage `cleaning` and the job `clean` both use it.

criteria.py         what the settings ask for
inspection.py       reads each document once, and stores the facts about it
near_duplicates.py  compares the documents, through shuffles
tracing.py          finds the copy that stayed, if the removed rows are written
verdicts.py         lists the removed documents, and leaves them out of a source
cleaner.py          runs those steps
excerpts.py         reads a few removed documents again, for the report
"""
