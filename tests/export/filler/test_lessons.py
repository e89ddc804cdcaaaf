"""Whatever a program does to a labelled call, the label must stay true of the request."""

from random import Random

import pytest

from needleroute_export.filler.composing import compose
from needleroute_export.filler.labels import spans_of, values_for
from needleroute_export.filler.schema_variations import vary_schema
from needleroute_export.filler.variations import ValuePool, vary
from needleroute_runtime.datasets import load_dataset
from needleroute_runtime.filler.slots import slots_of
from needleroute_runtime.literals import split_words
from needleroute_runtime.marking import labelled_calls
from tests.support.needle import EVERYDAY

DATASET = load_dataset(EVERYDAY)
CALLS = labelled_calls(DATASET.tools, DATASET.examples)
POOL = ValuePool(CALLS)


def is_findable(call):
    words = split_words(call.request)
    return all(
        value == "" or value in slot.choices or any(spans_of(value, slot, call.request, words))
        for slot in slots_of(call.tool.input_schema)
        for value in values_for(slot, call.acceptable)[:1]
    )


@pytest.mark.parametrize("seed", range(2))
def test_varied_calls_differ_and_keep_their_values_findable(seed):
    random, calls = Random(seed), list(filter(is_findable, CALLS))
    varied = [vary_schema(vary(call, POOL, random), POOL, DATASET.tools, random) for call in calls]
    assert [call for call in varied if not is_findable(call)] == []
    assert (
        sum(new.acceptable != old.acceptable for new, old in zip(varied, calls, strict=True)) > 80
    )


def test_composed_requests_state_their_values():
    random = Random(0)
    composed = list(filter(None, (compose(tool, POOL, random) for tool in DATASET.tools)))
    assert len(composed) > 50
    assert [call for call in composed if not is_findable(call)] == []
