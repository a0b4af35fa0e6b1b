"""The tokenizers in the model2vec format, as Hugging Face's library runs them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import wordkiln
from wordkiln.config.sections import TokenizeSettings
from wordkiln.text.analyser import Analyser
from wordkiln.text.pruning import pruned_tokenizer
from wordkiln.vectors.formats.tokenizer_files import whole_word_tokenizer
from wordkiln.vectors.lexicon import Lexicon

PIECES = [*"aZé1 _-'.\t\n", "e\u0301", "ΟΔΟΣ", "İ", "ß", "ﬁ", "Ａ", "™", "½", "\xa0", "\u00ad", "ـ"]
PIECES += ["ж", "ب", "कि", "\u200c", "😀", "👍🏽", "👩‍🔬", "🇫🇷", "❤️", "#"]
TEXTS = ["T0w1, t0w2 t0w2 unheard.", "(t1w5) the t2w1"]


@pytest.fixture(
    scope="module",
    params=[{}, {"lowercase": False}, {"rules": 1}, {"kind": "whitespace"}, {"kind": "exact"}],
    ids=str,
)
def both(request):
    own = TokenizeSettings(markup=False, **request.param)
    definition, _ = whole_word_tokenizer(Lexicon(["a"]), own)
    return Analyser(own), Tokenizer.from_str(definition)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_the_library_finds_the_tokens_that_wordkiln_finds(both, text):
    analyser, theirs = both
    tokens = theirs.pre_tokenizer.pre_tokenize_str(theirs.normalizer.normalize_str(text))
    assert [token for token, _ in tokens] == analyser.tokens(text)


def embed_by_hand(folder, text):
    tensors = load_file(folder / "model.safetensors")
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    scales = tensors["weights"][ids, None] if "weights" in tensors else 1
    total = (tensors["embeddings"][ids] * scales).sum(axis=0)
    return total / np.linalg.norm(total)


@pytest.mark.parametrize(("precision", "error"), [("float32", 1e-5), ("int8", 0.02)])
def test_the_folder_of_whole_words_gives_the_vectors_of_embed(
    run, output, tmp_path, precision, error
):
    run("export", {"tokenize.stop_words": "english"})
    vectors = wordkiln.load(output)
    vectors.save(tmp_path / "static", "model2vec", precision=precision)
    loaded = wordkiln.load(tmp_path / "static")
    assert loaded.precision == precision
    for found in (
        [embed_by_hand(tmp_path / "static", text) for text in TEXTS],
        loaded.embed(TEXTS),
    ):
        np.testing.assert_allclose(found, vectors.embed(TEXTS), atol=error)


@pytest.mark.parametrize(
    ("text", "changes", "named"),
    [
        ("a b c d e", {"phrases.enabled": True}, "phrases"),
        ("a b c d e", {"tokenize.pattern": r"\w"}, "tokenize.pattern"),
        ("a b c d e", {"tokenize.kind": "given"}, "lists of tokens"),
        ("a b c d e", {"model.kind": "fasttext", "model.buckets": 9}, "an unknown word's letters"),
        ("我们今天去北京", {}, "Chinese"),
    ],
)
def test_a_tokenizer_that_the_format_cannot_express_is_refused_by_name(build, text, changes, named):
    values = {"export.formats": "model2vec", "vocabulary.min_count": 1} | changes
    with pytest.raises(wordkiln.InputError, match=f"cannot express .*{named}"):
        build(text, values, "export")


def test_a_limit_shrinks_the_table_and_its_tokenizer(run, output, command, tmp_path):
    run("export", {"tokenize.kind": "wordpiece", "tokenize.pieces": 150})
    assert command("convert", output, tmp_path / "cut", "--to=model2vec", "--limit=20")[0] == 0
    kept = wordkiln.load(output, limit=20)
    text = " ".join(word for word in wordkiln.load(output) if not word.startswith("##"))
    assert load_file(tmp_path / "cut/model.safetensors")["embeddings"].shape == (21, 16)
    np.testing.assert_allclose(embed_by_hand(tmp_path / "cut", text), kept.embed(text), atol=1e-5)


@pytest.mark.parametrize("kind", ["BPE", "Unigram"])
def test_other_tokenizers_still_make_the_tokens_that_are_kept(topics, kind):
    tokenizer = Tokenizer(getattr(models, kind)())
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    options = {"vocab_size": 90, "special_tokens": ["<unk>"], "show_progress": False}
    options |= {"unk_token": "<unk>"} if kind == "Unigram" else {}
    lines = topics.read_text().splitlines()[:300]
    tokenizer.train_from_iterator(lines, getattr(trainers, f"{kind.title()}Trainer")(**options))
    wanted = tokenizer.encode("t0w11 t3w7").tokens

    pruned = Tokenizer.from_str(pruned_tokenizer(tokenizer.to_str(), wanted))

    assert pruned.encode("t0w11 t3w7").tokens == wanted
    assert sorted(pruned.get_vocab().values()) == [*range(pruned.get_vocab_size())]
    assert pruned.get_vocab_size() < 30
