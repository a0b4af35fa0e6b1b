"""Test sets in their publishers' layouts. The rows themselves are made up."""

import numpy as np
import pytest

import wordkiln
from wordkiln.evaluation.api import read_suite
from wordkiln.evaluation.datasets.item_lists import read_items
from wordkiln.evaluation.score_column import without_score_column
from wordkiln.storage.location import Location

PAIRS = [("cat", "dog"), ("car", "bus"), ("sun", "tea")]
RATINGS = [3.9, 2.5, 0.25]
RATERS = "\t1\t4\t2\t0\t3\t1\t4"
# The headings, if any, and the form of a row.
WORD_SETS = {
    "WordSim-353": ("Word 1,Word 2,Human (mean)", "{a},{b},{score}"),
    "its raters": ("Word 1\tWord 2\tHuman (mean)\t1\t2\t", "{a}\t{b}\t{score}\t1\t{n}\t"),
    "Agirre": ("#Word 1\tWord 2\tHuman (mean)\n# t = topical", "t\t{a}\t{b}\t{score}"),
    "Rare Words": ("", "{a}\t{b}\t{score}" + "\t{whole}" * 7),
    "SimVerb": ("", "{a}\t{b}\tV\t{score}\tNONE"),
    "SCWS": ("", "{n}\t{a}\tn\t{b}\tn\ta <b> {a} </b> ran\tthe <b> {b} </b>\t{score}" + RATERS),
    "HyperLex": (
        "WORD1 WORD2 POS TYPE AVG_SCORE AVG_SCORE_0_10 STD SCORES..",
        "{a} {b} N syn {score} 8.1 1.2 5 6",
    ),
    "Leviant": ("Word1,Word2,1,2,3,Average Score", "{a},{b},1,{n},3,{score}"),
    "UMNSRS": ("Mean,Stdev,Term1,Term2,CUI1,CUI2", "{score},1.5,{a},{b},C01,C02"),
    "Gurevych": ("#WORD1:WORD2:Value:Pos1:Pos2", "{a}:{b}:{score}:n:n"),
    "colons": ("", "{a}:{b}:{score}"),
    "Rel-122": ("", "{score} {a} -- {b}"),
    "Excel": ("sep=;\nword1;word2;score", "{a};{b};{score}"),
}
SENTENCE_SETS = {
    "STS benchmark": ("", "main-news\tMSRpar\t2012test\t000{n}\t{score}\t{a}\t{b}"),
    "with sources": (
        "",
        "main-forum\tdeft-forum\t2014\t{n}\t{score}\t{a}\t{b}\tA long note\tAnother",
    ),
    "SemEval": ("\tan unrated one\tand another", "{score}\t{a}\t{b}\n\tno\trating"),
    "SICK": (
        "pair_ID\tsentence_A\tsentence_B\trelatedness_score\tjudgment",
        "{n}\t{a}\t{b}\t{score}\tNO",
    ),
}


def write(file, headings, form, end=""):
    rows = [
        form.format(n=n, a=a, b=b, score=RATINGS[n], whole=round(RATINGS[n]))
        for n, (a, b) in enumerate(PAIRS)
    ]
    file.write_text("\n".join(filter(None, [headings, *rows, end])) + "\n")
    return file


def only_test(kind, file, **settings):
    (test,) = read_suite(**{kind: file}, **settings).tests[kind].values()
    return test


@pytest.fixture
def vectors():
    """The cosines of PAIRS fall, as their ratings do."""
    rows = [[1, 0], [1, 0.1], [0, 1], [1, 1], [1, 0], [0, 1]]
    return wordkiln.Embeddings([word for pair in PAIRS for word in pair], np.float32(rows))


@pytest.mark.parametrize("name", WORD_SETS | SENTENCE_SETS)
def test_a_published_layout_gives_its_pairs_and_ratings(tmp_path, name):
    file = write(tmp_path / "set.csv", *(WORD_SETS | SENTENCE_SETS)[name])
    test = only_test("similarity" if name in WORD_SETS else "sentences", file)
    assert (test.pairs, test.ratings.tolist()) == (PAIRS, RATINGS)
    assert test.skipped == (4 if name == "SemEval" else 0)


def test_mens_lemmas_are_found_with_or_without_their_tags(tmp_path, vectors):
    file = write(tmp_path / "men", "", "{a}-n {b}-j {score}")
    tagged = wordkiln.Embeddings(
        [f"{w}-{'nj'[n % 2]}" for n, w in enumerate(vectors)], vectors.vectors
    )
    for each in (vectors, tagged):
        score = wordkiln.evaluate(each, similarity=file)["similarity"]["men"]
        assert (score["spearman"], score["answered"]) == (pytest.approx(1), 3)


@pytest.mark.parametrize(
    "names", [("en.test.data.txt", "en.test.gold.txt"), ("STS.input.a.txt", "STS.gs.a.txt")]
)
def test_ratings_in_a_second_file_are_joined_by_line(tmp_path, names):
    items, gold = write(tmp_path / names[0], "not\trated", "{a}\t{b}"), tmp_path / names[1]
    gold.write_text("\n3.9\n2.5\n0.25\n")
    test = only_test("similarity", items)
    assert (test.pairs, test.ratings.tolist(), test.skipped) == (PAIRS, RATINGS, 1)
    gold.write_text("3.9\n2.5\n")
    with pytest.raises(wordkiln.InputError, match=r"has 4 lines, but .* has 2"):
        only_test("similarity", items)


def test_rows_without_a_rating_are_skipped_and_counted(tmp_path, vectors, caplog):
    file = write(
        tmp_path / "a.csv", ",word1,word2,similarity", "{n},{a},{b},{score}", "3,cat,sun,\n20,,,"
    )
    score = wordkiln.evaluate(vectors, similarity=file)["similarity"]["a"]
    assert (score["spearman"], score["total"], score["skipped"]) == (pytest.approx(1), 3, 2)
    assert "skipped rows without a rating: 2, the first in line 5" in caplog.text


@pytest.mark.parametrize("stored", [None, 5, 3])
def test_a_stored_score_column_spares_known_layouts_among_several(tmp_path, vectors, stored):
    rare = write(tmp_path / "rw.txt", *WORD_SETS["Rare Words"])
    sts = write(tmp_path / "sts-test.csv", *SENTENCE_SETS["STS benchmark"])
    settings = {"similarity": [str(rare)], "sentences": [str(sts)], "score_column": stored}
    scores = wordkiln.evaluate(vectors, **without_score_column(settings))
    assert scores["similarity"]["rw"]["spearman"] == pytest.approx(1)
    assert scores["sentences"]["sts-test"]["spearman"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("headings", "row", "column"),
    [
        ("", "{a},{b},-{score},{score}", 4),
        ("", ",,{a},{b},{score},-{score}", 3),
        ("Source:,a survey\nword1,word2,score,other", "{a},{b},-{score},{score}", 4),
        ("", "{a},{b},{score}", 7),
    ],
    ids=["two columns of numbers", "a margin", "another heading", "a single column of numbers"],
)
def test_a_stored_score_column_still_chooses_the_score(tmp_path, vectors, headings, row, column):
    stored = {"similarity": [str(write(tmp_path / "a.csv", headings, row))], "score_column": column}
    scores = wordkiln.evaluate(vectors, **without_score_column(stored))
    assert scores["similarity"]["a"]["spearman"] == pytest.approx(1)


@pytest.mark.parametrize("declared", ["a.csv=4,3,5", "a=Left,right,wert", "{}=left,3,5"])
def test_columns_can_be_declared_for_one_file(tmp_path, vectors, command, declared):
    own = write(tmp_path / "a.csv", ",n,Right,Left,Wert,sd", ",{n},{b},{a},{score},1.{n}")
    other = write(tmp_path / "b.csv", "", "{a},{b},{score}")
    with pytest.raises(wordkiln.InputError, match=r"evaluation\.columns='a\.csv="):
        read_suite(similarity=own)
    tests = read_suite(similarity=[own, other], columns=declared.format(own)).tests["similarity"]
    assert [(each.pairs, each.ratings.tolist()) for each in tests.values()] == [
        (PAIRS, RATINGS)
    ] * 2
    vectors.save(tmp_path / "v.txt")
    status, table, _ = command(
        "evaluate", tmp_path / "v.txt", "--similarity", own, "--columns", declared.format(own)
    )
    assert (status, "1.000" in table) == (0, True)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ("b.csv=1,2,3", "b.csv is no file of"),
        ("a.csv=1,2", "needs 3 columns"),
        ("a.csv=1,1,2", "its different columns"),
        ("1,2,3", "should be a file and"),
        ("a.csv=1,2,mean", "no row with the headings mean"),
        ("a.csv=1,3,2", "in column 2, a score"),
    ],
)
def test_a_wrong_declaration_is_refused(tmp_path, declared, message):
    with pytest.raises(wordkiln.InputError, match=message):
        read_suite(similarity=write(tmp_path / "a.csv", "", "{a},{b},{score}"), columns=declared)


@pytest.mark.parametrize(
    ("headings", "form", "end", "message"),
    [
        ("w1,w2,sd,r1,r2,r3", "{a},{b},0.5,8,6,{whole}", "", "has numbers in columns"),
        ("", "{score} {a} -- {b}", "1 ice cream -- tea", "line 4: expected a row as in Rel-122"),
    ],
)
def test_a_file_that_only_resembles_a_known_set_is_refused(tmp_path, headings, form, end, message):
    with pytest.raises(wordkiln.InputError, match=message):
        read_suite(similarity=write(tmp_path / "a.csv", headings, form, end))


def test_quotes_enclose_a_tab_only_where_the_row_needs_that(tmp_path):
    end = '"one\ttwo"\tthree\t1\n"four\tfive"\t2'
    test = only_test("sentences", write(tmp_path / "a.tsv", "", "{a}\t{b}\t{score}", end))
    assert test.pairs[3:] == [("one\ttwo", "three"), ('"four', 'five"')]


def test_one_raters_column_can_be_declared(tmp_path):
    file = write(tmp_path / "a.csv", "Word 1,Word 2,1,2", "{a},{b},{n},{score}", "20,,,")
    test = only_test("similarity", file, columns="a=1,2,4")
    assert (test.pairs, test.ratings.tolist(), test.skipped) == (PAIRS, RATINGS, 1)


def test_a_coverage_near_zero_causes_a_warning(tmp_path, vectors, caplog):
    wordkiln.evaluate(vectors, similarity=write(tmp_path / "a.csv", "", "{a},{b},{score}"))
    assert not caplog.text
    wordkiln.evaluate(vectors, similarity=write(tmp_path / "b.csv", "", "{a}x,{b},{score}"))
    assert "b: only 0 of 3 pairs could be answered" in caplog.text


QUESTION = (("man", ("king",)), ("woman", ("queen",)))


@pytest.mark.parametrize(
    ("content", "section", "settings"),
    [
        ("word1,word2,word3,word4\nman,king,woman,queen", "q", {}),
        ("a\tb\tc\td\nman\tking\twoman\tqueen", "q", {}),
        ("A title\na,a*,b,b*\nman,king,woman,queen", "q", {}),
        (",type,word1,word2,word3,target\n0,rank,man,king,woman,queen\n1,,,,,", "rank", {}),
        ("word1,word2,word3,word4,category\nman,king,woman,queen", "q", {}),
        ("land1,town1,land2,town2\nman,king,woman,queen\n20,,,", "q", {}),
        ("id,p,q,r,s\n1,man,king,woman,queen", "q", {"columns": "q=2,3,4,5"}),
        ("7,man,king,woman,queen,0.5", "q", {"columns": "q=2,3,4,5"}),
        ("x,y,z,n,w\nman,king,woman,1,queen", "q", {"columns": "q=x,y,z,w"}),
    ],
)
def test_analogies_in_a_table_leave_out_headings_and_other_columns(
    tmp_path, content, section, settings
):
    (tmp_path / "q.csv").write_text(content)
    test = only_test("analogies", tmp_path / "q.csv", **settings)
    assert (test.sections, test.skipped) == ({section: [QUESTION]}, int(",,," in content))


def test_msrs_questions_are_joined_with_their_answers(tmp_path):
    (tmp_path / "a.questions").write_text("man king woman\n")
    (tmp_path / "a.answers").write_text("NN_NN queen\n")
    assert only_test("analogies", tmp_path / "a.questions").sections == {"NN_NN": [QUESTION]}


@pytest.mark.parametrize("above", ["Reviews, May\n,\n", "sep=;\n"], ids=["a title", "sep="])
def test_labelled_texts_in_csv_may_have_rows_above_their_headings(tmp_path, above):
    (tmp_path / "a.csv").write_text(above + "label;text\n" + "yes;good\nno;bad, sad\n" * 2)
    suite = read_suite(classification=[tmp_path / "a.csv"] * 2)
    assert suite.tests["classification"]["a"].training == [("yes", "good"), ("no", "bad, sad")] * 2


def test_a_list_of_items_may_have_a_line_break_in_another_column(tmp_path):
    (tmp_path / "a.csv").write_text('item,name\n1,"Green\ntea"\n2,Jam; red\n')
    assert read_items(Location.parse(tmp_path / "a.csv")) == ["1", "2"]
