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
from wordkiln.evaluation.answers import Answers, Test
from wordkiln.evaluation.vectors_under_test import VectorsUnderTest, coverage
from wordkiln.text.analyser import Analyser
from wordkiln.text.token_ids import Sentences
from wordkiln.vectors.neighbours import highest, unit_rows
from wordkiln.vectors.ranking import Filter, rank
from wordkiln.vectors.text_vectors import TEXTS_AT_ONCE

TOP, RECALL_AT = 10, 100  # the cut-offs that BEIR reports
MEASURES = ("ndcg", "recall", "mrr")

Rankings = Sequence[Sequence[int]]


@dataclass(frozen=True)
class RetrievalSet(Test):
    documents: pa.StringArray
    queries: list[str]
    gains: list[Mapping[int, float]]  # for each query, by document; negative for a missing one
    copies: Sentences  # for each query, the document that is the query itself, if there is one

    def answer(self, tested: VectorsUnderTest) -> list[Answers]:
        """A query without a known word finds nothing, and scores 0."""
        starts = range(0, len(self.documents), TEXTS_AT_ONCE)
        batches = (
            tested.embed(self.documents[at : at + TEXTS_AT_ONCE].to_pylist()) for at in starts
        )
        documents, has_vector = map(np.concatenate, zip(*batches, strict=True))
        queries, known = tested.embed(self.queries)
        usable = Filter(excluded=np.flatnonzero(~has_vector))
        found = rank(unit_rows(queries), documents, RECALL_AT, self.copies, usable, unit_rows)[0]
        rankings = found.mask_words(np.repeat(known, found.lengths)).to_arrow().to_pylist()
        terms = self._measure(rankings)
        terms |= {f"{name}_bm25": each for name, each in self._measure(self._bm25).items()}

        def scores(places: Counts) -> dict[str, Any]:
            means = {name: float(each[places].mean()) for name, each in terms.items()}
            covered = coverage(int(known[places].sum()), len(known))
            return means | covered | {"weighting": tested.weighting}

        return [Answers("ndcg", np.arange(len(known)), scores, terms["ndcg"].take)]

    @cached_property
    def _bm25(self) -> Rankings:
        """It has the default tokenizer, so that the baseline is the same for all vectors."""
        import bm25s  # imported late because it is slow

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # it sets its own to DEBUG
        texts = pa.concat_arrays([self.documents, pa.array(self.queries, pa.string())])
        block = Analyser(TokenizeSettings(), joins_lines=True).block(texts)
        tokens = block.by_text(len(texts)).to_arrow().to_pylist()
        index, ids = bm25s.BM25(), {str(number): number for number in range(len(block.spellings))}
        index.index((tokens[: len(self.documents)], ids), show_progress=False)
        rankings = []
        own_copies = self.copies.to_arrow().to_pylist()
        for query, copies in zip(tokens[len(self.documents) :], own_copies, strict=True):
            scores = index.get_scores_from_ids(query)
            scores[copies] = 0
            rankings.append([row for row, score in highest(scores, RECALL_AT) if score > 0])
        return rankings

    def _measure(self, rankings: Rankings) -> dict[str, Doubles]:
        """As in trec_eval: the gain is the judged score, and the discount is log₂(rank + 1)."""
        discounts, by_query = 1 / np.log2(np.arange(2, TOP + 2)), []
        for ranking, judged in zip(rankings, self.gains, strict=True):
            gains = np.array([judged.get(row, 0) for row in ranking])
            ideal, top = np.sort([*judged.values()])[::-1][:TOP], gains[:TOP]
            ndcg = top @ discounts[: len(top)] / (ideal @ discounts[: len(ideal)])
            mrr = 1 / (1 + np.flatnonzero(top)[0]) if top.any() else 0
            by_query.append((ndcg, np.count_nonzero(gains) / len(judged), mrr))
        return dict(zip(MEASURES, np.transpose(by_query), strict=True))
