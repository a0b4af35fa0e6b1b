"""What one long record costs a worker, measured in a process of its own."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from peak_memory import needs_linux, printed_numbers

# Blocks are made small, so that a record that is quick to read dwarfs them.
MEASURE = """
import sys
from collections import Counter
from wordkiln.config.settings import InputSettings, TokenizeSettings
from wordkiln.corpus import files, reader, splits
from wordkiln.corpus.sources.files import file_readers
from wordkiln.text import block_tokenizer

def count_tokens(path):
    counts, settings = Counter(), InputSettings()
    for task in splits.plan_splits(files.find_files([path]), settings):
        for block in reader.read_blocks(file_readers(task, settings), counts):
            block_tokenizer.tokenize_block(block, TokenizeSettings(), counts)
    return sum(count for (_, name), count in counts.items() if name == "tokens")

splits.BLOCK_SIZE //= 64
splits.LONGEST_LINE //= 64
count_tokens(sys.argv[1])
idle = peak()
print(count_tokens(sys.argv[2]), peak() - idle)
"""
SENTENCE, TIMES = 'Anarchism is a "political" philosophy of self-governed societies.', 100_000
SAVED = {
    "line.tsv": lambda: "text\n" + f"{SENTENCE} " * TIMES + "😀",
    "lines.csv": lambda: 'text\n"' + f"{SENTENCE}\n".replace('"', '""') * TIMES + '😀"',
    "string.jsonl": lambda: json.dumps({"text": f"{SENTENCE} " * TIMES + "😀"}),
    "other.jsonl": lambda: json.dumps({"text": SENTENCE, "spans": SENTENCE.split() * TIMES}),
}


@needs_linux
@pytest.mark.parametrize("name", SAVED)
def test_a_long_record_takes_at_most_12_times_its_size(tmp_path, name):
    pq.write_table(pa.table({"text": [SENTENCE] * 1000}), tmp_path / "warm_up.parquet")
    size = (tmp_path / name).write_bytes(SAVED[name]().encode())
    tokens, memory = printed_numbers(MEASURE, tmp_path / "warm_up.parquet", tmp_path / name)
    assert tokens == (9 if name == "other.jsonl" else 9 * TIMES + 1)
    assert memory < 12 * size
