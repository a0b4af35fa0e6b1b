"""What every engine does. A subclass gives the fixture `engine`.

Tasks are nested functions, because Spark's workers cannot import this module.
"""

import logging
from collections import defaultdict

import numpy as np
import pytest

from corpora import folder
from stage_cases import needs_of
from wordkiln import InputError
from wordkiln.engines.local import LocalEngine

MODELS = {
    "skipgram": {},
    "cbow": {"model.loss": "softmax", "pairs.stored": True, "pairs.draws": 1},
    "fasttext": {"model.loss": "hierarchical", "model.buckets": 999},
    "doc2vec": {"phrases.enabled": True, "phrases.threshold": 0.2},
    "glove": {},
    "nplm": {"model.hidden": 15},
    "elmo": {"model.window": 4},
    "svd": {},
    "contrastive": {"tokenize.kind": "wordpiece"},
    "classifier": {"model.class_weights": "t1=5"},
}


def require_the_bytes_of_one_core(run, engine, tmp_path, kind):
    values = MODELS[kind] | {"model.kind": kind, "train.replicas": 2, "train.epochs": 1}
    values |= needs_of(kind, tmp_path)
    there = run("export", values, on=engine)
    here = run("export", values | {"output.folder": str(tmp_path / "here")}, LocalEngine(cores=1))

    def contents(version):
        return [file.read_bytes() for file in sorted(folder(version).rglob("*.parquet"))]

    assert contents(there) == contents(here) != []


class EngineContract:
    @pytest.mark.parametrize("threads", [1, 2])
    def test_results_keep_the_order_of_the_items(self, engine, threads):
        items = [5, None, "a", (1, 2), 0]
        assert engine.map(lambda item: [item], items, "test", threads) == [[each] for each in items]

    def test_tasks_that_hold_the_gil_give_the_same_results(self, engine):
        assert engine.map_gil_bound(abs, [-3, 2, -1], "test") == [3, 2, 1]

    def test_a_shuffle_equals_a_dictionary_of_lists(self, engine):
        """The last of the five buckets stays empty."""
        items = np.random.default_rng(0).integers(100, size=(3, 20)).tolist()
        expected = defaultdict(list)
        for number in np.ravel(items).tolist():
            expected[number % 4].append(number)

        def scatter(numbers):
            return ((number % 4, np.array([number])) for number in numbers)

        def gather(bucket, pieces):
            return bucket, sorted(piece.item() for piece in pieces)

        found = engine.shuffle(scatter, items, gather, 5, "test")
        assert found == [(bucket, sorted(expected[bucket])) for bucket in range(5)]

    @pytest.mark.parametrize("place", ["map", "scatter", "gather"])
    def test_a_refusal_keeps_its_cause_and_advice(self, engine, place):
        def check(where, item):
            if (where, item) == (place, 1):
                raise InputError("the second is bad", "mend it")
            return [(item, item)]

        with pytest.raises(InputError, match=r"^the second is bad; mend it$"):  # noqa: PT012
            engine.map(lambda item: check("map", item), [0, 1])
            scatter, gather = (
                lambda item: check("scatter", item),
                lambda bucket, pieces: check("gather", *pieces),
            )
            engine.shuffle(scatter, [0, 1], gather, 2, "test")
        assert engine.run_alone(lambda: "still works") == "still works"

    def test_a_warning_in_a_task_reaches_the_drivers_log_once(self, engine, caplog):
        engine.map(lambda word: logging.getLogger("wordkiln.a").warning("50%% %s", word), ["odd"])
        assert caplog.messages == ["50% odd"]
