"""Reads a file of pairs through the stage `text_pairs`."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from corpora import folder, read_vocabulary

KIND = {"model.kind": "contrastive", "model.batch": 32}
EVERY_ROW = KIND | {"vocabulary.min_count": 1, "vocabulary.held_out": 0}


def stored_pairs(run, place, name, content, changes=None, use="examples"):
    """Write a file with this content, and return its pairs as sorted lists of texts."""
    file = place / name
    if name.endswith(".parquet"):
        is_table = isinstance(content, pa.Table)
        pq.write_table(content if is_table else pa.Table.from_pylist(content), file)
    else:
        file.write_text(
            content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        )
    values = EVERY_ROW | {"input.paths": str(file)} | (changes or {})
    stored = folder(run("text_pairs", values)) / use
    words = [word for word, _ in read_vocabulary(run("vocabulary", values))]
    rows = pq.read_table(stored)["texts"].to_pylist()
    texts = [[" ".join(words[number] for number in text) for text in row] for row in rows]
    return sorted([*row[:2], *sorted(row[2:])] for row in texts)
