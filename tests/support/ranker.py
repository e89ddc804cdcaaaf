"""The shipped ranker and the bundled sample, loaded once for all tests."""

import json
from functools import cache

from needleroute_runtime.datasets import SAMPLE, load_dataset
from needleroute_runtime.ranker_bundle import SHIPPED, load_bundle


@cache
def shipped():
    return load_bundle(SHIPPED)


@cache
def sample():
    return load_dataset(SAMPLE)


def sample_dicts(**annotations_by_name):
    tools = map(json.loads, (SAMPLE / "tools.jsonl").read_text().splitlines())
    return [tool | {"annotations": annotations_by_name.get(tool["name"], {})} for tool in tools]


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)
