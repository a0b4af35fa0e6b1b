"""A model that needs an optional package names the extra before any work."""

import sys

import pytest

import wordkiln


@pytest.mark.parametrize(
    ("kind", "module"), [("elmo", "torch"), ("distilled", "sentence_transformers")]
)
def test_a_missing_package_stops_the_run_before_any_stage(
    run, output, tmp_path, monkeypatch, kind, module
):
    teacher = tmp_path / "teacher"
    teacher.mkdir()
    (teacher / "tokenizer.json").write_text("{}")
    monkeypatch.setitem(sys.modules, module, None)  # Python then finds no such module

    message = rf"{kind} needs the package {module}; .*wordkiln\[transformers\]"
    with pytest.raises(wordkiln.InputError, match=message):
        run("export", {"model.kind": kind, "model.teacher": str(teacher)})
    assert not (output / "stages").exists()
