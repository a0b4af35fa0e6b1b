"""Articles, edited copies of them, and the exact similarity of each pair."""

import csv
import random
import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from defaults import read_lines

COPIED_SHARE = 0.3
HIGHEST_EDIT_RATE = 0.06  # the similarity is then about 0.58
_MOST_SHARING = 200  # documents; a more common shingle does not propose pairs


def read_articles(corpus: str, listing: Path) -> list[str]:
    """`listing` is a TSV file with each article's number of lines, as `n_lines`."""
    lines = iter(read_lines(corpus))
    with listing.open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return ["\n".join(next(lines) for _ in range(int(row["n_lines"]))) for row in rows]


def edited(text: str, rate: float, generator: random.Random) -> str:
    """Replace, drop or double about this share of the words, and at least one."""
    words = text.split(" ")
    for at in generator.sample(range(len(words)), max(1, round(rate * len(words)))):
        other = generator.choice(words)
        words[at] = generator.choice([other, "", f"{words[at]} {other}"])
    return " ".join(filter(None, words))


def with_copies(articles: Sequence[str], seed: int) -> list[str]:
    generator = random.Random(seed)
    originals = generator.choices(articles, k=round(COPIED_SHARE * len(articles)))
    rates = (HIGHEST_EDIT_RATE * generator.random() ** 2 for _ in originals)
    texts = [*articles, *(edited(text, next(rates), generator) for text in originals)]
    generator.shuffle(texts)
    return texts


def exact_similarities(texts: Sequence[str]) -> dict[tuple[int, int], float]:
    """Return the Jaccard similarity of the word 5-grams, for each pair above 0.5."""
    sets = [_shingles(text) for text in texts]
    owners = np.repeat(np.arange(len(sets)), [*map(len, sets)])
    hashes = np.concatenate(sets)
    order = np.argsort(hashes, kind="stable")
    _, starts, sizes = np.unique(hashes[order], return_index=True, return_counts=True)
    is_shared = (sizes > 1) & (sizes <= _MOST_SHARING)
    owners = owners[order].tolist()
    groups = Counter(
        tuple(owners[start : start + size])
        for start, size in zip(starts[is_shared].tolist(), sizes[is_shared].tolist(), strict=True)
    )
    shared: Counter[tuple[int, int]] = Counter()
    for group, count in groups.items():
        shared.update(dict.fromkeys(combinations(group, 2), count))
    similarities = {}
    for (first, second), count in shared.items():
        if 10 * count >= max(len(sets[first]), len(sets[second])):
            both = len(np.intersect1d(sets[first], sets[second], assume_unique=True))
            similarities[first, second] = both / (len(sets[first]) + len(sets[second]) - both)
    return {pair: similarity for pair, similarity in similarities.items() if similarity > 0.5}


def _shingles(text: str) -> np.ndarray:
    words = re.findall(r"\w+", text.lower())
    shingles = set(zip(*(words[at:] for at in range(5)), strict=False)) or {tuple(words)}
    return np.unique(np.fromiter(map(hash, shingles), np.int64))
