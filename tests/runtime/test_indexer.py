import threading
from dataclasses import replace

import pytest

from needleroute.routing.vector_store import SqliteVectorStore
from needleroute_runtime import entries
from needleroute_runtime.indexer import Indexer
from tests.support.ranker import sample, shipped


class Watched:
    """The real model, which counts the texts that it embeds and can be held up."""

    def __init__(self, fingerprint="one"):
        self.calls = 0
        self.allowed = threading.Semaphore(1_000_000)
        encoder = replace(shipped().encoder, network=self._network, fingerprint=fingerprint)
        assert encoder.width
        self.model, self.calls = replace(shipped(), encoder=encoder), 0

    def _network(self, ids):
        if threading.current_thread() is not threading.main_thread():
            self.allowed.acquire()
            self.calls += 1
        return shipped().encoder.network(ids)


def index(store, tools, watched):
    indexer, servers = Indexer(store), {"all": tools}
    indexer.update(servers, watched.model)
    assert indexer.wait_for(lambda: indexer.snapshot.model and not indexer.snapshot.unfinished, 60)
    indexer.close()
    return indexer.snapshot


@pytest.fixture
def store(tmp_path):
    return SqliteVectorStore(tmp_path / "vectors.sqlite")


def test_a_restart_embeds_only_what_changed_and_ranks_the_same(store):
    tools = sample().tools
    cold, warm, edited, other = Watched(), Watched(), Watched(), Watched("another model")
    rankings = [index(store, tools, each).rank("rename it", 5, (), 0) for each in (cold, warm)]
    index(store, [replace(tools[0], description="Print a file."), *tools[1:]], edited)
    index(store, tools, other)
    assert (warm.calls, edited.calls) == (0, 3)
    assert min(cold.calls, other.calls) > 2 * len(tools)
    assert rankings[0].scores == rankings[1].scores


def test_a_broken_store_costs_only_time_and_is_left_alone(tmp_path, caplog):
    path = tmp_path / "vectors.sqlite"
    path.write_bytes(b"not a database" * 100)
    snapshot = index(SqliteVectorStore(path), sample().tools, Watched())
    assert snapshot.rank("take a screenshot", 1, (), 0).tools[0].name == "take_screenshot"
    assert caplog.text.count("not being kept") == 1
    assert path.read_bytes() == b"not a database" * 100


def test_a_search_during_indexing_finds_unembedded_tools_and_claims_no_confidence(monkeypatch):
    monkeypatch.setattr(entries, "CHUNK", 2)
    watched, indexer = Watched(), Indexer(None)
    watched.allowed = threading.Semaphore(6)
    indexer.update({"early": sample().tools[:2], "late": sample().tools[2:]}, watched.model)
    try:
        assert indexer.wait_for(lambda: indexer.snapshot.unfinished == {"late"}, 60)
        ranking = indexer.snapshot.rank("take a screenshot", 1, (), 0)
    finally:
        watched.allowed.release(1_000_000)
        indexer.close()
    assert (ranking.tools[0].name, ranking.confidence) == ("take_screenshot", None)
