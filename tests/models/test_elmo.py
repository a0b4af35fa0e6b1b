import json
import pickle
import shutil
import subprocess
import sys
from typing import ClassVar

import numpy as np
import pyarrow.parquet as pq
import pytest

import wordkiln
from contract import ModelContract
from corpora import folder
from size_limits import shrink
from stage_cases import SMALL_ELMO
from wordkiln import InputError
from wordkiln.corpus.examples.sentences import SentenceChunk
from wordkiln.engines.local import LocalEngine
from wordkiln.workflow import runner
from wordkiln.workflow.configuration import build_settings

pytest.importorskip("torch")

ELMO = SMALL_ELMO | {"model.kind": "elmo", "model.dim": 16, "train.threads": 1}
WORDS = {"model.token_layer": "words"}
# `bank` has a sense for each, which only the words around it tell.
SENSES = {
    "river": ("muddy steep grassy sandy", "flooded eroded crumbled"),
    "money": ("central savings retail merchant", "lent borrowed defaulted"),
}


class TestElmo(ModelContract):
    settings: ClassVar = ELMO | {"model.window": 7}

    @pytest.fixture(autouse=True)
    def fewer_rounds(self, monkeypatch):
        shrink(monkeypatch, smallest_chunk=1024)


def sentence(random, sense, noun=None):
    before, after = (random.choice(words.split()) for words in SENSES[sense])
    noun = noun or random.choice([sense, "bank"])
    filler = random.choice(list("abcdefgh"))
    return f"the {before} {noun} {filler} {after}"


def sif_mean(version, tokens, rows):
    """The weighted mean of the tokens' rows, at unit length. An unknown word has the weight 1."""
    counts = pq.read_table(version / "vocabulary.parquet").to_pydict()
    total = json.loads((version / "metrics.json").read_text())["tokens"]
    count_of = dict(zip(counts["word"], counts["count"], strict=True))
    weights = [1e-3 / (1e-3 + count_of.get(token, 0) / total) for token in tokens]
    mean = np.average(rows, axis=0, weights=weights)
    return mean / np.linalg.norm(mean)


def train(place, text, changes, stage="export"):
    (place / "corpus.txt").write_text(text)
    places = {"input.paths": str(place / "corpus.txt"), "output.folder": str(place / "out")}
    places["clean.max_repeats"] = "all"  # these corpora have few distinct lines
    return runner.run(stage, build_settings(ELMO | places | changes), LocalEngine(cores=2))


@pytest.fixture(scope="module")
def senses(tmp_path_factory):
    random = np.random.default_rng(0)
    lines = (sentence(random, random.choice([*SENSES])) for _ in range(3000))
    text = "".join(f"{line} {'q' * random.integers(2) * random.integers(200)}\n" for line in lines)
    return folder(train(tmp_path_factory.mktemp("senses"), text, {"vocabulary.min_count": 20}))


def test_token_vectors_separate_two_senses_of_a_word(senses):
    random = np.random.default_rng(1)
    kinds = np.repeat([*SENSES], 30)
    texts = [sentence(random, kind, "bank") for kind in kinds]

    def cosines(layer):
        encoder = wordkiln.load_encoder(senses, layer=layer)
        found = [encoder.embed_tokens(text) for text in texts]
        assert {tokens[2] for tokens, _ in found} == {"bank"}
        rows = np.array([vectors[2] / np.linalg.norm(vectors[2]) for _, vectors in found])
        return rows @ rows.T

    same = kinds[:, None] == kinds
    for each in (cosines(1), cosines(None)):
        assert each[same].min() > each[~same].max()
    np.testing.assert_allclose(cosines(0), 1, atol=1e-5)


def test_a_text_is_the_mean_of_its_tokens_whatever_else_is_embedded(senses):
    encoder = pickle.loads(pickle.dumps(wordkiln.load_encoder(senses.parents[1])))
    texts = ["The muddy BANK!\nthe retail bänk", None, " ", "a"]
    tokens, rows = encoder.embed_tokens(texts[0])

    assert (tokens, rows.shape) == (["the", "muddy", "bank", "the", "retail", "bänk"], (6, 32))
    np.testing.assert_allclose(rows[:3], encoder.embed_tokens(tokens[:3])[1], atol=1e-5)
    expected = [sif_mean(senses, tokens, rows), np.zeros(32), np.zeros(32), encoder.embed("a")]
    np.testing.assert_allclose(encoder.embed(texts), expected, atol=1e-5)
    assert (encoder.embed([]).shape, encoder.embed_tokens("")[1].shape) == ((0, 32), (0, 32))


@pytest.mark.parametrize("mmap", [False, True])
def test_static_vectors_are_the_token_layer_and_any_spelling_has_one(senses, mmap, tmp_path):
    vectors = wordkiln.load(senses, mmap=mmap)
    _, rows = wordkiln.load_encoder(senses, layer=0).embed_tokens("bank banks")

    assert "banks" not in vectors
    np.testing.assert_allclose([vectors["bank"], vectors["banks"]], rows[:, :16], atol=1e-5)
    np.testing.assert_allclose(
        vectors.embed("bank banks", "mean", normalize=False), rows[:, :16].mean(axis=0), atol=1e-5
    )
    assert vectors.most_similar("crumbledd", 1)[0][0] == "crumbled"

    vectors.save(tmp_path / "a.bin", "fasttext_binary")
    np.testing.assert_allclose(wordkiln.load(tmp_path / "a.bin")["bank"], rows[0, :16], atol=1e-5)
    neutral = wordkiln.debias(vectors, [("river", "money")])
    assert neutral["banks"] @ (neutral["river"] - neutral["money"]) == pytest.approx(0, abs=1e-3)


def test_the_forward_half_scores_text_as_the_held_out_perplexity_does(senses):
    model = wordkiln.load_language_model(senses)
    assert {word for word, _ in model.predict("the retail bank c", 3)} == {
        *SENSES["money"][1].split()
    }
    (encoded,) = senses.parents[1].glob("stages/vocabulary/*")
    words = [*pq.read_table(encoded / "vocabulary.parquet")["word"].to_pylist(), "unheard"]
    held = SentenceChunk(pq.read_table(encoded / "held_out")).all_words(-1).to_arrow().to_pylist()
    total = sum(model.score([words[each] for each in line]) for line in held)
    reported = json.loads((senses / "metrics.json").read_text())["held_out"]["perplexity"]
    assert reported == pytest.approx(np.exp(-total / sum(len(line) + 1 for line in held)), rel=1e-4)


def test_the_embed_job_and_the_tests_of_texts_use_the_context(senses, tmp_path, command):
    texts = ["the bank a river", "the river a bank", "a bank the river", "bank river a the"]
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    local = {"run.engine": "local"}
    expected = wordkiln.load_encoder(senses).embed(texts)

    def embedded(model):
        wordkiln.embed_all(model, tmp_path / "rows", tmp_path / "texts.txt", settings=local)
        return pq.read_table(tmp_path / "rows")["vector"].to_pylist()

    np.testing.assert_allclose(embedded(senses), expected, atol=1e-5)
    top = wordkiln.load_encoder(senses, layer=1)
    np.testing.assert_allclose(embedded(top), top.embed(texts), atol=1e-5)

    # Every pair has the same words, so only their order can explain the ratings.
    unit = expected / np.linalg.norm(expected, axis=1, keepdims=True)
    rated = (f"{texts[a]}\t{texts[b]}\t{unit[a] @ unit[b]}\n" for a in range(4) for b in range(a))
    (tmp_path / "rated.tsv").write_text("".join(rated))
    for flags in ([], ["--encoder"]):
        printed = command(
            "evaluate", senses, "--sentences", tmp_path / "rated.tsv", "--json", *flags
        )
        score = json.loads(printed[1])["sentences"]["rated"]
        assert (score["spearman"], score["weighting"]) == (pytest.approx(1), "encoder, sif")


def test_projection_says_that_it_reaches_only_the_static_vectors(senses, caplog):
    wordkiln.debias(senses, [wordkiln.load(senses).words[:2]])
    assert "only the static vectors are debiased" in caplog.text


def test_using_a_model_needs_neither_pytorch_nor_its_folder(senses, tmp_path):
    script = """
import shutil, sys, wordkiln
sys.modules["torch"] = None
loaders = wordkiln.load, wordkiln.load_encoder, wordkiln.load_language_model
models = [load(sys.argv[1]) for load in loaders]
shutil.rmtree(sys.argv[1])
print(len(models[0]["banks"]), len(models[1].embed("a bank")), len(models[2].predict("the", 2)))
"""
    copy = shutil.copytree(senses, tmp_path / "copy")
    assert subprocess.check_output([sys.executable, "-c", script, copy], text=True) == "16 32 2\n"


def sessions(count, seed):
    """The last item follows from the first. The two between them say nothing about it."""
    random = np.random.default_rng(seed)
    rows = ((random.integers(6), *random.choice(12, 2, replace=False)) for _ in range(count))
    return "".join("start{0} pass{1} pass{2} gate end{0}\n".format(*row) for row in rows)


def test_the_next_item_is_predicted_from_the_whole_history(tmp_path):
    (tmp_path / "test.txt").write_text(test := sessions(100, 1) + "new start3 gate new\n")
    asked = {"evaluation.sequences": str(tmp_path / "test.txt"), "evaluation.recall_at": 1}
    version = folder(train(tmp_path, sessions(3000, 0), WORDS | asked | {"train.epochs": 3}))
    vectors = wordkiln.load(version)

    for kind in range(6):
        assert (
            vectors.recommend([f"start{kind}", "pass1", "pass2", "gate"], 1)[0][0] == f"end{kind}"
        )
    model = wordkiln.load_language_model(version)
    hits = []
    for items in map(str.split, test.splitlines()):
        for place in (at for at in range(1, len(items)) if items[at - 1] != "new"):
            history = [item for item in items[:place] if item != "new"]
            best = next(word for word, _ in model.predict(history, 2) if word != history[-1])
            hits.append(best == items[place])
    score = json.loads((version / "metrics.json").read_text())["sequences"]["test"]
    assert (score["next_item"]["recall"], score["next_item"]["ranked_by"]) == (
        pytest.approx(np.mean(hits)),
        "prediction",
    )
    assert score["next_item"]["recall"] > score["adjacent_counts"]["recall"] + 0.15
    with pytest.raises(InputError, match="depends on the whole history"):
        vectors.prediction_vectors()


@pytest.mark.parametrize("layer", ["characters", "words"])
def test_a_warm_start_keeps_the_predictions_and_so_does_a_rotation(tmp_path, layer):
    def outputs(text, changes):
        version = folder(train(tmp_path, text, {"model.token_layer": layer} | changes))
        model = wordkiln.load_language_model(version)
        vectors = wordkiln.load(version)
        return model.score("start1 pass2 pass3 gate end1"), vectors["gate"], len(vectors)

    text = sessions(300, 0)
    two_layers = {"model.layers": 2, "train.epochs": 1}
    first = outputs(text, two_layers)
    still = {"train.warm_start": "current", "train.learning_rate": 1e-9, "train.replicas": 2}
    warm = outputs(text + "fresh gate\n" * 5, two_layers | still)
    assert warm[2] == first[2] + 1
    assert warm[0] == pytest.approx(first[0], abs=0.1)
    np.testing.assert_allclose(warm[1], first[1], atol=1e-3)

    aligned = outputs(text, two_layers | {"train.seed": 2, "export.align": True})
    plain = outputs(text, two_layers | {"train.seed": 2})
    assert aligned[0] == pytest.approx(plain[0], rel=1e-4)
    assert np.linalg.norm(aligned[1] - warm[1]) < np.linalg.norm(plain[1] - warm[1])


def test_only_plain_word_vectors_can_start_from_other_vectors(tmp_path):
    given = np.random.default_rng(0).normal(size=(2, 16)).astype(np.float32)
    wordkiln.Embeddings(["gate", "end1"], given).save(tmp_path / "start.npy")
    frozen = {"train.warm_start": str(tmp_path / "start.npy"), "train.base_rate": 0}
    with pytest.raises(InputError, match=r"start\.npy is no elmo version"):
        train(tmp_path, sessions(100, 0), frozen)
    assert not (tmp_path / "out" / "stages").exists()
    version = train(tmp_path, sessions(100, 0), frozen | WORDS)
    np.testing.assert_array_equal(wordkiln.load(folder(version))["end1"], given[1])


def test_a_warm_start_takes_its_sizes_from_the_base_and_names_one_that_differs(senses, tmp_path):
    warm = {"model.kind": "elmo", "train.warm_start": str(senses)}
    assert build_settings(warm).select("model.dim", "model.cells", "model.filters") == {
        key: ELMO[key] for key in ("model.dim", "model.cells", "model.filters")
    }
    with pytest.raises(InputError, match=r"has another model\.cells"):
        train(tmp_path, "a b\n" * 9, warm | {"model.cells": 30})


@pytest.mark.parametrize("layer", ["characters", "words"])
def test_batches_of_only_unknown_words_train_and_such_texts_embed(tmp_path, layer):
    text = "a b\n" * 20 + "".join(f"x{each} y{each} z{each}\n" for each in range(200))
    version = folder(train(tmp_path, text, {"model.token_layer": layer, "model.batch_tokens": 16}))
    encoder = wordkiln.load_encoder(version)
    rows = encoder.embed_tokens("a unheard")[1]
    known = 2 if layer == "characters" else 1
    expected = sif_mean(version, ["a", "unheard"][:known], rows[:known])
    np.testing.assert_allclose(encoder.embed("a unheard"), expected, atol=1e-6)
    assert encoder.embed("unheard").any() == (layer == "characters")


def test_a_long_line_is_read_in_pieces_and_a_long_history_by_its_end(senses, monkeypatch):
    for module in ("models.language.serve", "models.language.elmo"):
        monkeypatch.setattr(f"wordkiln.{module}.LONGEST_SENTENCE", 3)
    long = "the muddy bank the retail"
    cut = "the muddy bank\nthe retail"
    encoder = wordkiln.load_encoder(senses)
    model = wordkiln.load_language_model(senses)
    vectors = wordkiln.load(senses)

    np.testing.assert_array_equal(encoder.embed(long), encoder.embed(cut))
    assert model.score(long) == model.score(cut)
    assert model.predict(long) == model.predict("bank the retail")
    tail = vectors.recommend(["bank", "the", "retail"], exclude="muddy")
    assert vectors.recommend(long.split()) == tail


def test_wrong_uses_and_sizes_of_elmo_are_named_in_the_error(senses, run):
    for layer in (2, -1, "top", True):
        with pytest.raises(InputError, match="layer should be from 0 to 1"):
            wordkiln.load_encoder(senses, layer=layer)
    with pytest.raises(InputError, match=r"holds static vectors.* use wordkiln\.load"):
        wordkiln.load_encoder(folder(run("export")))
    with pytest.raises(InputError, match=r"make model\.cells larger"):
        build_settings({"model.kind": "elmo", "model.dim": 256})
    with pytest.raises(InputError, match="has no filter"):
        build_settings({"model.kind": "elmo", "model.filters": "0,0"})
