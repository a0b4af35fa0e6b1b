"""Document vectors from a doc2vec model, for `wordkiln.load_documents`."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.errors import InputError, UnknownWordError
from wordkiln.models.doc2vec.model import Doc2Vec
from wordkiln.storage.location import Address, Location
from wordkiln.text.analyser import Text
from wordkiln.training.loaded_model import LoadedModel, read_model
from wordkiln.vectors.embeddings import Embeddings, assemble, lexicon_of
from wordkiln.vectors.formats.parquet import DOCUMENT_SHRINKAGE_FILE, read_matrix
from wordkiln.vectors.lexicon import Lexicon, ReadOnlyList
from wordkiln.vectors.neighbours import Filter, rank, row_norms
from wordkiln.vectors.queries import as_sentences
from wordkiln.vectors.versions.saved_version import LARGE_BYTES
from wordkiln.vectors.versions.version import following_pointer


class Documents:
    """A doc2vec model, as `wordkiln.load_documents` returns it. The constructor is private.

    Its vectors are read at once, as the version may be deleted later. Only very many are read on
    first use, so that `infer` works however many there are.
    """

    def __init__(self, loaded: LoadedModel[Doc2Vec]) -> None:
        version = loaded.version
        self._loaded = loaded
        self._shrinkage = np.eye(loaded.model.dim, dtype=np.float32)
        if version.holds(DOCUMENT_SHRINKAGE_FILE):
            version.require_as_listed(DOCUMENT_SHRINKAGE_FILE)
            _, self._shrinkage = read_matrix(version.folder / DOCUMENT_SHRINKAGE_FILE, "row")
        self._parts = [
            part for part in version.manifest.parts if part.path.startswith("documents/")
        ]
        if sum(part.size for part in self._parts) <= LARGE_BYTES:
            _ = self._stored

    @property
    def ids(self) -> list[str]:
        """The documents' ids, in no particular order. The list is read-only."""
        return self._stored.words

    @property
    def vectors(self) -> Floats:
        """A read-only float32 matrix with a row for each id."""
        return self._stored.vectors

    def __len__(self) -> int:
        return len(self._stored)

    def __contains__(self, document: object) -> bool:
        return self._find(document) >= 0

    def __getitem__(self, document: str | int) -> Floats:
        """Copy a document's vector, or raise `KeyError`. An integer is an id, not a position."""
        vector: Floats = self.vectors[self._row(document)].copy()
        return vector

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __repr__(self) -> str:
        return f"<Documents of {self._loaded.version.folder}>"

    def infer(self, text: Text) -> Floats | None:
        """The vector of a new text or list of tokens, or None if it has no known word.

        The same text always gives the same vector.
        """
        lines = self._loaded.encode(text, unknown=-1)
        known = lines.keep_words(lines.words >= 0)
        if not len(known.words):
            return None
        vector = self._loaded.model.infer(self._loaded.tables, known, self._loaded.train)
        return np.asarray(np.einsum("i,ij->j", vector, self._shrinkage))

    def most_similar(self, query: str | int | Floats, topn: int = 10) -> list[tuple[str, float]]:
        """The `topn` documents with the highest cosine to a vector, or to the one with this id."""
        if isinstance(query, str | int | np.integer):
            rows = [self._row(query)]
            vector = self[query]
        else:
            rows = []
            vector = np.asarray(query, np.float32)
        if vector.shape != (dim := self._stored.dim,):
            raise InputError(f"expected a vector of {dim} numbers, not of shape {vector.shape}")
        given = as_sentences([rows])
        best, cosines = rank(vector[None], self.vectors, topn, given, Filter(), self._norms)
        return list(zip((self.ids[row] for row in best.words), cosines.tolist(), strict=True))

    @cached_property
    def _stored(self) -> Embeddings:
        """The documents' vectors, with their ids in the place of words."""
        version = self._loaded.version
        version.require_as_listed(*(part.path for part in self._parts))
        parts = [read_matrix(file, "id") for file in version.files_under("documents")]
        ids = ReadOnlyList(name for names, _ in parts for name in names.to_pylist())
        return assemble(Lexicon(ids), np.concatenate([vectors for _, vectors in parts]))

    @cached_property
    def _norms(self) -> Floats:
        return row_norms(self.vectors)

    def _find(self, document: object) -> int:
        return int(lexicon_of(self._stored).rows([str(document)])[0])

    def _row(self, document: str | int) -> int:
        if (row := self._find(document)) < 0:
            cause = f"no document has the id {str(document)!r}"
            raise UnknownWordError(cause, f"ids look like {self.ids[0]!r}")
        return row


def load_documents(path: Address) -> Documents:
    """Open a doc2vec model in an output folder or a version's folder, without starting Spark."""
    return following_pointer(
        Location.parse(path), lambda version: Documents(read_model(version, Doc2Vec))
    )
