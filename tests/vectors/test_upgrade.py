"""The JSON of earlier releases is read in today's layout."""

import json
import shutil

import pytest

import wordkiln
from stored import RELEASED

LAST_PAIRS = {"recall": 0.375, "recall_popular": 0.125, "k": 10}
LAST_PAIRS |= {"coverage": 0.8, "answered": 8, "total": 10}
RANKING = {"recall": 0.625, "recall_overall": 0.5, "mrr": 0.4, "ndcg": 0.45, "catalog_coverage": 1}
ALL_PAIRS = {
    "next_item": RANKING | {"coverage": 0.9, "answered": 36, "total": 40, "ranked_by": "cosine"},
    "popularity": RANKING | {"recall": 0.25},
    "adjacent_counts": dict.fromkeys(RANKING),
    "from_events": False,
}


@pytest.mark.parametrize(
    ("release", "stored", "recall", "baseline", "label"),
    [
        (1, LAST_PAIRS, "0.375", "0.125", "by cosine on last pairs"),
        (2, LAST_PAIRS | ALL_PAIRS, "0.625", "0.250", "by cosine"),
    ],
    ids=["release 1", "release 2"],
)
def test_stored_scores_of_sequences_show_in_status_reports_and_comparisons(
    tmp_path, command, release, stored, recall, baseline, label
):
    shutil.unpack_archive(RELEASED / f"format-{release}.zip", tmp_path)
    output = tmp_path / "glove"
    (file,) = output.glob("versions/*/metrics.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"sequences": {"dev": stored}}))

    wordkiln.write_report(output, tmp_path / "report.html")

    page = (tmp_path / "report.html").read_text()
    assert recall in page
    assert baseline in page
    assert label in page
    assert recall in command("status", output)[1]
    assert recall in command("compare", output, output)[1]
