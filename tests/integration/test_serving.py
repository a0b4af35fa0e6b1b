"""Runs the manual's code for serving as it is printed, and checks its answers."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from servers import ROOT, postgres

import wordkiln
from corpora import EVENTS, write_events

pytestmark = pytest.mark.integration


def printed_code(function, language="python", keyword="def"):
    """The block of the manual that defines this function."""
    manual = "".join(page.read_text() for page in ROOT.glob("docs/**/*.md"))
    blocks = re.findall(rf"(?s)```{language}\n(.*?)```", manual)
    (code,) = (block for block in blocks if f"{keyword} {function}(" in block)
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
        assert names["recommend"](history) == items_of(vectors.recommend(history, repeats=False))
    assert names["recommend"](["new"]) == names["recommend"]([]) == []


@pytest.mark.full
def test_pgvector_recommends_as_wordkiln_does(vectors, monkeypatch):
    with postgres() as address:
        monkeypatch.setenv("DATABASE_URL", address)
        exec(RECOMMEND + IN_SQL, names := {})
        with names["database"]:
            for item in vectors:
                expected = items_of(vectors.recommend(item, 5, repeats=False))
                assert names["recommend_in_sql"](item, 5) == expected
            assert names["recommend_in_sql"]("new") == []


def test_the_search_service_follows_its_index_and_finds_codes(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(printed_code("build_index"), building := {})
    exec(printed_code("find_documents"), serving := {})
    Path("cranfield").mkdir()
    texts = {"a": "t0w1 t0w2", "b": "t1w1 t1w2", "c": "t2w1 t2w2 zz"}
    pieces = {"tokenize.kind": "wordpiece", "tokenize.pieces": 150, "export.precision": "int8"}
    for seed, prefix in enumerate(["old-", "new-"]):
        run("export", pieces | {"output.folder": "out/distilled", "train.seed": seed})
        rows = (json.dumps({"_id": prefix + name, "text": text}) for name, text in texts.items())
        Path("cranfield/corpus.jsonl").write_text("\n".join(rows))
        building["build_index"]()
        assert serving["find_documents"]("T1w1, t1w6")[0] == f"{prefix}b"
        assert serving["find_documents"]("zz") == [f"{prefix}c"]
        assert serving["find_documents"]("") == []


@pytest.mark.full
@pytest.mark.parametrize("changes", [{}, {"tokenize.kind": "wordpiece", "tokenize.pieces": 150}])
def test_javascript_embeds_a_query_as_wordkiln_does(run, output, tmp_path, changes):
    run("export", changes)
    (vectors := wordkiln.load(output)).save(tmp_path / "static", "model2vec")
    query = "T0w1, (t1w2) t1w2 unheard 😀"
    program = printed_code("embed", "js", "function")
    program += f"console.log(JSON.stringify([...embed({json.dumps(query)})]));"
    (tmp_path / "embed.mjs").write_text(program)
    install = ["npm", "install", "--silent", "--prefix", ".", "@huggingface/tokenizers@0.2.0"]
    subprocess.run(install, cwd=tmp_path, check=True)
    printed = subprocess.check_output(["node", "embed.mjs"], cwd=tmp_path)
    np.testing.assert_allclose(json.loads(printed), vectors.embed(query), atol=1e-5)
