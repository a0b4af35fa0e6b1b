"""With no settings, a ruined retraining is refused, and ordinary weeks and experiments are not."""

import json
import os
import re
import shlex

import numpy as np
import pytest

import wordkiln
from corpora import folder, write_pairs, write_ring
from faults import flip_a_bit
from size_limits import shrink
from wordkiln.errors import RefusedError

WARM = {"train.warm_start": "current"}
COLD_AND_WARM = pytest.mark.parametrize("start", [{}, WARM], ids=["cold", "warm"])


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").mkdir()
    for number in range(20):
        write_ring(tmp_path / "corpus" / f"{number:02d}.txt", number, lines=200)
    return tmp_path / "corpus"


@pytest.fixture
def retrain(run, corpus):
    usual = {"input.paths": str(corpus), "train.epochs": 3, "export.formats": "parquet"}
    return lambda changes=None: run("export", usual | (changes or {}))


def current(output):
    return json.loads((output / "current.json").read_text())["version"]


def failed_metrics(retrain, changes=None):
    with pytest.raises(RefusedError) as refusal:
        retrain(changes)
    checks = refusal.value.result.gates["checks"]
    return {check["rule"].split()[0] for check in checks if check["passed"] is False}


def keep_one_file(corpus):
    for file in sorted(corpus.iterdir())[1:]:
        file.unlink()


def rename_words(corpus, new_number):
    for file in corpus.iterdir():
        file.write_text(re.sub(r"\d+", lambda old: str(new_number(int(old[0]))), file.read_text()))


@COLD_AND_WARM
def test_a_corpus_that_lost_most_of_its_files_is_refused(retrain, corpus, output, start):
    good = retrain(start)
    keep_one_file(corpus)
    assert "tokens" in failed_metrics(retrain, start)
    assert current(output) == good.folder.name


@COLD_AND_WARM
def test_a_shuffled_corpus_is_refused(retrain, corpus, start):
    retrain(start)
    for number, file in enumerate(sorted(corpus.iterdir())):
        write_ring(file, number, shuffled=True, lines=200)
    assert {"held_out.loss", "change.overlap"} <= failed_metrics(retrain, start)


def test_words_that_changed_their_spelling_or_their_meaning_are_refused(retrain, corpus):
    retrain()
    rename_words(corpus, np.random.default_rng(0).permutation(200).__getitem__)
    assert failed_metrics(retrain) == {"change.overlap"}
    rename_words(corpus, lambda number: number + 1000 * (number % 2))
    assert "change.token_coverage" in failed_metrics(retrain)


def test_a_large_warm_model_must_keep_more_neighbours(retrain, corpus, monkeypatch):
    shrink(monkeypatch, large_corpus=40_000)
    retrain(WARM)
    rename_words(corpus, lambda number: (number + 100) % 200 if number % 2 else number)
    with pytest.raises(RefusedError, match=r"change.overlap >= 0.55 \(found 0\.[345]"):
        retrain(WARM)
    retrain()


def test_a_small_model_that_has_learned_is_not_replaced_by_noise(retrain, corpus):
    for number in range(20):
        write_ring(corpus / f"{number:02d}.txt", number, lines=200, places=1000)
    retrain({"train.epochs": 8})
    for number in range(20):
        write_ring(corpus / f"{number:02d}.txt", number, shuffled=True, lines=200, places=1000)
    assert "change.overlap" in failed_metrics(retrain, {"train.epochs": 8})


def test_text_with_half_as_much_to_learn_is_refused(retrain, corpus):
    measured = {"vocabulary.held_out": 0.05}
    retrain(measured)
    for number, file in enumerate(sorted(corpus.iterdir())[:12]):
        write_ring(file, number, shuffled=True, lines=200)
    assert failed_metrics(retrain, measured) == {"held_out.gain"}


def test_token_coverage_is_the_share_of_the_old_tokens_that_keep_a_vector(retrain, corpus):
    retrain({"vocabulary.held_out": 0})
    tokens = [word for file in corpus.iterdir() for word in file.read_text().split()]
    rename_words(corpus, lambda number: number + 1000 * (number < 10))
    gates = json.loads((folder(retrain({"vocabulary.held_out": 0})) / "gates.json").read_text())
    kept = np.mean([int(word[1:]) >= 10 for word in tokens])
    assert gates["change"]["token_coverage"] == pytest.approx(kept)


def test_a_large_fall_on_an_evaluation_set_is_refused(retrain, corpus, tmp_path):
    pairs = (f"w{n} w{n + 1} 9\nw{n} w{n + 100} 1\n" for n in range(40))
    (tmp_path / "rated.txt").write_text("".join(pairs))
    scored = {"evaluation.similarity": str(tmp_path / "rated.txt")}
    retrain(scored)
    # The odd words below 40 change places with those across the ring. Most neighbours remain.
    rename_words(corpus, lambda n: (n + 100) % 200 if n % 2 and n % 100 < 40 else n)
    assert failed_metrics(retrain, scored) == {"similarity.rated.spearman"}


@pytest.mark.parametrize("kind", ["skipgram", "cbow", "glove", "doc2vec", "nplm"])
def test_a_first_model_that_knows_only_frequencies_is_refused(build, output, kind):
    random = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, 61)
    words = random.choice(60, (2000, 12), p=frequencies / frequencies.sum())
    text = "".join(" ".join(f"w{word}" for word in line) + "\n" for line in words)
    with pytest.raises(RefusedError, match="the loss on shuffled text") as refusal:
        build(text, {"model.kind": kind, "vocabulary.held_out": 0.4}, "export")
    held_out = refusal.value.result.metrics["held_out"]
    assert held_out["loss"] < 0.9 * held_out["untrained_loss"]
    assert not (output / "current.json").exists()


def test_a_model_far_worse_than_zeros_is_refused_on_few_examples(run, tmp_path):
    texts = np.random.default_rng(0).integers(3000, size=(2500, 2, 3))
    rows = (",".join(" ".join(f"w{word}" for word in text) for text in pair) for pair in texts)
    (tmp_path / "pairs.csv").write_text("\n".join(["anchor,positive", *rows]))
    settings = {"input.paths": str(tmp_path / "pairs.csv"), "model.kind": "contrastive"}
    with pytest.raises(RefusedError, match="the untrained loss") as refusal:
        run("export", settings | {"vocabulary.held_out": 0.1})
    assert refusal.value.result.metrics["held_out"]["examples"] < 1000


def test_pairs_whose_texts_are_mismatched_are_refused(run, tmp_path):
    heading, *rows = write_pairs(tmp_path / "pairs.csv", 4000).read_text().splitlines()
    settings = {"input.paths": str(tmp_path / "pairs.csv"), "model.kind": "contrastive"}
    settings |= {"tokenize.kind": "words", "model.subsample": None, "vocabulary.held_out": 0.4}
    run("export", settings)
    anchors, positives = zip(*(row.split(",") for row in rows), strict=True)
    mismatched = map(",".join, zip(anchors, positives[1:] + positives[:1], strict=True))
    (tmp_path / "pairs.csv").write_text("\n".join([heading, *mismatched]))
    with pytest.raises(RefusedError):
        run("export", settings)


@COLD_AND_WARM
@pytest.mark.parametrize("rolls", [False, True], ids=["growing", "rolling"])
def test_ordinary_weeks_are_compared_and_pass(retrain, corpus, output, start, rolls):
    start = start | {"vocabulary.held_out": 0.05}
    before = retrain(start)
    for week in range(2):
        write_ring(corpus / f"{20 + week}.txt", 20 + week, lines=200)
        if rolls:
            (corpus / f"{week:02d}.txt").unlink()
        after = retrain(start)
        gates = json.loads((folder(after) / "gates.json").read_text())
        assert (current(output), gates["against"]) == (after.folder.name, before.folder.name)
        passed = {check["rule"].split()[0] for check in gates["checks"] if check["passed"]}
        assert passed >= {"tokens", "change.token_coverage", "change.overlap", "held_out.gain"}
        before = after


def test_other_settings_and_another_input_are_experiments(retrain, corpus, output):
    retrain()
    one_file = retrain({"input.paths": str(corpus / "00.txt")})
    assert current(output) == one_file.folder.name
    retrain()
    keep_one_file(corpus)
    assert retrain({"model.window": 2}).folder.name == current(output)


def test_an_experiment_does_not_shield_the_next_scheduled_run(retrain, corpus):
    scheduled = retrain()
    retrain({"model.window": 2})
    keep_one_file(corpus)
    with pytest.raises(RefusedError, match="tokens >= current") as refusal:
        retrain()
    assert refusal.value.result.gates["against"] == scheduled.folder.name


def test_a_program_that_lists_the_files_itself_is_compared(retrain, corpus):
    def listed():
        return {"input.paths": sorted(map(str, corpus.iterdir()))}

    retrain(listed())
    retrain({"input.paths": listed()["input.paths"][:2]})  # an experiment on two of them
    for file in sorted(corpus.iterdir())[:-1]:
        file.unlink()
    assert "tokens" in failed_metrics(retrain, listed())


def test_a_computed_model_of_shuffled_text_is_refused(retrain, corpus):
    computed = {"model.kind": "svd", "train.epochs": 1}
    retrain(computed)
    for number, file in enumerate(sorted(corpus.iterdir())):
        write_ring(file, number, shuffled=True, lines=200)
    assert failed_metrics(retrain, computed) == {"change.overlap"}


def test_a_far_better_model_need_not_keep_the_neighbours(retrain, corpus, output):
    measured = {"vocabulary.held_out": 0.05}
    for number, file in enumerate(sorted(corpus.iterdir())[:12]):
        write_ring(file, number, shuffled=True, lines=200)
    retrain(measured)
    for number, file in enumerate(sorted(corpus.iterdir())):
        write_ring(file, number, lines=200)
    rename_words(corpus, np.random.default_rng(0).permutation(200).__getitem__)
    assert retrain(measured).folder.name == current(output)


def test_another_seed_or_spelling_of_the_path_is_no_experiment(retrain, corpus, monkeypatch):
    retrain()
    keep_one_file(corpus)
    monkeypatch.chdir(corpus.parent)
    routine = {"input.paths": "corpus/", "train.seed": 2, "train.replicas": 2}
    assert "tokens" in failed_metrics(retrain, routine)


def test_a_rule_replaces_the_default_on_its_metric(retrain, corpus, output):
    retrain()
    for file in sorted(corpus.iterdir())[9:]:
        file.unlink()
    assert failed_metrics(retrain, {"gates.require": ["tokens >= 2", "tokens <= current * 9"]}) == {
        "tokens"
    }
    assert retrain({"gates.require": "tokens >= current * 0.4"}).folder.name == current(output)


def test_a_damaged_current_version_is_replaced_but_not_by_a_ruined_one(retrain, corpus, output):
    flip_a_bit(folder(retrain()) / "vectors.parquet")
    write_ring(corpus / "20.txt", 20, lines=200)
    repaired = retrain()
    assert current(output) == repaired.folder.name
    (folder(repaired) / "vectors.parquet").unlink()
    keep_one_file(corpus)
    assert failed_metrics(retrain) == {"tokens"}


def test_the_command_in_a_refusal_publishes_the_version(retrain, corpus, command, tmp_path):
    output = tmp_path / "it's $HOME"
    settings = {"output.folder": str(output)}
    retrain(settings)
    keep_one_file(corpus)
    with pytest.raises(RefusedError) as refusal:
        retrain(settings)
    program, *arguments = shlex.split(refusal.value.for_command().partition("anyway, run: ")[2])
    version = refusal.value.result.version
    assert f"OutputFolder({str(output)!r}).rollback(to={version!r})" in str(refusal.value)

    assert (program, command(*arguments)[0]) == ("wordkiln", 0)
    assert current(output) == refusal.value.result.version
    assert retrain(settings).folder.name == current(output)


@COLD_AND_WARM
def test_a_withdrawn_model_stays_withdrawn_until_its_text_changes(retrain, corpus, output, start):
    first = retrain(start)
    added = write_ring(corpus / "20.txt", 20, lines=200)
    retrain(start)
    wordkiln.OutputFolder(output).rollback()

    assert failed_metrics(retrain, start) == {"gates.refuse_withdrawn"}
    assert failed_metrics(retrain, start | {"train.threads": 2}) == {"gates.refuse_withdrawn"}
    os.utime(added.rename(corpus / "uploaded-again.txt"), (1e9, 1e9))
    assert failed_metrics(retrain, start) == {"gates.refuse_withdrawn"}
    assert current(output) == first.folder.name
    write_ring(corpus / "uploaded-again.txt", 21, lines=200)
    assert retrain(start).folder.name == current(output)


def test_a_withdrawn_export_does_not_withdraw_the_model_in_use(retrain, output):
    retrain()
    retrain({"export.normalize": True})
    wordkiln.OutputFolder(output).rollback()
    assert failed_metrics(retrain, {"export.normalize": True}) == {"gates.refuse_withdrawn"}
    assert retrain({"export.vector": "sum"}).folder.name == current(output)


@pytest.mark.spark
def test_a_table_is_compared_and_stays_withdrawn(session, corpus, output):
    folder, quick = wordkiln.OutputFolder(output), {"model.dim": 8, "train.epochs": 1}

    def table(pattern):
        return session.read.text(str(corpus / pattern)).coalesce(1)

    folder.run(table("0*"), quick)
    folder.run(table("*"), quick)
    folder.rollback()
    with pytest.raises(RefusedError, match="a rollback withdrew"):
        folder.run(table("*"), quick)
    with pytest.raises(RefusedError, match="tokens >= current"):
        folder.run(table("00*"), quick)
