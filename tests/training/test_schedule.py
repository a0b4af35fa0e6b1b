from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wordkiln
from size_limits import shrink
from wordkiln.config.sections import TrainSettings
from wordkiln.storage.parts import Part
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.model import build_model
from wordkiln.training.planner import Workload, make_plan
from wordkiln.training.schedule import Plan, rounds
from wordkiln.workflow.configuration import build_settings

EVEN = [Part(f"part{number}", 0, tokens=1_000_000, chunks=100) for number in range(8)]


def steps(round_):
    return [share.steps for share in round_.shares.values()]


def plan_for(replicas, parts, words=1000, epochs=5, kind="skipgram"):
    vocabulary = Vocabulary(pa.array(np.arange(words)).cast("string"), np.full(words, 5))
    model = build_model(build_settings({"model.kind": kind}).model, vocabulary)
    return make_plan(model, TrainSettings(epochs=epochs), replicas, Workload.of(parts))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    sizes=st.lists(st.tuples(st.integers(1, 10**10), st.integers(1, 30)), min_size=1, max_size=6),
    replicas=st.integers(1, 70),
)
def test_each_chunk_trains_once_an_epoch_on_one_falling_rate_however_skewed(sizes, replicas):
    parts = [Part(str(number), 0, *size) for number, size in enumerate(sizes)]
    plan = plan_for(replicas, parts)
    schedule = list(rounds(plan, TrainSettings(epochs=3), [parts]))
    everything = [(part.path, chunk) for part in parts for chunk in range(part.chunks)]

    for epoch in (1, 2, 3):
        shares = [own for each in schedule if each.epoch == epoch for own in steps(each)]
        assert sorted((step.path, step.chunk) for share in shares for step in share) == everything
    rates = [[step.rate for share in steps(each) for step in share] for each in schedule]
    assert all(min(early) >= max(late) > 0 for early, late in pairwise(filter(None, rates)))
    assert max(map(max, filter(None, rates))) <= plan.starting_rate


def test_the_rate_falls_linearly_over_the_whole_run():
    parts = [Part("only", 0, tokens=200, chunks=2)]
    schedule = rounds(Plan(1, 1, 0.8), TrainSettings(epochs=2), [parts])
    rates = [step.rate for each in schedule for step in steps(each)[0]]
    assert rates == pytest.approx([0.7, 0.5, 0.3, 0.1])


def test_replicas_get_equal_shares_that_change_each_epoch():
    first, second = rounds(Plan(4, 1, 0.05), TrainSettings(epochs=2), [EVEN])
    assert [len(share) for share in steps(first)] == [200] * 4
    assert {step[:2] for step in steps(first)[0]} != {step[:2] for step in steps(second)[0]}


def test_replicas_can_keep_to_their_own_shards():
    schedule = rounds(Plan(4, 3, 0.05), TrainSettings(epochs=2), [EVEN], dealing="by_file")
    for each in schedule:
        paths = [sorted({step.path for step in share}) for share in steps(each)]
        assert paths == [[f"part{first}", f"part{first + 1}"] for first in (0, 2, 4, 6)]


def test_epochs_take_the_stored_draws_in_turn():
    passes = [[Part("first", 0, 10, 1)], [Part("second", 0, 10, 1)]]
    schedule = rounds(Plan(1, 1, 0.05), TrainSettings(epochs=3), passes)
    assert [steps(each)[0][0].path for each in schedule] == ["first", "second", "first"]


def test_a_resumed_schedule_is_the_rest_of_the_whole():
    arguments = (Plan(2, 3, 0.05), TrainSettings(epochs=3), [EVEN])
    assert list(rounds(*arguments, after=4)) == list(rounds(*arguments))[4:]


def test_merges_and_rate_follow_the_replicas_and_the_corpus():
    wikipedia = [Part("", 0, 17_000_000, 1024)]
    books = [Part("", 0, 213_000_000, 6500)]
    assert plan_for(1, wikipedia, 75_000) == Plan(1, 1, 0.05, holds_whole_model=True)
    # 1.5 + 0.4 × 16 and 16^0.15. With 1,459 tokens a word, 2 × 1459 / 150, and at most 50 / 2
    # rounds at a rate × (250 / 1459)^0.2.
    assert plan_for(16, wikipedia, 75_000) == Plan(16, 8, pytest.approx(0.05 * 1.516, 1e-3))
    assert plan_for(4, books, 146_000, 2).rounds_an_epoch == 19
    assert plan_for(16, books, 146_000, 2) == Plan(16, 25, pytest.approx(0.05 * 1.065, 1e-3))
    assert plan_for(16, wikipedia, 75_000, kind="cbow").rounds_an_epoch == 63


def test_the_rounds_of_a_huge_corpus_are_bounded_and_those_of_a_tiny_one_are_few():
    huge = [Part("", 0, 10**10, 10**5)]
    tiny = [Part("", 0, 36_000, 140)]
    assert plan_for(1, huge).rounds_an_epoch == 200
    assert plan_for(10, huge).rounds_an_epoch == 50 / 5
    assert plan_for(10, huge, kind="glove").rounds_an_epoch == 160 / 5
    assert plan_for(4, tiny, 80, kind="nplm").rounds_an_epoch == 3


def test_rounds_with_one_more_chunk_coincide_so_that_no_replica_waits():
    parts = [Part("only", 0, tokens=1_030_000, chunks=103)]  # 26 for three replicas, 25 for one
    schedule = rounds(Plan(4, 10, 0.05), TrainSettings(epochs=1), [parts])
    assert sum(max(map(len, steps(each))) for each in schedule) == 26


@pytest.mark.parametrize("burst", [1, 15_000, 1 << 20])
def test_chunks_that_are_read_together_train_as_they_do_one_by_one(
    small_run, topics, tmp_path, monkeypatch, burst
):
    def train(name, **limits):
        shrink(monkeypatch, **limits)
        assert small_run(tmp_path / name, "train.epochs=5", corpus=topics)[0] == 0
        return wordkiln.load(tmp_path / name).vectors

    one_by_one = train("single", runs_a_thread=10**9)
    assert np.array_equal(train("together", runs_a_thread=1, bytes_a_burst=burst), one_by_one)
