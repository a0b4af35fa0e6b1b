"""Tokenizing a text needs no heavy package, and an optional one only for its own feature."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from wordkiln import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.pretrained import Pretrained
from wordkiln.text import phrases
from wordkiln.text.arrow import as_arrow, as_numpy, as_strings, as_token_lists
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.wordpiece import WordPiece, train_wordpiece

ANALYSE = """
import sys
sys.modules["fcntl"] = None
from wordkiln.config.sections import TokenizeSettings
from wordkiln.storage.location import Location
from wordkiln.text.analyser import Analyser, to_arrow
from wordkiln.text.phrases import read_passes
from wordkiln.text.subwords import Ngrams
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.text.wordpiece import WordPiece

folder = Location.parse(sys.argv[1])
settings = TokenizeSettings(markup=True, sentences=True, stop_words=["in"])
analyser = Analyser(settings, read_passes(folder), joins_lines=True)
assert analyser.tokens("<b>Tea</b> &amp; in\\nNew York") == ["tea", "new_york"]
assert analyser.tokens(["Tea", 7]) == ["tea", "7"]
for texts in (["", None], [None], [], [f"é{n} a_{n}" for n in range(300)]):
    analyser.block(to_arrow(texts)).by_text(len(texts))
assert Vocabulary.read(folder).word_list.find(["tea", "jam"]).tolist() == [0, -1]
Ngrams(2, 3, 10).hash(["thé"])
print(sorted({"huggingface_hub", "numba", "pandas", "scipy", "tokenizers"} & set(sys.modules)))
assert Analyser(settings, tokenizer=WordPiece.read(folder)).tokens("tea") == ["tea"]
print("pandas" in sys.modules)
"""


def test_analysing_a_text_imports_no_heavy_package(tmp_path):
    folder = Location.parse(tmp_path)
    pair = {"pass": 1, "left": "new", "right": "york", "count": 5, "score": 1.0}
    phrases.write_passes(folder, [phrases.Pass(pa.Table.from_pylist([pair], phrases.SCHEMA))])
    Vocabulary(pa.array(["tea"]), np.array([1]), document_counts=np.array([1])).write(folder)
    train_wordpiece(["tea tea"], 20, lowercase=True).write(folder)
    printed = subprocess.check_output([sys.executable, "-c", ANALYSE, tmp_path], text=True)
    assert printed == "[]\nFalse\n"


def test_conversions_without_pandas_equal_those_of_pyarrow():
    for texts in ([], [None], ["é", None, "", "😀"]):
        assert as_strings(texts).equals(pa.array(texts, pa.string()))
    assert as_token_lists([["a"], None, [], ["b", ""]]).to_pylist() == [["a"], None, [], ["b", ""]]
    for values in (np.arange(20)[::2], np.arange(11) % 3 == 0, np.zeros(0, np.int32)):
        assert as_arrow(values).equals(pa.array(values))
        assert np.array_equal(as_numpy(pa.array(values)[3:]), values[3:])


def test_wordpiece_names_its_extra_if_tokenizers_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(InputError, match=r"pip install 'wordkiln\[wordpiece\]'"):
        WordPiece.parse("{}", "a model")


def test_a_model_on_the_hub_names_its_extra_if_the_client_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"pip install 'wordkiln\[hub\]'"):
        Pretrained.find("hf://owner/model")
