import unicodedata
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from size_limits import shrink
from wordkiln import InputError
from wordkiln.config.loading import read_assignments
from wordkiln.config.sections import TokenizeSettings
from wordkiln.storage.location import Location
from wordkiln.text.analyser import Analyser
from wordkiln.text.block_tokenizer import tokenize_block
from wordkiln.text.plain_fields import space_words
from wordkiln.text.token_block import LONGEST_TOKEN, TokenBlock
from wordkiln.text.tokenizers import make_tokenizer
from wordkiln.workflow.configuration import build_settings


def spelled(block):
    words = block.spellings.to_pylist()
    return [[words[number] for number in line] for line in block.lines.to_arrow().to_pylist()]


def block_of(text, **options):
    lines = text.split("\n")
    table = pa.table({"text": lines, "span": [0] * len(lines), "line": range(len(lines))})
    counts = Counter()
    block = tokenize_block(table, TokenizeSettings(**options), counts)
    return block, {name: count for (_, name), count in counts.items()}


def tokenize(text, **options):
    return spelled(block_of(text, **options)[0])


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Hello, World! It's 1999.", "hello world it s 1999"),
        ("“Quoted”—and\u00a0well-known…", "quoted and well known"),
        ("Caf\u00e9 Cafe\u0301", "café café"),
        ("हिन्दी भाषा।", "हिन्दी भाषा"),
        ("Привет, МИР", "привет мир"),
        ("ΟΔΟΣ οδος", "οδος οδος"),
        ("ﬁne Ｗｉｄｅ Brand™", "fine wide brand"),
        ("co\u00adoperate \u200fword\u200e", "cooperate word"),
        ("می\u200cخواهم\u200c", "می\u200cخواهم"),
        ("我住在北京，今天很好。", "我 住在 北京 今天 很好"),
        ("iPhone手机2018年", "iphone 手机 2018 年"),
        ("私は学生です。ｺｰﾋｰ", "私 は 学生 です コーヒー"),
        ("ฉันกำลังเรียนภาษาไทย", "ฉัน กำลัง เรียน ภาษา ไทย"),
        ("한국어 문장", "한국어 문장"),
        ("new_york _emphasis_ ___", "new_york emphasis"),
    ],
)
def test_the_word_rules_give_the_expected_tokens(text, tokens):
    assert tokenize(text) == [tokens.split(" ")]


def test_case_can_be_kept():
    assert tokenize("Paris, Élysée", lowercase=False) == [["Paris", "Élysée"]]


def test_whitespace_takes_tokens_as_given_and_reserves_none():
    tokens = ["</s>", "<unk>", "It's", "2\u00a01/2", "é", "a\u2028b", "null", "😀"]
    assert tokenize(" \t ".join(tokens), kind="whitespace", lowercase=False) == [tokens]
    assert tokenize("It's É", kind="whitespace") == [["it's", "é"]]


def test_sentences_become_lines_of_one_document():
    block, counts = block_of(
        'Mr. Smith left. "Why?" he asked\nAsk Mr.\nYes. 你好。再见', sentences=True
    )
    lines = [" ".join(line) for line in spelled(block)]
    assert lines == ["mr smith left", "why", "he asked", "ask mr", "yes", "你好", "再见"]
    assert block.positions["line"].to_pylist() == [0, 0, 0, 1, 2, 2, 2]
    assert counts["documents"] == 3


def test_a_pattern_sees_whole_lines_as_they_are_written():
    pattern = r"(New York)|[#@]?\w+(?:'\w+)?|x*"
    assert tokenize("It's #Cafe\u0301 in New York!", pattern=pattern) == [
        ["it's", "#café", "in", "new york"]
    ]


def test_a_pattern_that_would_never_end_is_stopped(monkeypatch):
    shrink(monkeypatch, pattern_seconds=0.05)
    with pytest.raises(InputError, match=r"tokenize\.pattern takes too long"):
        tokenize("a" * 60 + "!", pattern=r"(a|aa)+$")
    with pytest.raises(InputError, match=r"tokenize\.pattern should be a regular expression"):
        build_settings(read_assignments(["tokenize.pattern=[a-"]))


def test_stop_words_come_from_a_list_a_file_or_a_name(tmp_path):
    (tmp_path / "stop.txt").write_bytes("# mine\r\nThe\r\n\r\nÉté, of\r\n".encode("utf-8-sig"))
    for value, left in [
        ("[the, été, of]", "is not a"),
        (tmp_path / "stop.txt", "is not a"),
        ("English", "été not"),
    ]:
        settings = build_settings(read_assignments([f"tokenize.stop_words={value}"])).tokenize
        assert tokenize("THE été is not of a", **settings.model_dump()) == [left.split()]
    with pytest.raises(InputError, match=r"a list such as \[the, of\]"):
        build_settings({"tokenize.stop_words": "the"})


def test_overlong_tokens_are_dropped_whole_and_counted():
    fits, too_long = "é" * LONGEST_TOKEN, "é" * (LONGEST_TOKEN + 1)
    text = f"a {fits} {too_long} b\n\n  \n{too_long}\n!!!"

    block, counts = block_of(text)

    assert spelled(block) == [["a", fits, "b"]]
    names = ("documents", "documents_kept", "lines", "tokens", "tokens_too_long")
    assert [counts[name] for name in names] == [3, 1, 1, 3, 2]


texts = st.text(st.sampled_from("ab Z\n\t.,_é\u0301Σ中ǅİ") | st.characters(codec="utf-8"))


@settings(derandomize=True, deadline=None)
@given(texts)
def test_a_block_equals_tokenizing_line_by_line(text):
    tokenizer = make_tokenizer(TokenizeSettings())
    assert tokenize(text) == list(filter(None, map(tokenizer, text.split("\n"))))


@settings(derandomize=True, deadline=None)
@given(texts)
def test_composed_and_decomposed_text_give_the_same_tokens(text):
    composed, decomposed = (unicodedata.normalize(form, text) for form in ("NFC", "NFD"))
    assert tokenize(composed) == tokenize(decomposed)


def test_a_block_of_tokens_survives_parquet(tmp_path):
    block, _ = block_of("b a b\n\nç")
    file = Location.parse(tmp_path / "block.parquet")
    block.write(file)
    assert spelled(TokenBlock.read(file)) == [["b", "a", "b"], ["ç"]]
    assert TokenBlock.read(file).positions["line"].to_pylist() == [0, 2]


@pytest.mark.parametrize(
    ("text", "tokens", "first_edition"),
    [
        ("so good 🎉 🎉", ["so", "good", "🎉", "🎉"], ["so", "good"]),
        ("Yes🎉🎉no", ["yes", "🎉", "🎉", "no"], ["yes", "no"]),
        ("👍🏽👩\u200d👧🇫🇷🇩🇪", ["👍🏽", "👩\u200d👧", "🇫🇷", "🇩🇪"], []),
        ("❤\ufe0f ❤ #\ufe0f\u20e3", ["❤", "❤", "#\u20e3"], []),
        ("Acme™ © 2024 #1", ["acme", "2024", "1"], ["acme", "2024", "1"]),
        (
            "İstanbul I\u0307STANBUL istanbul",
            ["istanbul"] * 3,
            ["i\u0307stanbul"] * 2 + ["istanbul"],
        ),
        ("كتاب كتـــاب ـــ", ["كتاب", "كتاب"], ["كتاب", "كتـــاب", "ـــ"]),
    ],
)
def test_each_edition_of_the_rules_keeps_its_tokens(text, tokens, first_edition):
    assert Analyser(TokenizeSettings()).tokens(text) == tokens
    assert Analyser(TokenizeSettings(rules=1)).tokens(text) == first_edition


@given(
    st.text(st.sampled_from([*map(chr, range(128)), *"  aB7é東İÉЖ’–\u0301"]), max_size=60),
    st.booleans(),
)
@settings(derandomize=True, deadline=None)
def test_fields_in_bulk_give_the_tokens_of_the_rules(text, lowercase):
    lines = [" ".join(f"W{number}-x" for number in range(300)), *text.split("\n")]
    rules = make_tokenizer(TokenizeSettings(lowercase=lowercase))
    fields = ([field.decode() for field in line.encode().split()] for line in lines)
    expected = [[token for field in line for token in rules(field)] for line in fields]
    assert tokenize("\n".join(lines), lowercase=lowercase) == [*filter(None, expected)]


@pytest.mark.parametrize("rules", [1, 2])
@pytest.mark.parametrize("lowercase", [True, False])
def test_each_character_that_counts_as_plain_gives_the_tokens_of_the_rules(rules, lowercase):
    singly = make_tokenizer(TokenizeSettings(lowercase=lowercase, rules=rules))
    everything = [chr(code) for code in range(0x10000) if not 0xD800 <= code < 0xE000]
    not_plain = set()
    space_words(pa.array(everything), lambda field: not_plain.add(field) or [], lowercase)
    plain = [character for character in everything if character not in not_plain]
    fields = [field for each in plain for field in (each, f"Ai{each}1", f"{each}É{each}{each}#")]
    fields += ["_a_b_", "ΟΔΟΣ.", "a😀b"]
    spaced = space_words(pa.array(["é", *fields])[1:], singly, lowercase).to_pylist()
    assert {"ß", "Ж", "—"} < {*plain}
    assert [words.split() for words in spaced] == [*map(singly, fields)]


def test_a_block_gives_the_same_tokens_in_runs_of_any_size(monkeypatch):
    text = "\n".join(f" Café w{n % 7},x{n % 3} " * (n % 4) for n in range(50))
    whole, counts = block_of(text)
    shrink(monkeypatch, bytes_split_at_once=40, fields_taken_at_once=7)
    in_runs, same_counts = block_of(text)
    assert (spelled(in_runs), same_counts) == (spelled(whole), counts)
    assert spelled(whole)[0] == ["café", "w1", "x1"]
