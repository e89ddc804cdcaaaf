import math

import pytest

from needleroute_runtime.entries import CatalogueMaker
from needleroute_runtime.keywords import Field
from needleroute_runtime.tools import ToolSpec


def test_scores_follow_the_bm25_formula_and_count_matched_name_words():
    tools = [
        ToolSpec(id="1", server="", name="red_fox", description="fox den"),
        ToolSpec(id="2", server="", name="owl", description=""),
    ]
    scores, _ = CatalogueMaker(tools, None).make().keywords.match(["fox", "fox", "unknown"])
    # The name counts twice: "fox" is 3 of 6 terms, and the mean length is 4.
    expected = math.log(3 / 1.5) * 3 * 2.2 / (3 + 1.2 * (0.25 + 0.75 * 6 / 4))
    assert scores[Field.TEXT].tolist() == pytest.approx([expected, 0])
    assert scores[Field.NAME].tolist() == pytest.approx([0.5, 0])


def test_tools_with_no_terms_at_all_match_nothing():
    keywords = CatalogueMaker([ToolSpec(id="1", server="", name="?")], None).make().keywords
    assert not keywords.match(["fox"])[0].any()
