"""How a run divides its work on a cluster: the replicas, the merge tasks and the export."""

import numpy as np
import pyarrow as pa
import pytest

from corpora import folder
from wordkiln.config.sections import TrainSettings
from wordkiln.corpus.examples.sentences import chunk_tokens
from wordkiln.engines.base import Capacity, ChoresMeanwhile, PythonMemory
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.balance import balanced_layout
from wordkiln.training.duration import choose_replicas
from wordkiln.training.model import build_model
from wordkiln.training.planner import Workload, round_size
from wordkiln.training.schedule import Plan
from wordkiln.workflow.configuration import build_settings


def zipf_model(tokens, words, dim=100):
    shares = 1 / np.arange(1, words + 1)
    counts = np.maximum(tokens * shares / shares.sum(), 1).astype(np.int64)
    vocabulary = Vocabulary(pa.array(np.arange(words)).cast("string"), counts)
    return build_model(build_settings({"model.dim": dim}).model, vocabulary)


@pytest.mark.parametrize("replicas", [2, 64, 256])
def test_merge_tasks_get_about_equal_bytes_and_their_estimate_covers_the_largest(replicas):
    model = zipf_model(10**9, 500_000, dim=300)
    present = 1 - np.exp(-model.vocabulary.counts / (replicas * 32))
    random = np.random.default_rng(0)
    samples = [np.flatnonzero(random.random(len(present)) < present) for _ in range(4)]
    working_sets = [{"word": rows, "context": rows} for rows in samples]

    shards, merges = balanced_layout(model.tables(), (), replicas, working_sets)

    deltas = np.add.reduceat([replicas * present[s.start : s.stop].sum() for s in shards], merges)
    stored = np.add.reduceat([shard.size for shard in shards], merges)
    moved = deltas * 300 * 1.5 + 1.6 * stored
    assert 1 < len(merges) <= replicas
    assert moved.max() < 1.15 * moved.mean()
    needed = deltas.max() * 300 * (1 + 0.5 + 0.5 + 1)  # rows; deltas, copied, unpacked
    estimate = round_size(model, Plan(replicas, 32, 0.05), Workload(10**9, 32_768))
    assert needed <= estimate.merge_bytes <= 2.5 * needed


def replicas_for(tokens, words, capacity, **train):
    size = Workload(tokens, chunks=tokens // chunk_tokens(tokens))
    return choose_replicas(zipf_model(tokens, words), TrainSettings(**train), size, capacity)


def test_the_replicas_grow_with_the_corpus_up_to_the_executors():
    cluster = Capacity(cores=64, replica_cores=1, local=False)
    sizes = [(10**5, 3000), (10**7, 50_000), (10**10, 10**6)]
    small, medium, large = (replicas_for(*size, cluster) for size in sizes)
    assert small == 1 < medium < large == 64
    assert replicas_for(10**5, 3000, cluster, replicas=48) == 48


def test_a_small_corpus_gets_several_replicas_if_one_would_not_fit():
    cores = {"cores": 1024, "replica_cores": 16, "local": False}
    tight = Capacity(**cores, python_memory=PythonMemory(300 << 20, "overhead", 1, 0))
    assert replicas_for(3 * 10**6, 400_000, Capacity(**cores)) == 1
    assert replicas_for(3 * 10**6, 400_000, tight) > 1


@pytest.mark.parametrize(
    ("executors", "cores", "replicas", "threads"),
    [(1, 16, 1, 16), (1, 64, 4, 16), (1, 40, 3, 13), (10, 32, 20, 16)],
)
def test_a_large_machine_runs_several_replicas_of_at_most_16_threads(
    executors, cores, replicas, threads
):
    capacity = Capacity(executors * cores, cores, local=executors == 1)
    assert replicas_for(10**10, 10**6, capacity) == replicas
    assert capacity.threads(replicas) == threads
    assert capacity.threads(1) == 16


@pytest.mark.usefixtures("small_shards")
def test_text_that_many_tasks_spelled_has_the_bytes_of_one_tasks(run, cluster, tmp_path):
    def exported(name, cores):
        settings = {"output.folder": str(tmp_path / name), "train.replicas": 1}
        settings["export.formats"] = ["word2vec_text", "glove_text"]
        version = run("export", settings, on=type(cluster)(cores=cores))
        return {file.name: file.read_bytes() for file in folder(version).glob("*.txt")}

    alone = exported("alone", cores=1)
    assert len(alone) == 2
    assert exported("spread", cores=3) == alone


def test_a_chore_that_failed_meanwhile_fails_the_driver():
    with pytest.raises(ZeroDivisionError), ChoresMeanwhile() as chores:
        chores.start(lambda: 1 / 0)


def test_the_export_flattens_only_what_many_replicas_learned_from_a_large_corpus():
    small, large = zipf_model(10**7, 50_000), zipf_model(10**8, 50_000)
    assert small.flattening(64) == large.flattening(1) == 0
    assert [large.flattening(count) for count in (8, 64, 256)] == pytest.approx([0.2, 0.4, 0.4])
