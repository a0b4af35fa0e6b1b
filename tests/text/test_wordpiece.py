"""WordPiece tokens, and the model2vec format, against the libraries that define them."""

import json
import multiprocessing
import shutil
import time
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import wordkiln
from corpora import folder, topic_agreement, write_topics
from size_limits import shrink
from teachers import TOKENS, bert_tokenizer
from wordkiln.config.sections import InputSettings, TokenizeSettings
from wordkiln.corpus.files import find_corpus
from wordkiln.corpus.sample import sample_lines
from wordkiln.corpus.sources import open_rows
from wordkiln.engines.local import LocalEngine
from wordkiln.text.analyser import Analyser
from wordkiln.text.wordpiece import WordPiece, train_wordpiece
from wordkiln.vectors.embeddings import assemble
from wordkiln.vectors.lexicon import Lexicon
from wordkiln.workflow.configuration import build_settings

TRAINED = {"tokenize.kind": "wordpiece", "tokenize.pieces": 200}
TEXTS = [
    "T0w1 t0w2, the CATS!",
    "t1w3\nt1w4 中文 t1w44",
    "naïve  t2w0ing",
    "t3w1 " * 600 + "t0w0 " * 600,
]
BERT = Analyser(TokenizeSettings(), tokenizer=WordPiece.parse(bert_tokenizer().to_str(), "BERT"))


@pytest.fixture
def bert(tmp_path):
    bert_tokenizer().save(str(file := tmp_path / "tokenizer.json"))
    return {"tokenize.model": str(file)}


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*"aZ9 \f\t\n.'é中😀\u00a0\u200b\x00", "ing", "cat", "[SEP]", "##"]))
)
def test_tokens_are_those_of_the_library_for_the_whole_text(parts):
    library = bert_tokenizer()
    library.no_padding(), library.no_truncation()
    text = "".join(parts)
    assert BERT.tokens(text) == library.encode(text, add_special_tokens=False).tokens


@pytest.mark.parametrize("tokenizer", ["BERT's", "trained"])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("weighting", ["mean", "sif"])
def test_the_kernel_gives_the_mean_over_the_librarys_tokens(tokenizer, normalize, weighting):
    random = np.random.default_rng(0)
    parts = [
        *"aAbz9  \t\n.'[]#éÉİßΣσ中한😀\u0301\u00a0\u200b\x00\U000e0041",
        "cat",
        "ing",
        "[SEP]",
        "a" * 99,
    ]
    texts = [
        "".join(random.choice(np.array(parts, object), size))
        for size in random.integers(12, size=1500)
    ]
    pieces = (
        BERT.pieces if tokenizer == "BERT's" else train_wordpiece(texts[:99], 80, lowercase=False)
    )
    words = [word for word in pieces.tokens.to_pylist() if word not in ("[UNK]", "z")]
    table = random.normal(size=(len(words), 5))
    lexicon = Lexicon(words, trained_analyser=Analyser(TokenizeSettings(), tokenizer=pieces))
    vectors, library = assemble(lexicon, table), Tokenizer.from_str(pieces.definition)
    assert pieces.bert_rules

    found = vectors.embed(texts, weighting, normalize=normalize)

    lists = [[token for token in library.encode(text).tokens if token in vectors] for text in texts]
    np.testing.assert_allclose(
        found, vectors.embed(lists, weighting, normalize=normalize), atol=1e-5
    )
    assert [vectors.embed(text).any() for text in texts[:200]] == list(map(bool, lists[:200]))
    assert not vectors.embed([None, "", "\x00"]).any()
    with pytest.raises(wordkiln.InputError, match="not valid Unicode"):
        vectors.embed(["\ud800"])


def test_a_ready_list_may_hold_words_or_pieces():
    assert BERT.tokens(["Cating", "cat", "##ing", ""]) == ["cat", "##ing", "cat", "##ing"]


@pytest.mark.parametrize(
    ("model", "splitter", "trainer"),
    [
        (models.BPE, pre_tokenizers.ByteLevel(add_prefix_space=False), trainers.BpeTrainer),
        (models.Unigram, pre_tokenizers.Metaspace(prepend_scheme="first"), trainers.UnigramTrainer),
    ],
)
def test_other_subword_tokenizers_split_as_their_stored_copy_does(model, splitter, trainer):
    library, text = Tokenizer(model()), "the cat  sat on the mat"
    library.pre_tokenizer = splitter
    library.train_from_iterator([text] * 9, trainer(show_progress=False))
    pieces = WordPiece.parse(library.to_str(), "model")
    found = Analyser(TokenizeSettings(), tokenizer=pieces).tokens(text)
    assert found == Tokenizer.from_str(pieces.definition).encode(text).tokens
    assert found == library.encode(" the cat sat on the mat").tokens


def test_training_repeats_keeps_marks_and_stays_within_its_size():
    random = np.random.default_rng(0)
    words = ["".join(random.choice([*"abcdefgh"], 5)) for _ in range(300)] + ["Café", "हिन्दी"] * 30
    first, *others = (train_wordpiece(words, 120, lowercase=True) for _ in range(4))
    assert others == [first] * 3
    assert len(first.tokens) == 120
    assert first("CAFE\u0301 हिन्दी ж") == ["café", "हिन्दी", "[UNK]"]
    assert len(train_wordpiece(words, 16, lowercase=False).tokens) <= 16


def sample(path, size, **source):
    source = InputSettings(paths=[str(path)], **source)
    return sample_lines(
        open_rows(source, find_corpus(source), LocalEngine(cores=2)), size, False
    ).lines


def test_a_sample_is_bounded_has_no_repeats_and_ignores_the_order_of_the_files(
    tmp_path, monkeypatch
):
    lines = [f"line {number:05d}" for number in range(3000)]
    (tmp_path / "one.txt").write_text("\n".join(lines + lines[:1] * 9000))
    (tmp_path / "many").mkdir()
    for number in range(3):
        (tmp_path / "many" / f"{number}.txt").write_text("\n\n".join(lines[::-1][number::3]))

    found = sample(tmp_path / "one.txt", 5000)

    assert len(set(found)) == len(found) == 500
    assert found == sample(tmp_path / "many", 5000)
    (tmp_path / "repeated.txt").write_text("\n".join(lines * 9))
    shrink(monkeypatch, block_size=20_000)
    assert found == sample(tmp_path / "repeated.txt", 5000)
    assert 1300 < np.mean([int(line[5:]) for line in found]) < 1700
    assert sorted(sample(tmp_path / "many", 10**6)) == lines


def test_a_very_long_line_is_sampled_in_pieces_that_end_between_words(tmp_path):
    words = [f"w{number}" for number in range(5000)]
    (tmp_path / "a.txt").write_text(" ".join(words))
    found = sample(tmp_path / "a.txt", 10**6)
    assert max(map(len, found)) <= 2001
    assert {word for line in found for word in line.split()} >= set(words)
    (tmp_path / "a.txt").write_text("字" * 4100)
    assert sorted(map(len, sample(tmp_path / "a.txt", 10**6))) == [104, 666]


@pytest.mark.parametrize("kind", ["skipgram", "cbow", "fasttext", "glove", "doc2vec", "nplm"])
def test_every_model_trains_on_word_pieces_and_its_version_needs_no_other_file(run, output, kind):
    run("export", TRAINED | {"model.kind": kind, "model.buckets": 50, "model.hidden": 8})
    shutil.rmtree(output / "stages")
    vectors = wordkiln.load(output)
    assert vectors.tokenize("T0w1 t0w77 ж") == ["t0w1", "t0w7", "##7", "[UNK]"]
    assert "[UNK]" not in vectors
    assert not vectors.embed("ж").any()
    assert topic_agreement(vectors) > 0.9


def test_a_word_of_several_pieces_has_their_mean(build, bert):
    vectors = wordkiln.load(folder(build("the cating t0w1\n" * 50, bert, "export")))
    expected = (vectors["cat"] + vectors["##ing"]) / 2
    np.testing.assert_allclose(vectors["Cating"], expected, rtol=1e-5)
    assert vectors.most_similar("the", exclude=["cating"]) == vectors.most_similar("the")
    with pytest.raises(wordkiln.UnknownWordError):
        vectors["ж"]


def test_a_warm_start_keeps_the_tokenizer_and_tokenizes_only_new_files(run, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    write_topics(corpus / "a.txt", lines=300)
    weekly = {"input.paths": str(corpus), "train.warm_start": "current", "tokenize.pieces": 200}
    first = folder(run("export", weekly | TRAINED))
    (corpus / "b.txt").write_text("t0w1 t0w2t0w3 t0w4\n" * 99)

    second = folder(run("export", weekly))

    assert (second / "tokenizer.json").read_bytes() == (first / "tokenizer.json").read_bytes()
    stages = json.loads((second / "inputs.json").read_text())["stages"]
    assert stages["tokenize"]["counts"]["files_tokenized"] == 1
    assert folder(run("export", weekly, on=None)) == second
    cold = run("tokenize", {"input.paths": str(corpus)} | TRAINED)
    assert cold.manifest.counts["files_tokenized"] == 2  # its tokenizer is another


@pytest.mark.parametrize("stage", ["wordpiece", "vocabulary"])
def test_a_stages_damaged_tokenizer_is_made_again(run, stage):
    intact = (file := folder(run(stage, TRAINED)) / "tokenizer.json").read_bytes()
    file.write_bytes(intact.replace(b"t0w1", b"t9w1"))
    assert (folder(run("export", TRAINED)) / "tokenizer.json").read_bytes() == intact


def test_a_changed_tokenizer_file_makes_the_stages_run_again(run, bert, tmp_path):
    before = run("tokenize", bert)
    changed = bert_tokenizer()
    changed.add_tokens(["t0w1 t0w2"])
    changed.save(bert["tokenize.model"])
    assert run("tokenize", bert).folder != before.folder


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (TRAINED | {"tokenize.stop_words": "english"}, "cannot be combined with tokenize.stop"),
        (TRAINED | {"tokenize.pattern": "a"}, "cannot be combined with tokenize.pattern"),
        ({"tokenize.model": "a", "tokenize.kind": "words"}, "needs tokenize.kind = wordpiece"),
        ({"model.kind": "distilled", "tokenize.kind": "words"}, "has its teacher's tokens"),
        ({"model.kind": "contrastive", "export.normalize": True}, "is its weight"),
    ],
)
def test_settings_that_do_not_go_with_it_are_explained(values, message):
    with pytest.raises(wordkiln.InputError, match=message):
        build_settings(values)


@pytest.mark.parametrize("kind", ["skipgram", "fasttext"])
def test_both_libraries_give_the_vectors_of_the_export(run, bert, kind):
    libraries = [*map(pytest.importorskip, ("model2vec", "sentence_transformers"))]
    values = {"model.kind": kind, "model.buckets": 50, "export.formats": "model2vec"}
    version = folder(run("export", bert | values))
    path, expected = str(version / "model2vec"), wordkiln.load(version).embed(TEXTS, normalize=True)

    peers = libraries[0].StaticModel.from_pretrained(path), libraries[1].SentenceTransformer(path)

    for found in [peer.encode(TEXTS) for peer in peers]:
        np.testing.assert_allclose(found, expected, atol=1e-5)
    for mmap in (False, True):
        again = wordkiln.load(path, mmap=mmap).embed(TEXTS, normalize=True)
        np.testing.assert_allclose(again, expected, atol=1e-5)


@pytest.mark.parametrize("saved", ["float16", "quantised vocabulary", "sentence-transformers"])
def test_what_those_libraries_saved_gives_their_vectors(tmp_path, saved):
    model2vec, random = pytest.importorskip("model2vec"), np.random.default_rng(0)
    table, tokenizer = random.normal(size=(len(TOKENS), 6)).astype(np.float32), bert_tokenizer()
    tokenizer.no_padding(), tokenizer.no_truncation()
    if saved == "sentence-transformers":
        from sentence_transformers import SentenceTransformer
        from sentence_transformers.sentence_transformer.modules import StaticEmbedding

        peer = SentenceTransformer(modules=[StaticEmbedding(tokenizer, table)])
        peer.save(str(tmp_path), create_model_card=False)
    else:
        shared = {
            "weights": table[:, 0].copy(),
            "token_mapping": random.integers(9, size=len(table)),
        }
        rows, more = (table.astype(np.float16), {}) if saved == "float16" else (table[:9], shared)
        peer = model2vec.StaticModel(rows, tokenizer, **more)
        peer.save_pretrained(tmp_path)

    texts = ["The cating t0w1.", "t3w7"]
    np.testing.assert_allclose(wordkiln.load(tmp_path).embed(texts), peer.encode(texts), atol=2e-3)


def test_convert_writes_it_only_with_a_tokenizer_and_damage_is_named(run, bert, tmp_path, command):
    version, copy = folder(run("export", bert)), tmp_path / "copy"
    status, _, error = command("convert", version / "vectors.bin", copy, "--to", "model2vec")
    assert (status, "needs a tokenizer" in error, copy.exists()) == (2, True, False)
    assert command("convert", version, copy, "--to", "model2vec")[0] == 0
    table = load_file(weights := copy / "model.safetensors")["embeddings"]
    assert not table[TOKENS.index("[UNK]")].any()
    text = table[[TOKENS.index("t1w1"), TOKENS.index("t0w2")]].mean(axis=0)
    expected = wordkiln.load(version).embed("t1w1 t0w2")
    assert text / np.linalg.norm(text) == pytest.approx(expected, abs=1e-6)

    save_file({"embeddings": table[1:]}, weights)
    assert "a row for each of the 163 tokens" in command("neighbors", copy, "t1w1")[2]
    weights.write_bytes(weights.read_bytes()[:-9])
    assert "is damaged" in command("neighbors", copy, "t1w1")[2]
    (version / "tokenizer.json").write_text("{")
    assert command("neighbors", version, "t1w1")[0] == 2


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_embeds_many_texts_without_its_parents_threads():
    words = BERT.pieces.tokens.to_pylist()
    table = np.random.default_rng(0).normal(size=(len(words), 5))
    vectors = assemble(Lexicon(words, trained_analyser=BERT), table)
    texts = [f"cat {'a ' * (number % 9)}" for number in range(1000)]
    in_parent = [vectors.embed(texts) for _ in range(50)]  # every thread of the pool has started

    def require_the_same():
        means = vectors.embed(texts)
        assert np.array_equal(means, in_parent[0])
        reference = weakref.ref(means)
        del means
        while reference():  # a task that no thread takes would hold it for ever
            time.sleep(0.01)

    child = multiprocessing.get_context("fork").Process(target=require_the_same, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
