import pytest

from corpora import folder
from faults import RunsTasksTwice
from stage_cases import REACHING, contents, small_settings
from wordkiln.workflow.stages import all_stages


@pytest.mark.parametrize("stage", all_stages())
def test_no_stage_uses_or_keeps_the_files_of_a_lost_attempt(run, cluster, tmp_path, stage, caplog):
    settings = small_settings(tmp_path, REACHING[stage])
    expected = run(stage, settings | {"output.folder": str(tmp_path / "undisturbed")})

    artifact = run(stage, settings, on=(retrying := RunsTasksTwice(cluster)))

    assert contents(artifact) == contents(expected)
    assert "damaged" not in caplog.text  # it was not mended by a second try
    assert retrying.lost or stage == "wordpiece"  # whose tasks write nothing
    assert not retrying.leftovers
    assert not retrying.lost & set(folder(artifact).rglob("*"))


def test_the_next_export_clears_what_a_straggler_wrote_after_the_last(run, cluster, output):
    run("export", on=RunsTasksTwice(cluster))
    assert any((output / "_staging").rglob("*.parquet"))
    run("export", {"export.vector": "sum"})
    assert not (output / "_staging").exists()
