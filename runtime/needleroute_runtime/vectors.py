"""The vector index: an exact scan while that is faster, and an HNSW graph above."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from needleroute_runtime.views import Views

INT8_SCAN_ABOVE = 2000
GRAPH_ABOVE = 12_000
VIEW_COUNT = len(Views._fields)
_SEARCHED_VIEW = Views._fields.index("summary")
_GRAPH_CHUNK = 2000

Nearest = Callable[[np.ndarray, int], np.ndarray]
"""Maps a unit vector and a count to that many of the closest rows, in no order."""


def pack(vectors: Sequence[np.ndarray]) -> bytes:
    """Store directions as int8. Lengths are restored when they are read."""
    matrix = np.array(vectors)
    scaled: np.ndarray = matrix * (127 / np.abs(matrix).max(axis=1, keepdims=True))
    return scaled.round().astype(np.int8).tobytes()


def largest(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the `count` largest scores, in no order."""
    return scores.argpartition(-count)[-count:] if count < len(scores) else np.arange(len(scores))


class VectorIndex:
    """Built from each tool's packed views and examples, or None where they are not ready."""

    def __init__(self, packed: Sequence[bytes | None], width: int) -> None:
        size = VIEW_COUNT * width
        blank = bytes(size)
        # Without examples a slice is the same object, so the vectors are not held twice.
        self._views = [blank if each is None else each[:size] for each in packed]
        self.ready = np.array([each is not None for each in packed], bool)
        self.complete = bool(self.ready.all())

        span = slice(_SEARCHED_VIEW * width, (_SEARCHED_VIEW + 1) * width)
        self._searched = _unpack((each[span] for each in self._views), width)
        self.nearest = _scan(self._searched)

        extras = [(row, each[size:]) for row, each in enumerate(packed) if each and each[size:]]
        self._examples = _units(_unpack((each for _, each in extras), width))
        self.rows_with_examples = np.array([row for row, _ in extras], np.intp)
        self._example_starts = np.cumsum([0, *(len(each) // width for _, each in extras)])[:-1]

    def cosines(self, query: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return [rows, views]."""
        views = _unpack(map(self._views.__getitem__, rows.tolist()), len(query)).astype(np.float32)
        cosines: np.ndarray = np.vecdot(views, query) / _lengths(views)
        return cosines.reshape(-1, VIEW_COUNT)

    def example_cosines(self, query: np.ndarray) -> np.ndarray:
        """Return the cosine of the closest example for each of `rows_with_examples`."""
        return np.maximum.reduceat(np.vecdot(self._examples, query), self._example_starts)

    def twins(self, floor: float) -> dict[tuple[int, int], float]:
        """Return the cosine of each row with its nearest other row, if it reaches `floor`."""
        pairs = {}
        for row, query in enumerate(map(_units, self._searched)):
            near = self.nearest(query, 2)
            cosines = self.cosines(query, near)[:, _SEARCHED_VIEW]
            for other, cosine in zip(near.tolist(), cosines.tolist(), strict=True):
                if other != row and cosine >= floor:
                    pairs[min(row, other), max(row, other)] = min(cosine, 1.0)
        return pairs

    def with_graph(self, cancelled: Callable[[], bool]) -> Self:
        """Return a copy that searches a graph, or this index if it is small or `cancelled`."""
        size, width = self._searched.shape
        if size <= GRAPH_ABOVE:
            return self
        from usearch.index import Index

        graph = Index(ndim=width, metric="cos", dtype="i8", expansion_search=192)
        for start in range(0, size, _GRAPH_CHUNK):
            if cancelled():
                return self
            rows = np.arange(start, min(start + _GRAPH_CHUNK, size))
            graph.add(rows, self._searched[rows], threads=1)

        faster = copy.copy(self)
        faster.nearest = _by_int8(graph.search)
        return faster


def _scan(vectors: np.ndarray) -> Nearest:
    """usearch reads a quarter of the bytes that NumPy does, but costs more to call."""
    if len(vectors) > INT8_SCAN_ABOVE:
        from usearch.index import search

        return _by_int8(partial(search, vectors, metric="cos", exact=True))
    matrix = _units(vectors)
    # Unlike `@`, vecdot never starts BLAS threads, which would spin after the search.
    return lambda query, count: largest(np.vecdot(matrix, query), count)


def _by_int8(search: Callable[..., Any]) -> Nearest:
    def nearest(query: np.ndarray, count: int) -> np.ndarray:
        found = search(np.frombuffer(pack([query]), np.int8), count, threads=1)
        return np.asarray(found.keys, np.intp)

    return nearest


def _unpack(packed: Iterable[bytes], width: int) -> np.ndarray:
    return np.frombuffer(b"".join(packed), np.int8).reshape(-1, width)


def _units(vectors: np.ndarray) -> np.ndarray:
    floats = vectors.astype(np.float32)
    units: np.ndarray = floats / _lengths(floats)[..., None]
    return units


def _lengths(vectors: np.ndarray) -> np.ndarray:
    lengths: np.ndarray = np.sqrt(np.maximum(np.vecdot(vectors, vectors), 1))
    return lengths
