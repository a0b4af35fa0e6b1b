"""The report agrees with the commands, the log and the data."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import wordkiln
from corpora import folder, write_labelled, write_topics
from report_text import text_of
from wordkiln.report import lookup


def test_a_lost_vocabulary_makes_the_verdict_amber(run, build, topics):
    easy = {"gates.require": ["words >= 10"]}
    assert 'id="verdict" class="good"' in (folder(run("export", easy)) / "report.html").read_text()
    other_language = re.sub(r"t([123])", r"u\1", topics.read_text())
    version = folder(build(other_language, easy, "export"))
    assert 'id="verdict" class="doubt"' in (version / "report.html").read_text()
    assert "It lost 60 of 80 words." in text_of(version, "verdict")


def test_only_the_top_of_a_replaced_versions_page_changes(run, output):
    first = folder(run("export", {"gates.require": ["words >= 10"]}))
    before = (first / "report.html").read_text()
    second = folder(run("export", {"train.seed": 2}))
    after = (first / "report.html").read_text()
    assert f"<title>{output.name}: Replaced by a later version · {first.name}" in after
    assert 'id="verdict" class="plain"' in after
    assert after.partition("</header>")[2] == before.partition("</header>")[2]
    assert re.fullmatch(rf"As of 2.* UTC\. .* wordkiln status {output}", text_of(first, "as-of"))

    # A page of another release, and one that is no text, do not stop a rollback.
    (first / "report.html").write_text("<title>Published</title>")
    (second / "report.html").write_bytes(b"\xff\x00\xff")
    wordkiln.OutputFolder(output).rollback()
    assert (first / "report.html").read_text() == "<title>Published</title>"


def test_the_settings_are_those_that_the_run_used(run):
    values = {"train.epochs": 5, "train.warm_start": "current"}
    run("export", values)
    version = folder(run("export", values | {"train.warm_epochs": 2, "train.seed": 2}))
    settings = text_of(version, "settings").partition("The other settings")[0]
    assert "train.epochs 2 in place of 5" in settings
    for chosen in ("model.window 15", "vocabulary.min_count 5", "train.replicas 1"):
        assert f"{chosen} chosen by the run" in settings


def test_a_first_version_shows_its_files_its_warnings_and_what_its_loss_means(run, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    lines = write_topics(tmp_path / "lines.txt").read_text().splitlines()
    rows = [*({"text": line} for line in lines), {"text": None}]
    (corpus / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    values = {"input.paths": str(corpus), "vocabulary.held_out": 0.1}
    version = folder(run("export", values))
    held = json.loads((version / "metrics.json").read_text())["held_out"]
    assert str(corpus / "a.jsonl") in text_of(version, "data-summary")
    for part in (
        "{shuffled_loss:.3f} with the words shuffled",
        "{answered:,} tokens",
        "{gain:.1%}",
    ):
        assert part.format_map(held) in text_of(version, "held-out")
    # The second run skips the stage that warned.
    for each in (version, folder(run("export", values | {"train.seed": 2}))):
        assert text_of(each, "warnings").count("skipped 1 row") == 1


def test_a_program_without_logging_still_sees_its_warnings():
    program = """if True:
        import logging
        from wordkiln.workflow.run_warnings import recorded_warnings
        with recorded_warnings() as outer, recorded_warnings() as inner:
            logging.getLogger("wordkiln.a").warning("see s3://key:secret@bucket/a")
        print(outer == inner, *inner)"""
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert result.stdout == "True see s3://bucket/a\n"
    assert result.stderr.count("see") == 1


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page.read_text())[1])


def test_the_neighbours_are_the_commands_or_the_limit_is_stated(tmp_path, monkeypatch):
    words = [f"w{number}" for number in range(25_000)]
    random = np.random.default_rng(0)
    old, new = (wordkiln.Embeddings(words, random.normal(size=(25_000, 4))) for _ in range(2))
    wordkiln.write_report(new, page := tmp_path / "page.html", against=old)
    expected = new.most_similar_many(words[:50], 1)
    assert [words[rows[0]] for rows in data_of(page)["near"][:50]] == [
        each[0][0] for each in expected
    ]
    mover, _, *shown = text_of(page, "drift").partition("Neighbours now ")[2].split()[:12]
    assert shown == [word for side in (old, new) for word, _ in side.most_similar(mover, 5)]
    assert "first" not in text_of(page, "neighbours")

    monkeypatch.setattr(lookup, "_SPELLED", 3000)
    wordkiln.write_report(new, page, against=old)
    assert "from the first 3,000 of 25,000 words" in text_of(page, "neighbours")
    assert "the first 3,000" in text_of(page, "drift")


def test_bias_and_analogy_sections_have_earlier_values_and_titles_of_their_own(tmp_path):
    words = ["she", "he", *"abcdefgh"]
    random = np.random.default_rng(0)
    old, new = (wordkiln.Embeddings(words, random.normal(size=(10, 4))) for _ in range(2))
    roles = ("first_target", "second_target", "first_attribute", "second_attribute")
    lists = {
        role: {"words": [*two]} for role, two in zip(roles, ("ab", "cd", "ef", "gh"), strict=True)
    }
    (tmp_path / "weat.json").write_text(json.dumps([lists | {"name": "Names"}] * 2))
    (tmp_path / "questions.txt").write_text(": one\na b c d\ne f g h\n")
    sets = {"weat": tmp_path / "weat.json", "analogies": tmp_path / "questions.txt"}
    wordkiln.write_report(new, page := tmp_path / "page.html", against=old, **sets)

    def direct(vectors):
        units = vectors.vectors / np.linalg.norm(vectors.vectors, axis=1, keepdims=True)
        direction = units[0] - units[1]
        return abs(units[2:] @ direction).mean() / np.linalg.norm(direction)

    shown = text_of(page, "bias")
    assert re.search(r"Names \(test 1\).*Names \(test 2\)", shown)
    assert f"direct bias {direct(old):.3f} → {direct(new):.3f}" in shown
    before = wordkiln.evaluate(old, **sets)["analogies"]["questions"]["accuracy"]
    assert f"one {before:.3f} on 2" in text_of(page, "scores")


@pytest.mark.parametrize("loss", ["softmax", "one_vs_all", "hierarchical"])
def test_a_classifiers_page_shows_its_real_errors(run, tmp_path, output, loss):
    lines = write_labelled(tmp_path / "train.txt").read_text().splitlines()
    lines[::9] = (line.replace("__label__t1", "__label__t2") for line in lines[::9])
    (tmp_path / "train.txt").write_text("\n".join(lines))
    (tmp_path / "test.txt").write_text("\n".join(lines[:400]))
    values = {"model.kind": "classifier", "model.loss": loss, "vocabulary.held_out": 0.3}
    values |= {
        "input.paths": str(tmp_path / "train.txt"),
        "evaluation.labelled": str(tmp_path / "test.txt"),
    }
    version = folder(run("export", values))

    truth = {text: label[-2:] for label, text in (line.split(" ", 1) for line in lines)}
    model = wordkiln.load_classifier(output)
    best = {text: own[0] for text, own in zip(truth, model.predict([*truth]), strict=True)}
    for section in ("errors-1", "errors-2"):
        pattern = r"((?:t\dw\d+ )+)Labelled (\w+) \. Taken for (\w+) , at (\S+)\."
        errors = re.findall(pattern, text_of(version, section))
        assert len(errors) >= 3
        for text, true, predicted, probability in errors:
            assert truth[text.strip()] == true != predicted == best[text.strip()][0]
            assert float(probability) == pytest.approx(best[text.strip()][1], abs=1e-3)
    wrong = Counter((truth[text], best[text][0]) for text in [*truth][:400])
    assert f"Rows t2 t1 {wrong['t2', 't1']}" in text_of(version, "confusions-2")
    assert "t1 " in text_of(version, "labels-1")
    metrics = json.loads((version / "metrics.json").read_text())
    for label, words in metrics["held_out"]["telling_words"].items():
        assert {word[:2] for word in words} == {label}
        assert " ".join([label, *words]) in text_of(version, "telling-words")
    assert "excerpts of your texts" in text_of(version, "privacy")
    assert errors[0][0].strip() not in json.dumps(metrics)


def test_a_fall_in_held_out_accuracy_makes_the_verdict_amber(build, tmp_path):
    text = write_labelled(tmp_path / "train.txt").read_text()
    values = {"model.kind": "classifier", "vocabulary.held_out": 0.2}
    build(text, values, "export")
    version = folder(build(text.replace("__t1", "__t2", 200), values, "export"))
    assert "Its held-out accuracy fell from" in text_of(version, "verdict")
    assert 'id="verdict" class="doubt"' in (version / "report.html").read_text()


def test_a_lost_label_makes_the_verdict_amber(build, tmp_path):
    text = write_labelled(tmp_path / "train.txt").read_text()
    build(text, {"model.kind": "classifier"}, "export")
    version = folder(build(text.replace("__t3", "__t2"), {"model.kind": "classifier"}, "export"))
    assert "It lost 1 of 4 labels." in text_of(version, "verdict")


def test_a_cleaned_corpus_shows_what_went_and_only_the_report_holds_its_text(run, tmp_path, output):
    lines = write_topics(tmp_path / "a.txt", 400).read_text().splitlines()
    (tmp_path / "test.txt").write_text(secret := " ".join(f"secret{n}" for n in range(60)))
    (tmp_path / "a.txt").write_text("\n".join([*lines, f"{lines[7]} !", f"<b>{secret}</b>"]))
    values = {"input.paths": str(tmp_path / "a.txt"), "clean.near_duplicates": 0.9}
    version = folder(run("export", values | {"clean.exclude": str(tmp_path / "test.txt")}))

    shown = text_of(version, "cleaning")
    assert f">= 0.9 1 of 402 documents, 0.25% {lines[7]} ! {tmp_path}/a.txt:401" in shown
    assert re.search(r"In a test file: \S+test.txt 1 of 402 .* <b>secret0 .* … \S+:402", shown)
    assert "excerpts of your texts" in text_of(version, "privacy")
    files = [file for file in version.rglob("*") if file.is_file()]
    assert [file.name for file in files if b"secret1" in file.read_bytes()] == ["report.html"]

    shutil.rmtree(output / "stages")
    wordkiln.write_report(version, page := tmp_path / "page.html")
    assert "near-duplicate −1" in text_of(page, "corpus")
    assert "excerpts" not in page.read_text().partition("</header>")[0]
