"""The tools and the model as they are now. Both change in the background while searches run."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from needleroute.home import home
from needleroute.policy.tool import Tool
from needleroute.routing.results import Backend

if TYPE_CHECKING:
    from needleroute_runtime.indexer import Indexer, Snapshot
    from needleroute_runtime.ranking import RankingModel

Progress = Callable[[int, int], None]
_PROGRESS_SECONDS = 0.1


class LiveIndex:
    """Creating one and changing its tools never block, not even to import NumPy."""

    def __init__(self, embedding_model: str, *, reference: bool) -> None:
        self.servers: Mapping[str, Sequence[Tool]] = {}
        self._reference = reference
        self._lock = threading.Lock()
        self._indexer: Indexer[Tool] | None = None
        self._started = threading.Event()
        self._loaded: tuple[RankingModel, Backend] | None = None
        self._loader: threading.Thread | None = None
        self.use_model(embedding_model)

    def use_model(self, embedding_model: str) -> None:
        """Load a model. The one in use, if any, serves until then."""
        self._loader = threading.Thread(
            target=self._load, args=(embedding_model, self._loader), name="loader", daemon=True
        )
        self._loader.start()

    def set_tools(self, changes: Mapping[str, Sequence[Tool]]) -> None:
        with self._lock:
            servers = {**self.servers, **{name: tuple(tools) for name, tools in changes.items()}}
            self.servers = {name: tools for name, tools in servers.items() if tools}
            self._update()

    @property
    def pending(self) -> list[str]:
        return self.pending_in(self._indexer.snapshot) if self._indexer else sorted(self.servers)

    def pending_in(self, snapshot: "Snapshot[Tool]") -> list[str]:
        servers = self.servers
        if snapshot.servers is servers:
            return sorted(snapshot.unfinished)
        return sorted(
            name
            for name, tools in servers.items()
            if name in snapshot.unfinished or snapshot.servers.get(name) is not tools
        )

    @property
    def indexer(self) -> "Indexer[Tool]":
        self._started.wait()
        assert self._indexer is not None
        return self._indexer

    def loaded(self) -> tuple["RankingModel", Backend]:
        """Wait for the model."""
        assert self._loader is not None
        self._loader.join()
        assert self._loaded is not None
        return self._loaded

    def backend_of(self, snapshot: "Snapshot[Tool]") -> str:
        has_vectors = snapshot.catalogue.vectors is not None
        return self._loaded[1].name if has_vectors and self._loaded else "keywords"

    def is_ready(self) -> bool:
        if self._indexer is None or self._loaded is None:
            return False
        snapshot = self._indexer.snapshot
        is_current = snapshot.model is self._loaded[0] and snapshot.servers is self.servers
        return is_current and not snapshot.unfinished

    def wait(self, timeout: float | None = None, progress: Progress | None = None) -> bool:
        indexer = self.indexer
        if progress is None:
            return indexer.wait_for(self.is_ready, timeout)
        deadline = None if timeout is None else time.monotonic() + timeout
        total = sum(map(len, self.servers.values()))
        while not indexer.wait_for(self.is_ready, _PROGRESS_SECONDS):
            if deadline is not None and time.monotonic() > deadline:
                return False
            if (remaining := indexer.remaining) is not None:
                progress(total - remaining, total)
        progress(total, total)
        return True

    def close(self) -> None:
        self.indexer.close()
        # Python can crash if it exits while a thread is importing or inside onnxruntime.
        if self._loader is not None and self._loader is not threading.current_thread():
            self._loader.join(timeout=2)

    def _load(self, embedding_model: str, previous: threading.Thread | None) -> None:
        from needleroute.routing.backend import load_backend
        from needleroute.routing.vector_store import SqliteVectorStore
        from needleroute_runtime.indexer import Indexer

        if previous is None:
            with self._lock:
                self._indexer = Indexer(SqliteVectorStore(home() / "vectors.sqlite"))
                self._update()
            self._started.set()
        else:
            previous.join()
        loaded = load_backend(embedding_model, reference=self._reference)
        with self._lock:
            self._loaded = loaded
            self._update()

    def _update(self) -> None:
        if self._indexer is not None:
            self._indexer.update(self.servers, self._loaded[0] if self._loaded else None)
