"""Builds sequences from generated events, half of which belong to one user."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness import print_rows
from measure import measure

EVENTS_A_FILE, EVENTS_A_USER, ITEMS, SECONDS = 1_000_000, 50, 100_000, 30 * 86_400


def write_events(folder: Path, events: int) -> Path:
    folder.mkdir()
    random, size = np.random.default_rng(0), EVENTS_A_FILE
    for number in range(events // size):
        users = random.integers(events // EVENTS_A_USER // 2, size=size) * (
            random.random(size) < 0.5
        )
        times = pa.array(
            1_700_000_000_000 + random.integers(1000 * SECONDS, size=size), pa.timestamp("ms")
        )
        table = pa.table({"user": users, "time": times, "item": random.integers(ITEMS, size=size)})
        pq.write_table(table, folder / f"{number}.parquet")
    return folder


def row(events: int, engine: str) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="wordkiln-bench-") as name:
        places = [
            "--input",
            write_events(Path(name, "events"), events),
            "--output",
            Path(name, "out"),
        ]
        values = ["input.group_by=user", "input.order_by=time", f"run.engine={engine}"]
        job = measure(
            [
                sys.executable,
                "-m",
                "wordkiln",
                "tokenize",
                *places,
                *(f"--set={each}" for each in values),
            ]
        )
    largest = max(job.largest_bytes, job.first_bytes)
    return [f"{events:,}", engine, f"{job.seconds:.0f}", f"{largest / 2**20:,.0f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", type=int, nargs="+", help="of events")
    runs = [
        (each * 10**6, engine)
        for each in parser.parse_args().millions
        for engine in ("local", "spark")
    ]
    print_rows(
        ["Events", "Engine", "Seconds", "Largest Python process, MB"], (row(*run) for run in runs)
    )
