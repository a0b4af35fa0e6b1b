"""Document vectors from a doc2vec model, for `wordkiln.load_documents`."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from wordkiln.arrays import Floats
from wordkiln.errors import UnknownWordError
from wordkiln.models.doc2vec.model import Doc2Vec
from wordkiln.storage.location import Address, Location
from wordkiln.text.analyser import Text
from wordkiln.training.loaded_model import LoadedModel, read_model
from wordkiln.vectors.formats.parquet import DOCUMENT_SHRINKAGE_FILE, read_matrix
from wordkiln.vectors.loading import LARGE_BYTES
from wordkiln.vectors.neighbours import nearest, row_norms
from wordkiln.vectors.read_only import ReadOnlyList, read_only_view
from wordkiln.vectors.versions.listed_files import require_as_listed
from wordkiln.vectors.versions.version import following_pointer


class Documents:
    """A doc2vec model, as `wordkiln.load_documents` returns it. The constructor is private.

    Its vectors are read at once, as the version may be deleted later. Only very many are read on
    first use, so that `infer` works however many there are.
    """

    def __init__(self, loaded: LoadedModel[Doc2Vec]) -> None:
        self._loaded, self._shrinkage = loaded, np.eye(loaded.model.dim, dtype=np.float32)
        if loaded.version.holds(DOCUMENT_SHRINKAGE_FILE):
            require_as_listed(loaded.version, DOCUMENT_SHRINKAGE_FILE)
            _, self._shrinkage = read_matrix(loaded.version.folder / DOCUMENT_SHRINKAGE_FILE, "row")
        parts = loaded.version.manifest.parts
        self._parts = [part for part in parts if part.path.startswith("documents/")]
        if sum(part.size for part in self._parts) <= LARGE_BYTES:
            _ = self._stored

    @property
    def ids(self) -> list[str]:
        """The documents' ids, in no particular order. The list is read-only."""
        return self._stored[0]

    @property
    def vectors(self) -> Floats:
        """A read-only float32 matrix with a row for each id."""
        return read_only_view(self._stored[1])

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, document: object) -> bool:
        return str(document) in self._rows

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
            rows, vector = [self._row(query)], self[query]
        else:
            rows, vector = [], np.asarray(query, np.float32)
        found = nearest(self.vectors, self._norms, vector, topn, skip=rows)
        return [(self.ids[other], cosine) for other, cosine in found]

    @cached_property
    def _stored(self) -> tuple[list[str], Floats]:
        version = self._loaded.version
        require_as_listed(version, *(part.path for part in self._parts))
        parts = [read_matrix(file, "id") for file in version.files_under("documents")]
        ids = ReadOnlyList(name for names, _ in parts for name in names.to_pylist())
        return ids, np.concatenate([vectors for _, vectors in parts])

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.ids)}

    @cached_property
    def _norms(self) -> Floats:
        return row_norms(self.vectors)

    def _row(self, document: str | int) -> int:
        if document not in self:
            cause = f"no document has the id {str(document)!r}"
            raise UnknownWordError(cause, f"ids look like {self.ids[0]!r}")
        return self._rows[str(document)]


def load_documents(path: Address) -> Documents:
    """Open a doc2vec model in an output folder or a version's folder, without starting Spark."""
    return following_pointer(
        Location.parse(path), lambda version: Documents(read_model(version, Doc2Vec))
    )
