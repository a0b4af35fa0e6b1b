"""No version is lost, changed or served damaged, whatever happens to the files around it."""

import json
import shutil
import zlib

import numpy as np
import pytest

import wordkiln
from corpora import folder
from faults import FaultyCluster, Killed, flip_a_bit
from wordkiln.batch.knn import knn
from wordkiln.errors import RefusedError
from wordkiln.storage.location import Location
from wordkiln.workflow.stages import all_stages


@pytest.fixture
def publish(run):
    def version(seed, changes=None, **options):
        return folder(run("export", {"train.seed": seed} | (changes or {}), **options))

    return version


def current(output):
    return output / "versions" / json.loads((output / "current.json").read_text())["version"]


def snapshot(place):
    files = (file for file in place.rglob("*") if file.is_file())
    return {file: (file.stat().st_ino, file.read_bytes()) for file in files}


class KeepsTasks(FaultyCluster):
    """A speculative copy of each task of the last stage can run after the job has ended."""

    def __init__(self, cluster, label, staging):
        super().__init__(cluster)
        self.label, self.staging, self.late = label, staging, []

    def map(self, task, items, label=None, threads=1):
        if label == self.label:
            inputs = {file: file.read_bytes() for file in self.staging.rglob("*.rows")}
            self.late.append(lambda: self.run_late(task, items, inputs))
        return self.cluster.map(task, items, label, threads)

    def run_late(self, task, items, inputs):
        """The copy behaves as if it had opened its inputs before the driver removed them."""
        for file, content in inputs.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        self.cluster.map(task, items)


@pytest.mark.parametrize("kind", ["skipgram", "doc2vec"])
def test_a_late_copy_of_an_export_task_leaves_the_version_alone(publish, cluster, output, kind):
    keeping = KeepsTasks(cluster, "export", output / "_staging")
    version = publish(1, {"model.kind": kind}, on=keeping)
    before = snapshot(version)
    for copy in keeping.late:
        copy()
    assert keeping.late
    assert snapshot(version) == before
    publish(2)
    assert not (output / "_staging").exists()


def test_a_late_copy_of_a_task_adds_no_rows_to_a_result(publish, cluster, tmp_path):
    keeping, result = KeepsTasks(cluster, "knn", tmp_path / "none"), tmp_path / "result"
    knn(Location.parse(publish(1)), Location.parse(result), 3, keeping)
    before = sorted(result.glob("*.parquet"))
    keeping.late[0]()
    assert sorted(result.glob("*.parquet")) == before


def test_each_change_is_a_new_record_and_the_pointer_copies_the_newest(publish, command, output):
    first, second = publish(1), publish(2)
    before = snapshot(output / "_publications")
    publish(2)
    command("rollback", output)

    _, *files = sorted(output.glob("_publications/*.json"))
    records = [json.loads(file.read_text()) for file in files]
    assert [(each["number"], each["action"], each["version"]) for each in records] == [
        (1, "publication", first.name),
        (2, "publication", second.name),
        (3, "rollback", first.name),
    ]
    assert (output / "current.json").read_bytes() == files[-1].read_bytes()
    assert before.items() <= snapshot(output / "_publications").items()


def change_a_digit(file):
    flip_a_bit(file, file.read_text().index('"version": "') + 14)


@pytest.mark.parametrize(
    "damage",
    [lambda file: file.unlink(), lambda file: file.write_text(""), change_a_digit],
    ids=["absent", "empty", "changed"],
)
def test_without_its_pointer_a_folder_keeps_its_gates_and_its_history(
    publish, command, output, damage
):
    first, good = publish(1), publish(2)
    damage(output / "current.json")

    assert np.array_equal(wordkiln.load(output).vectors, wordkiln.load(good).vectors)
    status, out, error = command("status", output, "--json")
    assert (status, json.loads(out)["current"]) == (0, good.name)
    assert "current.json is missing or damaged" in error
    ruined = {"vocabulary.max_size": 10, "gates.require": "words >= current"}
    with pytest.raises(RefusedError):
        publish(3, ruined | {"output.keep_versions": 2})
    assert current(output) == good

    damage(output / "current.json")
    assert command("rollback", output)[:2] == (0, f"{first}\n")


def test_when_the_log_is_damaged_too_the_user_chooses(publish, command, output):
    first, _ = publish(1), publish(2)
    for file in (output / "current.json", max(output.glob("_publications/*.json"))):
        file.write_text("{")
    with pytest.raises(wordkiln.InputError, match=r"is damaged; .*rollback\(to="):
        publish(3)
    status, out, _ = command("status", output)
    assert (status, first.name in out) == (2, True)
    assert (command("rollback", output, "--to", first)[0], current(output)) == (0, first)


def test_a_driver_that_dies_between_the_record_and_the_pointer_changed_nothing(
    publish, command, output
):
    first, second, _ = publish(1), publish(2), publish(3)
    pointer = (output / "current.json").read_bytes()
    command("rollback", output)
    (output / "current.json").write_bytes(pointer)
    assert command("rollback", output)[:2] == (0, f"{second}\n")
    assert command("rollback", output)[:2] == (0, f"{first}\n")


def test_a_first_run_that_dies_before_publishing_leaves_a_new_folder(publish, output, monkeypatch):
    def die(*_):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr("wordkiln.workflow.publication.publish.Publisher.run", die)
        with pytest.raises(Killed):
            publish(1)
    assert publish(2) == current(output)


def test_only_what_was_never_finished_is_deleted_as_debris(publish, command, output):
    once_current, _ = publish(1), publish(2)
    for name in ("manifest.json", "settings.json"):
        (once_current / name).unlink()
    debris = output / "versions" / f"20200101-000000-{'0' * 16}"
    shutil.copytree(once_current, debris)
    before = snapshot(once_current)

    publish(3)

    assert (snapshot(once_current), debris.exists()) == (before, False)
    assert command("status", output)[1].endswith("manifest.json is missing or damaged\n")


def test_a_damaged_version_does_not_count_among_those_kept(publish, output):
    good, damaged = publish(1), publish(2)
    (damaged / "vectors.parquet").unlink()
    publish(3, {"output.keep_versions": 2})
    assert len(wordkiln.load(good)) == 80


def test_retention_removes_links_and_nothing_that_they_lead_to(publish, output, tmp_path):
    archive, version = tmp_path / "archive", publish(1)
    archive.mkdir()
    links = [version, *output.glob("stages/train/*")]
    for link in links:
        link.symlink_to(link.rename(archive / link.name))
    before = snapshot(archive)

    publish(2, {"output.keep_versions": 1})

    assert snapshot(archive) == before
    assert not any(link.is_symlink() for link in links)


def test_a_link_to_an_archive_that_is_not_mounted_stays(publish, output, tmp_path):
    version, _ = publish(1), publish(2)
    shutil.rmtree(version)
    version.symlink_to(tmp_path / "unmounted")
    publish(3)
    assert version.is_symlink()


def test_retention_that_cannot_delete_says_so(small_run, output, monkeypatch):
    def refuse(place, usual=Location._delete):
        if place.path.startswith(str(old)):
            raise PermissionError(13, "Permission denied")
        usual(place)

    small_run(output)
    old = current(output)
    monkeypatch.setattr(Location, "_delete", refuse)
    status, _, error = small_run(output, "train.seed=2", "output.keep_versions=1")
    assert (status, "retention cannot remove" in error) == (1, True)


@pytest.mark.parametrize("kind", ["fasttext", "doc2vec"])
def test_every_file_that_may_not_be_replaced_has_its_checksum(publish, kind):
    version = publish(1, {"model.kind": kind, "model.buckets": 50, "phrases.enabled": True})
    parts = json.loads((version / "manifest.json").read_text())["parts"]
    files = {str(file.relative_to(version)): file for file in snapshot(version)}
    for name in ("manifest.json", "metrics.json", "report.html"):
        del files[name]
    assert {part["path"]: part["crc32"] for part in parts if part["crc32"] is not None} == {
        name: zlib.crc32(file.read_bytes()) for name, file in files.items()
    }


def test_a_version_with_a_new_report_is_whole(publish, command, output):
    (publish(1) / "report.html").write_text("another page")
    assert command("status", output, "--verify")[0] == 0


@pytest.mark.parametrize("name", ["vectors.bin", "vectors.parquet", "weights/context.parquet"])
def test_a_flipped_bit_is_found_kept_from_readers_and_mended(publish, command, output, name):
    first, second = publish(1), publish(2)
    expected = (second / name).read_bytes()
    flip_a_bit(first / name)
    status, out, _ = command("status", output, "--verify")
    assert (status, out.count("is missing or damaged")) == (2, 1)
    for options in ((), ("--to", first)):
        status, _, error = command("rollback", output, *options)
        assert (status, current(output), f"{first / name} is" in error) == (2, second, True)

    flip_a_bit(second / name)
    mended = publish(2)
    assert (current(output), (mended / name).read_bytes()) == (mended, expected)


def test_a_version_that_is_damaged_on_its_way_is_not_published(publish, output, monkeypatch):
    def transfer(file, target, usual=Location.transfer):
        usual(file, target)
        if target.name == "vectors.bin":
            flip_a_bit(output / target.path)

    good = publish(1)
    monkeypatch.setattr(Location, "transfer", transfer)
    with pytest.raises(wordkiln.WordkilnError, match=r"vectors\.bin is missing or damaged"):
        publish(2)
    assert current(output) == good


def test_a_withdrawal_outlasts_an_upgrade_and_the_version_itself(
    publish, command, output, monkeypatch
):
    _, withdrawn = publish(1), publish(2)
    command("rollback", output)
    shutil.rmtree(withdrawn)
    for stage in all_stages().values():
        monkeypatch.setitem(vars(stage), "revision", stage.revision + 1)
    with pytest.raises(RefusedError, match=f"a rollback withdrew {withdrawn.name}"):
        publish(2, {"gates.refuse_withdrawn": True, "model.x_max": 3})


def test_a_users_folder_named_like_the_staging_folder_stays(publish, output):
    (output / "_staging").mkdir(parents=True)
    (own := output / "_staging" / "next week.txt").write_text("mine")
    publish(1)
    assert list(own.parent.iterdir()) == [own]


def test_an_emptied_pointer_and_record_do_not_bring_back_a_withdrawn_version(
    publish, command, output
):
    publish(1), publish(2)
    command("rollback", output)
    for file in (output / "current.json", max(output.glob("_publications/*.json"))):
        file.write_text("")
    for attempt in (lambda: wordkiln.load(output), lambda: publish(3)):
        with pytest.raises(wordkiln.InputError, match=r"rollback\(to="):
            attempt()


def test_mending_a_version_costs_no_version_to_roll_back_to(publish, command, output):
    first, second = publish(1), publish(2)
    flip_a_bit(second / "vectors.parquet")
    assert publish(2, {"output.keep_versions": 2}) > second
    assert command("rollback", output)[:2] == (0, f"{first}\n")


def test_a_changed_score_is_computed_again_before_a_gate_sees_it(publish, output):
    rule = {"gates.require": "tokens > 36000"}
    with pytest.raises(RefusedError):
        publish(1, rule)
    (file,) = output.glob("versions/*/metrics.json")
    file.write_text(file.read_text().replace("36000", "37000"))
    with pytest.raises(RefusedError, match="found 36,000"):
        publish(1, rule)
