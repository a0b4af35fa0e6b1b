"""A replica holds only the rows that its share needs, and trains the same objective on them."""

from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import folder, topic_agreement
from faults import DiesInRound, FaultyCluster, Killed
from size_limits import shrink
from wordkiln.config.sections import TrainSettings
from wordkiln.corpus.examples.distinct_ids import DistinctIds
from wordkiln.corpus.examples.sentences import SentenceChunk, to_table
from wordkiln.engines.base import Capacity, PythonMemory
from wordkiln.families import MODELS
from wordkiln.kernels.table_layout import padded
from wordkiln.models.counts.cooccurrence_stage import Cooccurrences
from wordkiln.models.doc2vec.documents_stage import DocumentLines
from wordkiln.models.losses.base import LossSettings
from wordkiln.storage.parts import Part
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.model import Loss, NoisePool, TrainedModel, build_model
from wordkiln.training.schedule import Plan, rounds
from wordkiln.training.tables import State, Table
from wordkiln.workflow.configuration import build_settings, without_foreign_keys

COUNTS = 20_000 // np.arange(1, 401)
VOCABULARY = Vocabulary(pa.array([f"w{n * 37}" for n in range(400)]), COUNTS, 9, 9)
TEXT = Sentences(np.int32([0, 30, 60]), np.random.default_rng(0).integers(400, size=60, dtype="i4"))
HIERARCHICAL = {"model.loss": "hierarchical"}
CASES = {
    "skipgram": HIERARCHICAL,
    "cbow": {"model.loss": "softmax"},
    "fasttext": HIERARCHICAL | {"model.buckets": 5000},
    "doc2vec": HIERARCHICAL | {"model.architecture": "dm"},
    "nplm": HIERARCHICAL | {"model.hidden": 5},
    "glove": {},
}
CHUNKS = {
    SentenceChunk: SentenceChunk(to_table(TEXT)),
    DocumentLines: DocumentLines(np.int32([0, 2]), TEXT),
    Cooccurrences: Cooccurrences(TEXT.words[:30], TEXT.words[30:], np.float32(range(1, 31))),
}


def model_of(values, vocabulary=VOCABULARY):
    values = without_foreign_keys({"model.dim": 8, "model.subsample": 0.01} | values)
    return build_model(build_settings(values).model, vocabulary)


@pytest.mark.parametrize("kind", CASES)
def test_a_step_on_a_working_set_is_the_step_on_the_whole_model(kind):
    """These losses draw no noise words, so the two steps can be compared exactly."""
    model = model_of({"model.kind": kind} | CASES[kind])
    random = np.random.default_rng(1)
    shapes = {table.name: (max(1, table.rows), table.columns) for table in model.tables()}
    whole = {name: padded(random.uniform(0, 0.2, shape)) for name, shape in shapes.items()}
    chunk = CHUNKS[model.examples_stage().chunks]
    working = model.working_set(chunk.distinct_ids(), NoisePool(10, 0.5))
    rows = {"document": [0]} | working.rows
    compact = {name: padded(table[rows[name]]) for name, table in whole.items()}
    expected = {name: table.copy() for name, table in whole.items()}

    loss = working.model.step(compact, working.renumber(chunk), 0.1, 5)

    assert loss == model.step(whole, chunk, 0.1, 5)
    assert not np.array_equal(whole["context"], expected["context"])
    for name in whole:
        expected[name][rows[name]] = compact[name]
        assert np.array_equal(whole[name], expected[name])
    assert len(rows["context"]) < 250 or kind == "cbow"


@pytest.mark.parametrize("exponent", [0.75, 0, -0.5])
@pytest.mark.parametrize("kind", ["skipgram", "nplm"])
def test_over_a_run_noise_words_follow_the_count_to_the_exponent(kind, exponent):
    """Every share has the same few words, so noise from a share's own words would fail this."""
    counts = np.append(COUNTS[:-1], 0)
    vocabulary = Vocabulary(VOCABULARY.words, counts, 9, 9)
    model = model_of({"model.kind": kind, "model.noise_exponent": exponent}, vocabulary)
    ids = DistinctIds(np.arange(0, 400, 10, dtype=np.int32))
    drawn = np.zeros(402)
    for round_ in rounds(Plan(16, 8, 0.05), TrainSettings(), [[Part("", 0, 1280, 128)]]):
        for share in round_.shares.values():
            working = model.working_set(ids, NoisePool(40, share.noise_offset))
            targets = working.model.output.targets(np.zeros(1024, np.int32), share.steps[0].seed)
            noise = targets.rows.reshape(1024, -1)[:128, 1 : 1 + model.settings.negatives]
            np.add.at(drawn, working.rows["context"][noise], 1)
            assert len(working.rows["context"]) <= 82

    weights = np.append(
        counts[:-1] ** float(exponent), [0, *[9.0**exponent * (kind == "nplm")] * 2]
    )
    expected = weights / weights.sum() * drawn.sum()
    assert drawn[399] == 0
    draws_a_point = model.settings.negatives * 128 / 40
    assert (abs(drawn - expected) <= 4 * np.sqrt(expected * (1 + draws_a_point))).all()
    by_rank = np.add.reduceat(np.stack([drawn, expected]), [0, 10, 30, 100, 250], axis=1)
    np.testing.assert_allclose(*by_rank, rtol=0.05)


@pytest.mark.parametrize("words", [range(200, 400), range(400), [0, 399]])
def test_in_each_round_the_words_of_a_share_keep_their_noise_probability(words):
    """A pool of three words would give most of them none, and a few far too much."""
    ids = DistinctIds(np.array(words, np.int32))
    working = model_of({}).working_set(ids, NoisePool(3, 0.3))
    rows = working.model.output.targets(np.zeros(400_000, np.int32), 1).rows.reshape(400_000, -1)
    drawn = np.bincount(working.rows["context"][rows[:, 1:6]].ravel(), minlength=400)[ids.words]
    expected = (COUNTS**0.75 / (COUNTS**0.75).sum())[ids.words] * 5 * 400_000
    assert (abs(drawn - expected) <= 4.5 * np.sqrt(expected * LossSettings.noise_uses)).all()


@pytest.mark.parametrize(
    ("stage", "examples"),
    [
        ("vocabulary", "examples"),
        ("pairs", "examples"),
        ("cooccurrence", "matrix"),
        ("documents", "examples"),
    ],
)
def test_each_chunk_has_its_distinct_ids_stored(run, stage, examples):
    made = run(stage, {"pairs.draws": 1})
    part = made.parts_for("examples")[0]
    data, ids = (pq.ParquetFile(folder(made) / each / part.path) for each in (".", "_ids"))

    def numbers(cell):
        return {n for each in cell for n in numbers(each)} if isinstance(cell, list) else {cell}

    assert part.path.startswith(examples)
    for chunk in range(part.chunks):
        columns = data.read_row_group(chunk).to_pydict()
        words = numbers(
            [columns.get(name, []) for name in ("words", "center", "contexts", "word", "lines")]
        )
        expected = {"words": sorted(words), "contexts": sorted(set(columns.get("context", [])))}
        assert ids.read_row_group(chunk).to_pylist() == [expected]


@pytest.mark.usefixtures("small_shards")
@pytest.mark.parametrize("kind", ["skipgram", "glove"])
def test_the_size_of_the_cluster_changes_no_byte(run, cluster, tmp_path, kind):
    def vectors(cores):
        (sized := FaultyCluster(cluster)).capacity = Capacity(cores, 1, True)
        settings = {"model.kind": kind, "train.replicas": 3, "output.folder": f"{tmp_path}/{cores}"}
        return (folder(run("export", settings, on=sized)) / "vectors.bin").read_bytes()

    assert vectors(1) == vectors(7)


@pytest.mark.usefixtures("small_shards")
def test_a_round_writes_one_file_a_task_and_reads_each_in_one_range(run, store):
    requests = []
    store.refuses = lambda *request: requests.append(request)
    run("train", {"output.folder": store.address("out"), "train.replicas": 4, "train.epochs": 1})

    own = [
        (method, key) for method, key in requests if "/000002/" in key and key.endswith(".segments")
    ]
    assert len({key for _, key in own}) == 4 + 4
    assert sum(method == "GET" for method, _ in own) == 4 * 4 + 4 * 4 + 4  # deltas, rows and ids


class Counting(TrainedModel):
    """Each step adds 1 to the state of its words' rows, and then shows the state in a weight."""

    state: ClassVar[str]

    def tables(self):
        size = len(self.vocabulary)
        word = Table("word", size, 2, spread=1, merge="sum", state=State(1, self.state))
        return [word, Table("peak", 1, 2, dense=True, merge="mean", state=State(1, "local"))]

    def loss_limit(self):
        return 1

    def step(self, tables, chunk, rate, seed):
        tables["word"][chunk.distinct_ids().words, 1] += 1
        tables["peak"][0, :2] = tables["peak"][0, 1] + 1
        return Loss(0, 1)


@pytest.mark.parametrize("state", ["summed", "averaged", "local"])
def test_optimiser_state_follows_its_declaration_also_after_a_resume(
    run, cluster, monkeypatch, state
):
    monkeypatch.setitem(MODELS, "counting", f"{__name__}.Counting")
    monkeypatch.setattr(Counting, "state", state, raising=False)
    settings = {"model.kind": "counting", "train.replicas": 2}
    (part,) = run("vocabulary").parts_for("examples")
    with pytest.raises(Killed):
        run("train", settings, on=DiesInRound(cluster, 3))
    weights = folder(run("export", settings)) / "weights"
    word, peak = (
        np.array(pq.read_table(weights / f"{name}.parquet")["vector"].to_pylist())
        for name in ("word", "peak")
    )

    ids = pq.read_table(folder(run("vocabulary")) / "_ids" / part.path)["words"].to_pylist()
    steps = 2 * np.bincount(np.concatenate(ids))  # with this word, in two epochs
    assert (
        word[:, 1].tolist() == (steps * {"summed": 1, "averaged": 0.5, "local": 0}[state]).tolist()
    )
    assert peak.tolist() == [[part.chunks, 0]], "each replica counted its own steps in all rounds"
    assert len(set(word[:, 0].view(np.uint64) >> 29 & 0xFF)) > 20, (
        "unchanged weights are not rounded"
    )


def test_a_memory_limit_shortens_the_rounds_and_is_in_the_fingerprint(run, build, output):
    words = np.random.default_rng(0).permutation(np.repeat(np.arange(4000), 5)).reshape(-1, 10)
    text = "".join(" ".join(map("w{}".format, line)) + "\n" for line in words)
    usual, ample, tight = (
        build(text, {"train.memory_mb": limit}, "train").manifest for limit in (None, 100, 0.4)
    )
    plans = [each.details["plan"] for each in (usual, ample, tight)]
    assert [(each["rounds_an_epoch"] > 1, each["holds_whole_model"]) for each in plans] == [
        (False, True),
        (False, True),
        (True, False),
    ]
    assert usual.fingerprint != tight.fingerprint
    # An upload has 20 bytes for each row, which takes 144 in memory. The vocabulary takes the rest.
    rows = max(each["bytes_uploaded"] for each in tight.details["history"]) / 20
    assert 0.5 < (rows * 144 + 4000 * 45) / (0.4 * 2**20) < 1


def test_detected_memory_refuses_and_names_a_limit_that_works(cluster, build, monkeypatch):
    shrink(monkeypatch, bytes_that_always_fit=0, fixed_bytes_of_worker=1 << 20)
    text = "".join(f"w{n} w{n + 1} w{n + 2} w{n + 3} w{n + 4}\n" for n in range(4000))
    small = FaultyCluster(cluster)
    small.capacity = Capacity(2, 2, True, PythonMemory(13 << 20, "the overhead", 1, 10 << 20))
    with pytest.raises(
        wordkiln.InputError,
        match=r"overhead allows 3 MB, besides 10 MB .*; set train.memory_mb = 2,",
    ):
        build(text, {"model.dim": 128}, "train", on=small)
    assert build(text, {"model.dim": 128, "train.memory_mb": 2}, "train", on=small)


@pytest.mark.parametrize("replicas", [1, 4])
@pytest.mark.integration
def test_topics_separate_when_each_share_has_few_of_the_words(build, output, replicas, monkeypatch):
    shrink(monkeypatch, chunks_by_size={256: 1}, work_a_merge_task=1000)
    random = np.random.default_rng(0)
    lines = (
        [f"t{topic}w{n}" for n in random.integers(300, size=8)]
        for topic in random.integers(4, size=8000)
    )
    text = "".join(" ".join(line) + "\n" for line in lines)
    build(text, {"train.memory_mb": 0.25, "train.replicas": replicas, "train.epochs": 3}, "export")
    assert topic_agreement(wordkiln.load(output)) > 0.95
