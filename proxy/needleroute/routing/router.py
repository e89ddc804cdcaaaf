"""`Router`: ranks tools for a request and decides which to call."""

import asyncio
import weakref
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from needleroute.config import Config
from needleroute.config.routing import MAX_RESULTS
from needleroute.policy.plain import tools_from_dicts
from needleroute.policy.tool import Tool
from needleroute.routing.decisions import NO_PROVIDER, Arguments, Case
from needleroute.routing.live_index import LiveIndex, Progress
from needleroute.routing.results import Backend, Decision, Hit, SearchResult
from needleroute_runtime.errors import ModelUnavailableError, NeedleRouteError

if TYPE_CHECKING:
    import numpy as np

    from needleroute.arguments.writer import CallWriter
    from needleroute.cascade.engine import Cascade
    from needleroute_runtime.indexer import Snapshot
    from needleroute_runtime.ranking import Ranking

Result = TypeVar("Result")
MAX_REQUEST_CHARS = 100_000
# How long a decision waits for tools that are being indexed before it counts as unsure.
INDEXING_PATIENCE_SECONDS = 2.0


class RequestError(NeedleRouteError):
    exit_code = 2


class Router:
    """Searches and routes over tools given as MCP, OpenAI or Anthropic dicts.

    Tools given here are indexed before the first answer. Those given to `set_tools` are indexed
    in the background, and answers name their servers as `pending` until then. Every method may be
    called from any thread.
    """

    def __init__(
        self,
        tools: Iterable[Mapping[str, Any]] = (),
        *,
        config: Config | None = None,
        reference: bool = False,
    ) -> None:
        self.config = config or Config()
        servers = defaultdict(list)
        for tool in tools_from_dicts(tools, self.config):
            servers[tool.server].append(tool)
        self._reference = reference
        self._must_wait = bool(servers)
        self._index = LiveIndex(self.config.toolgate.embedding_model, reference=reference)
        self._index.set_tools(servers)
        self._threads = ThreadPoolExecutor(2, "needleroute-search")
        self._close_index = weakref.finalize(self, self._index.close)

    def search(
        self, query: str, limit: int | None = None, recent: Collection[str] = ()
    ) -> SearchResult:
        """Rank the tools, best first. `recent` holds the ids of this client's latest calls."""
        snapshot, ranking = self._rank(query, limit, recent)
        hits = list(map(Hit, ranking.tools, ranking.scores))
        confidence = None if ranking.confidence is None else round(ranking.confidence, 4)
        servers = self._index.servers
        if snapshot.servers is not servers:  # Tools that have just been withdrawn must not appear.
            hits = [hit for hit in hits if hit.tool in servers.get(hit.tool.server, ())]
            confidence = None
        pending = self._index.pending_in(snapshot)
        return SearchResult(hits, confidence, pending, self._index.backend_of(snapshot))

    async def asearch(
        self, query: str, limit: int | None = None, recent: Collection[str] = ()
    ) -> SearchResult:
        return await self._off_loop(self.search, query, limit, tuple(recent))

    def route(
        self,
        request: str,
        arguments: Arguments | None = None,
        *,
        need_arguments: bool = False,
        recent: Collection[str] = (),
        tenant: str = "default",
    ) -> Decision:
        """Choose a tool, locally if sure and through the cascade if not. Nothing is run.

        With `need_arguments`, arguments that cannot be filled locally are asked of the cascade.
        """
        self._index.wait(INDEXING_PATIENCE_SECONDS)
        case, local = self._decide_locally(request, arguments, recent)
        if not (shortlist := case.shortlist(local, need_arguments)):
            return local
        if self.cascade is None:
            return case.unanswered(local, NO_PROVIDER)
        # On another thread, since this one may already be running an event loop.
        escalation = self._escalate(self.cascade, case, local, shortlist, tenant)
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, escalation).result()

    async def aroute(
        self,
        request: str,
        arguments: Arguments | None = None,
        *,
        need_arguments: bool = False,
        recent: Collection[str] = (),
        tenant: str = "default",
    ) -> Decision:
        if not self._index.is_ready():
            await asyncio.to_thread(self._index.wait, INDEXING_PATIENCE_SECONDS)
        case, local = await self._off_loop(self._decide_locally, request, arguments, tuple(recent))
        if not (shortlist := case.shortlist(local, need_arguments)):
            return local
        if (cascade := await self._off_loop(lambda: self.cascade)) is None:
            return case.unanswered(local, NO_PROVIDER)
        return await self._escalate(cascade, case, local, shortlist, tenant)

    def explain(self, request: str) -> dict[str, dict[str, float]]:
        """Return the evidence behind each candidate's rank, by tool id."""
        from needleroute_runtime.catalogue import FEATURES

        _, ranking = self._rank(request, None, ())
        rows = ranking.features.astype(float).round(3).tolist()
        return {
            tool.id: dict(zip(FEATURES, row, strict=True))
            for tool, row in zip(ranking.tools, rows, strict=True)
        }

    def lookalikes(self) -> list[tuple[Tool, Tool, float]]:
        """Return the pairs of tools that read almost alike, with their cosine, closest first."""
        self.wait()
        return self._index.indexer.snapshot.catalogue.lookalikes()

    def embed(self, text: str) -> "np.ndarray":
        from needleroute_runtime.ranking import embed_request

        model, backend = self._index.loaded()
        if model.encoder is None:
            raise ModelUnavailableError(f"no embedding model is loaded: {backend.reason}")
        return embed_request(model.encoder, text)

    def set_tools(self, server: str, tools: Sequence[Tool]) -> None:
        """Replace one server's tools, and return at once."""
        self._index.set_tools({server: tools})

    @property
    def pending(self) -> list[str]:
        return self._index.pending

    def wait(self, timeout: float | None = None, progress: Progress | None = None) -> bool:
        """Wait until the model is loaded and every tool is indexed, and say whether that is so."""
        return self._index.wait(timeout, progress)

    @property
    def backend(self) -> Backend:
        return self._index.loaded()[1]

    def describe(self) -> dict[str, Any]:
        """Say which models are in use, and what to expect of them at the configured threshold."""
        model, backend = self._index.loaded()
        threshold = precision = coverage = None
        if (calibration := model.scorer.calibration) is not None:
            threshold = calibration.threshold_or(self.config.needle.confidence_threshold)
            precision, coverage = calibration.expected(threshold)
        return {
            "backend": backend.name,
            "reason": backend.reason,
            "models": {"ranker": backend.model, "arguments": self._writer.describe()},
            "calibrated": calibration is not None,
            "threshold": threshold,
            "expected_precision": precision,
            "expected_coverage": coverage,
        }

    @cached_property
    def cascade(self) -> "Cascade | None":
        from needleroute.cascade.engine import Cascade

        return Cascade.from_config(self.config, embed=self.embed)

    def reconfigure(self, config: Config) -> None:
        old, self.config = self.config, config
        if is_new_model := config.toolgate.embedding_model != old.toolgate.embedding_model:
            self._index.use_model(config.toolgate.embedding_model)
        if config.needle != old.needle:
            vars(self).pop("_writer", None)
        if is_new_model or any(
            getattr(config, key) != getattr(old, key) for key in _CASCADE_SECTIONS
        ):
            vars(self).pop("cascade", None)

    def close(self) -> None:
        self._close_index()
        if cascade := vars(self).get("cascade"):
            cascade.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @cached_property
    def _writer(self) -> "CallWriter":
        from needleroute.arguments.writer import load_writer

        return load_writer(self.config, reference=self._reference)

    def _rank(
        self, request: str, limit: int | None, recent: Collection[str]
    ) -> tuple["Snapshot[Tool]", "Ranking[Tool]"]:
        settings = self.config.toolgate
        limit = settings.top_k if limit is None else limit
        _check(request, limit)
        if self._must_wait:
            self._must_wait = not self.wait()
        snapshot = self._index.indexer.snapshot
        return snapshot, snapshot.rank(request, limit, recent, settings.session_boost)

    def _decide_locally(
        self, request: str, arguments: Arguments | None, recent: Collection[str]
    ) -> tuple[Case, Decision]:
        case = Case(request, arguments, self.search(request, recent=recent), self.config)
        model = self._index.indexer.snapshot.model
        calibration = model.scorer.calibration if model else None
        configured = self.config.needle.confidence_threshold
        threshold = calibration.threshold_or(configured) if calibration else None
        return case, case.decide_locally(threshold, self._writer)

    async def _escalate(
        self, cascade: "Cascade", case: Case, local: Decision, shortlist: list[Tool], tenant: str
    ) -> Decision:
        from needleroute.cascade.escalation import choose_tool

        try:
            choice = await choose_tool(cascade, case.request, shortlist, tenant=tenant)
        except NeedleRouteError as error:
            return case.unanswered(local, str(error))
        return case.answered(local, choice)

    async def _off_loop(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)


_CASCADE_SECTIONS = ("escalation", "cascade", "state")


def _check(request: object, limit: object) -> None:
    if not isinstance(request, str) or not request.strip():
        raise RequestError("the request must be text that says what you want to do")
    if len(request) > MAX_REQUEST_CHARS:
        raise RequestError(
            f"the request has {len(request):,} characters; the limit is {MAX_REQUEST_CHARS:,}"
        )
    if not isinstance(limit, int) or isinstance(limit, bool) or not 1 <= limit <= MAX_RESULTS:
        raise RequestError(f"limit must be a whole number from 1 to {MAX_RESULTS}")
