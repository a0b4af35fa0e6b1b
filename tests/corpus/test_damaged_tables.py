"""However a table is damaged, it is read or explained."""

import json
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wordkiln import InputError
from wordkiln.config.sections import InputSettings, TokenizeSettings
from wordkiln.corpus import splits
from wordkiln.corpus.files import find_files
from wordkiln.corpus.reader import read_blocks
from wordkiln.corpus.sources.files import file_readers, read_raw_rows
from wordkiln.text.block_tokenizer import tokenize_block

ROWS = [
    {"id": "first of all", "text": 'Un café, "noir"\nou non 😀', "more": {"tags": ["a b", "c d"]}},
    {"id": "2", "text": None, "day": "2024-03-17"},
    {"id": "3", "text": "deux thés", "day": "2024-03-18", "counts": [100, 200, 300]},
]
LISTS = [{"id": "1", "text": ["un", None, "café"], "day": "2024"}, {"id": "2", "text": ["thé"]}]
CSV = 'id,text,day\nfirst of all,"Un café, ""noir""\nou non 😀",\n2,,\n3,deux thés,2024-03-18\n'
MARKS = [bytes([each]) for each in b'",\t\\\n\r[]{}: 0\0\xff']
MARKS += [b"", b"\\ud83d", b"null", b" " * 12]
OPTIONS = [
    {},
    {"id_column": "id"},
    {"undecodable": "replace"},
    {"quoted": False},
    {"backslash": True},
    {"period": "2024", "date_column": "day"},
]


def json_lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def parquet(rows):
    stream = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), stream, compression="none", store_schema=False)
    return stream.getvalue().to_pybytes()


SAMPLES = {
    "a.csv": CSV.encode(),
    "a.tsv": CSV.replace(",", "\t").replace("é\t", "é,").encode(),
    "a.jsonl": json_lines(ROWS),
    "lists.jsonl": json_lines(LISTS),
    "a.parquet": parquet(ROWS),
    "lists.parquet": parquet(LISTS),
}


def as_corpus(split, settings):
    counts = Counter()
    blocks = list(read_blocks(file_readers([split], settings), counts))
    for block in blocks:
        tokenize_block(block, TokenizeSettings(), counts)
    return [block.to_pylist() for block in blocks], counts


def to_embed(split, settings):
    pieces = read_raw_rows(split, 0, settings, lambda name: True)
    return [(rows.to_string(preview_cols=9), texts.to_pylist()) for rows, texts, *_ in pieces]


def outcome(read, path, settings):
    try:
        ((split,),) = splits.plan_splits(find_files([str(path)]), settings)
        return read(split, settings)
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_table_is_read_or_explained(tmp_path, name):
    rng, path, refused = random.Random(0), tmp_path / name, []
    for _ in range(100):
        content = bytearray(SAMPLES[name])
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(content))
            if name.endswith("parquet"):  # whose footer points at bytes, so none may move
                content[at] = rng.randrange(256)
            else:
                content[at : at + rng.randrange(3)] = rng.choice(MARKS)
        path.write_bytes(content)
        settings = InputSettings(**rng.choice(OPTIONS))
        read = rng.choice([as_corpus, as_corpus, to_embed])
        refused.append(isinstance(outcome(read, path, settings), str))
    assert 0 < sum(refused) < len(refused)


def test_a_date_that_is_no_text_is_explained(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(json_lines([{"text": "a", "day": "\ud83d"}]))
    days = pa.array([b"\xff"]).view(pa.string())
    pq.write_table(pa.table({"text": ["a"], "day": days}), tmp_path / "a.parquet")
    settings = InputSettings(period="2024", date_column="day")
    for name in ("a.jsonl", "a.parquet"):
        assert "day should start with the year" in outcome(as_corpus, tmp_path / name, settings)


def test_a_name_that_is_no_text_is_explained(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(json_lines([{"text": "a", "\ud83d": 1}]))
    assert "half of a surrogate" in outcome(to_embed, tmp_path / "a.jsonl", InputSettings())
