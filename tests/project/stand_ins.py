"""Tiny stand-ins for the files, corpora and models that the manual's examples name.

If a new example names another file, add it to `STAND_INS`.
"""

import json
import re
import shutil
import tarfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import wordkiln
from corpora import warc_record
from manual_examples import PAGES, ROOT, blocks
from size_limits import shrink
from teachers import tiny_teacher
from wordkiln import fasttext
from wordkiln.workflow.configuration import without_foreign_keys

# As little work as still makes a model that has learned, and so passes the gates.
SMALL = {
    "model.dim": 16,
    "model.subsample": 0,
    "model.buckets": 1000,
    "model.batch": 16,
    "model.cells": 24,
    "train.epochs": 2,
    "train.threads": 1,
}

# The words that the examples look up. Each line of a corpus takes its words from one topic.
TOPICS = [
    ["king", "queen", "man", "woman", "he", "she", "nurse", "engineer"],
    ["czech", "currency", "france", "paris", "italy", "germany", "chien", "dog"],
    ["senate", "house", "state", "union", "people", "of", "the", "our"],
    ["cloud", "gas", "red", "shoes", "wing", "flutter", "interest", "debt"],
]
WORDS = [word for topic in TOPICS for word in topic]
ITEMS = ["85123A", "71053", "22423", "22699", "4993", "5952", "1042", "2077", *map(str, range(22))]


def lines(count=400, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(TOPICS[number % 4], 10)) for number in range(count)]


def walks(count=300, seed=0):
    """Each session walks along a ring of the items."""
    starts = np.random.default_rng(seed).integers(len(ITEMS), size=count)
    return [[ITEMS[(start + step) % len(ITEMS)] for step in range(6)] for start in starts]


def text(rows):
    def write(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{row}\n" for row in rows))

    return write


def folder_of(files):
    def write(folder):
        for name, write_file in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_file(folder / name)

    return write


def table(file, column="text"):
    texts = lines(200)
    ids = [f"a{number}" for number in range(len(texts))]
    pq.write_table(pa.table({"id": ids, column: texts}), file)


def events(file, seed=0):
    """One table has the columns of both data sets that the examples use."""
    rows = ["userId,movieId,timestamp,InvoiceNo,StockCode,InvoiceDate,Line"]
    for session, walk in enumerate(walks(seed=seed)):
        for step, item in enumerate(walk):
            rows.append(f"{session},{item},{step},{session},{item},{step},{step}")
    text(rows)(file)


def ratings_without_headings(file):
    rows = [
        f"{user}::{ITEMS.index(item)}::5::{978300760 + step}"
        for user, walk in enumerate(walks())
        for step, item in enumerate(walk)
    ]
    text(rows)(file)


def intents(file, seed=0):
    rows = (f"{line},c{number % 4}" for number, line in enumerate(lines(seed=seed)))
    text(["text,category", *rows])(file)


def delta_table(folder):
    write_deltalake(folder, pa.table({"text": lines(200)}))


def vectors(file):
    numbers = np.random.default_rng(0).normal(size=(len(WORDS), SMALL["model.dim"]))
    wordkiln.Embeddings(WORDS, numbers).save(file)


def archive_of(member, write_member):
    def write(file):
        write_member(content := file.with_name(f"{file.name}-{Path(member).name}"))
        if file.suffix == ".zip":
            with zipfile.ZipFile(file, "w") as archive:
                archive.write(content, member)
        else:
            with tarfile.open(file, "w:gz") as archive:
                archive.add(content, member)

    return write


def trained(write_data, data_name, settings=None, preset=None, versions=1):
    def write(folder):
        data = folder.parent / f"{folder.name}-data" / data_name
        data.parent.mkdir(exist_ok=True)
        write_data(data)
        layers = [ROOT / "conf" / preset] if preset else []
        values = without_foreign_keys(SMALL | (settings or {}))
        for seed in range(versions):
            wordkiln.OutputFolder(folder).run(data, [*layers, values, {"train.seed": seed}])

    return write


def settings_from_the_manual(folder):
    """The settings file that a page prints for this output folder."""

    def write(file):
        printed = (block.text for page in PAGES for block in blocks(page, "toml"))
        text([next(block for block in printed if f'folder = "{folder}"' in block)])(file)

    return write


def with_pytorch(settings):
    def write(folder):
        teacher = {"model.teacher": tiny_teacher()}
        with pytest.MonkeyPatch.context() as patch:
            shrink(patch, most_single_letters=1)  # the tiny teacher spells these words
            trained(corpus, "corpus.txt", teacher | settings)(folder)

    return write


def classified(folder):
    model = folder.with_name(f"{folder.name}-model")
    trained(intents, "a.csv", {"model.kind": "classifier"})(model)
    wordkiln.classify_all(model, folder, lines(8))


def embedded(folder):
    vectors(model := folder.with_suffix(".vec"))
    wordkiln.embed_all(model, folder, lines(8))


def crawl(file):
    pages = [*lines(), *lines(5)]
    headers = ({"WARC-Target-URI": f"http://{at}.example/"} for at in range(len(pages)))
    file.write_bytes(b"".join(warc_record("conversion", page, **next(headers)) for page in pages))


def languages(file):
    """One topic stands for French."""
    rows = (f"__label__{'en' if at % 4 else 'fr'} {line}" for at, line in enumerate(lines()))
    text(rows)(data := file.with_suffix(".txt"))
    fasttext.train_supervised(str(data), lr=1, epoch=20, dim=8, verbose=0).save_model(file)


def cleaned(folder, which):
    crawl(data := folder.with_suffix(".wet"))
    places = {name: folder.with_suffix(f".{name}") for name in ("kept", "removed")} | {
        which: folder
    }
    wordkiln.clean(
        data, places["kept"], removed=places["removed"], settings={"run.engine": "local"}
    )


def transformer(folder):
    shutil.copytree(tiny_teacher(), folder)


corpus = text(lines())
RATED = [(WORDS[number], WORDS[number + 1], number % 7) for number in range(len(WORDS) - 1)]
rated_pairs = text([f"{one}\t{other}\t{score}" for one, other, score in RATED])
rated_texts = text([f"the {one},the {other},{score % 5}" for one, other, score in RATED])
analogies = text([": family", "man king woman queen", "he king she queen"])
labelled = text([f"__label__{number % 4} {line}" for number, line in enumerate(lines(40))])
baskets = text([" ".join(walk) for walk in walks()])
documents = text(
    [json.dumps({"_id": f"d{number}", "text": line}) for number, line in enumerate(lines(200))]
)
retrieval_set = folder_of(
    {
        "corpus.jsonl": documents,
        "queries.jsonl": text([json.dumps({"_id": "q", "text": "king queen"})]),
        "qrels/test.tsv": text(["query-id\tcorpus-id\tscore", "q\td0\t1"]),
    }
)
text_pairs = text(
    ["anchor,positive", *map(",".join, zip(lines(200, 1), lines(200, 2), strict=True))]
)
WEAT = {
    "first_target": {"words": ["nurse", "queen"]},
    "second_target": {"words": ["engineer", "king"]},
    "first_attribute": {"words": ["she", "woman"]},
    "second_attribute": {"words": ["he", "man"]},
}
weat = text([json.dumps([WEAT])])
ARTICLES = {"model.kind": "doc2vec", "input.id_column": "id"}
EVENT_COLUMNS = {
    "input.column": "movieId",
    "input.group_by": "userId",
    "input.order_by": "timestamp",
}
event_model = trained(events, "events.csv", EVENT_COLUMNS, "events.toml")
# Subwords give a vector to any word that an example asks for. A rollback needs two versions.
word_model = trained(corpus, "corpus.txt", {"model.kind": "fasttext"}, versions=2)

STAND_INS = {
    name: write
    for write, names in [
        (folder_of({"a.txt": corpus}), ["corpus", "extra", "wiki"]),
        (folder_of({f"{year}.txt": corpus for year in (1850, 1935, 1990)}), ["data/sotu"]),
        (corpus, ["documents.txt", "questions.txt"]),
        (archive_of("text8", corpus), ["text8.zip"]),
        (archive_of("aclImdb/train/pos/a.txt", corpus), ["aclImdb_v1.tar.gz"]),
        (table, ["articles.parquet"]),
        (folder_of({"a.parquet": partial(table, column="body")}), ["reviews"]),
        (text_pairs, ["clicks.csv"]),
        (folder_of({"a.csv": text_pairs}), ["pairs"]),
        (delta_table, ["lake/reviews"]),
        (events, ["train.csv"]),
        (ratings_without_headings, ["ratings.dat"]),
        (partial(events, seed=1), ["test.csv", "dev.csv", "held_out.csv", "today.csv"]),
        (baskets, ["baskets.txt", "sessions.txt"]),
        (text([" ".join(walk) for walk in walks(seed=1)]), ["held_out.txt"]),
        (text(ITEMS), ["in_stock.txt"]),
        (
            folder_of(
                {
                    "ratings.csv": events,
                    "movies.csv": text(
                        ["movieId,title,genres", *(f"{item},Film,Comedy" for item in ITEMS)]
                    ),
                }
            ),
            ["ml-latest-small"],
        ),
        (
            rated_pairs,
            [
                "wordsim353.tsv",
                "wordsim353.tab",
                "out/wordsim353.tsv",
                "men.txt",
                "dev.tsv",
                "a.tsv",
                "b.tsv",
            ],
        ),
        (
            text(
                ["left,right,a,b,c", *(f"{one},{other},0,0,{score}" for one, other, score in RATED)]
            ),
            ["ratings.csv"],
        ),
        (rated_texts, ["stsb-en-dev.csv", "stsb-en-test.csv"]),
        (analogies, ["questions-words.txt"]),
        (folder_of({"family.txt": text(["king\tqueen", "man\twoman", "he\tshe"])}), ["BATS_3.0"]),
        (labelled, ["TREC.train", "TREC.test", "cooking.train", "cooking.valid"]),
        (folder_of({"train.csv": intents, "test.csv": partial(intents, seed=1)}), ["banking"]),
        (trained(intents, "a.csv", {"model.kind": "classifier"}), ["out/intents"]),
        (folder_of({"a.warc.wet": crawl}), ["crawl"]),
        (languages, ["lid.176.ftz"]),
        (folder_of({"a.txt": text(lines(3))}), ["test-sets"]),
        (partial(cleaned, which="kept"), ["out/kept"]),
        (partial(cleaned, which="removed"), ["out/removed"]),
        (embedded, ["out/embedded", "out/asked", "out/abstracts"]),
        (classified, ["out/labelled"]),
        (retrieval_set, ["scifact", "cranfield", "my_beir_folder"]),
        (weat, ["tests.json"]),
        (text(["she he", "woman man"]), ["gender.txt"]),
        (text(["queen king"]), ["more_pairs.txt"]),
        (text(["nurse", "engineer"]), ["jobs.txt"]),
        (text(["queen", "king"]), ["gendered.txt"]),
        (text([f"{word} {word}" for word in WORDS]), ["fr-en.txt"]),
        (vectors, ["french.vec", "english.vec", "glove.txt", "french_in_english.parquet"]),
        (archive_of("glove.6B.100d.txt", vectors), ["glove.6B.zip"]),
        (word_model, ["out/mine", "out/models", "out/tutorial", "out/search", "out/wiki"]),
        (word_model, ["out/older", "out/quality", "out/fasttext", "out/phrases", "out/reviews"]),
        (event_model, ["out/events", "out/films"]),
        (trained(baskets, "baskets.txt", preset="items.toml"), ["out/items"]),
        (
            trained(table, "a.parquet", ARTICLES),
            ["out/articles"],
        ),
        (trained(corpus, "corpus.txt", {"model.kind": "nplm"}), ["out/sotu", "out/nplm"]),
        (with_pytorch({"model.kind": "elmo", "train.learning_rate": 0.01}), ["out/elmo"]),
        (with_pytorch({"model.kind": "distilled"}), ["out/distilled"]),
        (transformer, ["models/minilm"]),
        (settings_from_the_manual("out/tutorial"), ["out/tutorial.toml"]),
    ]
    for name in names
}
NEED_PYTORCH = ["out/elmo", "out/distilled", "models/minilm"]


def mentions(text, name):
    """Whether the text names this file or folder, or a path inside it."""
    return bool(re.search(rf"(?<![\w./-]){re.escape(name)}(?![\w.-])", text))


class StandIns:
    """Makes each stand-in once, and copies it to the folders in which examples run."""

    def __init__(self, store):
        self._store = store
        self._made = {}

    def provide(self, text, folder):
        """Copy what the text names into the folder, and what that names in turn."""
        for name, write in STAND_INS.items():
            place = folder / name
            if not mentions(text, name) or place.exists():
                continue
            place.parent.mkdir(parents=True, exist_ok=True)
            original = self._original(name, write)
            (shutil.copytree if original.is_dir() else shutil.copy)(original, place)
            if place.suffix == ".toml":
                self.provide(place.read_text(), folder)

    def _original(self, name, write):
        key = (write, Path(name).suffix)
        if key not in self._made:
            original = self._store / f"{len(self._made)}-{Path(name).name}"
            write(original)
            self._made[key] = original
        return self._made[key]
