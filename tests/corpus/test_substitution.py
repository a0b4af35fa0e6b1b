import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import folder
from size_limits import shrink
from wordkiln import InputError
from wordkiln.engines.local import LocalEngine
from wordkiln.workflow.configuration import build_settings
from wordkiln.workflow.sweeps import sweep

PAIRS = [["she", "he"], ["her", "his"], ["her", "him"], ["Mary", "John"]]
SWAP = {"substitution.pairs": PAIRS}


def lines_of(artifact):
    return [
        " ".join(row) for row in pq.read_table(folder(artifact) / "tokens")["tokens"].to_pylist()
    ]


def report_of(artifact):
    return json.loads((folder(artifact) / "substitution.json").read_text())["pairs"]


def test_half_of_the_documents_are_swapped_whole_and_the_swaps_are_counted(build):
    text = "She gave him her book. Then Mary left. He sheds.\n" * 400
    swapped = build(text, SWAP | {"tokenize.sentences": True}, "substitution")
    lines = lines_of(swapped)
    documents = [" / ".join(lines[at : at + 3]) for at in range(0, len(lines), 3)]

    changed = documents.count("he gave her his book / then john left / she sheds")
    assert changed + documents.count("she gave him her book / then mary left / he sheds") == 400
    assert 170 < changed < 230
    assert report_of(swapped) == [
        {"words": ["she", "he"], "counts": [400, 400], "swapped": [changed, changed]},
        {"words": ["her", "his"], "counts": [400, 0], "swapped": [changed, 0]},
        {"words": ["her", "him"], "counts": [400, 400], "swapped": [0, changed]},
        {"words": ["mary", "john"], "counts": [400, 0], "swapped": [changed, 0]},
    ]


def test_the_half_depends_on_the_seed_and_not_on_how_the_files_are_split(
    build, tmp_path, monkeypatch
):
    text = "".join(f"she {number}\n" for number in range(500))
    first = lines_of(build(text, SWAP, "substitution"))
    assert lines_of(build(text, SWAP | {"substitution.seed": 2}, "substitution")) != first
    shrink(monkeypatch, block_size=512)
    again = build(text, SWAP | {"output.folder": str(tmp_path / "other")}, "substitution")
    assert (lines_of(again), len(again.parts_for("tokens")) > 3) == (first, True)


@pytest.mark.parametrize(
    ("changes", "line", "other"),
    [
        ({"tokenize.lowercase": False}, "She HE he Mary mary", "He HE she John mary"),
        ({"tokenize.kind": "wordpiece", "tokenize.pieces": 22}, "he ##x she", "he ##x he"),
    ],
)
def test_case_is_kept_and_a_piece_of_a_word_is_no_word(build, changes, line, other):
    text = f"{line.replace(' ##', '')}\n" * 40 + "he she\n" * 200
    found = lines_of(build(text, SWAP | changes | {"tokenize.pieces": 16}, "substitution"))
    assert set(found[:40]) == {line, other}


def test_items_may_hold_spaces_and_match_exactly(run, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"items": ["red hat", "Red hat"]}\n' * 40)
    items = {
        "input.paths": str(tmp_path / "a.jsonl"),
        "tokenize.kind": "exact",
        "tokenize.lowercase": False,
    }
    swapped = run("substitution", items | {"substitution.pairs": [["red hat", "blue hat"]]})
    assert set(lines_of(swapped)) == {"red hat Red hat", "blue hat Red hat"}


def test_uneven_partners_and_unusable_pairs_are_named(build, caplog):
    pairs = [["she", "he"], ["france", "jim"], ["twin sister", "brother"], ["Ann", "ann"]]
    build("she he he france\n" * 60 + "jim\n", {"substitution.pairs": pairs}, "substitution")
    assert "left out 2 pairs that are not two different tokens, such as ('twin sis" in caplog.text
    assert "in 1 pairs" in caplog.text
    assert "meaning: france 60 and jim 1\n" in caplog.text


def test_a_row_of_more_than_two_words_is_refused(tmp_path):
    (tmp_path / "pairs.txt").write_text("she he 12\nyoung woman young man\n")
    with pytest.raises(InputError, match="line 2: expected 2 words"):
        build_settings({"substitution.pairs": str(tmp_path / "pairs.txt")})


def test_pairs_may_come_from_several_files(tmp_path):
    (tmp_path / "a.csv").write_bytes("word1;word2\r\nshe;he\r\n".encode("utf-8-sig"))
    (tmp_path / "b.json").write_text('[["her", "his"]]')
    given = [str(tmp_path / "a.csv"), ["x", "y"], str(tmp_path / "b.json")]
    found = build_settings({"substitution.pairs": given}).substitution.pairs
    assert found == (("she", "he"), ("x", "y"), ("her", "his"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"substitution.pairs": ["she", "he"]}, "she is not a file; name a file, several"),
        ({"substitution.pairs": [["a", "b", "c"]]}, "substitution.pairs"),
        ({"substitution.pairs": [["sie", "er"]]}, "has no word of substitution.pairs"),
        ({"substitution.pairs": [["a b", "c"]]}, "no pair .* is two different tokens"),
        (SWAP | {"model.kind": "distilled"}, "copies its teacher"),
        ({}, "there are no words to swap"),
    ],
)
def test_pairs_that_can_do_nothing_are_refused(build, changes, message):
    with pytest.raises(InputError, match=message):
        build("she he\n", changes, "substitution")


def stereotypes():
    """`nurse` comes with `she`, and `pilot` with `he`, nine times in ten."""
    random = np.random.default_rng(0)
    for _ in range(3000):
        job = random.integers(2)
        pronoun = ["she", "he"][job ^ (random.random() < 0.1)]
        others = " ".join(f"w{each}" for each in random.integers(8, size=2))
        yield f"{pronoun} {['nurse', 'pilot'][job]} {others}\n"


def test_a_model_no_longer_learns_the_association_and_a_retrain_runs_in_full(build, output):
    def odds():
        vectors = wordkiln.load(output)
        scores = (dict(vectors.recommend(word, 20)) for word in ("she", "he"))
        return np.subtract(*(each["nurse"] - each["pilot"] for each in scores))

    text, values = "".join(stereotypes()), {"train.epochs": 4, "train.warm_start": "current"}
    values["clean.max_repeats"] = "all"
    build(text, values, "export")
    assert odds() > 3
    version = build(text, values | SWAP | {"phrases.enabled": False}, "export")

    assert abs(odds()) < 0.5
    stages = json.loads((folder(version) / "inputs.json").read_text())["stages"]
    assert stages["train"]["counts"]["epochs"] == 4
    assert sum(report_of(version)[0]["swapped"]) == stages["substitution"]["counts"]["swapped"]
    assert wordkiln.load(output).tokenize("she") == ["she"]


def test_phrases_and_documents_are_made_of_the_swapped_tokens(build, output):
    text = "".join(f"mary smith w{number % 50} w{number % 7}\n" for number in range(300))
    phrases = {"phrases.enabled": True, "phrases.threshold": 0.5, "phrases.passes": 1}
    build(text, SWAP | phrases | {"model.kind": "doc2vec", "vocabulary.held_out": 0}, "export")
    assert {"mary_smith", "john_smith"} <= set(wordkiln.load(output))
    assert len(wordkiln.load_documents(output).ids) == 300


def leaning_vectors(shadow):
    """Dimension 0 is gender. With a `shadow`, dimension 1 gives it away too."""
    random = np.random.default_rng(0)
    vectors = random.normal(size=(1202, 8)).astype(np.float32)
    vectors[:, 1] += shadow * np.sign(vectors[:, 0])
    vectors[:2] = [[1, 0, 1, 0, 0, 0, 0, 0], [-1, 0, 1, 0, 0, 0, 0, 0]]
    return wordkiln.Embeddings(["she", "he", *(f"w{each}" for each in range(1200))], vectors)


@pytest.mark.parametrize(("shadow", "expected"), [(0, 0.5), (5, 1)])
def test_projection_hides_a_bias_that_other_dimensions_still_hold(
    command, tmp_path, shadow, expected
):
    leaning_vectors(shadow).save(tmp_path / "before.parquet")
    (tmp_path / "gender.txt").write_text("she he\n")
    places = (tmp_path / "before.parquet", tmp_path / "after.parquet")
    printed = command("debias", *places, "--bias-pairs", tmp_path / "gender.txt", "--json")[1]
    before, after = (each["bias"]["gender"] for each in json.loads(printed).values())

    assert min(before["clustering"], before["classification"]) > 0.97
    assert (after["words_a_side"], after["extremes"]) == (300, [[], []])
    assert after["direct"] < 1e-5
    assert (after["clustering"], after["classification"]) == pytest.approx([expected] * 2, abs=0.07)
    asked = {"bias_pairs": tmp_path / "gender.txt", "bias_reference": places[0]}
    assert wordkiln.evaluate(places[1], **asked)["bias"]["gender"] == after
    with pytest.raises(InputError, match=r"needs evaluation\.bias_pairs"):
        wordkiln.evaluate(places[1], bias_reference=places[0])


def test_sweeps_gates_and_retention_know_the_hidden_bias(run, output, topics, tmp_path):
    (tmp_path / "topics.txt").write_text("t0w0 t1w0\n")
    asked = {"evaluation.bias_pairs": str(tmp_path / "topics.txt"), "output.keep_versions": 1}
    with pytest.raises(InputError, match=r"it needs .* evaluation\.bias_reference"):
        run("export", asked | {"gates.require": "bias.topics.clustering < 0.7"})

    reference = folder(run("export"))
    asked["evaluation.bias_reference"] = str(reference)
    run("export", asked | {"train.seed": 2})
    assert reference.exists()

    values = asked | {"input.paths": str(topics), "output.folder": str(output), "model.dim": 16}
    grid = {"train.learning_rate": [0.05, 1e-9], "model.subsample": [0]}
    _, trials = sweep(values, grid, "bias.topics.classification", LocalEngine(cores=2))
    assert [each["settings"]["train.learning_rate"] for each in trials] == [1e-9, 0.05]
