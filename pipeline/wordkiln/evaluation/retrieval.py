"""Document search by the cosine of text vectors, with BM25 as the baseline."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from wordkiln.arrays import Counts, Doubles
from wordkiln.config.sections import TokenizeSettings
from wordkiln.errors import InputError
from wordkiln.evaluation.vectors_under_test import Answers, Test, VectorsUnderTest, coverage
from wordkiln.text.analyser import Analyser
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.encoders.encoder import load_encoder
from wordkiln.vectors.neighbours import Filter, highest, rank, row_norms
from wordkiln.vectors.text_vectors import TEXTS_AT_ONCE, Embedded

TOP, RECALL_AT = 10, 100  # the cut-offs that BEIR reports
MEASURES = ("ndcg", "recall", "mrr")

Rankings = Sequence[Sequence[int]]


@dataclass(frozen=True)
class RetrievalSet(Test):
    documents: pa.StringArray
    queries: list[str]
    gains: list[Mapping[int, float]]  # for each query, by document; negative for a missing one
    copies: Sentences  # for each query, the document that is the query itself, if there is one

    def answer(self, tested: VectorsUnderTest) -> Answers:
        """Search for each query. One without a known word finds nothing, and scores 0."""
        queries, known = tested.embed(self.queries, "query")
        weighting = tested.weighting
        if encoder := tested.settings.document_encoder:
            documents, has_vector = self._encoded(encoder, queries.shape[1])
            weighting += ", documents by an encoder"
        else:
            starts = range(0, len(self.documents), TEXTS_AT_ONCE)
            batches = (
                tested.embed(self.documents[at : at + TEXTS_AT_ONCE].to_pylist(), "document")
                for at in starts
            )
            documents, has_vector = map(np.concatenate, zip(*batches, strict=True))
        usable = Filter(excluded=np.flatnonzero(~has_vector))
        best, _ = rank(queries, documents, RECALL_AT, self.copies, usable, row_norms(documents))
        rankings = best.mask_words(np.repeat(known, best.lengths)).to_arrow().to_pylist()
        terms = self._measure(rankings)
        terms |= {f"{name}_bm25": values for name, values in self._measure(self._bm25).items()}

        def scores(places: Counts) -> dict[str, Any]:
            means = {name: float(values[places].mean()) for name, values in terms.items()}
            covered = coverage(int(known[places].sum()), len(known))
            return means | covered | {"weighting": weighting}

        return Answers("ndcg", np.arange(len(known)), scores, terms["ndcg"].take)

    def _encoded(self, name: str, dim: int) -> Embedded:
        """Embed the documents with a transformer, once for all the vectors that are compared."""
        encoder = load_encoder(name)
        if encoder.dim != dim:
            raise InputError(
                f"the queries have {dim} dimensions, and {name} gives {encoder.dim}",
                "distil that model with model.space = teacher",
            )
        if name not in self._by_encoder:
            vectors = encoder.embed(self.documents, prompt="document")
            self._by_encoder[name] = vectors, np.asarray(vectors.any(axis=1))
        return self._by_encoder[name]

    @cached_property
    def _by_encoder(self) -> dict[str, Embedded]:
        return {}

    @cached_property
    def _bm25(self) -> Rankings:
        """BM25's rankings. They use the default tokenizer, and so are the same for all vectors."""
        import bm25s  # imported late because it is slow

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # it sets its own to DEBUG
        texts = pa.concat_arrays([self.documents, pa.array(self.queries, pa.string())])
        block = Analyser(TokenizeSettings(), joins_lines=True).block(texts)
        tokens = block.by_text(len(texts)).to_arrow().to_pylist()
        index = bm25s.BM25()
        ids = {str(number): number for number in range(len(block.spellings))}
        index.index((tokens[: len(self.documents)], ids), show_progress=False)
        rankings = []
        own_copies = self.copies.to_arrow().to_pylist()
        for query, copies in zip(tokens[len(self.documents) :], own_copies, strict=True):
            scores = index.get_scores_from_ids(query)
            scores[copies] = 0
            rankings.append([row for row in highest(scores, RECALL_AT).tolist() if scores[row] > 0])
        return rankings

    def _measure(self, rankings: Rankings) -> dict[str, Doubles]:
        """As in trec_eval: the gain is the judged score, and the discount is log₂(rank + 1)."""
        discounts = 1 / np.log2(np.arange(2, TOP + 2))
        by_query = []
        for ranking, judged in zip(rankings, self.gains, strict=True):
            gains = np.array([judged.get(row, 0) for row in ranking])
            ideal = np.sort([*judged.values()])[::-1][:TOP]
            top = gains[:TOP]
            ndcg = top @ discounts[: len(top)] / (ideal @ discounts[: len(ideal)])
            mrr = 1 / (1 + np.flatnonzero(top)[0]) if top.any() else 0
            by_query.append((ndcg, np.count_nonzero(gains) / len(judged), mrr))
        return dict(zip(MEASURES, np.transpose(by_query), strict=True))
