"""Encoders give what sentence-transformers gives, and run nothing that came with a model."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.stats import spearmanr

import wordkiln
from corpora import write_pairs
from teachers import WIDTH, tiny_teacher, write_plain

TEXTS = ["The cating t0w1.", "t3w7", "cat " * 200, "中文 t1w1"]


@pytest.fixture
def library():
    return pytest.importorskip("sentence_transformers").SentenceTransformer


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(tiny_teacher(), tmp_path / "model")


def test_a_sentence_model_gives_the_librarys_vectors(library):
    encoder, peer = wordkiln.load_encoder(tiny_teacher()), library(tiny_teacher())
    np.testing.assert_allclose(encoder.embed(iter(TEXTS)), peer.encode(TEXTS), atol=1e-6)
    np.testing.assert_allclose(encoder.embed([["the", "cat"]])[0], encoder.embed("the cat"))
    assert not encoder.embed([None, " ", float("nan")]).any()
    assert encoder.embed([]).shape == (0, encoder.dim) == (0, WIDTH)

    tokens, rows = encoder.embed_tokens("The cating")

    assert tokens == ["[CLS]", "the", "cat", "##ing", "[SEP]"]
    np.testing.assert_allclose(rows, peer.encode("The cating", output_value="token_embeddings"))


@pytest.mark.parametrize("architecture", ["bert", "gpt2", "t5"])
def test_a_plain_model_gives_the_mean_of_its_last_layer(tmp_path, architecture):
    encoder = wordkiln.load_encoder(write_plain(tmp_path, architecture))
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    layers = model.encoder if architecture == "t5" else model
    for text, vector in zip(TEXTS[:2], encoder.embed(TEXTS[:2]), strict=True):
        ids = tokenizer(text, return_tensors="pt").input_ids
        expected, (tokens, rows) = layers(ids)[0][0].detach().numpy(), encoder.embed_tokens(text)
        assert tokens == tokenizer.convert_ids_to_tokens(ids[0])
        np.testing.assert_allclose(rows, expected, atol=1e-5)
        np.testing.assert_allclose(vector, expected.mean(axis=0), atol=1e-5)
    assert np.linalg.norm(encoder.embed(TEXTS, normalize=True), axis=1) == pytest.approx(1)


@pytest.mark.parametrize("module", ["", "2_Dense"])
def test_a_transformer_with_pickled_weights_is_not_loaded(copy, module):
    import torch
    from safetensors.torch import load_file

    torch.save(
        load_file(weights := copy / module / "model.safetensors"),
        weights.with_name("pytorch_model.bin"),
    )
    weights.unlink()
    with pytest.raises(wordkiln.InputError, match="a pickle could run any code"):
        wordkiln.load_encoder(copy)


@pytest.mark.parametrize("file", ["modules.json", "config.json", "sentence_bert_config.json"])
def test_a_models_own_code_is_not_run(copy, tmp_path, file):
    (copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Own: pass\n")
    content = json.loads((copy / file).read_text())
    if file == "modules.json":
        content[1]["type"] = "own.Own"
    elif file == "sentence_bert_config.json":
        content["model_kwargs"] = {"attn_implementation": "no such owner/kernel"}
    else:
        content |= {
            "model_type": "own",
            "auto_map": {"AutoConfig": "own.Own", "AutoModel": "own.Own"},
        }
    (copy / file).write_text(json.dumps(content))
    with pytest.raises(wordkiln.InputError, match="code of its own, which wordkiln does not run"):
        wordkiln.load_encoder(copy)
    assert not (tmp_path / "ran").exists()


def test_a_model_loads_from_an_object_store(copy, store):
    for file in filter(lambda each: each.is_file(), copy.rglob("*")):
        store.objects[f"model/{file.relative_to(copy)}"] = file.read_bytes(), 1_700_000_000
    found = wordkiln.load_encoder(store.address("model")).embed(TEXTS)
    np.testing.assert_array_equal(found, wordkiln.load_encoder(copy).embed(TEXTS))


def test_load_encoder_explains_a_path_that_holds_no_model(copy, tmp_path, command):
    with pytest.raises(wordkiln.InputError, match="does not exist"):
        wordkiln.load_encoder(tmp_path / "gone")
    (copy / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(wordkiln.InputError, match=r"cannot load .* as a transformer"):
        wordkiln.load_encoder(copy)
    assert "holds a transformer" in command("neighbors", copy, "cat")[2]
    assert "write hf://OWNER/MODEL" in command("evaluate", "owner/model", "--sentences", "a.csv")[2]


def test_evaluate_scores_texts_and_words_and_gives_the_speed(library, tmp_path, command):
    rows = [("t0w1", "t0w2", 3), ("cat", "the", 1), ("t1w1", "t1w1", 5), ("t2w0", "cats", 2)]
    (rated := tmp_path / "rated.tsv").write_text(
        "".join("{}\t{}\t{}\n".format(*row) for row in rows)
    )
    left, right, ratings = zip(*rows, strict=True)
    peer = library(tiny_teacher())
    expected = spearmanr((peer.encode([*left]) * peer.encode([*right])).sum(axis=1), ratings)[0]

    sets = ("--sentences", rated, "--similarity", rated)
    status, printed, log = command("evaluate", tiny_teacher(), *sets, "--json")

    found = [json.loads(printed)[kind]["rated"]["spearman"] for kind in ("sentences", "similarity")]
    assert (status, found) == (0, [pytest.approx(expected)] * 2)
    assert "embedded 8 texts" in log
    (tmp_path / "analogies.txt").write_text(": a\nthe cat a b\n")
    encoder = wordkiln.load_encoder(tiny_teacher())
    with pytest.raises(wordkiln.InputError, match="needs a vocabulary"):
        wordkiln.evaluate(encoder, analogies=tmp_path / "analogies.txt")
    with pytest.raises(wordkiln.InputError, match="cannot use sif"):
        wordkiln.evaluate(encoder, sentences=rated, weighting="sif")


def test_the_embed_job_takes_a_transformer(library, tmp_path, command):
    rows = (json.dumps({"text": text}) + "\n" for text in [*TEXTS, " "])
    (data := tmp_path / "a.jsonl").write_text("".join(rows))
    job = ("--input", data, "--output", tmp_path / "result", "--set", "run.engine=local")
    assert command("embed", tiny_teacher(), *job)[0] == 0
    *vectors, blank = pq.read_table(tmp_path / "result")["vector"].to_pylist()
    np.testing.assert_allclose(vectors, library(tiny_teacher()).encode(TEXTS), atol=1e-6)
    assert blank is None


WITHOUT_PYTORCH = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "sentence_transformers"]))
import wordkiln

settings = {"model.kind": "contrastive", "tokenize.kind": "wordpiece", "run.engine": "local"}
settings["export.formats"] = "model2vec"
version = wordkiln.OutputFolder("out").run("pairs.csv", settings).version
print(wordkiln.load(f"out/versions/{version}/model2vec").embed(["t0w0"]).shape)
try:
    wordkiln.load_encoder(f"out/versions/{version}/model2vec")
except wordkiln.InputError as error:
    print(error)
"""


def test_only_encoders_need_pytorch_and_the_error_names_the_extra(tmp_path):
    write_pairs(tmp_path / "pairs.csv", rows=99)
    printed = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_PYTORCH], cwd=tmp_path, text=True
    )
    assert printed.startswith("(1, 256)\na transformer needs the package sentence_transformers")
