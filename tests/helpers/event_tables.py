"""Small tables of events, and the sequences that they give."""

import pyarrow.parquet as pq

from corpora import folder


def sequences_in(tokenized):
    files = (folder(tokenized) / part.path for part in tokenized.parts_for("tokens"))
    return [line for file in files for line in pq.read_table(file)["tokens"].to_pylist()]


def with_times(*times):
    """One user's events, whose items are a, b, c and so on, stored in reverse."""
    rows = [f'u,"{time}",{chr(97 + number)}\n' for number, time in enumerate(times)]
    return {"a.csv": "user,time,item\n" + "".join(reversed(rows))}
