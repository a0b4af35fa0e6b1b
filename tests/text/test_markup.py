"""HTML is stripped by default. With `tokenize.markup = true`, any tag is."""

import numpy as np
import pyarrow as pa
import pytest

import wordkiln
from corpora import read_vocabulary
from teachers import bert_tokenizer
from wordkiln.config.sections import TokenizeSettings
from wordkiln.text.analyser import Analyser
from wordkiln.text.markup import strip_html, strip_markup, strip_short_text
from wordkiln.text.wordpiece import WordPiece
from wordkiln.vectors.embeddings import assemble
from wordkiln.vectors.lexicon import Lexicon

ARTICLE = (
    '<doc id="7" url="https://example.org/wiki?curid=7" title="Harbour">\n'
    "A harbour<br />is a &quot;safe&quot; harbour\n"
    "</doc>\n"
)
FRAGMENTS = [
    *"<<>>/=\"'&;  \n\r\v\fabé中\u017f\u212a",
    *("<a", "<B>", "<b>", "</b>", "<br/>", "<p>", "</s>", "<unk>", "<mar", "cript>", "cat"),
    *(' x="1"', " x=y", "<!--", "-->", "<script>", "</SCRIPT>", "<![CDATA[", "]]>", "<?xml"),
    *("&lt;", "&gt;", "&amp;", "&#10;", "&#383;", "&#91;SEP]", "&eacute;", "&#x301;"),
]


def marked_texts(count):
    random = np.random.default_rng(0)
    fragments = np.array(FRAGMENTS, object)
    return ["".join(random.choice(fragments, size)) for size in random.integers(14, size=count)]


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("one<br /><br/>two<BR>three", "one two three"),
        ('<a href="x?a=1&b=2" title="a > b">one</a><a>two</a>', "one two"),
        ("<a title='a>b'>t</a> <input disabled type=text>", "t"),
        ("if a<b and c>d, or x <y and so on until z> 3", None),
        ('<doc id="1" title="12" single">text', "text"),
        ("H<sub>2</sub>O <p>a</p><p>b</p>", "H2O a b"),
        ("caf&eacute; caf&#233; caf&#xE9; a&nbsp;b&#10;c", "café café café a b c"),
        ("a<!-- <b>note</b> -->b<script>if (x < 1) go()</script>c", "a b c"),
        ("&lt;b&gt; &amp;quot;", "<b> &quot;"),
        ("1 < 2 and 3 > 2, <3, AT&T, ?a=1&copy=2, <me@example.org>", None),
    ],
)
def test_any_tag_goes_and_text_stays(marked, plain):
    (found,) = strip_markup(pa.array([marked]), tags=True).to_pylist()
    assert found.split() == (plain or marked).split()


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("one<br /><br/>two<BR>three", "one two three"),
        ('<a href="x?a=1&b=2" title="a > b">one</a><a href=y>two</a>', "one two"),
        ("H<sub>2</sub>O <P>a</P><b>b</b>old", "H2O a bold"),
        ('<doc id="1" title="12" single">text</doc>', "text"),
        ("caf&eacute; &quot;caf&#233;&quot; a&nbsp;b", 'café "café" a b'),
        ("&lt;p&gt;twice &amp;quot;escaped&amp;quot;&lt;/p&gt;", 'twice "escaped"'),
        ("a<!-- <b>note</b> -->b<style>p { color: red }</style>c", "a b c"),
        ("a < b, a<b and c>d, <3, AT&T, ?a=1&copy=2, <me@example.org>", None),
        ("List<String> Map<K, V> Pair<A> vector<int> Set<Object> List<Table>", None),
        ("<s> the <unk> of <eos> </s>", None),
    ],
)
def test_html_goes_and_other_brackets_stay(marked, plain):
    (found,) = strip_markup(pa.array(["plain", marked])[1:], tags="html").to_pylist()
    assert found.split() == (plain or marked).split()


def test_python_strips_a_short_text_as_arrow_does():
    texts = marked_texts(20_000)
    expected = strip_html(pa.array(texts)).to_pylist()
    found = [strip_short_text(text, "html", joins_lines=False) for text in texts]
    assert found.count(None) < len(texts) / 2
    for text, own, wanted in zip(texts, found, expected, strict=True):
        assert own is None or own.split() == wanted.split(), text


def test_a_long_text_with_markup_is_left_to_arrow():
    assert strip_short_text("<!--" * 1000, "html", joins_lines=False) is None
    assert strip_short_text("R&D " * 1000, "html", joins_lines=False) == "R&D " * 1000


@pytest.mark.parametrize("joins_lines", [False, True])
@pytest.mark.parametrize("markup", ["html", True, False])
def test_a_table_of_word_pieces_embeds_marked_texts_by_their_tokens(markup, joins_lines):
    pieces = WordPiece.parse(bert_tokenizer().to_str(), "BERT")
    analyser = Analyser(TokenizeSettings(markup=markup), joins_lines=joins_lines, tokenizer=pieces)
    words = [word for word in pieces.tokens.to_pylist() if word != pieces.unknown]
    table = np.random.default_rng(0).normal(size=(len(words), 5))
    vectors = assemble(Lexicon(words, trained_analyser=analyser), table)
    texts = [*marked_texts(3000), "a <b>cat</b> " * 500]
    block = analyser.block(pa.array(texts))
    offsets, tokens = block.by_text(len(texts))
    lists = np.split(np.array(block.spellings.to_pylist())[tokens], offsets[1:-1])
    rows = [[words.index(token) for token in own if token in words] for own in lists]

    expected = [table[own].sum(axis=0) / max(1, len(own)) for own in rows]
    np.testing.assert_allclose(vectors.embed(texts, "mean", normalize=False), expected, atol=1e-4)


@pytest.mark.parametrize("markup", [None, True])
def test_stripped_markup_gives_no_words_and_the_version_strips_it_too(build, output, markup):
    settings = {"tokenize.markup": markup, "vocabulary.min_count": 1}
    assert dict(read_vocabulary(build(ARTICLE, settings))) == {
        "a": 2,
        "harbour": 2,
        "is": 1,
        "safe": 1,
    }
    documents = build(ARTICLE, settings, "tokenize").manifest.account.documents
    assert (documents.read, documents.kept) == (3, 1)
    build(ARTICLE, settings | {"vocabulary.held_out": 0}, "export")
    assert wordkiln.load(output).tokenize("A<br>&quot;Harbour") == ["a", "harbour"]


def test_markup_stays_on_request(build):
    settings = {"tokenize.markup": False, "vocabulary.min_count": 1}
    assert {"quot", "br"} < dict(read_vocabulary(build(ARTICLE, settings))).keys()


def test_ids_that_look_like_markup_are_not_changed(build):
    settings = {"tokenize.kind": "whitespace", "tokenize.lowercase": False}
    words = dict(read_vocabulary(build("A&amp;B <br> x\n" * 5, settings)))
    assert words == {"A&amp;B": 5, "<br>": 5, "x": 5}
