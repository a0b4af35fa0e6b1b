"""The report, in a real browser."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from servers import firefox

import wordkiln
from corpora import EVENTS, folder, write_events, write_labelled
from wordkiln.errors import RefusedError

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
pytestmark = [pytest.mark.integration, needs_chromium]

MARKUP = ["</script>", "<!--<script>", "<img/src=x.png>", "__proto__", "{{7*7}}", "\"'&amp;"]


IN_TEXTS = "</script><img/src=x.png> {{7*7}}"
LONG_NAME = "rated_by_several_people_in_the_spring_and_again_in_the_autumn_of_that_year"
WIDTHS = DESKTOP, TABLET, PHONE = 1280, 740, 390
# The boxes of all text that is laid out, word by word, with its size on the screen.
TEXT_BOXES = r"""() => {
    document.querySelectorAll("details").forEach(each => { each.open = true; });
    const boxes = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
        const node = walker.currentNode, parent = node.parentElement, range = new Range();
        for (const word of node.data.matchAll(/[\p{L}\p{N}]+/gu)) {
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            const pieces = [...range.getClientRects()], card = parent.closest("section, body");
            if (!pieces.length) continue;
            const box = range.getBoundingClientRect(), outer = card.getBoundingClientRect();
            boxes.push({
                word: word[0], height: pieces[0].height,
                lines: new Set(pieces.map(each => Math.round(each.top))).size,
                inside: box.left >= outer.left && box.right <= outer.right,
            });
        }
    }
    return boxes;
}"""

CUT_OFF = """() => [...document.querySelectorAll("section, code.command")]
    .filter(each => each.scrollWidth > each.clientWidth && each.clientWidth)
    .map(each => each.textContent.slice(0, 50))"""
SHAPES = """() => [...document.querySelectorAll("%s")].map(each => (
    {...each.getBoundingClientRect().toJSON(), visibility: getComputedStyle(each).visibility}))"""
VIOLATIONS = """async () => (await axe.run()).violations
    .map(each => [each.id, ...each.nodes.slice(0, 3).map(node => node.html)])"""


@pytest.fixture(scope="module")
def browser():
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a file, and fails on any message in the console or any other request."""
    trouble, pages = [], []

    def open_page(file, width=DESKTOP):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("request", lambda each: each.url == file.as_uri() or trouble.append(each.url))
        page.goto(file.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert trouble == []


def assert_readable(page, width):
    assert page.evaluate("() => document.documentElement.scrollWidth") == width
    boxes = page.evaluate(TEXT_BOXES)
    assert len(boxes) > 100
    assert [box for box in boxes if box["height"] < 12 or box["lines"] > 1] == []
    assert [box for box in boxes if not box["inside"]] == []
    assert page.evaluate(CUT_OFF) == []
    assert all(chip["height"] >= 28 for chip in page.evaluate(SHAPES % "button.word"))
    places = page.evaluate(SHAPES % "#map text")
    assert all(label["visibility"] == "visible" for label in places)
    for number, a in enumerate(places):
        for b in places[:number]:
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert min(across, down) <= 4  # each box has a margin of up to 2 for its halo


def assert_accessible(page):
    page.evaluate(Path(os.environ["AXE"]).read_text() + "; null")
    assert page.evaluate(VIOLATIONS) == []
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(VIOLATIONS) == []


def look_up(page, text):
    page.fill("#word", text)
    return page.inner_text("#found")


def test_a_first_a_published_and_a_refused_version_at_every_width(run, visit, output, tmp_path):
    words = [f"t{topic}w{word}" for topic in range(4) for word in range(6)]
    rated = (f"{a} {b} {9 if a[:2] == b[:2] else 1}\n" for a in words for b in words if a < b)
    (tmp_path / f"{LONG_NAME}.txt").write_text("".join(rated))
    (tmp_path / "questions.txt").write_text(": topics\nt0w0 t1w0 t0w1 t1w1\nt0w2 t1w2 t0w3 t1w3\n")
    rule = f"similarity.{LONG_NAME}.spearman >= current - 0.1"
    settings = {
        "evaluation.similarity": str(tmp_path / f"{LONG_NAME}.txt"),
        "evaluation.analogies": str(tmp_path / "questions.txt"),
        "gates.require": ["words >= 50", rule],
    }
    run("export", settings)
    run("export", settings | {"train.seed": 2})
    with pytest.raises(RefusedError):
        run("export", settings | {"train.learning_rate": 1e-6, "vocabulary.held_out": 0})
    versions = sorted(output.glob("versions/*"))
    expected = [
        ("Replaced by a later version", "no earlier version", ["passed", "skipped"], []),
        ("Published", "within the noise", ["passed", "passed"], []),
        (
            "Refused",
            f"worse on {LONG_NAME}",
            ["failed", "passed"],
            ["worse"],
        ),
    ]

    for number, (heading, sentence, results, coloured) in enumerate(expected):
        for width in WIDTHS:
            page = visit(versions[number] / "report.html", width)
            assert page.inner_text("#verdict b") == heading
            assert sentence in page.inner_text("#verdict")
            assert page.locator("#gates").bounding_box()["y"] < 400
            assert page.locator("#gates td:last-child").all_inner_texts() == results
            assert (versions[number - 1].name in page.inner_text("header")) == (number > 0)
            assert page.locator(".direction.better, .direction.worse").all_inner_texts() == coloured
            assert_readable(page, width)
    assert_accessible(page)


def test_long_names_of_items_fit_a_phone_and_can_be_searched(run, visit, tmp_path):
    names = {f"i{n}": f"WHITE HANGING HEART T-LIGHT HOLDER 東京 <b>No {n}</b>" for n in range(30)}
    (tmp_path / "names.csv").write_text("".join(f"{k},{v}\n" for k, v in names.items()))
    settings = EVENTS | {
        "input.paths": str(write_events(tmp_path / "events.csv")),
        "evaluation.sequences": str(write_events(tmp_path / "dev.csv", 50, 1)),
        "evaluation.item_names": str(tmp_path / "names.csv"),
    }
    run("export", settings)
    version = folder(run("export", settings | {"train.seed": 2}))
    page = visit(version / "report.html", PHONE)
    assert_readable(page, PHONE)

    look_up(page, "no 17<")
    page.click("#found button")
    assert page.input_value("#word") == "i17"
    nearest = [names[item] for item, _ in wordkiln.load(version).most_similar("i17", 8)]
    assert page.locator("#found button bdi").all_inner_texts() == nearest


def test_words_stay_text(build, visit):
    random = np.random.default_rng(0)
    for words in ([*MARKUP[:3], "w0", "w1", "w2", "w3"], [*MARKUP, "w0", "w1", "w2", "w3"]):
        text = "\n".join(" ".join(random.choice(words, 8)) for _ in range(200))
        as_written = {"tokenize.kind": "whitespace", "tokenize.markup": False}
        version = folder(build(text, as_written, "export"))
    page, vectors = visit(version / "report.html"), wordkiln.load(version)

    assert (page.locator("script").count(), page.locator("img").count()) == (3, 0)
    assert set(MARKUP) <= set(page.locator("svg text").all_text_contents())
    for word in MARKUP:
        look_up(page, word)
        shown = page.locator("#found button bdi").all_inner_texts()
        assert shown == [near for near, _ in vectors.most_similar(word, 8)]
    for button in page.locator("#drift button").all():
        button.click()
        assert page.input_value("#word") == button.inner_text()
    assert "is not in the vocabulary" in look_up(page, "constructor")


@pytest.fixture
def cased(tmp_path):
    """A file with an awkward name, whose last words are too rare to have neighbours in the page."""
    rare = ["Rare", "it's", "-ish", "$(id)", "Tokyo"]
    words = ["Apple", "apple", "rare", "king", "man", *(f"w{n}" for n in range(4000)), *rare]
    vectors = wordkiln.Embeddings(words, np.random.default_rng(0).standard_normal((len(words), 8)))
    vectors.save(file := tmp_path / "Ann's $vectors.vec")
    wordkiln.write_report(file, tmp_path / "page.html")
    return vectors, tmp_path / "page.html"


def test_a_word_is_looked_up_in_its_own_case_and_a_chip_keeps_the_focus(cased, visit):
    vectors, page = cased[0], visit(cased[1])
    for typed in ("Apple ", " apple", "Apple"):
        look_up(page, typed)
        nearest = [word for word, _ in vectors.most_similar(typed.strip(), 8)]
        assert page.locator("#found bdi").all_inner_texts() == nearest
    page.press("#found button", "Enter")
    assert page.input_value("#word") == nearest[0]
    assert page.evaluate("document.activeElement.id") == "found"
    assert "only in another case" in look_up(page, "KING")
    nearest = [word for word, _ in vectors.most_similar("king", 8)]
    assert page.locator("#found button bdi").all_inner_texts() == ["king", *nearest]
    assert "only in another case" in look_up(page, "tokyo")
    assert page.inner_text("#found code").endswith(" Tokyo")
    assert "cannot tell how the tokenizer would split it" in look_up(page, "man's")
    assert page.locator("#found button").all_inner_texts() == ["man"]


def test_each_miss_names_its_cause_and_a_command_that_answers_it(cased, visit, command):
    vectors, page = cased[0], visit(cased[1])

    def suggested():
        line = page.inner_text("#found code")
        words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"], text=True)
        assert words.splitlines() == shlex.split(line)
        return command(*words.splitlines()[1:])

    causes = {"Rare ": "number 4,006 by", "king - man": "cannot add or subtract"}
    causes |= dict.fromkeys(("it's", "-ish", "$(id)"), "in the vocabulary, but rare")
    for typed, cause in causes.items():
        assert cause in look_up(page, typed)
        assert suggested()[1].split()[0] == vectors.most_similar(typed.strip())[0][0]
    assert_readable(page, DESKTOP)
    assert "kinng is not in the vocabulary" in look_up(page, "kinng")
    assert "did you mean 'king'" in suggested()[2]


def test_a_negative_score_is_drawn_left_of_zero(visit, tmp_path):
    vectors = wordkiln.Embeddings(["a", "b", "c"], [[1, 0], [1, 0.1], [0, 1]])
    (tmp_path / "agrees.txt").write_text("a b 9\na c 1\n")
    (tmp_path / "disagrees.txt").write_text("a b 1\na c 9\n")
    wordkiln.write_report(vectors, tmp_path / "page.html", similarity=sorted(tmp_path.iterdir()))
    page = visit(tmp_path / "page.html")
    track = page.locator("#scores .bar").first.bounding_box()
    positive, negative = (each.bounding_box() for each in page.locator("#scores .bar i").all())
    zero = pytest.approx(track["x"] + track["width"] / 2, abs=1)
    assert (positive["x"], negative["x"] + negative["width"]) == (zero, zero)


def test_a_report_on_any_file_has_arrows_and_bias(command, visit, tmp_path):
    words = ["france", "paris", "italy", "rome", "japan", "tokyo", "she", "he", "nurse", "pilot"]
    wordkiln.Embeddings(words, np.random.default_rng(0).standard_normal((10, 5))).save(
        tmp_path / "a.vec"
    )
    wordkiln.Embeddings(["alone"], [[1.0]]).save(tmp_path / "b.vec")

    for name, other in ("ab", "ba"):
        arguments = [
            tmp_path / f"{name}.vec",
            tmp_path / f"{name}.html",
            "--against",
            tmp_path / f"{other}.vec",
        ]
        assert command("report", *arguments)[0] == 0
    assert "alone" in visit(tmp_path / "b.html").inner_text("main")
    page = visit(tmp_path / "a.html")
    assert page.locator("line[marker-end]").count() == 3
    assert "direct bias" in page.inner_text("main")


SPLIT = ["don't", "U.S.", "New York", "war.", "aujourd'hui", "из-за", "C++", "AT&T", "_ﬁne_", "3.5"]


@pytest.fixture
def multilingual(build):
    random = np.random.default_rng(0)
    words = [*SPLIT, "运动员", "the", "北京"]
    text = "\n".join(" ".join(random.choice(words, 8)) for _ in range(300))
    return folder(build(text, {"tokenize.stop_words": ["The", "S"]}, "export"))


def test_a_frequent_text_that_is_no_word_gets_its_true_reason(multilingual, visit):
    vectors = wordkiln.load(multilingual)
    for width in WIDTHS:
        page = visit(multilingual / "report.html", width)
        for typed in [*SPLIT, "运动员"]:
            said = look_up(page, typed)
            assert page.locator("#found button").all_inner_texts() == vectors.tokenize(typed)
            assert ("dictionary" if typed == "运动员" else "The tokenizer") in said
        assert "s stop word" in look_up(page, "U.S.")
        assert "is a stop word" in look_up(page, "THE")
        assert "nothing is left" in look_up(page, "?!")
        assert "cannot tell" in look_up(page, "<b>war</b>")
        assert "cannot add or subtract" in look_up(page, "war+york")
        assert "was not among them" in look_up(page, "peace")
        assert_readable(page, width)
    assert_accessible(page)


def test_phrases_stop_words_in_one_case_and_n_grams_are_named(build, visit):
    random = np.random.default_rng(0)
    words = ["United States", "The", "the", *(f"w{number}" for number in range(30))]
    text = "\n".join(" ".join(random.choice(words, 8)) for _ in range(400))
    values = {"phrases.enabled": True, "model.kind": "fasttext", "model.buckets": 100}
    values |= {"phrases.scoring": "npmi", "phrases.threshold": 0.8}
    values |= {"tokenize.lowercase": False, "tokenize.stop_words": ["the"]}
    page = visit(folder(build(text, values, "export")) / "report.html")
    look_up(page, "the United-States.")
    assert page.locator("#found button").all_inner_texts() == ["United_States"]
    assert "is a stop word" in look_up(page, "the")
    assert "a vector from its letters" in look_up(page, "Unity")


def test_an_input_method_gets_no_message_until_it_has_a_word(multilingual, visit):
    page = visit(multilingual / "report.html", PHONE)
    look_up(page, "")
    composing = {"text": "beijing", "selectionStart": 7, "selectionEnd": 7}
    page.context.new_cdp_session(page).send("Input.imeSetComposition", composing)
    assert (page.input_value("#word"), page.inner_text("#found")) == ("beijing", "")
    page.keyboard.insert_text("北京")
    nearest = [word for word, _ in wordkiln.load(multilingual).most_similar("北京", 8)]
    assert page.locator("#found bdi").all_inner_texts() == nearest


@pytest.fixture
def classifier(run, tmp_path):
    """Its corpus is cleaned, and it has a version before it."""
    lines = write_labelled(tmp_path / "train.txt").read_text().splitlines()
    long_label = "__label__<i>balance_not_updated_after_a_cheque_or_a_cash_deposit"
    lines = [line.replace("__label__t0", long_label) for line in lines]
    lines[::7] = (f"{line} {IN_TEXTS}" for line in lines[::7])
    (tmp_path / "train.txt").write_text("\n".join([*lines, lines[0]]))
    (tmp_path / "test.txt").write_text("\n".join(lines[:300:7]).replace("__t1", "__t2"))
    values = {"model.kind": "classifier", "clean.near_duplicates": 0.9}
    values |= {
        "input.paths": str(tmp_path / "train.txt"),
        "evaluation.labelled": str(tmp_path / "test.txt"),
    }
    run("export", values)
    return folder(run("export", values | {"train.seed": 2}))


def test_a_classifier_on_a_cleaned_corpus_fits_and_its_texts_stay_text(classifier, visit):
    for width in WIDTHS:
        page = visit(classifier / "report.html", width)
        assert page.locator("img, main script, .label i").count() == 0
        assert IN_TEXTS in page.inner_text("#errors-2")
        assert IN_TEXTS in page.inner_text("#cleaning")
        assert_readable(page, width)
    assert_accessible(page)


@pytest.mark.full
def test_firefox_shows_and_splits_the_same(classifier, multilingual, tmp_path):
    vectors = wordkiln.load(multilingual)
    chips = '() => [...document.querySelectorAll("#found button")].map(each => each.textContent)'
    with firefox(tmp_path) as page:
        for width in WIDTHS:
            for version in (classifier, multilingual):
                page.open(version / "report.html", width)
                assert_readable(page, width)
        for typed in [*SPLIT, "运动员"]:
            page.type("#word", typed)
            assert page.evaluate(chips) == vectors.tokenize(typed)
