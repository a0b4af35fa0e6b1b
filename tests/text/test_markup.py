"""`tokenize.markup` strips tags and decodes entities. Unset, markup causes a warning."""

import pyarrow as pa
import pytest

import wordkiln
from corpora import read_vocabulary
from wordkiln.text.markup import strip_markup

ARTICLE = (
    '<doc id="7" url="https://example.org/wiki?curid=7" title="Harbour">\n'
    "A harbour<br />is a &quot;safe&quot; harbour\n"
    "</doc>\n"
)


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
def test_tags_go_and_text_stays(marked, plain):
    (found,) = strip_markup(pa.array([marked])).to_pylist()
    assert found.split() == (plain or marked).split()


def test_stripped_markup_gives_no_words_and_the_version_strips_it_too(build, output, caplog):
    settings = {"tokenize.markup": True, "vocabulary.min_count": 1}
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
    assert "markup" not in caplog.text


def test_unset_it_keeps_the_markup_and_names_it(build, caplog):
    assert "quot" in dict(read_vocabulary(build(ARTICLE, {"vocabulary.min_count": 1})))
    assert "&quot; and <doc ...> and <br /> and </doc>; set tokenize.markup" in caplog.text


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (ARTICLE, {"tokenize.markup": False}),
        ("the <unk> of a <unk> & more <eos>\n", {}),
        ("Use <br> for a break.\n" + "A line of plain text, without any tag.\n" * 400, {}),
    ],
)
def test_no_warning_when_it_is_wanted_or_rare(build, caplog, text, settings):
    build(text, settings, "tokenize")
    assert "markup" not in caplog.text
