"""Another library's model gives that library's vectors, or is refused."""

import json
import math

import numpy as np
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

import wordkiln
from corpora import folder
from teachers import bert_tokenizer, tiny_teacher, write_plain

torch = pytest.importorskip("torch")
model2vec = pytest.importorskip("model2vec")
library = pytest.importorskip("sentence_transformers")
modules = pytest.importorskip("sentence_transformers.sentence_transformer.modules")

TEXTS = [
    "The cat sat in New York, and the  cat\nslept.",
    "new york",
    " the <b>cat</b> &amp; § 中",
    "the cat in new york " * 300 + "slept " * 900,
]
PROMPTS = {"query": "t0w1 t0w2 ", "document": "t2w1 t2w2 "}


def byte_level():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=320, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(TEXTS, trainer)
    return tokenizer


def several_words():
    tokens = ["[UNK]", "▁", "▁the", "▁cat", "▁new▁york", "▁new", "▁york", *"adeilnpst"]
    tokenizer = Tokenizer(models.Unigram([(token, -1.0) for token in tokens], 0))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
    return tokenizer


def added_phrase():
    tokenizer = bert_tokenizer()
    tokenizer.add_tokens(["new york"])
    return tokenizer


def table_for(tokenizer):
    table = np.random.default_rng(0).normal(size=(tokenizer.get_vocab_size(), 8)).astype("float32")
    table[tokenizer.encode("cat", add_special_tokens=False).ids[0]] = 0
    return table


def save_static(place, tokenizer, *more, **options):
    static = modules.StaticEmbedding(tokenizer, table_for(tokenizer))
    peer = library.SentenceTransformer(modules=[static, *more], **options)
    peer.save(str(place), create_model_card=False)
    return peer


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("make", [bert_tokenizer, byte_level, several_words, added_phrase])
def test_a_static_model_gives_its_librarys_vectors(tmp_path, make, normalize):
    first = model2vec.StaticModel(table_for(make()), make(), normalize=normalize)
    first.save_pretrained(tmp_path / "a")
    second = save_static(tmp_path / "b", make(), *[modules.Normalize()][:normalize])
    for name, peer in (("a", first), ("b", second)):
        for mmap in (False, True):
            found = wordkiln.load(tmp_path / name, mmap=mmap).embed(TEXTS)
            np.testing.assert_allclose(found, peer.encode(TEXTS), atol=1e-4)


@pytest.mark.parametrize("kind", ["float16", "bfloat16", "float64", "int8", "float8_e4m3fn"])
def test_each_type_of_table_is_read_as_pytorch_reads_it_or_refused(tmp_path, kind):
    from safetensors.torch import save_file

    save_static(tmp_path, tokenizer := byte_level())
    table = torch.tensor(20 * table_for(tokenizer)).to(getattr(torch, kind))
    save_file({"embedding.weight": table}, tmp_path / "model.safetensors")
    if kind.startswith("float8"):
        with pytest.raises(wordkiln.InputError, match="numbers of the type F8_E4M3"):
            wordkiln.load(tmp_path)
    else:
        assert np.array_equal(wordkiln.load(tmp_path).vectors, table.float().numpy())


def test_a_static_model_with_a_dense_layer_is_an_encoder_and_no_table(tmp_path):
    peer = save_static(tmp_path / "model", byte_level(), modules.Dense(8, 4))
    with pytest.raises(wordkiln.InputError, match="more than a table of vectors: Dense"):
        wordkiln.load(tmp_path / "model")
    wordkiln.embed_all(tmp_path / "model", tmp_path / "result", TEXTS)
    found = pq.read_table(tmp_path / "result")["vector"].to_pylist()
    np.testing.assert_allclose(found, peer.encode(TEXTS), atol=1e-5)


def test_a_static_models_only_prompt_is_used_and_two_are_refused(tmp_path):
    one = {"prompts": {"query": "the "}, "default_prompt_name": "query"}
    peer = save_static(tmp_path / "a", byte_level(), **one)
    found = wordkiln.load(tmp_path / "a").embed(TEXTS)
    np.testing.assert_allclose(found, peer.encode(TEXTS), atol=1e-4)
    save_static(tmp_path / "b", byte_level(), prompts=PROMPTS)
    with pytest.raises(wordkiln.InputError, match="more than a table of vectors: prompts"):
        wordkiln.load(tmp_path / "b")


def test_a_static_teacher_is_refused(run, tmp_path):
    tokenizer = bert_tokenizer()
    model2vec.StaticModel(table_for(tokenizer), tokenizer).save_pretrained(tmp_path / "static")
    with pytest.raises(wordkiln.InputError, match="already a static table"):
        run("teacher", {"model.kind": "distilled", "model.teacher": str(tmp_path / "static")})


@pytest.fixture
def prompted(tmp_path):
    peer = library.SentenceTransformer(tiny_teacher(), prompts=PROMPTS)
    peer.save(str(tmp_path / "prompted"), create_model_card=False)
    return str(tmp_path / "prompted"), peer


def test_retrieval_uses_the_prompts_that_a_model_declares(prompted, tmp_path):
    path, peer = prompted
    documents = [f"t{n % 4}w{n % 10} t{n % 3}w{n // 4}" for n in range(10)]
    queries = [f"t{n % 4}w{n}" for n in range(10)]
    for name, texts in (("corpus", documents), ("queries", queries)):
        rows = (json.dumps({"_id": f"{name}{n}", "text": text}) for n, text in enumerate(texts))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(rows))
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_text(
        "".join(f"queries{n}\tcorpus{n}\t1\n" for n in range(10))
    )

    def mrr(asked, searched):
        cosines = asked @ searched.T
        return np.mean(1 / (cosines >= cosines.diagonal()[:, None]).sum(axis=1))

    expected = mrr(peer.encode_query(queries), peer.encode_document(documents))
    assert not math.isclose(expected, mrr(peer.encode(queries), peer.encode(documents)))
    (scores,) = wordkiln.evaluate(path, retrieval=tmp_path)["retrieval"].values()
    assert scores["mrr"] == pytest.approx(expected)
    found = wordkiln.load_encoder(path).embed(queries, prompt="query")
    np.testing.assert_allclose(found, peer.encode_query(queries), atol=1e-6)


def test_a_teacher_reads_the_corpus_with_its_prompt_for_documents(run, prompted):
    path, peer = prompted
    values = {"model.kind": "distilled", "model.teacher": path, "model.sample_mb": 0.001}
    stored = pq.read_table(folder(run("teacher", values)) / "texts").to_pydict()
    np.testing.assert_allclose(stored["vector"], peer.encode_document(stored["text"]), atol=1e-6)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_long_text_is_cut_before_it_is_tokenized_with_the_same_result(
    tmp_path, side, monkeypatch
):
    config = write_plain(tmp_path) / "tokenizer_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"truncation_side": side}))
    words = [f"t{n % 4}w{n % 7}" for n in range(20_000)]
    texts = [" ".join(words), " " * 5000 + " ".join(words) + " " * 5000]
    expected = library.SentenceTransformer(str(tmp_path)).encode(texts)
    encoder = wordkiln.load_encoder(tmp_path)
    sizes = []
    encode = library.SentenceTransformer.encode

    def noting_sizes(model, inputs, **options):
        sizes.extend(map(len, inputs))
        return encode(model, inputs, **options)

    monkeypatch.setattr(library.SentenceTransformer, "encode", noting_sizes)
    np.testing.assert_allclose(encoder.embed(texts), expected, atol=1e-5)
    assert max(sizes) < len(texts[0]) / 5
