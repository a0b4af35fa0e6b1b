"""What the report says. tests/integration/test_report.py opens it in a browser."""

import json
import re

import pytest

import wordkiln
from corpora import EVENTS, folder, write_events, write_topics
from report_text import text_of
from wordkiln.config.sections import InputSettings
from wordkiln.errors import InputError, RefusedError
from wordkiln.evaluation.datasets.item_names import read_item_names
from wordkiln.storage.location import Location


def write_ratings(file, within=9, across=1):
    words = [f"t{topic}w{word}" for topic in range(4) for word in range(5)]
    pairs = [(a, b) for a in words for b in words if a < b]
    file.write_text("".join(f"{a} {b} {within if a[:2] == b[:2] else across}\n" for a, b in pairs))
    return {"evaluation.similarity": str(file)}


def test_the_verdict_follows_the_gates(run, output, command, tmp_path):
    first = folder(run("export"))
    assert text_of(first, "verdict") == (
        "Published This version was checked by no rule, and has no earlier version to be "
        "compared with."
    )
    rules = {"train.seed": 2, "gates.require": ["tokens >= current * 0.5", "words >= 100"]}
    with pytest.raises(RefusedError):
        run("export", rules)
    second = max(output.glob("versions/*"))
    assert text_of(second, "verdict").startswith("Refused This version failed 1 of 2 rules")
    assert "Result words >= 100 80 100 failed tokens" in text_of(second, "gates")
    assert "36,000 18,000 passed" in text_of(second, "gates")

    command("rollback", output, "--to", second.name)
    wordkiln.write_report(second, tmp_path / "now.html")
    for page in (second, tmp_path / "now.html"):
        assert text_of(page, "verdict").startswith("Published, by a rollback")
    assert text_of(first, "verdict").startswith("Replaced")
    command("rollback", output)
    wordkiln.write_report(second, tmp_path / "now.html")
    for page in (second, tmp_path / "now.html"):
        assert text_of(page, "verdict").startswith("Withdrawn")
    assert text_of(first, "verdict").startswith("Published This version was checked by no rule")

    rules["gates.refuse_withdrawn"] = False
    run("export", rules | {"gates.require": ["words >= 80", "words <= 80"]})
    assert text_of(second, "verdict").startswith("Published This version passed all 2 rules")
    run("export", rules | {"gates.require": []} | write_ratings(tmp_path / "rated.txt"))
    assert "words <= 80" in text_of(second, "gates")
    assert "rated" in text_of(second, "scores")
    with pytest.raises(RefusedError):
        run("export", rules | write_ratings(tmp_path / "rated.txt"))
    assert text_of(second, "verdict").startswith("Published, but it fails the latest rules")
    assert "words >= 100 80 100 failed" in text_of(second, "gates")
    run("export", rules | {"gates.require": []} | write_ratings(tmp_path / "rated.txt"))
    assert text_of(second, "verdict").startswith("Published This version passed")


def test_the_other_version_is_the_one_that_was_current_or_else_is_named(
    run, output, command, tmp_path
):
    first, second = (folder(run("export", {"train.seed": seed})) for seed in (1, 2))
    with pytest.raises(RefusedError):
        run("export", {"train.seed": 3, "gates.require": "words > 80"})
    command("rollback", output)
    wordkiln.write_report(max(output.glob("versions/*")), page := tmp_path / "page.html")
    assert second.name in text_of(page, "drift")
    assert "the version before it" in text_of(page, "verdict")
    wordkiln.write_report(first, page, against=second)
    assert f"compared with {second.name}" in text_of(page, "verdict")


def test_a_large_part_of_a_low_coverage_and_a_winning_baseline_are_named(run, tmp_path):
    rated = write_ratings(tmp_path / "rated.txt")
    with (tmp_path / "rated.txt").open("a") as file:
        file.writelines(f"a{number} b{number} 5\n" for number in range(5000))
    run("export", rated)
    narrow = folder(run("export", rated | {"vocabulary.max_size": 60}))
    assert "Its coverage fell on rated" in text_of(narrow, "verdict")

    settings = EVENTS | {"input.paths": str(write_events(tmp_path / "events.csv"))}
    settings["evaluation.sequences"] = str(write_events(tmp_path / "dev.csv", 50, 1))
    untrained = {"train.learning_rate": 1e-6, "vocabulary.held_out": 0, "evaluation.recall_at": 3}
    version = folder(run("export", settings | untrained))
    wordkiln.write_report(version, tmp_path / "page.html", sequences=tmp_path / "dev.csv")
    assert "A baseline without vectors beats it on dev" in text_of(version, "verdict")
    assert "at 3, MRR" in text_of(tmp_path / "page.html", "scores")


def test_the_report_of_a_retraining_shows_what_changed(run, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    for name, lines in (("a", 450), ("b", 500), ("c", 550)):
        write_topics(corpus / f"{name}.txt", lines)
    settings = {"input.paths": str(corpus), "vocabulary.held_out": 0.1}
    old = folder(run("export", settings))
    (corpus / "a.txt").rename(corpus / "d.txt")
    write_topics(corpus / "b.txt", 600)
    new = folder(run("export", settings | {"model.window": 3}))

    assert text_of(new, "changed-settings").endswith("Before Now model.window 15 3")
    listed = f"1 added {corpus}/d.txt 1 changed {corpus}/b.txt 1 removed {corpus}/a.txt"
    assert text_of(new, "changed-files").endswith(listed)
    losses = (json.loads((v / "metrics.json").read_text())["held_out"]["loss"] for v in (old, new))
    for part in (
        str(corpus),
        "Tokens read 18,000 19,200",
        "Held-out loss {:.3f} {:.3f}".format(*losses),
    ):
        assert part in text_of(new, "data-summary")
    assert new.name[:4] + "-" in text_of(new, "data-summary")


def test_the_earlier_score_is_of_todays_file_and_only_a_real_change_counts(run, tmp_path):
    run("export", write_ratings(tmp_path / "rated.txt", 1.0, 9.0))
    rated = write_ratings(tmp_path / "rated.txt")
    same = folder(run("export", rated | {"train.seed": 2}))
    assert re.search(r"0\.7\d+ → 0\.7\d+ on all 190 pairs", text_of(same, "scores"))
    assert "within the noise" in text_of(same, "verdict")
    assert not re.search(r'class="n change (better|worse)', (same / "report.html").read_text())

    untrained = {"train.learning_rate": 1e-6, "vocabulary.held_out": 0}
    worse = folder(run("export", rated | untrained))
    assert "scores worse on rated than the version before it" in text_of(worse, "verdict")
    narrow = folder(run("export", rated | {"vocabulary.max_size": 60}))
    assert "better on rated" in text_of(narrow, "verdict")
    assert "Its coverage fell on rated" in text_of(narrow, "verdict")


def test_a_report_with_another_test_keeps_the_stored_scores(run, command, tmp_path):
    rated = write_ratings(tmp_path / "rated.txt")
    run("export")
    version, page = folder(run("export", rated | {"train.seed": 2})), tmp_path / "page.html"
    write_ratings(tmp_path / "reversed.txt", 1, 9)
    assert command("report", version, page, "--similarity", tmp_path / "reversed.txt")[0] == 0
    assert re.search(r"rated .* 0\.7\d+ → .* reversed .* −0\.7\d+ → ", text_of(page, "scores"))

    (tmp_path / "rated.txt").unlink()
    (tmp_path / "pairs.txt").write_text("t0w0 t1w0\n")
    warnings = command("report", version, page, "--bias-pairs", tmp_path / "pairs.txt")[2]
    assert "rated.txt" in warnings
    assert 'class="doubt"' in page.read_text()
    assert "could not be scored again on rated" in text_of(page, "verdict")
    assert re.search(r"rated .* 0\.7\d+ These scores are not compared", text_of(page, "scores"))
    assert re.search(r"towards t0w0 .* \+0\.\d+ .*towards t1w0 .* −0\.\d+", text_of(page, "bias"))


def test_a_damaged_earlier_version_is_named_as_the_reason(run, tmp_path):
    (folder(run("export")) / "manifest.json").unlink()
    version = folder(run("export", {"train.seed": 2} | write_ratings(tmp_path / "rated.txt")))
    assert "which is deleted or damaged" in text_of(version, "verdict")


def test_items_are_shown_by_name_beside_their_baselines(run, tmp_path):
    names = tmp_path / "names.csv"
    names.write_text("item,name\n" + "".join(f"I{n},Mug <{n}>\n" for n in range(30)))
    settings = EVENTS | {"input.paths": str(write_events(tmp_path / "events.csv"))}
    settings["evaluation.sequences"] = str(write_events(tmp_path / "dev.csv", 50, 1))
    version = folder(run("export", settings | {"evaluation.item_names": str(names)}))
    wordkiln.write_report(version, tmp_path / "again.html")

    for page in (version, tmp_path / "again.html"):
        assert "Mug <" in text_of(page, "neighbours")
        assert not re.search(r"\bi\d", text_of(page, "neighbours"))
        assert re.search("next item.*by adjacent counts.*by popularity", text_of(page, "scores"))

    later = folder(run("export", settings | {"evaluation.item_names": str(names), "train.seed": 2}))
    names.unlink()
    wordkiln.write_report(later, tmp_path / "again.html")
    assert "→" in text_of(tmp_path / "again.html", "scores")


def test_the_report_command_finds_the_ids_under_the_corpus_heading(run, tmp_path):
    events = write_events(tmp_path / "events.csv")
    events.write_text(events.read_text().replace("item", "Ware", 1))
    version = folder(run("export", EVENTS | {"input.paths": str(events), "input.column": "Ware"}))
    rows = "".join(f"{n},i{n},Mug {n}\n" for n in range(30))
    (tmp_path / "names.csv").write_text("id,Ware,name\n" + rows)
    wordkiln.write_report(version, tmp_path / "page.html", item_names=tmp_path / "names.csv")
    assert "Mug " in text_of(tmp_path / "page.html", "neighbours")


@pytest.mark.parametrize(
    ("text", "declared"),
    [
        ("7,Red mug\n8,\n9,Tea, green\n7,Other\n5,Pot\n", ()),
        ('\ufeffsku;name\r\n7; Red mug \r\n9;"Tea, green"\r\n5;Pot\r\n', ()),
        ("Title\tCode\nRed\xa0mug\t7\nTea, green\t9\nPot\t5\n", ()),
        ('Our stock\nmovieId,title,kind\n7,Red mug,a\n9,"Tea, green",b\n5,Pot,c\n', ()),
        (',id,name\n0,7.0,Red mug\n1,9.0,"Tea, green"\n2,5.0,Pot\n', ()),
        ("nr|was|wie\n7|x|Red mug\n9|y|Tea, green\n5|z|Pot\n", ("nr", "wie")),
        ("OrderId|Stock|Description\n1|7|Red mug\n1|9|Tea, green\n2|5|Pot\n", ()),
    ],
)
def test_item_names_are_read_from_the_usual_kinds_of_file(tmp_path, text, declared):
    (tmp_path / "names.csv").write_text(text)
    found = read_item_names(
        Location.parse(tmp_path / "names.csv"), declared, InputSettings(column="Stock")
    )
    assert found == {"7": "Red mug", "9": "Tea, green", "5": "Pot"}


@pytest.mark.parametrize(
    ("text", "message"), [("7 Red mug\n", "a comma or a tab"), ("7,a,b\n8,c,d\n", "names.csv=1,2")]
)
def test_unclear_files_of_names_are_refused_before_training(run, tmp_path, output, text, message):
    (tmp_path / "names.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        run("export", {"evaluation.item_names": str(tmp_path / "names.csv")})
    assert not (output / "stages").exists()
