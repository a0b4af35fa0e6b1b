"""Swaps the words of given pairs in half the documents (Lu et al. 2018; Maudslay et al. 2019)."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from wordkiln.arrays import Counts
from wordkiln.config.settings import Settings
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.document_ids import DocumentIds
from wordkiln.corpus.stages.token_files import TokensResult
from wordkiln.corpus.stages.tokenize import TOKENIZE
from wordkiln.corpus.stages.wordpiece import pieces_folder, tokenizer_stages
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part, attempt_path
from wordkiln.text.analyser import Analyser
from wordkiln.text.hashing import mix
from wordkiln.text.substitution import FILE_NAME, Pair, Swaps, as_tokens
from wordkiln.text.token_block import TokenBlock
from wordkiln.text.wordpiece import WordPiece
from wordkiln.vectors.versions.version import write_json

log = logging.getLogger(__name__)

# `he` is a few times as frequent as `she`, which is the bias itself. Small counts differ by chance.
_UNEVEN_RATIO = 10
_FEWEST_TO_COMPARE = 50
_PAIRS_NAMED = 5


def words_stage(settings: Settings) -> Stage:
    """The stage whose tokens are final, except for phrases."""
    return SUBSTITUTION if settings.substitution.pairs else TOKENIZE


def _substitute(job: Job) -> Outcome:
    tokenized = job.inputs[TOKENIZE]
    folder = pieces_folder(job)
    pairs = _token_pairs(job.settings, folder)
    swaps = Swaps.of(pairs)
    sources = tokenized.parts_for("tokens")
    task = _Swapper(swaps, job.settings.substitution.seed, tokenized.folder, job.folder, folder)
    documents = DocumentIds.by_part(tokenized.manifest, job.settings.input)
    results = job.engine.map(task, [*enumerate(zip(sources, documents, strict=True))], "swap")
    uses, swapped = np.sum([counts for _, counts in results], axis=0)
    if not uses.any():
        cause = f"{job.settings.input.name} has no word of substitution.pairs"
        raise InputError(cause, "check their language, case and spelling")
    records = _by_pair(pairs, swaps, uses, swapped)
    _warn_of_uneven(records)
    write_json(job.folder / FILE_NAME, {"pairs": records})
    before = TokensResult.of(tokenized.manifest)
    counts = {"pairs": len(records), "listed": int(uses.sum()), "swapped": int(swapped.sum())}
    summary = "pairs {pairs:,}, swapped {swapped:,} of their {listed:,} tokens".format_map(counts)
    parts = [*(part for part, _ in results), Part.written(job.folder, FILE_NAME)]
    result = TokensResult(tokens=before.tokens, lines=before.lines, **counts)
    return Outcome(
        f"{summary}; {FILE_NAME} has each pair", parts, tokenized.manifest.account, result
    )


def _token_pairs(settings: Settings, pieces: Location | None) -> list[Pair]:
    analyser = Analyser(settings.tokenize, tokenizer=WordPiece.read(pieces) if pieces else None)
    pairs, unusable = as_tokens(settings.substitution.pairs, analyser)
    named = ", ".join(map(repr, unusable[:_PAIRS_NAMED]))
    if not pairs:
        cause = f"no pair of substitution.pairs is two different tokens: {named}"
        raise InputError(cause, "give single words that are no stop words")
    if unusable:
        problem = "substitution: left out %d pairs that are not two different tokens, such as %s"
        log.warning(problem, len(unusable), named)
    return pairs


@dataclass(frozen=True)
class _Swapper:
    swaps: Swaps
    seed: int
    tokenized: Location
    folder: Location
    pieces: Location | None

    def __call__(self, task: tuple[int, tuple[Part, DocumentIds]]) -> tuple[Part, Counts]:
        number, (source, documents) = task
        block = TokenBlock.read(self.tokenized / source.path)
        salt = np.random.SeedSequence(self.seed).generate_state(1)
        chosen = mix(documents.of(block.positions)[1] ^ salt) >= 2**31
        pieces = WordPiece.read(self.pieces) if self.pieces else None
        block, counts = self.swaps.apply(block, chosen, pieces)
        block.write(self.folder / (path := attempt_path(f"tokens/part-{number:06d}", ".parquet")))
        part = Part.written(self.folder, path, use="tokens", tokens=source.tokens)
        return replace(part, files=source.files), counts


def _by_pair(
    pairs: Sequence[Pair], swaps: Swaps, uses: Counts, swapped: Counts
) -> list[dict[str, Any]]:
    """The pairs that occur and had an effect, the most often swapped first."""
    partners = swaps.partners.to_pylist()
    places = {w: at for at, w in enumerate(swaps.words.to_pylist())}
    records = []
    seen = set()
    for pair in pairs:
        columns = [places[word] for word in pair]
        applies = [partners[at] == other for at, other in zip(columns, pair[::-1], strict=True)]
        if any(applies) and uses[columns].any() and frozenset(pair) not in seen:
            seen.add(frozenset(pair))
            counts = {
                "counts": uses[columns].tolist(),
                "swapped": (swapped[columns] * applies).tolist(),
            }
            records.append({"words": list(pair), **counts})
    return sorted(records, key=lambda each: -sum(each["swapped"]))


def _warn_of_uneven(records: Sequence[dict[str, Any]]) -> None:
    uneven = [
        "{} {:,} and {} {:,}".format(
            *(cell for counted in zip(*cells, strict=True) for cell in counted)
        )
        for cells in ((record["words"], record["counts"]) for record in records)
        if max(cells[1]) >= max(_FEWEST_TO_COMPARE, _UNEVEN_RATIO * min(cells[1]))
    ]
    if uneven:
        log.warning(
            "substitution: in %d pairs, one word is at least %d times as frequent as the other, "
            "and so takes over its meaning: %s",
            *(len(uneven), _UNEVEN_RATIO, "; ".join(uneven[:_PAIRS_NAMED])),
        )


def _reads(settings: Settings) -> list[Stage]:
    if not settings.substitution.pairs:
        raise InputError("there are no words to swap", "name a file in substitution.pairs")
    return [*tokenizer_stages(settings), TOKENIZE]


SUBSTITUTION = Stage(
    name="substitution",
    summary="Swap the words of given pairs in half of the documents.",
    run=_substitute,
    revision=1,
    settings=lambda _: ["substitution"],
    reads=_reads,
    version_files=[FILE_NAME],
    disk=lambda sizes: 2.8 * sizes.tokens,
)
