"""Files that `save` writes mislead neither other programs nor a later `load`."""

import csv
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from faults import Killed
from wordkiln.storage.location import Location

LABELS = {
    "=1+1": "'=1+1_",
    "'=1+1": "'=1+1",
    "+a1": "'+a1",
    "-2+3": "'-2+3",
    "@sum(a1)": "'@sum(a1)",
    " =1+1": "' =1+1",
    "＝1+1": "'＝1+1",
    '"=2+2"': '\'"=2+2"',
    "\t=3": "_=3",
    "\x1b[2j": "_[2j",
    "a\0b\x7f\x85\u2028": "a_b___",
    **{word: word for word in ("-", "-1.5", "c++", "a=b", "می\u200cخواهم")},
}


def test_the_projectors_labels_hold_no_control_character_and_no_formula(tmp_path):
    wordkiln.Embeddings([*LABELS], np.ones((len(LABELS), 2))).save(tmp_path / "p", "projector")
    with (tmp_path / "p" / "metadata.tsv").open(encoding="utf-8", newline="") as file:
        cells = [cell for row in csv.reader(file, "excel-tab") for cell in row]
    assert cells == [*LABELS.values()]
    assert "Cc" not in map(unicodedata.category, "".join(cells))


def test_a_killed_save_never_pairs_new_words_with_the_earlier_matrix(tmp_path, monkeypatch):
    def dies_before_the_matrix(draft, target):
        if target.suffix == ".npy":
            raise Killed
        rename(draft, target)

    file, rename = tmp_path / "vectors.npy", Location._rename
    wordkiln.Embeddings(["a", "b"], np.eye(2)).save(file)
    monkeypatch.setattr(Location, "_rename", dies_before_the_matrix)
    with pytest.raises(Killed):
        wordkiln.Embeddings(["b", "a"], np.eye(2)[::-1]).save(file, overwrite=True)
    with pytest.raises(wordkiln.InputError, match="does not exist"):
        wordkiln.load(file)


@pytest.mark.parametrize(("name", "kind"), [("copy.parquet", None), ("copy", "spark_ml")])
def test_a_copy_of_sparks_vectors_still_weights_words_equally(tmp_path, name, kind):
    table = pa.table({"word": ["a", "b"], "vector": [[1.0, 0.0], [0.0, 1.0]]})
    table = table.replace_schema_metadata({"org.apache.spark.version": "4.0.0"})
    pq.write_table(table, tmp_path / "sparks.parquet")
    wordkiln.load(tmp_path / "sparks.parquet").save(tmp_path / name, kind)
    assert wordkiln.load(tmp_path / name).embed("a b", "tfidf").tolist() == [0.5, 0.5]


def test_text_that_is_cut_in_its_last_number_is_refused_though_widths_vary(tmp_path):
    matrix = np.random.default_rng(0).uniform(0.1, 1, (30, 50)).astype(np.float32)
    file = tmp_path / "glove.txt"
    wordkiln.Embeddings([f"w{row}" for row in range(30)], matrix).save(file, "glove_text")
    whole = file.read_text().rstrip()
    file.write_text(whole)
    assert np.array_equal(wordkiln.load(file).vectors, matrix)
    file.write_text(whole[: whole.rindex(".") + 2])
    with pytest.raises(wordkiln.InputError, match="cut short in line 30"):
        wordkiln.load(file)
