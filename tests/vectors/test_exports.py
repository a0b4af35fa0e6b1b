"""Each export, read by the program that it is for; and other programs' files, read here."""

import json
import pickle
import shutil
import subprocess

import numpy as np
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors
from pyspark.ml import Pipeline
from pyspark.ml.feature import Tokenizer, Word2Vec, Word2VecModel

import wordkiln
from corpora import folder
from wordkiln.engines.local import LocalEngine
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings

AWKWARD = ["ice cream", "a\tb", "no\u00a0break", "\u00a0", "😀", "new\nline", "ice_cream", "plain"]
ESCAPED = {"ice cream": "ice_cream_", "a\tb": "a_b", "new\nline": "new_line"}


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    work, random = tmp_path_factory.mktemp("exports"), np.random.default_rng(0)
    rows = ({"tokens": random.choice(AWKWARD, 6).tolist()} for _ in range(200))
    (work / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    values = {
        "input.paths": str(work / "rows.jsonl"),
        "output.folder": str(work / "out"),
        "model.dim": 6,
        "model.subsample": 0,
        "export.spark_columns": ["basket", "meaning"],
        "export.formats": [
            "word2vec_text",
            "word2vec_binary",
            "glove_text",
            "fasttext_text",
            "numpy",
            "projector",
            "spark_ml",
        ],
    }
    return folder(runner.run("export", build_settings(values), LocalEngine(cores=2)))


@pytest.fixture
def ours(version):
    vectors = wordkiln.load(version)
    assert sorted(vectors) == sorted(AWKWARD)
    return vectors


@pytest.mark.parametrize(
    "name", ["vectors.txt", "vectors.bin", "vectors.glove.txt", "fasttext.vec"]
)
def test_gensim_reads_each_exported_word2vec_file(version, ours, name):
    options = {"binary": name.endswith("bin"), "no_header": "glove" in name}
    theirs = KeyedVectors.load_word2vec_format(version / name, **options)
    assert theirs.index_to_key == [ESCAPED.get(word, word) for word in ours]
    assert np.array_equal(theirs.vectors, ours.vectors)


def test_numpy_reads_the_exported_matrix_and_its_words(version, ours):
    assert np.array_equal(np.load(version / "vectors.npy", mmap_mode="r"), ours.vectors)
    assert json.loads((version / "vectors.words.json").read_text()) == ours.words


def test_the_projectors_rows_stay_in_step(version, ours):
    """It splits at line ends and tabs, and passes over a line that is blank once trimmed."""
    text = (version / "projector" / "metadata.tsv").read_text()
    labels = [line for line in text.split("\n") if line.strip()]
    respelled = {"a\tb": "a_b", "new\nline": "new_line", "\u00a0": "_"}
    assert labels == [respelled.get(word, word) for word in ours]
    matrix = np.loadtxt(version / "projector" / "vectors.tsv", np.float32, delimiter="\t")
    assert np.array_equal(matrix, ours.vectors)


def test_spark_ml_loads_the_export_and_gives_the_same_text_vectors(version, ours, session):
    model = Word2VecModel.load(str(version / "spark_ml"))
    baskets = [[word] for word in ours] + [AWKWARD[:3]]
    rows = model.transform(
        session.createDataFrame([[each] for each in baskets], ["basket"])
    ).collect()

    means = ours.embed(baskets, "mean", normalize=False)
    assert np.array([row.meaning for row in rows]) == pytest.approx(means, abs=1e-6)
    assert model.findSynonymsArray("😀", 1)[0][0] == ours.most_similar("😀", 1)[0][0]


def test_a_model_that_spark_ml_trained_is_read(session, tmp_path):
    texts = session.createDataFrame([["a b c 😀 " * 9]] * 3, ["text"])
    stages = [
        Tokenizer(inputCol="text", outputCol="words"),
        Word2Vec(vectorSize=3, inputCol="words"),
    ]
    pipeline = Pipeline(stages=stages).fit(texts)
    pipeline.save(str(tmp_path / "pipeline"))
    theirs = {row.word: row.vector.toArray() for row in pipeline.stages[1].getVectors().collect()}

    for place in (tmp_path / "pipeline", *tmp_path.glob("pipeline/stages/1_*")):
        loaded = wordkiln.load(place)
        assert {word: loaded[word].tolist() for word in loaded} == {
            word: each.tolist() for word, each in theirs.items()
        }
    with pytest.raises(wordkiln.InputError, match="not a Word2VecModel"):
        wordkiln.load(*tmp_path.glob("pipeline/stages/0_*"))


def test_convert_goes_round_every_format_that_keeps_the_words(command, version, ours, tmp_path):
    source = version
    for name, options in [
        ("a.npy", []),
        ("b", ["--to", "spark_ml"]),
        ("c.bin", ["--to", "fasttext_binary"]),
        ("d.PARQUET", []),
    ]:
        assert command("convert", source, tmp_path / name, *options)[:2] == (
            0,
            f"{tmp_path / name}\n",
        )
        source = tmp_path / name
    last = wordkiln.load(source)
    assert (last.words, last.vectors.tobytes()) == (ours.words, ours.vectors.tobytes())
    assert np.array_equal(load_facebook_vectors(str(tmp_path / "c.bin")).vectors, ours.vectors)


@pytest.mark.skipif(not shutil.which("fasttext"), reason="needs the fasttext program")
def test_fasttext_itself_reads_converted_vectors(command, version, ours, tmp_path):
    command("convert", version, tmp_path / "f.bin", "--to", "fasttext_binary")
    asked = ["fasttext", "print-word-vectors", tmp_path / "f.bin"]
    _, *numbers = subprocess.run(asked, input="😀\n", capture_output=True, text=True).stdout.split()
    assert np.array(numbers, float) == pytest.approx(ours["😀"], rel=1e-3)


def test_convert_replaces_nothing_unasked(command, version, tmp_path):
    (tmp_path / "mine").mkdir()
    for name in ("mine/notes.txt", "old.txt"):
        (tmp_path / name).write_text("keep")
    for arguments, cause in [
        (["old.txt"], "give --overwrite"),
        (["mine", "--to", "projector", "--overwrite"], "holds notes.txt"),
        (["old.txt", "--to", "spark_ml", "--overwrite"], "is in the way"),
        (["new.xyz"], "does not tell the format"),
        (["new.bin", "--to", "glove_text"], "would not be read as"),
        (["new.txt.gz"], "does not compress"),
    ]:
        status, _, err = command("convert", version, tmp_path / arguments[0], *arguments[1:])
        assert (status, cause in err) == (2, True), err
    assert [file.read_text() for file in tmp_path.rglob("*.*")] == ["keep"] * 2
    assert command("convert", version, tmp_path / "old.txt", "--overwrite")[0] == 0


def test_nothing_loads_through_pickle(tmp_path):
    (tmp_path / "gensim.model").write_bytes(pickle.dumps({"any": "thing"}))
    np.save(tmp_path / "v.npy", np.array([[{}]]), allow_pickle=True)
    (tmp_path / "v.words.json").write_text('["a"]')
    for name in ("gensim.model", "v.npy"):
        with pytest.raises(wordkiln.InputError, match="pickle"):
            wordkiln.load(tmp_path / name)


def test_a_glove_file_may_have_words_with_spaces(tmp_path):
    (tmp_path / "g.txt").write_text("the 1 2\n. . . 3 4\nat name@domain.com 5 6\n")
    loaded = wordkiln.load(tmp_path / "g.txt")
    assert (loaded.words[1:], loaded[". . ."].tolist()) == ([". . .", "at name@domain.com"], [3, 4])
