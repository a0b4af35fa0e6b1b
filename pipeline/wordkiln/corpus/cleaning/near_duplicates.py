"""Finds the documents that are similar to an older one.

Similar documents very likely agree in a whole band of their signatures. In each of its bands, a
document is compared with the oldest one that has the same key. So a newer one never changes the
verdict on an older one, and the partitions do not matter. There are three shuffles:

1. Each partition sends its oldest document for each key to the key's bucket. A million copies of a
   page therefore send one record for each partition.
2. Where a key's oldest document lies in another partition, the bucket asks that partition for it.
3. That partition sends the signature to those that need it, and they compare.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts
from wordkiln.corpus.cleaning.partitions import Partitions, partition_at, place_of, row_at
from wordkiln.corpus.splits import join_pieces
from wordkiln.engines.base import Engine
from wordkiln.engines.buckets import by_bucket
from wordkiln.engines.messages import Outbox, deliver, post
from wordkiln.kernels.shingles import SLOTS, Signatures, band_keys, first_similar, first_with_key
from wordkiln.text.arrow import contiguous

KEYS_A_BUCKET = 1 << 20

Result = TypeVar("Result")
# It gets a partition's number and facts, the rows that are copies, and their originals' places.
Conclude = Callable[[int, pa.Table, Counts, Counts], Result]

_NARROWEST_BAND = 4  # slots, or 64 bits; with fewer, unrelated documents would share keys
_FOUND_AT_THRESHOLD = 0.9
_REQUESTS_AT_ONCE = 1 << 17
_BY_AGE = [(name, "ascending") for name in ("date", "rank", "place")]


def band_width(threshold: float) -> int:
    """Return the widest band with which most pairs at the threshold share a key."""

    def share_found(width: int) -> float:
        return 1 - (1 - threshold**width) ** (SLOTS // width)

    widths = range(_NARROWEST_BAND, SLOTS + 1)
    return max((w for w in widths if share_found(w) >= _FOUND_AT_THRESHOLD), default=widths[0])


def find_copies(
    engine: Engine, partitions: Partitions, documents: int, conclude: Conclude[Result]
) -> list[Result]:
    """Call `conclude` in a task for each partition."""
    threshold = partitions.criteria.threshold
    assert threshold
    width = band_width(threshold)
    buckets = math.ceil(documents * (SLOTS // width) / KEYS_A_BUCKET)
    finder = _Finder(partitions, width, math.ceil(threshold * SLOTS), buckets)
    count = len(partitions)
    requests = engine.shuffle(finder.send_keys, range(count), finder.ask, buckets, "bands")
    replies = engine.shuffle(deliver, requests, finder.send_signatures, count, "signatures")
    return engine.shuffle(deliver, replies, partial(finder.compare, conclude), count, "compare")


@dataclass(frozen=True)
class _Finder:
    partitions: Partitions
    width: int
    equal_slots: int
    buckets: int

    def send_keys(self, partition: int) -> Iterator[tuple[int, pa.Table]]:
        documents = self._candidates(partition, self.partitions.read(partition)).sort_by(_BY_AGE)
        keys = band_keys(_signatures(documents), self.width)
        bands = keys.shape[1]
        keys = keys.ravel()
        firsts = np.flatnonzero(first_with_key(keys) == np.arange(len(keys)))
        records = documents.drop_columns("signature").take(firsts // bands)
        bucket_of = (keys[firsts] % np.uint64(self.buckets)).astype(
            np.min_scalar_type(self.buckets)
        )
        return by_bucket(records.append_column("key", [keys[firsts]]), bucket_of)

    def ask(self, _: int, pieces: Iterable[pa.Table]) -> Outbox:
        if not (tables := list(pieces)):
            return None
        records = pa.concat_tables(tables)
        firsts = first_with_key(np.array(records["key"]))
        shared = records.filter(np.bincount(firsts)[firsts] > 1).sort_by(_BY_AGE)
        places = shared["place"].to_numpy()
        oldest = places[first_with_key(np.array(shared["key"]))]
        requests = pa.table({"place": oldest, "asker": partition_at(places)})
        requests = _distinct(requests.filter(oldest != places))
        owners = partition_at(requests["place"].to_numpy())
        return post(self.partitions.folder, [requests.append_column("to", [owners])])

    def send_signatures(self, partition: int, pieces: Iterable[pa.Table]) -> Outbox:
        def replies() -> Iterator[pa.Table]:
            documents = None
            for batch in join_pieces(pieces, lambda _: 0, lambda p: len(p) / _REQUESTS_AT_ONCE):
                if documents is None:
                    documents = self._documents(partition, self.partitions.read(partition))
                requests = _distinct(pa.concat_tables(batch))
                wanted = documents.take(row_at(requests["place"].to_numpy()))
                yield wanted.append_column("to", requests["asker"])

        return post(self.partitions.folder, replies())

    def compare(
        self, conclude: Conclude[Result], partition: int, pieces: Iterable[pa.Table]
    ) -> Result:
        facts = self.partitions.read(partition)
        own = self._candidates(partition, facts)
        documents = pa.concat_tables([own, *pieces]).sort_by(_BY_AGE)
        signatures = _signatures(documents)
        keys = band_keys(signatures, self.width)
        oldest = first_with_key(keys.ravel()).reshape(keys.shape) // keys.shape[1]
        places = documents["place"].to_numpy()
        originals = places[first_similar(signatures, oldest, self.equal_slots)]
        is_copy = (originals != places) & (partition_at(places) == partition)
        return conclude(partition, facts, row_at(places[is_copy]), originals[is_copy])

    def _documents(self, partition: int, facts: pa.Table) -> pa.Table:
        return pa.table(
            {
                "date": facts["date"],
                "rank": self.partitions.ranks(facts),
                "place": place_of(partition, np.arange(len(facts))),
                "signature": facts["signature"],
            }
        )

    def _candidates(self, partition: int, facts: pa.Table) -> pa.Table:
        """Leave out what is removed anyway, so that one copy stays, and what has no word."""
        takes_part = (self.partitions.first_causes(facts) < 0) & (facts["words"].to_numpy() > 0)
        return self._documents(partition, facts).filter(takes_part)


def _signatures(documents: pa.Table) -> Signatures:
    if not len(documents):
        return np.zeros((0, SLOTS), np.uint16)
    cells = contiguous(documents["signature"])
    stored = np.frombuffer(cells.buffers()[1], np.uint16).reshape(-1, SLOTS)
    return stored[cells.offset : cells.offset + len(cells)].copy()


def _distinct(requests: pa.Table) -> pa.Table:
    return requests.group_by(["place", "asker"], use_threads=False).aggregate([])
