import json
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wordkiln
from contract import ModelContract
from corpora import folder, read_vocabulary
from gradients import assert_steps_down_the_gradient, laid_out, random_tables
from oracles import prediction_loss
from wordkiln.corpus.examples.sentences import SentenceChunk, to_table
from wordkiln.kernels.sampling import draw_noise, noise_table
from wordkiln.models.language import nplm
from wordkiln.models.losses import LOSSES
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.workflow.configuration import build_settings

NPLM = {"model.kind": "nplm", "model.hidden": 15, "model.negatives": 5, "train.learning_rate": 0.05}
VOCABULARY = Vocabulary(pa.array(list("abcd")), np.array([40, 30, 20, 10]), 7, 5)
COUNTS = np.array([40, 30, 20, 10, 7, 5])
UNKNOWN = 4
EDGE = 5


class TestNplmWithNegativeSampling(ModelContract):
    settings: ClassVar = NPLM


class TestNplmWithHierarchicalSoftmax(ModelContract):
    settings: ClassVar = NPLM | {"model.loss": "hierarchical"}


class TestNplmWithExactSoftmaxAndDirectConnections(ModelContract):
    settings: ClassVar = NPLM | {"model.loss": "softmax", "model.direct": True}


def chunk_of(lines):
    return SentenceChunk(to_table(Sentences.from_arrow(pa.array(lines, pa.list_(pa.int32())))))


def small_model(values):
    shape = {"model.dim": 3, "model.hidden": 4, "model.window": 2, "model.weight_decay": 0}
    model = nplm.Nplm(build_settings(NPLM | shape | values).model, VOCABULARY)
    return model, random_tables({each.name: (each.rows, each.columns) for each in model.tables()})


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("direct", [False, True])
def test_the_step_is_the_gradient_of_bengios_formula(loss, direct):
    model, tables = small_model({"model.loss": loss, "model.direct": direct})
    histories = [(EDGE, EDGE), (EDGE, 2), (2, UNKNOWN), (UNKNOWN, 2), (EDGE, EDGE), (EDGE, 0)]
    words = [2, UNKNOWN, 2, EDGE, 0, EDGE]
    random = np.random.default_rng(1)  # as the model draws from its seed
    order = random.permutation(6)
    noise = draw_noise(
        noise_table(COUNTS, model.settings.noise_exponent), 6, 5, int(random.integers(2**63))
    )

    def plain(tables):
        total = 0.0
        h = tables["hidden"][:, :6]
        d = tables["hidden"][:, 6]
        for example, drawn in zip(order, noise, strict=True):
            x = tables["word"][list(histories[example])].ravel()
            z = np.concatenate([np.tanh(d + h @ x), [1], x if direct else []])
            prior = np.log(COUNTS)
            total += prediction_loss(
                loss, COUNTS, tables["context"], z, words[example], drawn, prior
            )
        return total

    def step(tables, rate):
        return model.step(tables, chunk_of([[2, -1, 2], [0]]), rate, seed=1).total

    factors = {"hidden": nplm.HIDDEN_RATE}
    assert_steps_down_the_gradient(step, plain, tables, factors, rate=5e-4)


def test_weight_decay_shrinks_all_but_the_biases():
    def stepped(decay):
        model, tables = small_model({"model.weight_decay": decay})
        tables = {name: laid_out(values) for name, values in tables.items()}
        model.step(tables, chunk_of([[0, 1, 2]]), 0.5, seed=1)
        return tables

    plain = stepped(0)
    decayed = stepped(0.1)
    for name, bias in (("word", []), ("hidden", [6]), ("context", [4])):
        expected = plain[name] * np.exp(-0.1 * 0.5 * 4)
        expected[:, bias] = plain[name][:, bias]
        np.testing.assert_allclose(decayed[name], expected, rtol=1e-6)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(-1, 3), max_size=5), min_size=1, max_size=5))
def test_stored_lines_keep_the_places_of_unknown_words(lines):
    chunk = chunk_of(lines)
    assert chunk.table["words"].to_pylist() == [
        [word for word in line if word >= 0] for line in lines
    ]
    assert chunk.all_words(-1).to_arrow().to_pylist() == lines


def grammar(lines):
    """The last word follows from the first, which is out of a trigram's sight."""
    random = np.random.default_rng(0)
    for _ in range(lines):
        subject = random.integers(4)
        filler = random.choice(list("pqrstuvw"), 2)
        rare = f" rare{random.integers(10**9)}" if random.random() < 0.2 else ""
        ending = " ".join(random.choice(list("abcdefgh"), 3))
        yield f"Subject{subject} {' '.join(filler)} verb{subject}{rare} {ending}"


@pytest.mark.parametrize("loss", LOSSES)
def test_nplm_predicts_scores_and_reports_the_perplexity_of_held_out_text(build, output, loss):
    values = NPLM | {"model.loss": loss, "train.epochs": 3}
    text = "\n".join(grammar(3000))
    version = build(text, values, "export")
    encoded = build(text, values)
    model = wordkiln.load_language_model(output)

    ((word, probability),) = model.predict("SUBJECT2, p q", topn=1)
    assert (word, probability > 0.8) == ("verb2", True)
    assert {word[:-1] for word, _ in model.predict("", 4)} == {"subject"}
    assert model.score("subject1 p q verb1 a b c") > model.score("subject1 p q verb3 a b c") + 3
    assert model.score("subject1 p q verb1 xx a b c") > model.score("subject1 p xx verb1 a b c") + 3
    assert model.score("a b\nc") == pytest.approx(model.score("a b") + model.score(["c"]), rel=1e-5)
    assert model.perplexity("a b") == pytest.approx(np.exp(-model.score("a b") / 3), rel=1e-5)

    words = [*(word for word, _ in read_vocabulary(encoded)), "unheard"]
    held = (
        SentenceChunk(pq.read_table(folder(encoded) / "held_out"))
        .all_words(-1)
        .to_arrow()
        .to_pylist()
    )
    total = sum(model.score([words[each] for each in line]) for line in held)
    reported = json.loads((folder(version) / "metrics.json").read_text())["held_out"]["perplexity"]
    assert reported == pytest.approx(np.exp(-total / sum(len(line) + 1 for line in held)), rel=1e-4)
    assert wordkiln.load(output).words == words[:-1]
