"""HTML is stripped by default. With `tokenize.markup = true`, any tag is."""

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
