import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gensim.models.phrases import Phrases
from hypothesis import given, settings
from hypothesis import strategies as st

import wordkiln
from corpora import folder, read_vocabulary
from size_limits import shrink
from wordkiln.config.sections import TokenizeSettings
from wordkiln.text.analyser import Analyser
from wordkiln.text.phrases import Pass

ON = {"phrases.enabled": True}


def news(seed, lines=600):
    random = np.random.default_rng(seed)
    units = ["New York Times", "new york", "united states", "times", "new", "bye bye bye"]
    units += ["new york times"]
    units += [f"w{number}" for number in range(400)]
    shares = 1 / np.arange(10, 10 + len(units))
    drawn = (
        random.choice(units, random.integers(1, 14), p=shares / shares.sum()) for _ in range(lines)
    )
    return [" ".join(line) for line in drawn]


def tokens_of(artifact):
    return pq.read_table(folder(artifact) / "tokens")["tokens"].to_pylist()


@pytest.mark.parametrize(("scoring", "threshold"), [("mikolov", 5), ("mikolov", 1), ("npmi", 0.3)])
def test_every_pass_of_phrases_equals_gensims(build, monkeypatch, scoring, threshold):
    shrink(monkeypatch, block_size=5000)
    values = {"phrases.scoring": scoring, "phrases.threshold": threshold, "phrases.min_count": 3}
    artifact = build("\n".join(news(0)), ON | values, "phrases")
    table = pq.read_table(folder(artifact) / "phrases.parquet").to_pylist()

    lines = [line.lower().split() for line in news(0)]
    for number in (1, 2):
        named = {"mikolov": "default"}.get(scoring, scoring)
        peer = Phrases(lines, 3, threshold, scoring=named, delimiter="+")
        ours = {
            f"{row['left']}+{row['right']}": row["score"] for row in table if row["pass"] == number
        }
        assert ours == pytest.approx(peer.export_phrases())
        lines = [[token.replace("+", "_") for token in peer[line]] for line in lines]
    assert tokens_of(artifact) == lines
    assert any("new_york_times" in line for line in lines)


@pytest.mark.parametrize(("scoring", "threshold"), [("mikolov", -1), ("npmi", -1)])
def test_a_pair_under_the_minimum_count_never_merges(build, scoring, threshold):
    values = {"phrases.scoring": scoring, "phrases.threshold": threshold, "phrases.min_count": 3}
    text = "a b\n" + "a\nb\n" * 3 + "c d\n" * 3
    assert set(map(tuple, tokens_of(build(text, ON | values, "phrases")))) == {
        ("a", "b"),
        ("a",),
        ("b",),
        ("c_d",),
    }


def test_a_phrase_is_one_word_with_its_spelling_in_the_text_and_is_never_too_long(build):
    long = "x" * 200
    text = "new york\n" * 9 + "new_york\n" * 2 + f"{long} {long}y\n" * 9
    words = read_vocabulary(build(text, ON | {"phrases.scoring": "npmi"}))
    assert words == [("new_york", 11), (long, 9), (f"{long}y", 9)]


@pytest.mark.parametrize("text", ["a\nb\n" * 9, "a b c d\n"])
def test_a_corpus_without_phrases_trains_as_it_is(build, output, text, caplog):
    build(text + "a b\n", ON | {"vocabulary.min_count": 1}, "export")
    assert wordkiln.load(output).tokenize("A b") == ["a", "b"]
    assert "phrases: found none" in caplog.text


@pytest.mark.parametrize("kind", ["skipgram", "doc2vec"])
def test_a_version_splits_new_text_as_its_corpus_was_split(build, output, kind):
    text, values = "\n".join(news(1)), ON | {"model.kind": kind, "phrases.scoring": "npmi"}
    version, phrased = build(text, values, "export"), build(text, values, "phrases")
    vectors = wordkiln.load(output)

    assert [vectors.tokenize(line) for line in news(1)] == tokens_of(phrased)
    assert vectors.tokenize("The New York Times; new\nYork") == [
        "the",
        "new_york_times",
        "new",
        "york",
    ]
    assert {"new_york_times", "united_states"} <= set(vectors.words)
    assert wordkiln.load(folder(version) / "vectors.txt").tokenize("New York,") == ["new", "york"]


letters = st.sampled_from("abc")


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.lists(letters, min_size=1), max_size=4),
    st.sets(st.tuples(letters, letters), min_size=1),
)
def test_joining_phrases_equals_a_plain_loop(lines, pairs):
    def plain(line):
        if tuple(line[:2]) in pairs:
            return ["_".join(line[:2]), *plain(line[2:])]
        return line[:1] + plain(line[1:]) if line else []

    left, right = zip(*pairs, strict=True)
    analyser = Analyser(TokenizeSettings(), [Pass(pa.table({"left": left, "right": right}))])
    assert analyser.lines("\n".join(map(" ".join, lines))) == list(map(plain, lines))
