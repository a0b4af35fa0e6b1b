"""Runs the manual's code for serving as it is printed, and checks its answers."""

import re

import pytest
from servers import ROOT, postgres

import wordkiln
from corpora import EVENTS, write_events

pytestmark = pytest.mark.integration


def printed_code(function):
    """The Python block of the manual that defines this function."""
    manual = "".join(page.read_text() for page in ROOT.glob("docs/**/*.md"))
    blocks = re.findall(r"(?s)```python\n(.*?)```", manual)
    (code,) = (block for block in blocks if f"def {function}(" in block)
    return code


SEARCH = printed_code("search")
RECOMMEND = printed_code("recommend")
IN_SQL = printed_code("recommend_in_sql")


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
