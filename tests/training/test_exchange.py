"""The narrow types in which rows travel, and the files that carry them."""

import numpy as np
import pytest

from faults import flip_a_bit
from wordkiln.kernels.exchange import quantise_rows, unpack_levels
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import DamagedError
from wordkiln.storage.row_blocks import RowBlocks
from wordkiln.storage.segments import read_segment, write_segments
from wordkiln.training.exchange import Deltas, Download, routes, row_bytes
from wordkiln.training.stored_model import Shard
from wordkiln.training.tables import State, Table

ROWS = np.arange(50, dtype=np.int32)


def downloaded(table, seed=0):
    stored = np.random.default_rng(seed).normal(size=(50, table.columns)).astype(np.float32)
    sent = Download.take(table, stored, ROWS)
    local = allocate_rows(50, table.columns)
    sent.put(table, local, ROWS)
    return stored, sent, local


def test_rows_are_rounded_to_the_nearest_of_127_levels():
    levels, scales = quantise_rows(np.float32([[-254, 3.1, 2.9, 0, 99], [0] * 5]), ROWS[:2], 4)
    assert (levels.tolist(), scales[0]) == ([[-127, 2, 1, 0], [0] * 4], 2)


@pytest.mark.parametrize(("seed", "columns"), [(0, 21), (1, 100), (2, 1)])
def test_a_delta_is_within_a_level_and_unchanged_rows_are_not_sent(seed, columns):
    table = Table("word", 50, columns)
    stored, sent, local = downloaded(table, seed)
    assert (abs(stored).max(1) / 253 >= abs(local[:, :columns] - stored).T).all()
    before = local[:, :columns].copy()
    sizes = np.logspace(-3, 1, 25)[:, None]
    local[::2, :columns] += np.random.default_rng(9).normal(size=(25, columns)) * sizes

    found = Deltas.find(table, sent, local, ROWS, ROWS)

    moved = (local[:, :columns] - before)[::2]
    levels = unpack_levels(found.levels, columns)
    assert found.rows.tolist() == list(range(0, 50, 2))
    assert (abs(moved).max(1) / 6.99 >= abs(levels * found.scales[:, None] - moved).T).all()
    assert sum(each.nbytes for each in sent) == 50 * row_bytes(table)[0]
    assert sum(each.nbytes for each in found) + 25 * 4 == 25 * row_bytes(table)[1]


def test_changes_of_less_than_a_level_are_kept_on_average():
    _, sent, local = downloaded(table := Table("word", 50, 401))
    local[:, :401] += np.float32([0.7, *[0.01, -0.03] * 200])  # a level is 0.1
    levels = unpack_levels(Deltas.find(table, sent, local, ROWS, ROWS).levels, 401)
    assert [levels[:, 1::2].mean(), levels[:, 2::2].mean()] == pytest.approx([0.1, -0.3], abs=0.02)


def test_state_and_dense_tables_keep_every_bit():
    sparse = Table("word", 50, 6, state=State(2))
    dense = Table("hidden", 50, 6, dense=True)
    stored, sent, local = downloaded(sparse)
    assert np.array_equal(local[:, 4:6], stored[:, 4:])
    local[7, :6] += np.float32([1e-3, 0, 0, 0, 1e6, 0])
    found = Deltas.find(sparse, sent, local, ROWS, ROWS)
    assert unpack_levels(found.levels, 4).tolist() == [[7, 0, 0, 0]], "the state sets no scale"
    assert np.array_equal(found.state, local[7:8, 4:6] - stored[7:8, 4:])

    stored, sent, local = downloaded(dense)
    local[3, :6] *= 1.0001
    assert np.array_equal(
        Deltas.find(dense, sent, local, ROWS, ROWS).levels[0], local[3, :6] - stored[3]
    )


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_row_that_diverged_is_not_hidden_by_rounding(value):
    _, sent, local = downloaded(table := Table("word", 50, 21))
    local[4, 2] = value
    found = Deltas.find(table, sent, local, ROWS, ROWS)
    assert (found.rows.tolist(), np.isfinite(found.scales).any()) == ([4], False)


def test_rows_in_any_order_are_routed_to_their_shards():
    table = Table("word", 30, 2)
    shards = [Shard(number, table, 10 * number, 10 * number + 10) for number in range(3)]
    (route,) = routes({"word": np.int32([3, 29, 20, 0])}, shards)
    assert [places.tolist() for places in route.by_shard(route.places)] == [[3, 0], [], [2, 1]]
    assert [rows.tolist() for rows in route.by_shard(route.rows)] == [[0, 3], [], [0, 9]]


@pytest.mark.parametrize("requests", [[[4], [], [2, 4]], [range(50), [7], range(9)]])
def test_each_replica_gets_the_rows_that_it_would_get_alone(requests):
    table = Table("word", 50, 21)
    stored = np.random.default_rng(0).standard_normal((50, 21), np.float32)
    requests = [np.int32(rows) for rows in requests]
    for rows, sent in zip(requests, Download.for_each(table, stored, requests), strict=True):
        assert all(map(np.array_equal, sent, Download.take(table, stored, rows)))


def test_segments_are_read_back_in_part_and_every_byte_is_checked(tmp_path):
    file = Location.parse(tmp_path / "file")
    arrays = [[np.int8([1, 2, 3]), np.float32([])], [], [np.float32([[4, 5], [6, 7]]).T]]
    segments = write_segments(file, arrays)
    assert [[*map(bytes, read_segment(file, own))] for own in segments] == [
        [each.tobytes() for each in own] for own in arrays
    ]
    for place in range(segments[2].start, file.size()):
        flip_a_bit(tmp_path / "file", place)
        assert len(read_segment(file, segments[0])) == 2
        with pytest.raises(DamagedError):
            read_segment(file, segments[2])
        flip_a_bit(tmp_path / "file", place)


@pytest.mark.parametrize("seed", range(5))
def test_row_blocks_index_like_an_array_and_read_only_what_they_need(seed):
    random = np.random.default_rng(seed)
    read = []
    matrix = random.normal(size=(40, 3)).astype(np.float32)
    edges = [0, *sorted(random.choice(range(1, 40), 5, replace=False)), 40]
    blocks = RowBlocks(edges, 3, lambda b: read.append(b) or matrix[edges[b] : edges[b + 1]])

    assert np.array_equal(blocks[np.array([39, 0, 39])], matrix[[39, 0, 39]])
    assert read == [0, 5]
    for start, stop in random.integers(45, size=(50, 2)):
        assert np.array_equal(blocks[start:stop], matrix[start:stop])
    assert np.array_equal(blocks.from_row(17).transformed(np.negative, 3).whole(), -matrix[17:])
