"""Generated pages with edited copies, and their exact similarity."""

import json
import os

import numpy as np
import pyarrow.parquet as pq


def page(seed, words=200):
    return " ".join(f"w{n}" for n in np.random.default_rng(seed).integers(300, size=words))


def edited(text, changes, seed=0):
    words = text.split()
    for at in np.random.default_rng(seed).choice(len(words), changes, replace=False):
        words[at] = f"new{seed}x{at}"
    return " ".join(words)


def jaccard(one, other):
    first, second = (
        set(zip(*(text.split()[at:] for at in range(5)), strict=False)) for text in (one, other)
    )
    return len(first & second) / len(first | second)


def families(seed, count=40):
    """Shuffled pages. Copies are either far above a similarity of 0.8 or far below it."""
    random = np.random.default_rng(seed)
    texts = []
    for number in range(count):
        original = page(1000 * seed + number, 400)
        changes = random.choice([0, 1, 60], random.integers(5))
        texts += [original, *(edited(original, n, at) for at, n in enumerate(changes))]
    return [str(text) for text in random.permutation(texts)]


def first_copies(texts):
    """For each text, the index of the first one of its family."""
    alike = ((at for at, old in enumerate(texts) if jaccard(old, text) > 0.8) for text in texts)
    return [*map(next, alike)]


def write_pages(file, texts, first_id=0, modified=None):
    file.parent.mkdir(exist_ok=True)
    rows = ({"id": first_id + at, "text": text} for at, text in enumerate(texts))
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    if modified:
        os.utime(file, (modified, modified))
    return file


def column(folder, name="id"):
    return pq.read_table(folder)[name].to_pylist()
