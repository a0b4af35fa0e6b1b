"""The job `clean`, against exact similarities and `Classifier.predict_proba`."""

import json
import os
from collections import Counter

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wordkiln
from corpora import write_labelled
from dirty_texts import column, edited, families, first_copies, page, write_pages
from faults import DiesAfter, Killed, RunsTasksTwice, flip_a_bit
from size_limits import shrink
from wordkiln.batch import clean as job
from wordkiln.corpus.cleaning import inspection
from wordkiln.storage.location import Location
from wordkiln.workflow.configuration import build_settings

LOCAL = {"run.engine": "local"}
SMALL_PARTS = {"documents_a_partition": 7, "band_keys_a_bucket": 300, "block_size": 20_000}


@pytest.fixture
def removed(tmp_path):
    return tmp_path / "removed"


@pytest.fixture
def clean(cluster, tmp_path, output, removed):
    def run_job(changes=None, on=cluster):
        values = {"input.paths": str(tmp_path / "in"), "clean.near_duplicates": 0.8}
        settings = build_settings(values | (changes or {}))
        return job.clean(settings, Location.parse(output), Location.parse(removed), on).counts

    return run_job


@pytest.fixture
def texts_read(monkeypatch):
    """The number of texts in each block that is inspected."""
    sizes, words_of = [], inspection.words_of
    monkeypatch.setattr(inspection, "words_of", lambda t: sizes.append(len(t)) or words_of(t))
    return sizes


def copies_in(removed):
    return dict(zip(column(removed), map(int, column(removed, "copy_of")), strict=True))


def write_families(folder, seed):
    texts = families(seed)
    for start in range(0, len(texts), 30):
        write_pages(folder / f"{start:03d}.jsonl", texts[start : start + 30], start, modified=1000)
    return {at: first for at, first in enumerate(first_copies(texts)) if first != at}, len(texts)


@pytest.mark.parametrize(("seed", "limits"), [(1, {}), (1, SMALL_PARTS), (2, SMALL_PARTS)])
def test_the_first_of_each_family_stays_however_the_work_is_divided(
    clean, cluster, tmp_path, output, removed, monkeypatch, seed, limits
):
    shrink(monkeypatch, **limits)
    copies, rows = write_families(tmp_path / "in", seed)
    counts = clean(on=RunsTasksTwice(cluster))
    assert copies_in(removed) == copies
    assert column(output) == [row for row in range(rows) if row not in copies]
    assert (counts["rows"], counts["near_duplicate"]) == (rows, len(copies))


@pytest.mark.spark
def test_spark_keeps_the_same_rows(clean, tmp_path, removed, monkeypatch):
    shrink(monkeypatch, documents_a_partition=60, block_size=100_000)
    copies, _ = write_families(tmp_path / "in", 1)
    clean()
    assert copies_in(removed) == copies


@pytest.mark.spark
@pytest.mark.integration
def test_a_shuffled_data_frame_keeps_its_lowest_ids_or_the_same_texts(session, output, removed):
    texts = families(3, 12)
    frame = session.createDataFrame([*enumerate(texts)], "id int, text string")
    wordkiln.clean(frame.repartition(3), output, removed=removed)
    assert copies_in(removed) == {at: to for at, to in enumerate(first_copies(texts)) if to != at}
    kept = []
    for partitions in (1, 4):
        wordkiln.clean(frame.drop("id").repartition(partitions), output)
        kept.append(sorted(column(output, "text")))
    assert kept[0] == kept[1]
    with pytest.raises(wordkiln.InputError, match="there is no text"):
        wordkiln.clean(frame.limit(0), output)


def test_a_chain_of_revisions_points_to_the_one_that_stayed(clean, tmp_path, removed, monkeypatch):
    shrink(monkeypatch, documents_a_partition=5)
    words = page(0, 1000).split()
    write_pages(
        tmp_path / "in/a.jsonl", [" ".join(words[at : at + 400]) for at in range(0, 600, 10)]
    )
    clean()
    assert copies_in(removed) == dict.fromkeys(range(1, 60), 0)


def test_many_copies_of_a_page_send_one_record_from_each_partition(
    clean, cluster, tmp_path, output, monkeypatch
):
    shrink(monkeypatch, documents_a_partition=1000)
    write_pages(tmp_path / "in/a.jsonl", [page(0, 20)] * 5000)
    received, shuffle = Counter(), cluster.shuffle

    def counting(scatter, items, gather, buckets, label):
        def gather_counted(bucket, pieces):
            pieces = list(pieces)
            received[label, bucket] = sum(map(len, pieces))
            return gather(bucket, pieces)

        return shuffle(scatter, items, gather_counted, buckets, label)

    monkeypatch.setattr(cluster, "shuffle", counting)
    assert clean()["near_duplicate"] == 4999
    assert max(received.values()) == 5 * 16  # partitions times bands
    assert column(output) == [0]


def test_an_older_file_wins_and_only_new_files_are_read(clean, tmp_path, output, texts_read):
    old = write_pages(tmp_path / "in/b.jsonl", [page(0), page(1)], modified=1000)
    clean()
    write_pages(tmp_path / "in/a.jsonl", [edited(page(1), 1), page(2), page(3)], first_id=10)
    clean()
    assert (column(output), texts_read) == ([11, 12, 0, 1], [2, 3])

    old.unlink()
    clean({"clean.near_duplicates": 0.9})
    assert (column(output), texts_read) == ([10, 11, 12], [2, 3])
    assert len([*output.glob("_wordkiln_cache/*")]) == 1


def test_a_file_that_keeps_its_size_and_time_is_read_again_if_it_changed(clean, tmp_path, output):
    for texts in (["a b c", "a b c"], ["a b c", "a b d"]):
        write_pages(tmp_path / "in/a.jsonl", texts, modified=1000)
        clean()
    assert column(output) == [0, 1]


def test_a_column_of_dates_decides_which_copy_is_older(clean, tmp_path, output):
    (tmp_path / "in").mkdir()
    file = tmp_path / "in/a.csv"
    dates = ["", "2024-03-17T10:00:00Z", "2024-03-17 9:59", "2025"]
    file.write_text("text,day\n" + "".join(f"{page(0)},{day}\n" for day in dates))
    clean({"input.date_column": "day"})
    assert column(output, "day") == [dates[2]]
    for day in ("03/04/2024", "1700000000", "15032020", "2024-03-17 9:00 PM"):
        file.write_text(f"text,day\n{page(0)},{day}\n")
        with pytest.raises(wordkiln.InputError, match="line 2: day should be like 2024-03-17"):
            clean({"input.date_column": "day"})


def test_a_killed_job_reads_no_file_twice(clean, cluster, tmp_path, removed, texts_read):
    copies, rows = write_families(tmp_path / "in", 1)
    with pytest.raises(Killed):
        clean(on=DiesAfter(cluster, jobs=1))
    clean()
    assert (copies_in(removed), sum(texts_read)) == (copies, rows)


def test_damaged_facts_are_made_again(clean, tmp_path, output, removed):
    copies, _ = write_families(tmp_path / "in", 1)
    clean()
    flip_a_bit(next(output.glob("_wordkiln_cache/*/facts/*")))
    clean()
    assert copies_in(removed) == copies


def test_a_line_of_a_cut_file_is_named_by_its_number(clean, tmp_path, removed, monkeypatch):
    shrink(monkeypatch, block_size=1500, longest_line=100)
    (tmp_path / "in").mkdir()
    file = tmp_path / "in/a.txt"
    file.write_text("\r\n".join([page(0), "", page(1), page(2), page(3), " ", page(2), page(0)]))
    clean()
    assert column(removed, "line") == [7, 8]
    assert column(removed, "copy_of") == [f"{file}:4", f"{file}:1"]


def test_whole_files_are_documents(clean, tmp_path, output, monkeypatch):
    shrink(monkeypatch, block_size=500)
    (tmp_path / "in").mkdir()
    for name, text in {"a": page(0), "b": page(0).replace(" ", "\n"), "c": page(1)}.items():
        (tmp_path / "in" / name).write_text(text)
        os.utime(tmp_path / "in" / name, (1000, 1000))
    clean({"input.document": "file"})
    assert column(output, "text") == [page(0), page(1)]


def test_rows_keep_their_columns_and_each_removed_one_has_its_reason(output, removed):
    tags = "".join(f'<div class="c{number}">' for number in range(200))
    texts = [page(0), None, f"<p>{page(0).upper()}</p>", " ", "!!!", "???", f"{tags}a", f"{tags}b"]
    frame = pd.DataFrame({"text": texts, "score": [0.5 * at for at in range(8)]})
    counts = wordkiln.clean(frame, output, removed=removed)
    assert (
        pq.read_table(output).to_pandas().equals(frame.iloc[[0, 4, 5, 6, 7]].reset_index(drop=True))
    )
    assert column(removed, "removed_reason") == ["no_text", "near_duplicate", "no_text"]
    assert column(removed, "copy_of") == [None, "the data in memory:1", None]
    assert Counter(counts) == Counter(rows=8, kept=5, near_duplicate=1, no_text=2)


def test_lists_of_tokens_are_compared_as_their_text(output, removed):
    wordkiln.clean([page(0).split(), page(1).split(), page(0).split()], output, removed=removed)
    assert pq.read_table(removed).num_rows == 1


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    place = tmp_path_factory.mktemp("classifier")
    wordkiln.train_classifier(write_labelled(place / "rows.txt", 300), output=place / "out")
    return place / "out"


def test_a_row_must_meet_every_rule(clean, model, topics, tmp_path, output, removed):
    texts = [" ".join(line.split()[:2]) for line in topics.read_text().splitlines()[:300]]
    write_pages(tmp_path / "in/a.jsonl", texts)
    rules = [f"{model}: t0 < 0.3", f"{model}:__label__t1>=0.02"]
    clean({"clean.keep": rules, "clean.near_duplicates": None})

    classifier = wordkiln.load_classifier(model)
    of = dict(zip(classifier.labels, classifier.predict_proba(texts).T, strict=True))
    assert column(output) == [*((of["t0"] < 0.3) & (of["t1"] >= 0.02)).nonzero()[0]]
    by_rule = Counter(column(removed, "removed_by"))
    assert by_rule[rules[0]] == (of["t0"] >= 0.3).sum() < by_rule.total()


def test_a_copy_stays_if_the_older_one_is_removed_for_another_reason(clean, tmp_path, output):
    (tmp_path / "test.txt").write_text(page(1, 13))
    write_pages(tmp_path / "in/a.jsonl", [f"{page(0, 900)} {page(1, 13)}", *[page(0, 900)] * 2])
    clean({"clean.exclude": str(tmp_path / "test.txt")})
    assert column(output) == [1]


SHORT, LONG = "A man, a plan: Panama!", page(5, 30)
TEST_FILES = {
    "a.txt": f"{SHORT}\n{LONG}\n",
    "sst.test": f"1 {SHORT}\r\n0 {LONG}\r\n",
    "cooking.valid": f"__label__a __label__b {SHORT}\n{LONG} __label__a\n",
    "a.tsv": f'main\t2012\t{SHORT}\t"{LONG}\n',
    "a.csv": f'\ufeff"{SHORT}",{LONG},2.5\n',
    "excel.csv": f"first;second\n{SHORT};{LONG}\n",
    "a.jsonl": json.dumps({"question": SHORT, "choices": [{"tokens": LONG.split()}]}),
    "a.json": json.dumps({"data": [[SHORT, LONG]]}, indent=2),
    "a.parquet": pa.table({"score": [0.5], "a": [SHORT], "b": [[LONG]]}),
}


@pytest.mark.parametrize("name", TEST_FILES)
def test_a_text_of_a_test_file_is_found_in_any_layout(clean, tmp_path, output, removed, name):
    if name.endswith(".parquet"):
        pq.write_table(TEST_FILES[name], tmp_path / name)
    else:
        (tmp_path / name).write_text(TEST_FILES[name])
    words = LONG.split()
    quoting = (f"{page(0)} {' '.join(words[5 : 5 + count])} x" for count in (12, 13))
    write_pages(tmp_path / "in/a.jsonl", [*quoting, "a man a plan panama", f"{SHORT} {page(1)}"])
    clean({"clean.exclude": str(tmp_path / name), "clean.near_duplicates": None})
    assert column(output) == [0, 3]
    assert set(column(removed, "removed_by")) == {str(tmp_path / name)}


def test_a_test_is_found_behind_labels_in_markup_in_a_line_and_in_chinese(clean, tmp_path, output):
    (tests := tmp_path / "tests").mkdir()
    (tests / "empty.txt").touch()
    (tests / "a.txt").write_text(f"__label__a why boil\nwhat a great movie\n{LONG}\n")
    chinese = "".join(map(chr, range(0x4E00, 0x4E40)))
    (tests / "b.json").write_text(json.dumps([chinese, "今天天气怎么样"]))
    staying = ["Menu\nwhy boil", f"{chinese[:14]}。{page(0)}"]
    leaking = ["__label__b Why boil?", f"<!-- {LONG} -->x", "Menu\nWhat a great movie!\nEnd"]
    write_pages(tmp_path / "in/a.jsonl", [*staying, *leaking, "今天天气怎么样？", chinese[9:50]])
    clean({"clean.exclude": str(tests), "clean.near_duplicates": None})
    assert column(output) == [0, 1]


def test_the_command_explains_mistakes_and_keeps_its_earlier_result(
    command, model, tmp_path, output, removed
):
    file = write_pages(tmp_path / "a.jsonl", [page(0), page(1)])
    (tmp_path / "empty.txt").write_text("...\n")
    (tmp_path / "cut.jsonl").write_text('{"text": "a')

    def clean(*options):
        return command(
            "clean", "--input", file, "--output", output, "--set=run.engine=local", *options
        )

    assert clean("--removed", removed)[0] == 0
    assert pq.read_table(removed).shape == (0, 5)
    for option, cause in {
        f"--set=clean.keep={model}: en >= 0.5": "has no label 'en'; its labels are t",
        f"--set=clean.keep={model}: t0 >= 65": "a probability from 0 to 1",
        f"--set=clean.keep={model}: t0 > 1": "nothing is left of",
        "--set=clean.keep=en >= 0.5": "should hold rules like",
        "--set=clean.keep=gone.ftz: en >= 0.5": "gone.ftz does not exist",
        f"--set=clean.exclude={tmp_path}/empty.txt": "there is no text in",
        f"--set=clean.exclude={tmp_path}/cut.jsonl": "cut.jsonl is damaged",
        f"--set=clean.exclude={file}": "2 of 2 documents: excluded 2",
        "--set=clean.near_duplicates=80": "should be less than or equal to 1",
        "--set=clean.max_repeats=1": "never changes a row's lines",
        f"--removed={output}/removed": "neither inside the other",
    }.items():
        status, _, errors = clean(option)
        assert (status, cause in errors) == (2, True), errors
    assert column(output) == [0, 1]
