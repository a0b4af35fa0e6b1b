"""Starts a model from a base model. Known words keep their rows, and new ones start as usual."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from wordkiln.arrays import Floats, Ids
from wordkiln.config.model_settings import ModelSettings
from wordkiln.config.sections import ExportSettings, InputSettings, TrainSettings
from wordkiln.config.settings import Settings
from wordkiln.errors import InputError
from wordkiln.storage.location import Location
from wordkiln.storage.parts import Part
from wordkiln.storage.stored_file import Listing
from wordkiln.text.hashing import WORDS_AT_ONCE
from wordkiln.text.vocabulary import Vocabulary
from wordkiln.training.base_rate import BaseRate
from wordkiln.training.exported import exported_width
from wordkiln.training.model import TrainedModel, model_class
from wordkiln.training.tables import Tables
from wordkiln.vectors.embeddings import Embeddings, matrix_of
from wordkiln.vectors.loading import Pinned
from wordkiln.vectors.versions.version import ExportResult, Lineage, Version, read_version

log = logging.getLogger(__name__)

_COLD = "unset train.warm_start to start cold"
_LARGEST_NUMBER = 100  # trained vectors stay near 1, and counts do not
_LEAST_SHARE_FOR_EVENTS = 0.5  # of the epochs; fewer would leave new items undertrained
# These say whether the base vectors are word vectors, sums or concatenations.
ADOPTION_SETTINGS = ("export.vector",)
_SEQUENCE_SETTINGS = ("input.group_by", "input.order_by", "input.session_gap")


def inherits_tables(model: ModelSettings, train: TrainSettings, base: Version | None) -> bool:
    """Whether the base model has the same table layout. If not, only its vectors are used."""
    if base is None or model.reweights_base or base.setting("model", "kind") != model.kind:
        return False
    if train.adapts or ExportResult.of(base.manifest).base_words:
        return False  # the tables are in another space than the exported vectors, or lack words
    keys = set(cast(type[TrainedModel], model_class(model.kind)).layout)
    earlier = base.section("model", type(model))
    return earlier.model_dump(include=keys) == model.model_dump(include=keys)


def require_adoption(model: ModelSettings, place: Location) -> None:
    """Refuse a model that cannot start from the base's word vectors alone, and say why."""
    if model.adopts_vectors:
        return
    base = read_version(place)
    reason = f"{place} is no {model.kind} version"
    if base and base.setting("model", "kind") == model.kind:
        earlier = base.section("model", type(model))
        keys = [key for key in model.follows_base if getattr(earlier, key) != getattr(model, key)]
        reason = f"{place} has another model.{keys[0]}" if keys else "all of them must be trained"
    cause = f"this model computes its word vectors, so it needs all weights of its base: {reason}"
    advice = "keep the base's sizes, and unset train.base_rate and train.keep_base_words"
    raise InputError(cause, f"{advice}, or {_COLD}")


def require_dimensions(base: Pinned, actual: int, wanted: int) -> None:
    """Refuse a base model whose vectors have another number of dimensions."""
    if actual != wanted:
        cause = f"{base.location} has {actual} dimensions, not {wanted}"
        raise InputError(cause, f"unset or change model.dim, or {_COLD}")


def _has_same_objective(settings: Settings, model: TrainedModel, base: Version) -> bool:
    """Compare the settings that decide the examples and the loss. All are in the fingerprint."""
    names = [
        *_SEQUENCE_SETTINGS,
        *model.objective,
        "tokenize",
        "clean",
        "substitution" if settings.substitution.pairs else "substitution.pairs",
        "phrases" if settings.phrases.enabled else "phrases.enabled",
    ]
    sections = ("input", "tokenize", "substitution", "clean", "phrases", "cooccurrence")
    stored = {name: base.section(name, type(getattr(settings, name))) for name in sections}
    earlier = Settings(**stored, model=base.section("model", type(settings.model)))
    # Values that follow the size move a little whenever the corpus does.
    followed = base.lineage.chosen.keys() & settings.size_rules.keys()
    earlier = earlier.with_values(settings.select(*followed))
    return earlier.select("model", *names) == settings.select("model", *names)


def _has_trained_in_full(settings: Settings, base: Version) -> bool:
    if "train.epochs" in settings.size_rules and "train.epochs" in base.lineage.chosen:
        return True  # for the size that the corpus had
    return base.section("train", TrainSettings).epochs >= settings.train.epochs


def _changed_share(
    source: InputSettings, vocabulary: Vocabulary, corpus: Listing, base: Version
) -> float:
    """Measure how much of the corpus was added or removed. Removed text has to be unlearned."""
    earlier = base.section("input", InputSettings)
    reads_alike = earlier.model_copy(update={"paths": source.paths}) == source
    seen = base.lineage.listing
    if corpus.files and seen.files and reads_alike:
        changed = sum(size for _, size, _ in [*corpus.not_in(seen), *seen.not_in(corpus)])
        return changed / sum(size for _, size, _ in corpus.files)
    # A table has no files. Each word's count is compared, so that replaced rows show too.
    before = Vocabulary.read(base.folder)
    rows = before.ids_of(vocabulary.words)
    earlier_counts = np.where(rows >= 0, before.counts[rows], 0)
    of_words = (
        abs(vocabulary.counts - earlier_counts).sum() + before.counts.sum() - earlier_counts.sum()
    )
    changed = of_words + abs(vocabulary.unknown_tokens - before.unknown_tokens)
    return float(changed / (vocabulary.counts.sum() + vocabulary.unknown_tokens))


@dataclass(frozen=True)
class WarmStart:
    """How a run uses its base model. It holds no weights, so it can be sent to any task."""

    source: Pinned
    inherits: bool  # the base model is a version with the same table layout
    export: ExportSettings  # for ADOPTION_SETTINGS
    epochs: int
    # A short run ends with more noise than a long one, but its noise differs from the base model's.
    # So the result is the weighted mean of the two, with this weight on the base model.
    base_weight: float
    is_new: tuple[bool, ...]  # for each file of the corpus, if the run is a short one

    @classmethod
    def plan(
        cls, source: Pinned, model: TrainedModel, settings: Settings, lineage: Lineage
    ) -> Self:
        """Choose the number of epochs. The more the base model has done, the fewer are needed."""
        full = settings.train.epochs
        needed = full
        version = read_version(source.location)
        corpus = lineage.listing
        if version and version.analyser.settings.rules != settings.tokenize.rules:
            log.warning(
                "train: the base model has edition %d of the tokenizer's rules, so the words that "
                "are now spelled differently start anew, and all epochs run",
                version.analyser.settings.rules,
            )
        inherits = inherits_tables(settings.model, settings.train, version)
        if (
            version
            and inherits
            and model.inherits_everything
            and _has_trained_in_full(settings, version)
            and version.lineage.pretrained == lineage.pretrained
            and _has_same_objective(settings, model, version)
        ):
            changed = _changed_share(settings.input, model.vocabulary, corpus, version)
            if settings.input.group_by:
                changed = max(changed, _LEAST_SHARE_FOR_EVENTS)
            needed = min(full, max(1, round(full * changed)))
        epochs = settings.train.warm_epochs or needed
        base_weight = 1 - math.sqrt(min(1, max(needed, epochs) / full))
        new_files = set(corpus.not_in(version.lineage.listing) if version else corpus.files)
        is_new = tuple(file in new_files for file in corpus.files) if base_weight else ()
        return cls(
            source=source,
            inherits=inherits,
            export=settings.export,
            epochs=epochs,
            base_weight=base_weight,
            is_new=is_new,
        )

    def is_mostly_new(self, part: Part) -> bool:
        """Whether the part is mostly new text, which the base model has not been trained on."""
        flags = self.is_new[part.files[0] : part.files[1] + 1] if part.files else ()
        return 2 * sum(flags) > len(flags)

    def match_words(
        self, model: TrainedModel, rate: float
    ) -> tuple[dict[str, int], BaseRate | None]:
        """Count the kept, new and retired words. If `rate` is below 1, also find the kept rows."""
        base = model.base_vectors(self.source)
        index = model.vocabulary.word_list
        is_kept = np.zeros(len(index) + 1, np.bool_)  # the last is for unknown words
        for start in range(0, len(base), WORDS_AT_ONCE):
            is_kept[index.find(base.words[start : start + WORDS_AT_ONCE])] = True
        if not self.inherits:
            self._require_adoptable(model, base)
        if not (kept := int(is_kept[:-1].sum())):
            advice = f"check its case and tokenize.*, or {_COLD}"
            raise InputError(f"{self.source.location} has no word of the vocabulary", advice)
        counts = {
            "words_kept": kept,
            "words_new": len(index) - kept,
            "words_retired": len(base) - kept,
        }
        if rate == 1:
            return counts, None
        words = np.flatnonzero(is_kept[:-1]).astype(np.int32)
        return counts, BaseRate.of(model, rate, words, with_contexts=self.export.vector != "word")

    def adopt(self, model: TrainedModel, tables: Tables) -> None:
        """Set the tables so that the model's exported vectors are about the base vectors."""
        base = model.base_vectors(self.source)
        index = model.vocabulary.word_list

        def batches() -> Iterator[tuple[Ids, Floats]]:
            is_done = np.zeros(len(index), np.bool_)  # a word that is listed twice keeps its first
            for start in range(0, len(base), WORDS_AT_ONCE):
                batch = slice(start, start + WORDS_AT_ONCE)
                ids, places = np.unique(index.find(base.words[batch]), return_index=True)
                is_new = (ids >= 0) & ~is_done[ids]
                ids = ids[is_new]
                vectors = matrix_of(base)[batch][places[is_new]]
                is_done[ids] = True
                if self.export.vector != "word":
                    is_concat = self.export.vector == "concat"
                    halves = np.hsplit(vectors, 2) if is_concat else [vectors / np.float32(2)] * 2
                    vectors, tables["context"][ids, : model.dim] = halves
                if len(ids):
                    yield ids.astype(np.int32), vectors

        model.adopt(tables, batches)

    def _require_adoptable(self, model: TrainedModel, base: Embeddings) -> None:
        require_dimensions(self.source, base.dim, exported_width(model, self.export))
        for start in range(0, len(base), WORDS_AT_ONCE):
            if abs(matrix_of(base)[start : start + WORDS_AT_ONCE]).max() >= _LARGEST_NUMBER:
                cause = f"the numbers in {self.source.location} are too large to train from"
                raise InputError(cause, _COLD)
