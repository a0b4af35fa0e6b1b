"""The side of datasketch or rensa: minhash_job.py PEER INPUT OUTPUT, for folders of Parquet.

A process for each core signs the files, one index finds the copies, and the processes write the
other rows. The words are found in the fastest way that Python has, so punctuation stays in them.
"""

import os
import sys
from collections.abc import Iterator
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

THRESHOLD = 0.8
SLOTS = 128
BANDS = 16


def shingle_sets(file: Path, as_bytes: bool) -> Iterator[list[Any]]:
    for text in pq.read_table(file, columns=["text"])["text"].to_pylist():
        words = text.lower().encode().split() if as_bytes else text.lower().split()
        join = (b" " if as_bytes else " ").join
        yield [*map(join, zip(*(words[at:] for at in range(5)), strict=False))] or [join(words)]


def sign(peer: str, file: Path) -> list[Any]:
    if peer == "rensa":
        from rensa import RMinHash

        return RMinHash.from_token_sets(shingle_sets(file, False), num_perm=SLOTS, seed=1)
    from datasketch import LeanMinHash, MinHash

    return [*map(LeanMinHash, MinHash.generator(shingle_sets(file, True), num_perm=SLOTS))]


def new_index(peer: str) -> Any:
    if peer == "rensa":
        from rensa import RMinHashLSH

        return RMinHashLSH(THRESHOLD, SLOTS, BANDS)
    from datasketch import MinHashLSH

    return MinHashLSH(THRESHOLD, SLOTS, params=(BANDS, SLOTS // BANDS))


def write(output: Path, file: Path, is_kept: list[bool]) -> None:
    pq.write_table(pq.read_table(file).filter(is_kept), output / file.name, use_dictionary=False)


def main(peer: str, source: Path, output: Path) -> None:
    files = sorted(source.iterdir())
    output.mkdir()
    index = new_index(peer)
    kept: list[Any] = []
    with Pool(len(os.sched_getaffinity(0))) as pool:
        flags_by_file = []
        for signatures in pool.imap(partial(sign, peer), files):
            flags = []
            for signature in signatures:
                others = (kept[key] for key in index.query(signature))
                flags.append(all(signature.jaccard(other) < THRESHOLD for other in others))
                if flags[-1]:
                    index.insert(len(kept), signature)
                    kept.append(signature)
            flags_by_file.append(flags)
        pool.starmap(partial(write, output), zip(files, flags_by_file, strict=True))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
