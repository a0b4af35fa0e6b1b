import gzip
import re
from pathlib import Path

import pytest

import settings_reference
import wordkiln
from wordkiln import InputError
from wordkiln.config.loading import read_assignments, read_file
from wordkiln.families import MODELS
from wordkiln.workflow.configuration import build_settings

ROOT = Path(__file__).parents[2]


def assigned(*assignments):
    return build_settings(read_assignments(assignments))


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("model.dim=300", 300),
        ("model.subsample = 1e-5", 1e-5),
        ("tokenize.lowercase=False", False),
        ("train.merge=mean", "mean"),
        ('train.merge="mean"', "mean"),
        ("output.folder=2024", "2024"),
        ("output.folder=a=b", "a=b"),
        ("output.folder=[old]", "[old]"),
        ("input.encoding=UTF8", "utf-8"),
        ("evaluation.similarity=my set.txt", ["my set.txt"]),
        ("evaluation.similarity=[a.txt, b.txt]", ["a.txt", "b.txt"]),
        ('evaluation.similarity=["a,1.txt"]', ["a,1.txt"]),
        ("phrases.min_count=", 5),
    ],
)
def test_a_value_takes_the_type_of_its_setting(assignment, value):
    name = assignment.partition("=")[0].strip()
    assert assigned(assignment).select(name) == {name: value}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("model.dimm=3", "unknown setting model.dimm; did you mean model.dim?"),
        ("model.epochs=3", "did you mean train.epochs?"),
        ("min-count=3", "did you mean vocabulary.min_count?"),
        ("model.vector_size=3", "did you mean model.dim?"),
        ("train.batch_size=3", "none is like it"),
        ("model=skipgram", "that section has model.kind"),
        ("model.dim=0", "model.dim should be greater than or equal to 1, not '0'"),
        ("model.dim=9999999", "model.dim should be less than or equal to 65536"),
        ("model.dim=big", "model.dim should be a valid integer, not 'big'"),
        ("train.learning_rate=nan", "train.learning_rate should be"),
        ("train.merge=sum", "train.merge should be 'adaptive' or 'mean', not 'sum'"),
        ("input.encoding=rot13", "input.encoding should be a text encoding"),
        ("model.dim", "KEY=VALUE"),
        ("model.window=0", "model.window should be a whole number from 1 to 1000, or all, not '0'"),
        ("export.formats=fasttext_binary", "fasttext_binary"),
    ],
)
def test_a_bad_setting_is_explained(assignment, message):
    with pytest.raises(InputError, match=re.escape(message)):
        assigned(assignment)


def test_a_model_has_its_own_defaults_and_the_user_has_the_last_word():
    settings = assigned("model.kind=glove", "train.epochs=3", "model.window=")
    assert (settings.model.window, settings.export.vector, settings.train.epochs) == (10, "sum", 3)
    with pytest.raises(InputError, match=r"export\.vector has no effect on count"):
        assigned("model.kind=count", "export.vector=sum")


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("model.kind=fasttext model.loss=softmax", "loss should be 'negative' or"),
        ("model.kind=doc2vec model.loss=softmax", "loss should be 'negative' or"),
        ("model.kind=nplm model.window=all", "nplm needs a number for model.window"),
        ("model.kind=glove model.window=all", "glove needs a number for model.window"),
        ("model.kind=glove export.level=true", "export.level has no effect on glove"),
        ("model.kind=fasttext model.min_n=70", "model.min_n should be less than or equal to 32"),
        ("model.kind=fasttext model.min_n=7", "model.max_n cannot be 6"),
        ("model.kind=bert", "model.kind should be 'skipgram', 'cbow', .* not 'bert'"),
        ("phrases.scoring=npmi phrases.threshold=10", "npmi is at most 1"),
    ],
)
def test_settings_that_cannot_go_together_are_explained(assignments, message):
    with pytest.raises(InputError, match=message):
        assigned(*assignments.split())


def test_every_model_has_a_preset():
    examples = {
        build_settings(read_file(str(file))).model.kind for file in ROOT.glob("conf/*.toml")
    }
    assert set(MODELS) == examples


def test_a_file_saved_on_windows_is_read(tmp_path):
    (tmp_path / "run.toml").write_bytes("[model]\r\ndim = 7\r\n".encode("utf-8-sig"))
    assert read_file(str(tmp_path / "run.toml")) == {"model.dim": 7}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[model]\nkind = skipgram", r"run\.toml .*line 2"),
        ("dim = 3", r"did you mean model\.dim"),
        ("[model]\ndim = true", r"model\.dim should be a number"),
    ],
)
def test_a_bad_settings_file_is_explained(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        build_settings(read_file(str(tmp_path / "run.toml")))


@pytest.mark.parametrize("file", sorted(ROOT.glob("conf/*.toml")), ids=lambda file: file.name)
def test_every_preset_is_valid(file):
    assert build_settings(read_file(str(file))) != build_settings({})


def test_the_settings_reference_is_generated_from_the_classes():
    """`make docs` writes it."""
    assert settings_reference.PAGE.read_text() == settings_reference.render()


BEYOND_LIMITS = {
    "brackets": ("input.paths", "[" * 500 + "]" * 500, "nested too deeply"),
    "fewer brackets": ("input.paths", "[" * 200 + "]" * 200, "nested too deeply"),
    "digits": ("input.paths", f"[{'9' * 5000}]", "too many digits"),
    "hexadecimal": ("input.paths", f"[0x{'f' * 5000}]", "over 300 digits"),
    "dotted key": ("input.paths", "[{" + "a." * 500 + "a = 1}]", "nested too deeply"),
    "groups": ("tokenize.pattern", f"'{'(' * 1000}a{')' * 1000}'", "a regular expression"),
    "address": ("output.folder", '"file://[x"', "should be a path"),
    "NUL": ("evaluation.similarity", r'["a\u0000b"]', "no NUL"),
    "encoded NUL": ("train.warm_start", '"file:///a%00b"', "no NUL"),
    "NUL in stop words": ("tokenize.stop_words", r'"a\u0000b"', "no NUL"),
    "unbracketed words": ("tokenize.stop_words", f'"{"the,of," * 50}"', "a list such as"),
    "infinite bound": ("gates.require", f'"words < {"9" * 400}"', "should hold rules"),
    "long rule": ("gates.require", f'"words < {"9" * 20_000}x"', "should hold rules"),
    "month": ("input.period", '"2010..2012-13"', "should be a date"),
    "wide digits": ("input.period", '"2020..２０２２"', "should be a date"),
}


@pytest.mark.parametrize("case", BEYOND_LIMITS)
@pytest.mark.parametrize("in_file", [True, False])
def test_a_value_beyond_the_limits_is_refused_by_key_or_file(command, tmp_path, case, in_file):
    name, value, cause = BEYOND_LIMITS[case]
    (tmp_path / "run.toml").write_text(f"# mine\n\n{name} = {value}\nmodel.dim = 3\n")
    source = [tmp_path / "run.toml"] if in_file else ["--set", f"{name}={value}"]
    status, _, err = command("plan", *source)
    assert status == 2
    assert cause in err
    assert name in err or "run.toml" in err
    assert len(err) < 1000


def test_values_from_python_have_the_same_limits():
    endless = []
    endless.append(endless)
    for value, cause in [(endless, "nested"), (10**5000, "digits"), ("\udce9", "UTF-8")]:
        with pytest.raises(InputError, match=rf"evaluation\.similarity.*{cause}"):
            wordkiln.evaluate("vectors.txt", similarity=value)


def test_a_shortened_value_shows_no_credentials():
    with pytest.raises(InputError) as refusal:
        assigned(f"model.dim=s3://key:{'secret' * 50}@bucket/a")
    assert "secret" not in str(refusal.value)


def test_the_size_of_a_file_counts_after_decompression(tmp_path):
    (tmp_path / "big.gz").write_bytes(gzip.compress(b"#" * (11 << 20), 1))
    with pytest.raises(InputError, match="over 10 MB"):
        read_file(str(tmp_path / "big.gz"))
    with pytest.raises(InputError, match="over 1 MB"):
        assigned(f"tokenize.stop_words={tmp_path / 'big.gz'}")


@pytest.mark.parametrize("typed", ["[8,16]", "[8, 16]", "8,16"])
def test_a_models_own_list_can_be_typed_with_or_without_brackets(typed):
    assert assigned("model.kind=elmo", f"model.filters={typed}").model.filters == (8, 16)
