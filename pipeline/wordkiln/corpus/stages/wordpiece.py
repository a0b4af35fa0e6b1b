"""Chooses the tokenizer once: a model's own, the base model's, or one trained on a sample."""

import logging

from wordkiln.config.settings import Settings
from wordkiln.corpus.files import input_settings
from wordkiln.corpus.sample import sample_lines
from wordkiln.corpus.stage import Job, Outcome, Stage
from wordkiln.corpus.stages.cleaning import cleaning_stages, open_cleaned
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.manifest import CorpusStatistics, DropCounts, StageResult
from wordkiln.storage.parts import Part
from wordkiln.storage.pretrained import Pretrained
from wordkiln.text.wordpiece import FILE_NAME, WordPiece, train_wordpiece
from wordkiln.vectors.loading import analyser_at

log = logging.getLogger(__name__)

SAMPLE_BYTES = 32 << 20


def _choose_tokenizer(job: Job) -> Outcome:
    settings = job.settings.tokenize
    base = job.base_model
    analyser = analyser_at(base.location) if base else None
    if model := job.pretrained:
        pieces = WordPiece.parse(model.read_text(FILE_NAME), model.name)
        origin = model.name
    elif base and analyser and analyser.pieces:
        pieces = analyser.pieces
        origin = str(base.location)
        before = analyser.settings
        if (before.lowercase, before.pieces) != (settings.lowercase, settings.pieces):
            log.warning(
                "wordpiece: a warm start keeps the base model's tokenizer, whatever "
                "tokenize.lowercase and tokenize.pieces say"
            )
    else:
        lines, _ = sample_lines(open_cleaned(job), SAMPLE_BYTES, settings.markup)
        pieces = train_wordpiece(lines, settings.pieces, settings.lowercase)
        origin = f"a sample of {len(lines):,} lines"
    pieces.write(job.folder)
    nothing = DropCounts(read=0)
    size = len(pieces.tokens)
    return Outcome(
        f"tokens {size:,}, from {origin}",
        [Part.checksummed(job.folder, FILE_NAME)],
        CorpusStatistics(documents=nothing, tokens=nothing),
        StageResult.model_validate({"pieces": size}),
    )


def tokenizer_stages(settings: Settings) -> list[Stage]:
    return [WORDPIECE] if settings.tokenize.kind == "wordpiece" else []


def pieces_folder(job: Job) -> Location | None:
    if chosen := job.inputs.get(WORDPIECE):
        chosen.require_intact(FILE_NAME)
    return chosen.folder if chosen else None


def _settings(settings: Settings) -> list[str]:
    if settings.tokenizer_model:
        return ["tokenize.model"]
    return [*input_settings(settings), "tokenize.pieces", "tokenize.lowercase", "tokenize.markup"]


def _reads_corpus(settings: Settings) -> bool:
    if settings.tokenize.kind != "wordpiece":
        raise InputError("the wordpiece stage needs tokenize.kind = wordpiece")
    return not settings.tokenizer_model


def _builds_on(settings: Settings) -> list[str]:
    """A new vocabulary would split words differently, and leave the base model's rows unused."""
    start = settings.train.warm_start
    return [start] if start and not settings.tokenizer_model else []


WORDPIECE = Stage(
    name="wordpiece",
    summary="Train a WordPiece tokenizer, or take a model's.",
    run=_choose_tokenizer,
    revision=1,
    settings=_settings,
    reads=lambda settings: [] if settings.tokenizer_model else cleaning_stages(settings),
    reads_corpus=_reads_corpus,
    builds_on=_builds_on,
    pretrained=lambda settings: (
        Pretrained.find(name, FILE_NAME) if (name := settings.tokenizer_model) else None
    ),
    defaults={"tokenize.kind": "wordpiece"},
    disk=lambda sizes: 25 * sizes.settings.tokenize.pieces,
)
