"""Only new files are tokenized, and the result is that of tokenizing them all."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from corpora import folder
from size_limits import shrink
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import DamagedError
from wordkiln.text.fields import FieldSplitter
from wordkiln.text.token_block import TokenBlock


def write_words(file, seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(0, 12, random.integers(1, 60))
    lines = [" ".join(f"w{seed % 5}x{n}" for n in random.integers(30, size=size)) for size in sizes]
    if file.suffix == ".csv":
        lines = ["text", *(f'"{line}\n{line}"' for line in lines), '""']
    file.write_text("\n".join(lines) + "\nthe end " + "z" * 300 * (seed % 2))


def content(artifact):
    parts = [pq.read_table(str(file)).to_pydict() for file in artifact.files_for("tokens")]
    counts = artifact.manifest.counts | {"files_tokenized": None}
    return parts, counts, artifact.manifest.details


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus").mkdir()
    for number in range(3):
        write_words(tmp_path / "corpus" / f"{number}.txt", number)
    return tmp_path / "corpus"


@pytest.fixture
def tokenize(run, corpus):
    return lambda changes=None: run("tokenize", {"input.paths": str(corpus)} | (changes or {}))


@pytest.mark.parametrize("block_size", [300, 2000, 1 << 24])
def test_any_history_gives_the_tokens_of_a_fresh_run(
    tokenize, corpus, tmp_path, monkeypatch, block_size
):
    shrink(monkeypatch, block_size=block_size)
    random, seeds = np.random.default_rng(block_size), itertools.count(10)
    tokenize()
    for week in range(8):
        if week % 2:
            random.choice(sorted(corpus.iterdir())).unlink()
        names = {f"{random.integers(9)}{random.choice(['.txt', '.csv'])}" for _ in range(week % 3)}
        for name in names:  # new, or changed
            write_words(corpus / name, next(seeds))
        if not names and not week % 2:
            continue

        reused, fresh = tokenize(), tokenize({"output.folder": str(tmp_path / f"fresh{week}")})

        assert reused.manifest.counts["files_tokenized"] == len(names)
        assert content(reused) == content(fresh)


def test_a_large_corpus_gets_the_same_tokens_from_the_kernels(tokenize, tmp_path, monkeypatch):
    with_arrow = tokenize()
    shrink(monkeypatch, bytes_a_core_to_compile=0, smallest_compiled_block=0)
    monkeypatch.delattr(FieldSplitter, "split")
    assert content(tokenize({"output.folder": str(tmp_path / "compiled")})) == content(with_arrow)


def test_a_block_gives_the_same_files_in_runs(tokenize, corpus, tmp_path, monkeypatch):
    write_words(corpus / "table.csv", 9)
    whole = tokenize()
    shrink(monkeypatch, bytes_tokenized_at_once=100)
    in_runs = tokenize({"output.folder": str(tmp_path / "runs")})
    assert content(in_runs) == content(whole)
    assert in_runs.manifest.account == whole.manifest.account


def test_a_reused_file_is_not_opened(tokenize, corpus, monkeypatch):
    shrink(monkeypatch, clock_tick_ns=-(10**9))
    before, opened = tokenize().manifest.counts["tokens"], []
    for method in ("open", "open_stream"):
        monkeypatch.setattr(Location, method, recording(getattr(Location, method), opened))
    (corpus / "new.txt").write_text("two more")
    assert tokenize().manifest.counts["tokens"] == before + 2
    assert {file.name for file in opened if file.suffix == ".txt"} == {"new.txt"}


def recording(method, files):
    def recorded(file):
        files.append(file)
        return method(file)

    return recorded


def test_tokens_of_other_settings_are_not_reused(tokenize):
    tokenize()
    assert tokenize({"tokenize.lowercase": False}).manifest.counts["files_tokenized"] == 3


def test_no_word_of_a_removed_file_stays_behind(tokenize, corpus):
    (corpus / "private.txt").write_text("confidential")
    tokenize()
    (corpus / "private.txt").unlink()
    (file,) = tokenize().files_for("tokens")
    tokens = pq.read_table(str(file), read_dictionary=["tokens.list.element"])["tokens"]
    assert "confidential" not in tokens.chunk(0).values.dictionary.to_pylist()


@pytest.mark.parametrize("damage", ["missing", "overwritten", "accounts"])
def test_damaged_earlier_tokens_are_made_again(tokenize, corpus, output, monkeypatch, damage):
    shrink(monkeypatch, block_size=2000)
    first = folder(tokenize())
    file = first / "spans.parquet" if damage == "accounts" else min(first.glob("tokens/*"))
    stored = file.read_bytes()
    file.unlink()
    if damage != "missing":
        file.write_bytes(stored[:30] + bytes(30) + stored[60:-8] + bytes(8))
    write_words(corpus / "new.txt", 7)

    mended = tokenize()
    found = content(mended)
    shutil.rmtree(output)

    assert mended.manifest.counts["files_tokenized"] > 1
    assert found == content(tokenize())


def test_no_flipped_bit_in_a_file_of_tokens_gives_an_id_without_a_spelling(tokenize, tmp_path):
    (file,) = tokenize().files_for("tokens")
    stored = Path(str(file)).read_bytes()
    footer = len(stored) - 8 - int.from_bytes(stored[-8:-4], "little")
    refused = 0
    # The first page's header and the footer's first column, which no checksum covers.
    for place in [*range(4, 30), *range(footer, footer + 200)]:
        for bit in (1, 4, 32):
            flipped = stored[:place] + bytes([stored[place] ^ bit]) + stored[place + 1 :]
            (tmp_path / "flipped.parquet").write_bytes(flipped)
            try:
                block = TokenBlock.read(Location.parse(tmp_path / "flipped.parquet"))
            except DamagedError:
                refused += 1
            else:
                assert (
                    0 <= block.lines.words.min() <= block.lines.words.max() < len(block.spellings)
                )
    assert refused > 100
