"""Generated corpora, and plain readers for what the stages make of them."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

TOPICS, WORDS_A_TOPIC = 4, 20
# As little work as makes a version.
SMALL = ["model.dim=4", "model.subsample=0", "train.epochs=1", "train.threads=1"]
SMALL += ["vocabulary.min_count=1", "export.formats=parquet"]


def write_topics(file, lines=3000):
    """Each line is about one topic, with a tenth of its words from any. `t2w7` is of topic 2."""
    random = np.random.default_rng(0)
    topic = np.repeat(random.integers(TOPICS, size=(lines, 1)), 12, axis=1)
    stray = random.random(topic.shape) < 0.1
    topic[stray] = random.integers(TOPICS, size=stray.sum())
    word = random.integers(WORDS_A_TOPIC, size=topic.shape)
    rows = (
        " ".join(map("t{}w{}".format, *row))
        for row in zip(topic.tolist(), word.tolist(), strict=True)
    )
    file.write_text("\n".join(rows) + "\n")
    return file


def write_labelled(file, lines=1500):
    """The planted topics as fastText's lines. Each has the label of their topic, such as `t2`."""
    texts = write_topics(file, lines).read_text().splitlines()
    topics = (Counter(word[:2] for word in text.split()).most_common(1)[0][0] for text in texts)
    file.write_text("".join(map("__label__{} {}\n".format, topics, texts)))
    return file


def write_ring(file, seed, shuffled=False, lines=4000, places=200):
    """Words on a ring. A line stays near one place, so each word has its own neighbours."""
    random = np.random.default_rng(seed)
    starts = random.integers(places, size=(lines, 1))
    words = (starts + random.integers(8, size=(lines, 10))) % places
    words = random.permutation(words.ravel()).reshape(words.shape) if shuffled else words
    file.write_text("".join(" ".join(f"w{word}" for word in line) + "\n" for line in words))
    return file


def topic_agreement(vectors):
    """The share of each word's five nearest neighbours that are of its own topic."""
    return np.mean(
        [other[:2] == word[:2] for word in vectors for other, _ in vectors.most_similar(word, 5)]
    )


def folder(artifact):
    return Path(str(artifact.folder))


def read_vocabulary(artifact):
    table = pq.read_table(folder(artifact) / "vocabulary.parquet")
    return list(zip(table["word"].to_pylist(), table["count"].to_pylist(), strict=True))


def read_matrix(artifact, size):
    cells = pq.read_table(folder(artifact) / "matrix")
    matrix = np.zeros((size, size))
    matrix[cells["word"].to_numpy(), cells["context"].to_numpy()] = cells["count"].to_numpy()
    assert np.count_nonzero(matrix) == len(cells), "each cell is stored once"
    return matrix


def read_sentences(artifact, subfolder="examples"):
    words = [word for word, _ in read_vocabulary(artifact)]
    rows = pq.read_table(folder(artifact) / subfolder)["words"].to_pylist()
    return [[words[number] for number in row] for row in rows]


def write_events(file, sessions=600, seed=0):
    """Shuffled rows of walks along a ring of 30 items, in which `i8` mostly follows `i7`."""
    random, rows = np.random.default_rng(seed), []
    for session in range(sessions):
        walk = (random.integers(30) + np.cumsum(random.choice([1, 2], 6, p=[0.9, 0.1]))) % 30
        rows += [f"s{session},{60 * step},i{item}\n" for step, item in enumerate(walk)]
    file.write_text("session,time,item\n" + "".join(random.permutation(rows)))
    return file


EVENTS = {"input.group_by": "session", "input.order_by": "time", "model.window": 1}


def write_pairs(file, rows=1500, seed=0):
    """Both texts of a pair are about one topic, and share no word: one has the even ones."""
    random = np.random.default_rng(seed)

    def text(topic, parity):
        return " ".join(f"t{topic}w{2 * word + parity}" for word in random.integers(10, size=3))

    pairs = ((text(topic, 0), text(topic, 1)) for topic in random.integers(TOPICS, size=rows))
    file.write_text("anchor,positive\n" + "".join(f"{one},{other}\n" for one, other in pairs))
    return file


def warc_record(kind, text, **headers):
    content = text.encode()
    fields = {"WARC-Type": kind, **headers, "Content-Length": len(content)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"WARC/1.0\r\n{lines}\r\n".encode() + content + b"\r\n\r\n"


def write_beir(root, documents, queries, judgements, split="test"):
    (root / "qrels").mkdir(parents=True, exist_ok=True)
    for name, texts in (("corpus", documents), ("queries", queries)):
        records = ({"_id": key, "title": None, "text": text} for key, text in texts.items())
        (root / f"{name}.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in records))
    rows = [("query-id", "corpus-id", "score"), *judgements]
    (root / f"qrels/{split}.tsv").write_text("".join("{}\t{}\t{}\n".format(*row) for row in rows))
    return root
