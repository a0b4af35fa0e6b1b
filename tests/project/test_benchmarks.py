import importlib
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import wordkiln

FOLDER = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return importlib.import_module


@pytest.mark.parametrize("name", sorted(file.stem for file in FOLDER.glob("*.py")))
def test_every_script_imports(script, name):
    assert Path(script(name).__file__).parent == FOLDER


@pytest.mark.parametrize("peer", ["gensim", "pword2vec", "mllib", "glove", "fasttext"])
def test_each_peer_is_accepted_with_its_own_model(script, monkeypatch, peer):
    monkeypatch.setattr("sys.argv", ["speed", "corpus", f"--peer={peer}", f"--program={FOLDER}"])
    assert script("speed")._parse().set[0] == f"model.kind={script('peers').PEERS[peer].kinds[0]}"


def test_the_peak_memory_is_that_of_all_processes(script):
    hold = "import os, time; os.fork(); kept = b'x' * 10**8; time.sleep(1.5)"
    found = script("measure").measure([sys.executable, "-c", hold])
    assert 2e8 < found.peak_bytes < 2.5e8
    assert 1e8 < found.largest_bytes < 1.3e8


def test_generated_text_follows_zipf_and_holds_the_planted_words(script, tmp_path):
    folder = script("generated").write_corpus(tmp_path / "text", tokens=205_000, words=9000)
    tokens = "".join(file.read_text() for file in folder.iterdir()).split()
    counts = np.bincount([min(int(token[2:]), 9001) for token in tokens])
    assert len(tokens) == 205_000
    assert counts[1:9001].min() >= 1
    assert counts[10:100].sum() == pytest.approx(counts[1:10].sum(), rel=0.03)
    expected = script("generated").expected_counts(196_000, 9000) + 1.5  # planted, and rounded down
    assert counts[10:9001].sum() == pytest.approx(expected[9:].sum(), rel=0.02)


@pytest.mark.parametrize(("scores", "heights"), [((0.4, 0.2), [64, 163]), ((0, 0), [262, 262])])
def test_the_chart_puts_each_score_at_its_height(script, scores, heights):
    rows = [{"trainer": "mean", "replicas": 8**n, "s": score} for n, score in enumerate(scores)]
    chart = ElementTree.fromstring("".join(script("chart").draw(rows, ["s=<b> & c"])))
    assert [float(dot.get("cy")) for dot in chart.findall(".//{*}circle")] == heights
    assert "<b> & c" in chart.itertext()


def test_mllib_is_scored_with_its_most_frequent_words_first(script, tmp_path):
    (tokens := tmp_path / "tokens.txt").write_text("the cat rare\nthe the cat\n")
    saved = wordkiln.Embeddings(["rare", "the", "cat"], np.float32([[1], [3], [2]]))
    ordered = script("peers.mllib_peer")._by_frequency(saved, tokens)
    assert (ordered.words, ordered.vectors.tolist()) == (["the", "cat", "rare"], [[3], [2], [1]])


def test_the_longest_path_of_a_job_is_that_of_a_hand_calculation(script):
    timed = script("timed_engine")
    tasks = [timed.Cost(seconds, read=100, written=50) for seconds in (4, 1, 1, 1)]
    job = timed.Job("step", tasks, threads=1, driver_seconds=0)
    two = timed.Capacity(cores=2, replica_cores=1, local=False)
    assert job.path(two, timed.Network()) == 4
    # Each task takes 3 s more on its link. The second executor runs tasks 2 and 3, from 0.2 to 8.2,
    # and the first runs tasks 1 and 4, from 0.1 to 11.1.
    slow = timed.Network(bytes_a_second=50, job_seconds=0.5, task_seconds=0.1)
    assert job.path(two, slow) == pytest.approx(11.6)
    assert job.path(two, timed.Network(store_bytes_a_second=10)) == 40
