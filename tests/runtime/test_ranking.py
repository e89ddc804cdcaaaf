from dataclasses import replace

import numpy as np
import pytest

from needleroute_runtime import vectors
from needleroute_runtime.entries import CatalogueMaker
from needleroute_runtime.evaluation import accuracy, judge, trust
from needleroute_runtime.ranking import RankingModel, rank
from needleroute_runtime.tools import ToolSpec
from tests.support.ranker import sample, shipped


def catalogue_of(tools):
    return CatalogueMaker(tools, shipped().encoder).make()


@pytest.fixture(scope="module")
def catalogue():
    return catalogue_of(sample().tools)


def first(catalogue, request, **options):
    return rank(shipped(), catalogue, request, 5, **options).tools[0].id


def twins():
    description = "Open a new issue in a repository."
    return [
        ToolSpec(
            id=f"{host}__create_issue", server=host, name="create_issue", description=description
        )
        for host in ("github", "gitlab")
    ]


def test_the_shipped_model_beats_keywords_and_is_right_when_sure():
    ours, keywords = (
        list(map(judge(model, sample()), sample().examples))
        for model in (shipped(), RankingModel())
    )
    assert accuracy(ours)["top1"] >= max(0.8, accuracy(keywords)["top1"] + 0.4)
    assert accuracy(ours)["top5"] >= 0.97
    decided = trust(ours, shipped().scorer.calibration.threshold)
    assert decided["precision"] >= 0.95
    assert decided["coverage"] >= 0.15
    assert decided["false_matches"] == 0


def test_a_deprecated_tool_yields_to_its_successor_unless_it_is_named():
    old = ToolSpec(
        id="old", server="s", name="fetch", description="Get a page. DEPRECATED: use v2."
    )
    new = ToolSpec(id="new", server="s", name="download", description="Download the page at a URL.")
    catalogue = catalogue_of([old, new])
    assert (first(catalogue, "get a page"), first(catalogue, "fetch")) == ("new", "old")


def test_sample_values_in_a_schema_attract_no_requests():
    schema = {"properties": {"city": {"description": "The city (e.g., 'Reykjavik')"}}}
    tool = ToolSpec(id="a", server="s", name="hotels", input_schema=schema)
    keywords_only = CatalogueMaker([tool], None).make()
    assert rank(RankingModel(), keywords_only, "city", 1).tools == [tool]
    assert rank(RankingModel(), keywords_only, "Reykjavik", 1).tools == []


def test_every_name_and_id_finds_its_own_tool_first(catalogue):
    for tool in sample().tools:
        assert first(catalogue, tool.name) == first(catalogue, f" `{tool.id.upper()}` ") == tool.id


def test_an_exact_name_beats_a_better_description():
    described = ToolSpec(id="a", server="s", name="forecast", description="Weather. The weather.")
    named = ToolSpec(id="b", server="s", name="weather", description="Restart the print queue.")
    assert first(catalogue_of([described, named]), "weather", recent=["a"], boost=1) == "b"


def test_naming_the_service_picks_between_twins():
    catalogue = catalogue_of(sample().tools[:10] + twins())
    for host in ("github", "gitlab"):
        assert first(catalogue, f"open an issue on {host}") == f"{host}__create_issue"
    assert rank(shipped(), catalogue, "open an issue", 5).confidence <= 0.55


def test_a_recent_tool_wins_a_tie_without_gaining_confidence():
    catalogue = catalogue_of(twins())
    plain = rank(shipped(), catalogue, "report a bug", 5)
    for tool in twins():
        boosted = rank(shipped(), catalogue, "report a bug", 5, [tool.id], 0.15)
        assert boosted.tools[0].id == tool.id
        assert boosted.confidence == pytest.approx(plain.confidence, abs=1e-3)


def test_a_recent_tool_never_beats_a_clearly_better_one(catalogue):
    for example in sample().examples:
        plain = rank(shipped(), catalogue, example.request, 5)
        if plain.scores[0] > 2 * plain.scores[1]:
            rivals = [tool.id for tool in plain.tools[1:]]
            assert first(catalogue, example.request, recent=rivals, boost=0.15) == plain.tools[0].id


def test_a_single_tool_is_not_trusted_for_being_alone():
    alone = catalogue_of([tool for tool in sample().tools if tool.name == "current_weather"])
    assert rank(shipped(), alone, "current weather and temperature in Oslo", 1).confidence > 0.8
    assert rank(shipped(), alone, "merge my pull request", 1).confidence < 0.1


def test_examples_take_effect_without_training(catalogue):
    request = "do the friday ritual"
    assert first(catalogue, request) != "git__git_commit"
    taught = [
        replace(tool, examples=("perform the friday ritual",))
        if tool.name == "git_commit"
        else tool
        for tool in sample().tools
    ]
    assert first(catalogue_of(taught), request) == "git__git_commit"


def test_a_tools_vector_does_not_depend_on_its_company(catalogue):
    query, row = shipped().encoder.embed("anything"), np.array([0])
    alone = catalogue_of(sample().tools[:1])
    assert (alone.vectors.cosines(query, row) == catalogue.vectors.cosines(query, row)).all()


def test_a_long_request_is_read_at_both_ends(catalogue):
    filler = "It has been a long and rather ordinary day. " * 200
    assert (
        first(catalogue, f"{filler} Translate this text into Polish.") == "language__translate_text"
    )


def test_huge_and_odd_tools_are_indexed():
    recursive = {"properties": {"odd": None, "enum": {"enum": [1, None, "a"], "description": 5}}}
    recursive["properties"]["self"] = recursive
    odd = ToolSpec(
        id="odd",
        server="",
        name="",
        description="zebra \ud800 " * 1_000_000,
        input_schema=recursive,
    )
    assert first(catalogue_of([odd, *twins()]), "zebra \udfff") == "odd"


def test_an_empty_catalogue_gives_nothing():
    ranking = rank(shipped(), catalogue_of([]), "anything", 5)
    assert (ranking.tools, ranking.confidence) == ([], 0)


def test_the_graph_ranks_as_the_exact_scan_does(catalogue, monkeypatch):
    monkeypatch.setattr(vectors, "GRAPH_ABOVE", 10)
    graph = replace(catalogue, vectors=catalogue.vectors.with_graph(lambda: False))
    assert graph.vectors.nearest is not catalogue.vectors.nearest
    for example in sample().examples:
        assert first(graph, example.request) == first(catalogue, example.request)


def test_the_int8_scan_ranks_as_the_float_one_does(catalogue, monkeypatch):
    monkeypatch.setattr(vectors, "INT8_SCAN_ABOVE", 10)
    large = catalogue_of(sample().tools)
    query = shipped().encoder.embed("weather")
    assert set(large.vectors.nearest(query, 3)) == set(catalogue.vectors.nearest(query, 3))
    for example in sample().examples:
        assert first(large, example.request) == first(catalogue, example.request)


def test_lookalikes_are_the_tools_that_read_alike():
    pairs = catalogue_of(sample().tools[:10] + twins()).lookalikes()
    assert [(one.server, other.server) for one, other, _ in pairs] == [("github", "gitlab")]
