"""Comparing, aligning, periods and sweeps."""

import json

import numpy as np
import pytest
from scipy.stats import ortho_group

import wordkiln
from corpora import read_vocabulary, write_topics
from wordkiln.config.periods import Period, date_in_path

QUICK = ["--set", "model.dim=16", "--set", "model.subsample=0", "--set", "train.epochs=2"]
QUICK += ["--set", "run.engine=local"]


def test_words_whose_contexts_were_swapped_rank_first(command, tmp_path, output):
    (tmp_path / "corpus").mkdir()
    early = write_topics(tmp_path / "corpus" / "1850-a.txt").read_text().replace("\n", " \n")
    swapped = early.replace("t0w1 ", "? ").replace("t2w5 ", "t0w1 ").replace("? ", "t2w5 ")
    (tmp_path / "corpus" / "speech_20240317.txt").write_text(swapped + "modern t1w1\n" * 5)
    (tmp_path / "corpus" / "1920.txt").write_text("between t1w1\n" * 5)
    places = ["--input", tmp_path / "corpus", "--output", output, *QUICK]

    status, out, _ = command(
        "periods",
        *places,
        "--period",
        "1801-1900",
        "--period",
        "2024-03..",
        "--word",
        "t0w1",
        "--json",
    )
    found = json.loads(out)

    assert status == 0
    assert {each["word"] for each in found["movers"][:2]} == {"t0w1", "t2w5"}
    assert [{word[:2] for word in near} for near in found["neighbors"]["t0w1"]] == [{"t0"}, {"t2"}]
    assert (found["vocabulary"]["most_frequent_gained"], found["vocabulary"]["lost"]) == (
        ["modern"],
        0,
    )
    first, last = (wordkiln.load(file) for file in sorted(output.glob("aligned/*")))
    assert first.similarity("t3w3", last["t3w3"]) > 0.8
    table = command("compare", output / "1801_to_1900", output / "2024-03_to", "--top", 2)[1]
    assert {line.split()[0] for line in table.splitlines()[-2:]} == {"t0w1", "t2w5"}


@pytest.mark.parametrize(
    ("path", "date"),
    [
        ("/a/1790-Washington-1.txt", "1790"),
        ("/2020/03/17/part-00000.txt", "2020-03-17"),
        ("/1999/day=2024-03-17/x.txt", "2024-03-17"),
        ("/2001/news_202403.gz", "2024-03"),
        ("/year=2024/month=7/part-1999-8f3a1734-1734-4b2c-9d3e-0123456789ab-c000.json", "2024-07"),
        ("/a/part-123456789.txt", None),
    ],
)
def test_a_files_date_is_found_in_its_path(path, date):
    assert date_in_path(path) == date


def test_a_period_includes_both_its_ends():
    dates = ["1999-12-31", "2000", "2000-06-30", "2000-07"]
    assert [Period.parse("2000..2000-06").contains(date) for date in dates] == [
        False,
        True,
        True,
        False,
    ]


def test_rows_are_chosen_by_a_column_of_dates(run, tmp_path):
    (tmp_path / "a.csv").write_text("When,text\n2023-12-31,old one\n2024/01/05 10:00,new one\n,\n")
    settings = {
        "input.paths": str(tmp_path / "a.csv"),
        "input.date_column": "when",
        "input.period": 2024,
    }
    made = run("vocabulary", settings | {"vocabulary.min_count": 1})
    assert read_vocabulary(made) == [("new", 1), ("one", 1)]
    assert made.manifest.account.documents.dropped["outside_period"] == 1
    (tmp_path / "a.csv").write_text("when,text\n01/02/2024,a\n")
    with pytest.raises(wordkiln.InputError, match="line 2: when should start with the year"):
        run("tokenize", settings)


def test_pairs_map_one_language_onto_another(command, tmp_path):
    matrix = np.random.default_rng(0).standard_normal((100, 6))
    wider = np.pad(matrix, ((0, 0), (0, 2))) @ ortho_group.rvs(8, random_state=0)
    wordkiln.Embeddings([f"fr{n}" for n in range(100)], matrix).save(tmp_path / "fr.vec")
    english = wordkiln.Embeddings([f"en{n}" for n in range(100)], wider)
    english.save(tmp_path / "en.bin")
    (tmp_path / "pairs.tsv").write_text("".join(f"fr{n}\ten{n}\n" for n in range(50)))
    files = [tmp_path / name for name in ("fr.vec", "en.bin", "mapped.npy")]

    status, out, _ = command("align", *files, "--pairs", tmp_path / "pairs.tsv")

    assert (status, out.split(";")[0]) == (
        0,
        "accuracy 1.000, among five 1.000, on 10 held-out words",
    )
    assert english.most_similar(wordkiln.load(files[2])["fr99"], 1) == [("en99", pytest.approx(1))]
    assert "no word" in command("align", *files, "--overwrite")[2]


def test_a_sweep_shares_stages_ranks_and_publishes_nothing(command, topics, output, tmp_path):
    (tmp_path / "dev.txt").write_text(
        "".join(f"t0w{n} t0w{n + 1} 9\nt0w{n} t1w{n} 1\n" for n in range(15))
    )
    places = ["--input", topics, "--output", output, *QUICK]
    grid = [
        "--grid",
        "train.learning_rate=5,1e-9,0.05",
        "--set",
        f"evaluation.similarity={tmp_path / 'dev.txt'}",
    ]

    status, out, err = command("sweep", *places, *grid)
    rows = [line.split() for line in out.splitlines()]

    assert (status, rows[0][1]) == (0, "similarity.dev.spearman")
    assert [row[0] for row in rows[1:]] == ["0.05", "1e-09", "5.0"]
    assert rows[-1][-1] == "failed"
    assert err.count("tokenize: files") == 1
    assert sorted(each.name for each in output.iterdir()) == ["_checksums.json", "_turns", "stages"]
    for arguments, message in [
        (["--grid", "model.window=2,5"], "nothing to rank by"),
        (["--grid", "model.window=2,0", "--metric", "words"], "model.window should be"),
        ([*grid, "--metric", "similarity.dev.rho"], "has no metric"),
    ]:
        assert message in command("sweep", *places, *arguments)[2]


def test_a_word_that_neither_set_has_costs_only_a_warning(caplog):
    vectors = wordkiln.Embeddings(["cloud", "rain", "sun"], np.eye(3))
    assert wordkiln.compare(vectors, vectors, words="clowd")["neighbors"] == {"clowd": [None, None]}
    assert "did you mean 'cloud'" in caplog.text
