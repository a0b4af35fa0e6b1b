import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from event_tables import sequences_in


@pytest.fixture
def tokenize_events(run, tmp_path):
    def of_files(files, **source):
        (data := tmp_path / "data").mkdir(exist_ok=True)
        for name, content in files.items():
            is_table = isinstance(content, pa.Table)
            pq.write_table(content, data / name) if is_table else (data / name).write_text(content)
        source = {"paths": str(data), "group_by": "user", "order_by": "time"} | source
        values = {f"input.{key}": each for key, each in source.items()}
        return run("tokenize", values | {"tokenize.lowercase": False})

    return of_files


@pytest.fixture
def sequences(tokenize_events):
    return lambda files, **source: sorted(
        map(" ".join, sequences_in(tokenize_events(files, **source)))
    )


@pytest.fixture
def lines_read(run):
    """The lines of tokens that some paths give, in their order, with case kept."""

    def read(*paths, kind="words", **source):
        values = {f"input.{key}": value for key, value in source.items()}
        values |= {"input.paths": [*map(str, paths)], "tokenize.kind": kind}
        return [
            *map(" ".join, sequences_in(run("tokenize", values | {"tokenize.lowercase": False})))
        ]

    return read
