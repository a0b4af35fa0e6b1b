"""The stage `labels`. It finds a classifier's labels and n-grams, and stores its examples.

A row's content alone decides its file, its place there, and whether it is held out. So the order of
the rows does not matter, and the copies of a text are never on both sides.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wordkiln.config.settings import Settings
from wordkiln.corpus.examples.distinct_ids import positions
from wordkiln.corpus.examples.example_files import write_examples
from wordkiln.corpus.examples.held_out import HeldOut, WithHeldOut
from wordkiln.corpus.examples.sentences import chunk_tokens
from wordkiln.corpus.labelled import cells_of_row, split_cell
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.phrases import final_files, final_stages
from wordkiln.corpus.stages.token_files import TokenFile
from wordkiln.corpus.stages.vocabulary import VOCABULARY, VocabularyResult
from wordkiln.engines.buckets import by_bucket
from wordkiln.errors import InputError
from wordkiln.kernels.lines import identify_lines
from wordkiln.models.classifier import features, label_set
from wordkiln.models.classifier.examples import SCHEMA, LabelledTexts, packed
from wordkiln.models.classifier.features import Features
from wordkiln.models.classifier.label_counts import CountedLabels, count_labels
from wordkiln.models.classifier.ngram_counts import count_ngrams
from wordkiln.models.classifier.settings import ClassifierSettings
from wordkiln.storage.location import Location
from wordkiln.storage.parquet import read_parquet, write_parquet
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.text.arrow import as_lists
from wordkiln.text.hashing import hash_words, identify_texts, mix
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.token_ids import Sentences
from wordkiln.text.vocabulary import Vocabulary

TOKENS_A_FILE = 2 << 20
_MOST_HELD_OUT = 5000  # rows
_FEWEST_ROWS_TO_SPARE = 4  # of a label; a rarer one is never held out
_TOKENS_SHOWN = 50
_HEAVIEST_STEP = 2  # a heavier row is repeated, because one long step would overshoot


def _store_examples(job: Job) -> Outcome:
    settings = job.settings
    model = _classifier(settings)
    encoded = job.inputs[VOCABULARY]
    tokens = VocabularyResult.of(encoded.manifest).tokens
    files = final_files(job)
    before = encoded.manifest.account

    counted = count_labels(job.engine, files, model, settings.input)
    ngrams = count_ngrams(job.engine, files, encoded.folder, tokens, model)
    write_parquet(job.folder / label_set.FILE_NAME, counted.labels.to_table())
    write_parquet(job.folder / features.FILE_NAME, ngrams)

    shuffle = _Shuffle(
        settings=model,
        encoded=encoded.folder,
        folder=job.folder,
        counted=counted,
        buckets=math.ceil(tokens / TOKENS_A_FILE),
        held_out_share=min(settings.vocabulary.held_out, _MOST_HELD_OUT / before.documents.kept),
        chunk_tokens=chunk_tokens(tokens),
    )
    results = job.engine.shuffle(shuffle.scatter, files, shuffle.write, shuffle.buckets, "labels")
    counts = sum((of_bucket for _, of_bucket in results), Counter[str]())
    counts.update(labels=len(counted.labels.names), ngrams=len(ngrams))
    parts = [part for written, _ in results for part in written]
    parts += [Part.checksummed(job.folder, name) for name in LABELS.version_files]
    held = HeldOut(unit="tokens", known=counts["tokens_held_out"], unknown=counts["unknown"])
    summary = (
        f"labels {counts['labels']:,}, loss {counted.labels.loss}, n-grams {len(ngrams):,}, "
        f"rows to train on {counts['rows_examples']:,}, held out {counts['rows_held_out']:,}"
    )
    used = {"model.loss": counted.labels.loss}
    statistics = before.without_tokens(held_out=held.known)
    return Outcome(summary, parts, statistics, WithHeldOut(held_out=held, **counts), used)


@dataclass(frozen=True)
class _Shuffle:
    """The tasks on the two sides of the shuffle."""

    settings: ClassifierSettings
    encoded: Location
    folder: Location
    counted: CountedLabels
    buckets: int
    held_out_share: float
    chunk_tokens: int

    def scatter(self, file: TokenFile) -> Iterator[tuple[int, pa.Table]]:
        """Encode the rows of a file of tokens, and send each to the bucket of its content."""
        block = file.read()
        vocabulary = Vocabulary.cached(self.encoded)
        ngrams = read_parquet(self.folder / features.FILE_NAME)
        # With the spellings in the order of their ids, no row's features depend on another row.
        ids = vocabulary.ids_of(block.spellings)
        order = np.argsort(ids, kind="stable").astype(np.int32)
        lines = block.lines._replace(words=positions(order)[block.lines.words])
        of_texts = Features(self.settings, vocabulary, ngrams)
        texts, _ = of_texts.encode(block.spellings.take(order), lines)
        rows = np.append(ids[order], np.arange(len(vocabulary), of_texts.rows, dtype=np.int32))
        named = Sentences(texts.offsets, rows[texts.features])
        known = block.lines.mask_words(ids[block.lines.words] >= 0).lengths

        written = block.positions["labels"].combine_chunks().dictionary_encode()
        labels = self._label_ids(written.dictionary.to_pylist()).take(written.indices.to_numpy())
        starts = labels.offsets[:-1]
        factors = np.add.reduceat(np.take(self.counted.factors, labels.words), starts)
        weights = block.positions["weight"].to_numpy() * factors / labels.lengths
        rarest = np.minimum.reduceat(self.counted.labels.counts[labels.words], starts)

        hashes = identify_lines(*block.lines, identify_texts(block.spellings))
        is_drawn = mix(hashes.astype(np.uint32)) < self.held_out_share * 2.0**32
        is_held = is_drawn & (rarest >= _FEWEST_ROWS_TO_SPARE)
        copies = np.where(is_held, 1, np.ceil(weights / _HEAVIEST_STEP)).astype(np.int64)
        table = pa.table(
            {
                "features": packed(named.mask_words(named.words >= 0)),
                "scale": texts.scales,
                "labels": labels.to_arrow(),
                "weight": (weights / np.maximum(copies, 1)).astype(np.float32),
                "held_out": is_held,
                "text": _openings(block, is_held),
                "tokens": known,
                "unknown": block.lines.lengths - known,
            }
        )
        originals = np.repeat(np.arange(len(table)), copies)
        copy = np.arange(len(originals)) - np.repeat(np.cumsum(copies) - copies, copies)
        keys = hashes + hash_words(written.dictionary)[written.indices.to_numpy()]
        keys = keys[originals] + copy.astype(np.uint64)
        table = table.take(originals).append_column("key", [keys]).append_column("copy", [copy])
        return by_bucket(table, mix(keys.astype(np.uint32)) % self.buckets)

    def write(self, bucket: int, pieces: Iterable[pa.Table]) -> tuple[list[Part], Counter[str]]:
        """Write the rows of a bucket in random order."""
        parts = list[Part]()
        counts = Counter[str]()
        if not (tables := list(pieces)):
            return parts, counts
        rows = pa.concat_tables(tables)
        order = np.lexsort((rows["weight"].to_numpy(), rows["key"].to_numpy()))
        order = np.random.default_rng(bucket).permutation(order)
        is_held = rows["held_out"].to_numpy()[order]
        counts["unknown"] = int(rows["unknown"].to_numpy()[order[is_held]].sum())
        for use, chosen in (("examples", order[~is_held]), ("held_out", order[is_held])):
            examples = rows.select(SCHEMA.names).take(chosen).cast(SCHEMA)
            tokens = int(rows["tokens"].to_numpy()[chosen].sum())
            edges = np.linspace(0, len(chosen), max(1, round(tokens / self.chunk_tokens)) + 1)
            chunks = (examples[start:stop] for start, stop in pairwise(edges.astype(int)))
            stem = f"{use}/part-{bucket:06d}"
            parts += write_examples(self.folder, stem, LabelledTexts, chunks, use, tokens=tokens)
            counts[f"rows_{use}"] = int((rows["copy"].to_numpy()[chosen] == 0).sum())
            counts[f"tokens_{use}"] = tokens
        if is_held.any():
            path = attempt_path(f"held_out_texts/part-{bucket:06d}", ".parquet")
            write_parquet(self.folder / path, rows.select(["text"]).take(order[is_held]))
            parts.append(Part.written(self.folder, path, use="held_out_texts"))
        return parts, counts

    def _label_ids(self, rows: list[str]) -> Sentences:
        ids = {name: number for number, name in enumerate(self.counted.labels.names)}

        def of_row(written: str) -> list[int]:
            cells = cells_of_row(written)
            names = (name for cell in cells for name in split_cell(cell, self.counted.separators))
            return sorted({ids[name] for name in names})

        return Sentences.of([*map(of_row, rows)])


def _openings(block: TokenBlock, is_wanted: NDArray[np.bool_]) -> pa.StringArray:
    """Return the first tokens of the wanted rows as text, for the report's examples."""
    lines = block.lines.mask_words(np.repeat(is_wanted, block.lines.lengths))
    heads = lines.heads(_TOKENS_SHOWN)
    tokens = as_lists(heads.offsets, block.spellings.take(heads.words))
    endings = pc.if_else(lines.lengths > _TOKENS_SHOWN, " …", "")
    return pc.binary_join_element_wise(pc.binary_join(tokens, " "), endings, "")


def _classifier(settings: Settings) -> ClassifierSettings:
    if not isinstance(settings.model, ClassifierSettings):
        cause = f"{settings.model.kind} is not trained on labels"
        raise InputError(cause, "set model.kind to classifier")
    return settings.model


def _reads(settings: Settings) -> list[Stage]:
    _classifier(settings)  # refuses another model before any work
    return [*final_stages(settings), VOCABULARY]


def _compile_hashing(settings: Settings) -> None:
    features.ngrams_of_lines(_classifier(settings), pa.array(["a"]), Sentences.of([[0]]))


_OF_MODEL = ("loss", "word_ngrams", "min_n", "max_n", "buckets", "max_ngrams", "weighting")

LABELS = Stage(
    name="labels",
    summary="Find the labels and the n-grams, and shuffle the rows, for a classifier.",
    run=_store_examples,
    revision=1,
    settings=lambda _: (
        *(f"model.{key}" for key in (*_OF_MODEL, "class_weights")),
        "vocabulary.held_out",
    ),
    reads=_reads,
    warm_up=_compile_hashing,
    chunks=LabelledTexts,
    version_files=(label_set.FILE_NAME, features.FILE_NAME),
    disk=lambda sizes: 12 * sizes.tokens,
)
