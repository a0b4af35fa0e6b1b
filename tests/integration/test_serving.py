"""Runs the code of docs/how-to/serve-vectors.md as it is printed."""

import re

import pytest
from servers import ROOT, postgres

import wordkiln
from corpora import EVENTS, write_events

pytestmark = pytest.mark.integration

PAGE = (ROOT / "docs/how-to/serve-vectors.md").read_text()
SEARCH, RECOMMEND, IN_SQL = re.findall(r"(?s)```python\n(.*?)```", PAGE)


@pytest.fixture
def vectors(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = write_events(tmp_path / "events.csv")
    events.write_text(events.read_text().replace("i3\n", "i'3\\; --\n"))  # it must stay text
    run("export", EVENTS | {"input.paths": str(events), "output.folder": "out/events"})
    return wordkiln.load("out/events")


def items_of(found):
    return [item for item, _ in found]


def test_faiss_finds_documents(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("export", {"output.folder": "out/mine"})
    (tmp_path / "documents.txt").write_text("t0w1 t0w2\nt1w1 t1w2\nt2w1 t2w2\n")
    exec(SEARCH, names := {})
    found = names["search"]("T1w5, t1w6")
    assert (len(found), found[0][0], 0.5 < found[0][1] <= 1) == (3, "t1w1 t1w2", True)
    assert names["search"]("unknown") == []


def test_faiss_recommends_as_wordkiln_does(vectors):
    exec(RECOMMEND, names := {})
    for history in (["i7"], ["i20", "new", "i7", "i8"]):
        assert names["recommend"](history) == items_of(vectors.recommend(history))
    assert names["recommend"](["new"]) == names["recommend"]([]) == []


@pytest.mark.full
def test_pgvector_recommends_as_wordkiln_does(vectors, monkeypatch):
    with postgres() as address:
        monkeypatch.setenv("DATABASE_URL", address)
        exec(RECOMMEND + IN_SQL, names := {})
        with names["database"]:
            for item in vectors:
                assert names["recommend_in_sql"](item, 5) == items_of(vectors.recommend(item, 5))
            assert names["recommend_in_sql"]("new") == []
