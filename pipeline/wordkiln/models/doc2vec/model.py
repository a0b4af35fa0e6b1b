"""Paragraph vectors (Le and Mikolov 2014): a document has a row that helps to predict its words.

PV-DM is CBOW with that row as one more context. PV-DBOW is the same with no other context.
"""

import zlib
from typing import Literal

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.config.sections import TrainSettings
from wordkiln.config.size_rules import BySize
from wordkiln.corpus.stages.vocabulary import VocabularyResult
from wordkiln.kernels.table_layout import allocate_rows
from wordkiln.models.doc2vec.documents_stage import DOCUMENTS, DocumentLines
from wordkiln.models.losses.predictive import WindowModel, WindowSettings
from wordkiln.models.losses.windows import Windows
from wordkiln.text.token_ids import Sentences
from wordkiln.training.model import Batches, Loss, Scheduling
from wordkiln.training.tables import Table, Tables


class Doc2VecSettings(WindowSettings):
    defaults = WindowSettings.defaults | {
        "model.window": 5,  # in a wider one, the words leave less for the document to explain
        "train.epochs": BySize({250_000: 20, 15_000_000: 10}),
    }
    needs_every_line = True  # each document gets a vector
    takes = ("export.level",)

    loss: Literal["negative", "hierarchical"] = "negative"
    architecture: Literal["dbow", "dm"] = "dbow"
    """How doc2vec predicts a word: from the document alone (`dbow`), or with its context (`dm`)."""
    train_words: bool = True
    """With `dbow`, also train word vectors by skip-gram, in the same space as the documents."""


class Doc2Vec(WindowModel):
    """Learns a vector for each document, beside the word vectors."""

    settings: Doc2VecSettings
    settings_class = Doc2VecSettings
    stages = (DOCUMENTS,)
    layout = (*WindowModel.layout, "architecture", "train_words")
    # The documents of different replicas relate only through the merged rows.
    scheduling = Scheduling(merge_frequency=4, dealing="by_file")

    def unlearnable_words(self, counted: VocabularyResult) -> int:
        return 0  # the document serves as a word's context

    def tables(self) -> list[Table]:
        word, context = super().tables()
        documents = Table("document", 0, self.dim, spread=1 / self.dim, owned=True)
        return [word, context, documents] if self._has_inputs else [context, documents]

    def step(self, tables: Tables, chunk: DocumentLines, rate: float, seed: int) -> Loss:
        return self._step(tables, chunk, rate, seed, frozen=False)

    def infer(self, tables: Tables, lines: Sentences, train: TrainSettings) -> Floats:
        """Train a new document's row with the model frozen. Its words seed the random draws."""
        row = allocate_rows(1, self.dim)
        document = DocumentLines(np.array([0, len(lines.lengths)], np.int32), lines)
        random = np.random.default_rng([train.seed, zlib.crc32(lines.words.astype("<i4").data)])
        for epoch, seed in enumerate(random.integers(2**63, size=train.epochs)):
            rate = train.learning_rate * (1 - (epoch + 0.5) / train.epochs)
            self._step({**tables, "document": row}, document, rate, int(seed), frozen=True)
        # Subsampling dropped every word in every epoch.
        if not row.any() and self.settings.subsample:
            whole = Doc2Vec(self.settings.model_copy(update={"subsample": 0}), self.vocabulary)
            return whole.infer(tables, lines, train)
        return row[0, : self.dim].copy()

    def word_vectors(self, tables: Tables) -> Floats:
        return super().word_vectors(tables) if self._has_inputs else self.context_vectors(tables)

    @property
    def inherits_everything(self) -> bool:
        return False  # the document vectors are trained from scratch

    def adopt(self, tables: Tables, batches: Batches) -> None:
        if self._has_inputs or self.output.rows_are_words:
            super().adopt(tables if self._has_inputs else {"word": tables["context"]}, batches)

    @property
    def _has_inputs(self) -> bool:
        return self.settings.architecture == "dm" or self.settings.train_words

    def _step(
        self, tables: Tables, documents: DocumentLines, rate: float, seed: int, frozen: bool
    ) -> Loss:
        """Step on some documents. If `frozen`, only the documents' own rows learn."""
        settings = self.settings
        owners = documents.owners
        loss = Loss()
        tables = {"word": tables["context"], **tables}  # without contexts, `word` is never read
        for update, kept, run in self.runs(tables, documents.lines, rate, seed):
            if settings.architecture == "dm":
                windows = Windows.draw(kept, settings, update.seed, alone=True)
            else:
                windows = Windows.without_contexts(kept.words)
                if settings.train_words and not frozen:
                    of_words = update._replace(seed=update.seed // 2)
                    self.output.from_each(of_words, Windows.draw(kept, settings, of_words.seed))
            rows = (tables["document"], np.repeat(owners[run], kept.lengths))
            total = self.output.from_mean(update._replace(documents=rows, frozen=frozen), windows)
            loss += Loss(total, len(kept.words))
        return loss
