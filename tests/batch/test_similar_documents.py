"""`knn` on the results of `embed`, against NumPy."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import wordkiln
from size_limits import shrink

LOCAL = {"run.engine": "local"}
WORDS = [f"w{number}" for number in range(50)]


@pytest.fixture
def embed(tmp_path):
    random = np.random.default_rng(0)
    vectors = wordkiln.Embeddings(WORDS, random.normal(size=(50, 16)))
    vectors.save(tmp_path / "words.npy")

    def embed_rows(name, count, column="id", ids=None, **options):
        texts = ["unheard", *(" ".join(random.choice(WORDS, 6)) for _ in range(count - 1))]
        frame = pd.DataFrame({"text": texts, column: ids or [f"{name}{n}" for n in range(count)]})
        wordkiln.embed_all(tmp_path / "words.npy", tmp_path / name, frame, **options)
        return tmp_path / name, vectors.embed(texts[1:], normalize=True)

    return embed_rows


def test_each_document_gets_its_nearest_others(embed, output, monkeypatch):
    shrink(monkeypatch, knn_queries_at_once=16, knn_products_a_task=2000)
    documents, units = embed("d", 100)
    wordkiln.knn(documents, output, 3, settings=LOCAL)
    found = pq.read_table(output).to_pydict()
    nearest = np.argsort(-(units @ units.T), axis=1)[:, 1:4]
    assert found["id"] == [f"d{row}" for row in np.arange(1, 100).repeat(3)]
    assert found["neighbor"] == [f"d{row + 1}" for row in nearest.ravel()]
    assert wordkiln.load(documents).most_similar("d1", 1)[0][0] == found["neighbor"][0]


@pytest.mark.parametrize(("precision", "error"), [("float16", 1e-3), ("int8", 0.01)])
def test_queries_are_looked_up_among_small_documents(embed, command, output, precision, error):
    documents, units = embed("d", 30, precision=precision)
    queries, asked = embed("q", 5, column="other")
    options = ["--queries", queries, "--top=99", "--set=run.engine=local"]
    assert command("knn", documents, "--output", output, *options)[0] == 0
    found = pq.read_table(output).to_pydict()
    assert found["id"] == [str(row) for row in np.arange(1, 5).repeat(29)]
    expected = -np.sort(-(asked @ units.T), axis=1)
    np.testing.assert_allclose(found["cosine"], expected.ravel(), atol=error)
    assert wordkiln.load(documents).precision == precision


def test_an_index_finds_the_documents_of_queries(embed, output):
    documents, units = embed("d", 10_500, precision="int8")
    queries, asked = embed("q", 200)
    counts = wordkiln.knn(documents, output, 1, queries=queries, approximate=True, settings=LOCAL)
    is_best = pq.read_table(output)["cosine"].to_numpy() > (asked @ units.T).max(axis=1) - 0.01
    assert min(is_best.mean(), counts["recall"]) > 0.85


def test_ids_that_repeat_and_queries_of_another_model_are_refused(embed, output, tmp_path):
    documents, _ = embed("d", 3, ids=["a", "b", "b"])
    with pytest.raises(wordkiln.InputError, match=r"several rows .* have the id 'b'"):
        wordkiln.knn(documents, output, settings=LOCAL)
    wordkiln.Embeddings(WORDS, np.ones((50, 16))).save(tmp_path / "words.npy", overwrite=True)
    with pytest.raises(wordkiln.InputError, match="different models embedded"):
        wordkiln.knn(documents, output, queries=embed("q", 3)[0], settings=LOCAL)
    wordkiln.Embeddings(["a"], [[1, 2]]).save(tmp_path / "other.npy")
    with pytest.raises(wordkiln.InputError, match="queries have 2 dimensions"):
        wordkiln.knn(embed("e", 3)[0], output, queries=tmp_path / "other.npy", settings=LOCAL)
