"""`wordkiln.train` on the data that a Python program holds."""

import io
import pickle
import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import wordkiln
from corpora import topic_agreement, write_events, write_topics
from size_limits import shrink

QUICK = {"model.dim": 8, "train.epochs": 2, "model.subsample": 0, "train.threads": 1}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write_topics(tmp_path_factory.mktemp("memory") / "topics.txt", lines=500)


@pytest.fixture(scope="module")
def texts(file):
    return file.read_text().splitlines()


@pytest.fixture(scope="module")
def from_file(file):
    return wordkiln.train(file, settings=QUICK)


def as_lists(texts):
    return [text.split() for text in texts]


FORMS = {
    "list": list,
    "generator": lambda texts: (text for text in texts),
    "lists of tokens": as_lists,
    "generator of tuples": lambda texts: map(tuple, as_lists(texts)),
    "NumPy": np.array,
    "NumPy, one column": lambda texts: np.array(texts, object)[:, None],
    "lazy frame": lambda texts: pl.DataFrame({"text": texts}).lazy(),
    "pandas": pd.Series,
    "pandas with gaps": lambda texts: pd.Series([None, *texts, np.nan]),
    "pandas categories": lambda texts: pd.Series(texts, dtype="category"),
    "pandas lists": lambda texts: pd.Series(as_lists(texts)),
    "Polars": pl.Series,
    "Polars lists": lambda texts: pl.Series(as_lists(texts)),
    "Arrow": lambda texts: pa.chunked_array([texts[:9], texts[9:]]),
    "open file": lambda texts: io.StringIO("\n".join(texts)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_data_gives_the_vectors_of_the_file(texts, from_file, form):
    vectors = wordkiln.train(FORMS[form](texts), settings=QUICK)
    assert vectors.words == from_file.words
    assert np.array_equal(vectors.vectors, from_file.vectors)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_data_frame_is_read_by_its_named_column(texts, from_file, frame):
    data = frame({"title": ["other words"] * len(texts), "body": texts})
    assert np.array_equal(wordkiln.train(data, "body", settings=QUICK).vectors, from_file.vectors)
    with pytest.raises(wordkiln.InputError, match="'title', 'body'"):
        wordkiln.train(data, "bdy")


def test_many_partitions_lose_no_text(texts, monkeypatch, output):
    shrink(monkeypatch, memory_partition_bytes=3000)
    result = wordkiln.OutputFolder(output).run(iter(texts), QUICK)
    assert result.metrics["tokens"] == 12 * len(texts)
    assert repr(result) == f"<RunResult {result.version}: 80 words in 8 dimensions, published>"


def test_no_settings_no_folder_and_no_spark_are_needed(texts, tmp_path, monkeypatch):
    monkeypatch.setenv("MASTER", "spark://127.0.0.1:9")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    vectors = wordkiln.train(texts)
    assert not list(tmp_path.iterdir())
    assert topic_agreement(pickle.loads(pickle.dumps(vectors))) > 0.95
    assert repr(vectors) == "<Embeddings of 80 words in 100 dimensions>"


def test_the_same_texts_are_up_to_date_and_other_texts_are_not(texts, output):
    folder = wordkiln.OutputFolder(output)
    first = folder.run(texts, QUICK)
    assert folder.run(iter(texts), QUICK).version == first.version
    assert folder.run(texts[1:], QUICK).version != first.version


def test_a_text_that_names_a_file_is_still_a_text(texts, tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").write_text("secret words " * 50)
    wordkiln.OutputFolder(output).run(["notes", *texts, "and/or", "see a.txt"], QUICK)
    assert "secret" not in wordkiln.load(output)


@pytest.mark.parametrize("others", [[], ["corpus/b.txt"], "the file"])
def test_a_mistyped_path_is_an_error_and_not_a_text(file, others):
    others = [str(file)] if others == "the file" else others
    with pytest.raises(wordkiln.InputError, match=r"missing\.txt does not exist"):
        wordkiln.train(["missing.txt", *others])


def test_lists_of_tokens_keep_their_spelling(texts):
    lists = [[word.replace("t0w1", "New York") for word in line] for line in as_lists(texts)]
    assert "New York" in wordkiln.train(lists, settings=QUICK).words


@pytest.mark.parametrize("rare", [[], [["NASA", "t0w2"]]])
def test_a_model_of_token_lists_finds_its_own_tokens_in_a_text(texts, rare):
    lists = [[word.replace("t0w1", "c++") for word in line] for line in as_lists(texts)]
    vectors = wordkiln.train(lists + rare, settings=QUICK)
    assert vectors.tokenize("C++ and T0w2, t1w1.") == ["c++", "and", "t0w2", "t1w1"]
    assert np.array_equal(vectors.embed("c++ T0w2"), vectors.embed([["c++", "t0w2"]])[0])


def test_other_columns_change_nothing(texts, from_file):
    frame = pd.DataFrame({"text": [text.title() for text in texts]})
    frame["tags"] = [["News"]] * len(texts)
    frame["zip"] = [1, "A"] * (len(texts) // 2)
    assert np.array_equal(wordkiln.train(frame, settings=QUICK).vectors, from_file.vectors)


def test_gaps_in_lists_are_skipped_and_whole_floats_are_ids():
    baskets = [[356.0, np.nan, 7, None, np.float32("nan")]] * 50
    assert wordkiln.train(baskets, settings=QUICK).words == ["356", "7"]


def test_a_number_among_texts_is_a_text(from_file):
    vectors = wordkiln.Embeddings(["war", "42"], np.eye(2))
    found = vectors.embed(pd.Series(["war", 42, pd.NaT]))
    assert found.tolist() == [[1, 0], [0, 1], [0, 0]]
    assert vectors.embed(pa.array(["42"])).tolist() == [[0, 1]]


def test_web_addresses_are_texts():
    addresses = [f"https://example.org/{a}/{b}" for a in range(9) for b in range(9)]
    assert "example" in wordkiln.train(addresses, settings=QUICK | {"vocabulary.held_out": 0})


def test_html_that_spans_the_lines_of_a_text_is_removed(texts, from_file):
    page = '<style>\np { color: red }\n</style><a\n href="x">{}</a><!--\nnote\n-->'
    pages = [page.replace("{}", text) for text in texts]
    vectors = wordkiln.train(pages, settings=QUICK)
    assert np.array_equal(vectors.vectors, from_file.vectors)
    assert vectors.tokenize(pages[0]) == texts[0].split()


def test_a_corpus_that_is_mostly_copies_is_named(texts, caplog):
    wordkiln.train(texts * 3, settings=QUICK)
    assert "1,000 of 1,500 lines are copies" in caplog.text


def test_events_in_a_data_frame_give_the_vectors_of_their_file(tmp_path):
    events = write_events(tmp_path / "events.csv")
    settings = QUICK | {"input.group_by": "session", "input.order_by": "time"}
    expected = wordkiln.train(events, "item", settings=settings)
    found = wordkiln.train(pd.read_csv(events), "item", settings=settings)
    assert np.array_equal(found.vectors, expected.vectors)


def test_a_document_in_memory_is_named_by_its_position(texts, output):
    wordkiln.train(texts, output=output, settings=QUICK | {"model.kind": "doc2vec"})
    assert sorted(map(int, wordkiln.load_documents(output).ids)) == list(range(len(texts)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "holds no text"),
        (iter(()), "a generator can be read only once"),
        (7, "not int"),
        ("the cat sat.", "give a list"),
        ([{"text": "a b"}], "not dict"),
        ([(["a", "b"], ["tag"])], "a token should be a string or a number"),
        (["cut \ud83d off"], r"not valid Unicode, at 'cut \\ud83d off'"),
        ({"text": ["a b"]}, "not dict"),
        (["a b c"] * 2000 + [["a", "b"]], "mixed"),
        (["one text only"], "no word occurs at least 2 times"),
        (pd.DataFrame({"text": []}), "has no rows"),
    ],
)
def test_bad_data_gets_a_cause_and_no_flag(data, message):
    with pytest.raises(wordkiln.InputError, match=message) as error:
        wordkiln.train(data)
    assert "--" not in str(error.value)


def test_a_wrong_setting_is_found_before_all_data_is_read(texts):
    rest = iter(texts)
    with pytest.raises(wordkiln.InputError, match=r"model\.dim"):
        wordkiln.train(rest, settings={"vector_size": 8})
    assert list(rest)


def test_a_terminal_shows_progress_and_a_pipe_does_not(texts, monkeypatch, capsys):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    wordkiln.train(texts, settings=QUICK)
    assert "\x1b" not in "".join(capsys.readouterr())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    wordkiln.train(texts, settings=QUICK)
    assert "train" in terminal.getvalue()
    assert "2/2" in terminal.getvalue()


def test_lists_of_words_agree_with_gensim(from_file):
    keyed = from_file.to_gensim()
    words = ["t0w1", "t1w2"]
    assert np.array_equal(from_file[words], keyed[words])
    ours = from_file.most_similar(words)
    theirs = keyed.most_similar(words)
    assert [word for word, _ in ours] == [word for word, _ in theirs]
    assert dict(ours) == pytest.approx(dict(theirs), abs=1e-6)
    assert sum(keyed.get_vecattr(word, "count") for word in from_file) == 6000
