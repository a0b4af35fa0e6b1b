"""Programs written against a release, and folders stored by one, go on working."""

import importlib.util
import inspect
import json
import shutil

import click
import numpy as np
import pytest

import interface
import wordkiln
from faults import flip_a_bit
from interface import RELEASE_1, RELEASED, facts, recorded
from stored import MODELS, TEXT_MODELS, answers, train
from wordkiln.cli import _wordkiln
from wordkiln.storage.manifest import FORMAT_VERSION

RECORDED = recorded(*RELEASE_1, "interface-additions.txt")


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    shutil.unpack_archive(RELEASED / f"format-{request.param}.zip", tmp_path)
    return tmp_path


def signatures(lines):
    calls = (line.partition("(") for line in lines if "(" in line)
    return [(name, inspect.signature(eval(f"lambda {rest[:-1]}: 0"))) for name, _, rest in calls]


def still_binds(old, new):
    """Every call that `old` took gives each argument, passed or not, the same name and value."""
    kinds = inspect.Parameter
    named = [each for each in old.parameters.values() if each.kind is not kinds.VAR_KEYWORD]
    by_place = [each.name for each in named if each.kind is kinds.POSITIONAL_OR_KEYWORD]
    others = {"any_keyword": 0} if len(named) < len(old.parameters) else {}
    calls = [
        (by_place, {each.name: each.name for each in named[len(by_place) :]} | others),
        ((), {each.name: each.name for each in named}),
        ((), {each.name: each.name for each in named if each.default is kinds.empty}),
    ]
    for arguments, keywords in calls:
        try:
            before, after = (each.bind(*arguments, **keywords) for each in (old, new))
        except TypeError:
            return False
        before.apply_defaults()
        after.apply_defaults()
        if any(
            after.arguments.get(each.name, ...) != before.arguments[each.name] for each in named
        ):
            return False
    return True


@pytest.mark.parametrize(
    ("changed", "binds"),
    [
        (lambda a, b=1, c=2, *, d=3, e=4, **rest: 0, True),
        (lambda a, c=2, b=1, *, d=3, **rest: 0, False),
        (lambda a, b=2, *, d=3, **rest: 0, False),
        (lambda a, *, b=1, d=3, **rest: 0, False),
        (lambda a, b=1, *, d=3, e, **rest: 0, False),
        (lambda z, b=1, *, d=3, **rest: 0, False),
        (lambda a, b=1, *, d=3: 0, False),
    ],
)
def test_a_call_may_grow_but_not_change(changed, binds):
    old = inspect.signature(lambda a, b=1, *, d=3, **rest: 0)
    assert still_binds(old, inspect.signature(changed)) == binds


def test_every_recorded_call_still_binds():
    now = dict(signatures(interface.describe()))
    assert [name for name, old in signatures(RECORDED) if not still_binds(old, now[name])] == []


def test_every_recorded_name_flag_and_choice_is_still_accepted():
    lost = {fact for fact in facts(RECORDED) if "(" not in fact} - set(facts(interface.describe()))
    assert lost == set()


def test_a_recorded_command_keeps_its_arguments_in_order_and_requires_nothing_new():
    lines = [line.split() for line in recorded("interface.txt") if line.startswith("wordkiln ")]
    for _, name, *old in lines[1:]:
        parameters = _wordkiln.get_command(click.Context(_wordkiln), name).params
        places = [each.name for each in parameters if isinstance(each, click.Argument)]
        old_places = [each for each in old if not each.startswith("-")]
        assert places[: len(old_places)] == old_places, name
        assert {each.opts[0] for each in parameters if each.required} <= set(old), name


def test_the_modules_that_spark_properties_name_can_still_be_run():
    (name,) = [line.removeprefix("python -m ") for line in RECORDED if line.startswith("python")]
    spec = importlib.util.find_spec(name)
    assert '__name__ == "__main__"' in spec.loader.get_source(name)


def test_additions_to_the_interface_are_recorded():
    """So that each is made on purpose. `python tests/interface.py` prints them."""
    assert set(interface.additions()) <= set(facts(RECORDED))


@pytest.mark.parametrize("kind", MODELS)
def test_a_stored_model_gives_the_answers_that_it_gave(stored, kind):
    require_the_same_answers(stored, kind)


@pytest.mark.parametrize("kind", TEXT_MODELS)
def test_so_does_a_table_for_texts_and_it_can_be_trained_on(tmp_path, kind):
    shutil.unpack_archive(RELEASED / "format-2-texts.zip", tmp_path)
    require_the_same_answers(tmp_path, kind)
    warm = {"train.warm_start": str(tmp_path / kind)}
    new = train("contrastive", tmp_path / "pairs.csv", tmp_path / "new", warm)
    assert set(wordkiln.load(str(new.folder))) == set(wordkiln.load(tmp_path / kind))


def test_so_does_elmo(tmp_path):
    shutil.unpack_archive(RELEASED / "format-2-elmo.zip", tmp_path)
    require_the_same_answers(tmp_path, "elmo")
    pytest.importorskip("torch")
    new = train("elmo", tmp_path / "topics.txt", tmp_path / "elmo", {"train.warm_start": "current"})
    assert new.manifest.details["metrics"]["alignment"]["cosine"] > 0.9


def require_the_same_answers(stored, kind):
    found = answers(kind, stored / kind)
    for name, expected in json.loads((stored / f"{kind}.json").read_text()).items():
        if isinstance(expected[0], str):
            assert found[name] == expected
        else:
            np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-5, err_msg=name)


@pytest.mark.parametrize("kind", [kind for kind in MODELS if kind != "svd"])
def test_a_stored_model_can_be_trained_on_and_rolled_back_to(stored, kind, command):
    (old,) = (stored / kind / "versions").iterdir()
    new = train(kind, stored / "topics.txt", stored / kind, {"train.warm_start": "current"})
    counts = json.loads((new.folder / "inputs.json").read_text())["stages"]["train"]["counts"]
    assert counts["words_kept"] == new.manifest.counts["words"]
    assert command("rollback", stored / kind)[:2] == (0, f"{old}\n")


def test_a_stored_version_passes_verification_and_damage_to_it_does_not(stored, command):
    assert command("status", stored / "glove", "--verify")[0] == 0
    flip_a_bit(*stored.glob("glove/versions/*/vectors.parquet"), place=200)
    assert command("status", stored / "glove", "--verify")[0] == 2


@pytest.fixture
def weekly(store, small_run, tmp_path):
    """Release 1 ran seeds 1 and 2, and rolled back. On a store, the corpus has the same path."""
    shutil.unpack_archive(RELEASED / "format-1-rolled-back.zip", tmp_path)
    store.objects["corpus.txt"] = (tmp_path / "corpus.txt").read_bytes(), 1_700_000_000
    settings = ("train.warm_start=current", "gates.refuse_withdrawn=true", "output.keep_versions=1")
    return lambda folder, *more: small_run(
        tmp_path / folder, *settings, *more, corpus=store.address("corpus.txt")
    )


@pytest.mark.parametrize("folder", ["kept", "deleted"])
def test_what_release_1_withdrew_stays_withdrawn(weekly, tmp_path, folder):
    """In `deleted`, retention had already replaced that version with a refused repeat of it."""
    before = wordkiln.load(tmp_path / folder).vectors
    for formats in ("parquet", "numpy"):  # by the second run, retention has left nothing of it
        status, _, error = weekly(folder, "train.seed=2", f"export.formats={formats}")
        assert (status, "a rollback withdrew" in error) == (3, True)
    assert np.array_equal(wordkiln.load(tmp_path / folder).vectors, before)
    assert weekly(folder, "train.seed=3")[0] == 0


def test_a_folder_of_release_1_that_lost_its_pointer_is_not_new(weekly, tmp_path, command):
    output = tmp_path / "kept"
    (output / "current.json").unlink()
    versions = sorted(output.glob("versions/*"))

    status, _, error = weekly("kept", "train.seed=3")
    assert (status, sorted(output.glob("versions/*"))) == (2, versions)
    assert "rollback --to" in error

    assert command("rollback", output, "--to", versions[0])[0] == 0
    assert weekly("kept", "train.seed=3", "gates.require=change.overlap > 1")[0] == 3


def test_a_version_of_release_1_keeps_its_tokenizer_and_a_warm_start_takes_the_new(
    tmp_path, caplog
):
    shutil.unpack_archive(RELEASED / "format-1.zip", tmp_path)
    text, output = "İstanbul🎉 كتـاب", tmp_path / "glove"
    assert wordkiln.load(output).tokenize(text) == ["i\u0307stanbul", "كتـاب"]
    train("glove", tmp_path / "topics.txt", output, {"train.warm_start": "current"})
    assert "the base model has tokenize.rules = 1" in caplog.text
    assert wordkiln.load(output).tokenize(text) == ["istanbul", "🎉", "كتاب"]
