import gzip
from pathlib import Path

import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.test.utils import datapath

from wordkiln import Embeddings, InputError
from wordkiln.config.sections import EvaluationSettings
from wordkiln.corpus import word_lists
from wordkiln.corpus.formats import small_tables
from wordkiln.evaluation.datasets import classification, sequences
from wordkiln.evaluation.datasets.analogy import read_analogies
from wordkiln.evaluation.datasets.similarity import read_similarity
from wordkiln.evaluation.datasets.synonyms import read_synonyms
from wordkiln.evaluation.suite import Suite
from wordkiln.storage.location import Location

QUESTIONS = datapath("questions-words.txt")


def score(embeddings, **settings):
    return Suite.read(EvaluationSettings(**settings)).score(embeddings)


@pytest.fixture(scope="module")
def both():
    """Vectors that answer some analogies, lack some words, and hold some in two spellings."""
    random = np.random.default_rng(0)
    vectors = {}
    for line in Path(QUESTIONS).read_text().splitlines():
        if line.startswith(":"):
            relation = random.normal(size=12)
            continue
        for first, second in (line.split()[:2], line.split()[2:]):
            vectors.setdefault(first, random.normal(size=12))
            vectors.setdefault(second, vectors[first] + relation + random.normal(0, 0.5, 12))
    for name in ("wordsim353.tsv", "simlex999.txt"):
        for word in Path(datapath(name)).read_text().split():
            vectors.setdefault(word, random.normal(size=12))
    for word in list(vectors)[::7]:
        vectors.setdefault(word.upper(), vectors[word] + random.normal(0, 0.3, 12))
    words = random.permutation(list(vectors))[200:].tolist()
    theirs = KeyedVectors(12)
    theirs.add_vectors(words, np.float32([vectors[word] for word in words]))
    return Embeddings(words, theirs.vectors), theirs


@pytest.mark.parametrize("name", ["wordsim353.tsv", "simlex999.txt"])
def test_similarity_equals_gensims(both, name):
    _, rho, unknown_percent = both[1].evaluate_word_pairs(datapath(name))
    (ours,) = score(both[0], similarity=datapath(name))["similarity"].values()
    assert ours["spearman"] == pytest.approx(rho.statistic, abs=1e-5)
    assert ours["coverage"] == pytest.approx(1 - unknown_percent / 100)
    assert 0.5 < ours["coverage"] < 1


@pytest.mark.parametrize("cutoff", [1500, 30_000])
def test_analogies_equal_gensims(both, cutoff):
    accuracy, sections = both[1].evaluate_word_analogies(QUESTIONS, restrict_vocab=cutoff)
    (ours,) = score(both[0], analogies=QUESTIONS, analogy_cutoff=cutoff)["analogies"].values()
    assert 0.1 < accuracy < 0.9
    assert ours["accuracy"] == pytest.approx(accuracy)
    assert ours["answered"] == len(sections[-1]["correct"]) + len(sections[-1]["incorrect"])
    by_section = {each["section"]: len(each["correct"]) for each in sections[:-1]}
    assert {
        name: round((each["accuracy"] or 0) * each["answered"])
        for name, each in ours["sections"].items()
    } == by_section
    assert (ours["total"], ours["cutoff"]) == (19_544, cutoff)


def test_nothing_answerable_gives_null_with_no_coverage():
    vectors = Embeddings(["zzz"], [[1.0]])
    scores = score(vectors, similarity=datapath("wordsim353.tsv"), analogies=QUESTIONS)
    similarity, analogies = (
        next(iter(scores[kind].values())) for kind in ("similarity", "analogies")
    )
    assert (similarity["spearman"], similarity["coverage"]) == (None, 0)
    assert (analogies["accuracy"], analogies["coverage"]) == (None, 0)


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "set.txt").write_bytes(text.encode(encoding))
        return Location.parse(tmp_path / "set.txt")

    return save


@pytest.mark.parametrize(
    "text",
    [
        "cat dog 7.5\ncar thé 1",
        "\ufeffcat\tdog\t7.5\r\ncar\tthé\t1\r\n",
        "# a comment\rWord 1,Word 2,Human (mean)\rcat,dog,7.5\r\rcar, thé, 1\r",
        'My ratings;;\n;;\n"a";"b";"score"\n"cat";"dog";7,5\ncar;thé;1;;\n',
        "cat   dog 7,5\ncar thé 1,0\n",
        "w1\tw2\tPOS\tconc\tSimLex999\ncat\tdog\tN\t4\t7.5\ncar\tthé\tN\t5\t1\n",
        "cat\tdog\tV\t7.5\tSYNONYMS\ncar\tthé\tV\t1\tNONE\n",
        ",word1,word2,similarity\n0,cat,dog,7.5\n1,car,thé,1\n",
        "score,Word 1,Word 2\n7.5,cat,dog\n1,car,thé\n",
    ],
)
def test_similarity_sets_are_read_from_the_usual_kinds_of_file(saved, text):
    rated = read_similarity(saved(text))
    assert rated.pairs == [("cat", "dog"), ("car", "thé")]
    assert rated.ratings.tolist() == [7.5, 1]


def test_an_ambiguous_score_column_must_be_named(saved):
    file = saved("cat dog 1 2\ncar tea 3 4\n")
    with pytest.raises(InputError, match=r"columns 3, 4.*evaluation\.columns"):
        read_similarity(file)
    assert read_similarity(file, declared=["1", "2", "4"]).ratings.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_similarity, "a b 1\n\nc d high\n", "line 3"),
        (read_similarity, "a b 1\nc d\n", "line 2"),
        (read_similarity, "a b c d\n", "no row of two words and a score"),
        (read_similarity, "a b 1\nthé b 2\n", "line 2: not UTF-8"),
        (read_analogies, ": section\na b c d\na b c\n", "line 3: expected four words"),
        (read_analogies, "", "no line of four words"),
    ],
)
def test_a_bad_set_is_explained(saved, read, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text, "latin-1"))


def test_sets_of_the_same_name_are_both_scored(tmp_path):
    for name in ("set.csv", "set.tsv"):
        (tmp_path / name).write_text("a b 1")
    paths = [str(file) for file in sorted(tmp_path.iterdir())]
    assert list(score(Embeddings(["a"], [[1.0]]), similarity=paths)["similarity"]) == paths


@pytest.mark.parametrize("score", ["7.3x", "n/a", "NaN", "?", "#VALUE!"])
def test_a_broken_first_score_is_not_taken_for_a_heading(tmp_path, score):
    (tmp_path / "set.tsv").write_text(f"a\tb\t{score}\nc\td\t1\ne\tf\t2\n")
    with pytest.raises(InputError, match="line 1"):
        read_similarity(Location.parse(tmp_path / "set.tsv"))


@pytest.mark.parametrize(
    ("broken", "whole"),
    [
        ("cat\tdog", "car\ttea\t1"),
        ("cat 7.5", "car tea 1"),
        ("cat dog 7.5", "car,tea,1"),
        ("cat,dog,O.5", "car,tea,1"),
        ("cat,dog,lO", "car,tea,1"),
        ("cat,dog,about 7.5", "car,tea,1"),
        ("ice cream cone 5", "car tea 1"),
        ("take,remove,V,SYNONYMS", "walk,trail,V,4.8,NONE"),
        ("take,remove,6.8,SYNONYMS", "walk,trail,V,4.8,NONE"),
    ],
)
@pytest.mark.parametrize("line", [1, 3])
def test_a_broken_row_is_refused_wherever_it_is(saved, broken, whole, line):
    rows = [whole] * 4
    rows.insert(line - 1, broken)
    with pytest.raises(InputError, match=f"line {line}: expected two words"):
        read_similarity(saved("\n".join(rows)))


def test_sentences_are_not_taken_for_headings(saved):
    with pytest.raises(InputError, match="line 1: expected two sentences"):
        read_similarity(
            saved("A man is singing.,A man sings.,high\n" + "A cat.,A dog.,1\n" * 3), sentences=True
        )


@pytest.mark.parametrize(
    ("start", "is_reported"),
    [
        ("Wort,Partner,Wert", True),
        ("cat,dog,high", True),
        ("My ratings of 2024", True),
        ("Exported,today\nw1,w2,r", False),
        ("left,right,Mean (0.0 to 10.0)", False),
        ("# My ratings", False),
    ],
)
def test_a_first_row_in_doubt_is_reported(saved, caplog, start, is_reported):
    assert read_similarity(saved(f"{start}\na,b,1\nc,d,2\n")).ratings.tolist() == [1, 2]
    assert ("line 1: took" in caplog.text) == is_reported


def test_other_readers_lose_no_row_or_cell_unseen(saved, caplog):
    with pytest.raises(InputError, match="line 1: expected 2 words"):
        word_lists.read_word_rows(saved("target\nshe he\n"), 2)
    read_synonyms(saved("word,choice 1,choice 2,answer\nbig,large,red,a\n"))
    assert not caplog.text
    read_synonyms(saved("problem trouble solution joy\nbig large small red\n"))
    assert "took ['problem', 'trouble', 'solution', 'joy'] for headings" in caplog.text

    file = saved('label, text\n0, "a, b"\n1,c\n0,d\n1,e,f\n')
    assert classification.read_classification(file, file).training[0] == ("0", "a, b")
    assert "may lack its quotes. Rows: 1" in caplog.text


@pytest.mark.parametrize(
    "setting", ["similarity", "analogies", "synonyms", "sequences", "classification", "weat"]
)
def test_the_size_of_a_set_counts_after_decompression(tmp_path, monkeypatch, setting):
    for module in (small_tables, word_lists, classification, sequences):
        monkeypatch.setattr(module, "LARGEST_FILE", 1 << 20)
    (tmp_path / "set.txt.gz").write_bytes(gzip.compress(b" " * (2 << 20)))
    with pytest.raises(InputError, match="over 1 MB"):
        Suite.read(EvaluationSettings(**{setting: [str(tmp_path / "set.txt.gz")] * 2}))


def test_json_with_half_a_character_is_refused(saved):
    with pytest.raises(InputError, match="not valid JSON"):
        word_lists.read_json(saved(r'["\ud800"]'))
