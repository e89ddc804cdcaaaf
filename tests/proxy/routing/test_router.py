import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import needleroute
from needleroute import Config, NeedleRouteError, Router
from needleroute.policy.plain import tools_from_dicts
from needleroute.routing.results import hit_to_dict
from tests.support.ranker import sample, sample_dicts


@pytest.fixture
def router():
    with Router(sample_dicts()) as router:
        yield router


def ids(result):
    return [hit.tool.id for hit in result.hits]


def test_every_public_name_loads():
    for name in needleroute.__all__:
        assert getattr(needleroute, name).__name__ == name


def test_the_first_search_is_complete(router):
    result = router.search("take a screenshot of the page")
    assert (len(result.hits), result.pending, result.backend) == (10, [], "onnx")
    assert ids(result)[0] == "browser__take_screenshot"
    assert 0.9 < result.confidence <= 1
    assert [hit.score for hit in result.hits] == sorted(
        (h.score for h in result.hits), reverse=True
    )


def test_a_limit_above_the_shortlist_is_honoured(router):
    assert len(set(ids(router.search("files", 45)))) == 45


@pytest.mark.parametrize(
    ("query", "limit", "message"),
    [
        ("  ", 5, "must be text"),
        (None, 5, "must be text"),
        ("x" * 1_000_000, 5, "the limit is 100,000"),
        ("x", 0, "from 1 to 200"),
        ("x", True, "from 1 to 200"),
    ],
    ids=["blank", "none", "huge", "zero", "boolean"],
)
def test_a_bad_request_is_refused_with_its_cause(router, query, limit, message):
    with pytest.raises(NeedleRouteError, match=message):
        router.search(query, limit)


def test_withdrawn_tools_vanish_at_once_and_new_ones_arrive(router):
    assert "browser__take_screenshot" in ids(router.search("screenshot"))
    router.set_tools("browser", [])
    assert "browser__take_screenshot" not in ids(router.search("screenshot"))
    camera = {"server": "camera", "name": "snap", "description": "Capture a screenshot."}
    router.set_tools("camera", tools_from_dicts([camera], router.config))
    assert router.wait(60)
    assert (ids(router.search("screenshot"))[0], router.pending) == ("camera__snap", [])


def test_threads_and_coroutines_get_the_answers_of_a_lone_caller(router):
    requests = [example.request for example in sample().examples[:40]]
    alone = [router.search(request) for request in requests]

    async def together():
        return await asyncio.gather(*map(router.asearch, requests))

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(router.search, requests)) == alone
    assert asyncio.run(together()) == alone


def test_descriptions_are_cut_for_the_answer_but_searched_whole():
    long = {"name": "tool", "description": "word " * 200 + "axolotl"}
    with Router([long, *sample_dicts()]) as router:
        [hit] = router.search("axolotl", 1).hits
    assert hit.tool.id == "tool"
    assert len(hit_to_dict(hit, 50)["description"]) <= 50


def test_status_figures_follow_the_configured_threshold(router):
    default = router.describe()
    router.reconfigure(Config(needle={"confidence_threshold": 0.3}))
    bold = router.describe()
    assert bold["threshold"] == 0.3
    assert bold["expected_precision"] < 0.95 <= default["expected_precision"]
    assert bold["expected_coverage"] > default["expected_coverage"]
