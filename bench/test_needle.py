"""Needle at its released size. The weights are random, so only the timings mean anything.

The tokenizer is trained here with the released options. Each real decoder step runs, and its
logits are then steered to a labelled call, so the output has the length and the repeats of a real
one. "no guesses" shows the cost when nothing in the output can be foreseen.
"""

import io
import json
from collections import namedtuple
from itertools import islice
from pathlib import Path
from statistics import mean
from unittest.mock import patch

import pytest
import sentencepiece
from flax import nnx

from bench.harness import race, real_requests, real_tools, report
from needleroute import Router
from needleroute.config import Config
from needleroute_export.needle.checkpoint import Checkpoint
from needleroute_export.needle.export import write_needle
from needleroute_export.needle.jax_backend import SOURCE_STEP, reference_model
from needleroute_export.needle.network import RELEASED_SHAPE, Needle
from needleroute_runtime.datasets import load_dataset
from needleroute_runtime.marking import labelled_calls
from needleroute_runtime.needle.decoding import greedy_tokens
from needleroute_runtime.needle.model import NeedleModel
from needleroute_runtime.needle.prompt import answer_ids, fit_prompt, flat_tool, serialise
from needleroute_runtime.needle.tokenizer import NeedleTokenizer
from tests.support.needle import Steered

TRAINING_DATA = Path(__file__).parents[1] / "training_data"
Case = namedtuple("Case", "request offered source answer")


@pytest.fixture(scope="session")
def everyday():
    return load_dataset(TRAINING_DATA / "everyday")


@pytest.fixture(scope="session")
def checkpoint(everyday):
    rows = map(json.loads, (TRAINING_DATA / "requests.jsonl").read_bytes().splitlines())
    texts = [serialise([flat_tool(tool, tool.name)]) for tool in everyday.tools] * 10
    for row in rows:
        arguments = {key: values[0] for key, values in row.get("arguments", {}).items()}
        name = "".join(row["gold"]).rpartition("/")[2]
        texts += [row["query"], serialise([{"name": name, "arguments": arguments}])]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type="bpe",
        vocab_size=RELEASED_SHAPE.vocab_size,
        byte_fallback=True,
        normalization_rule_name="identity",
        user_defined_symbols=["<tool_call>", "<tools>"],
        minloglevel=2,
        **{"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3},
    )
    network = Needle(RELEASED_SHAPE, nnx.Rngs(0))
    network.head.proj.kernel[...] *= 0  # As released.
    return Checkpoint(network, NeedleTokenizer(model.getvalue()), "random weights")


@pytest.fixture(scope="session")
def bundle(checkpoint, tmp_path_factory):
    return write_needle(checkpoint, tmp_path_factory.mktemp("needle") / "needle")


@pytest.fixture(scope="session")
def calls(everyday, checkpoint):
    """The labelled calls whose answers have 20 to 30 tokens, each with that answer."""
    scripted = []
    for call in labelled_calls(everyday.tools, everyday.examples):
        [name] = fit_prompt(checkpoint.tokenizer, call.request, [call.tool]).keys
        arguments = {key: values[0] for key, values in call.acceptable.items()}
        if 20 <= len(answer := answer_ids(checkpoint.tokenizer, name, arguments)) <= 30:
            scripted.append((call, answer))
    return scripted


@pytest.mark.parametrize("tool_count", [1, 2, 5])
def test_write_a_call(benchmark, checkpoint, bundle, everyday, calls, tool_count):
    cases = []
    for call, answer in calls[::2]:
        rivals = (tool for tool in everyday.tools if tool is not call.tool)
        offered = [call.tool, *islice(rivals, tool_count - 1)]
        source = fit_prompt(checkpoint.tokenizer, call.request, offered).ids
        cases.append(Case(call.request, offered, source, answer))

    def writer(model):
        steered = model.backend = Steered(model.backend, [])

        def write(case):
            steered.script = case.answer
            assert model.propose(case.request, case.offered)

        return write

    def without_guesses(case):
        assert list(greedy_tokens(Steered(onnx, case.answer), case.source))

    onnx = NeedleModel.from_bundle(bundle).backend
    contenders = {
        "onnx": writer(NeedleModel.from_bundle(bundle)),
        "jitted jax": writer(reference_model(checkpoint)),
        "onnx, no guesses": without_guesses,
    }
    # JAX compiles each padded length once, before the timing starts.
    warmup = list({-len(case.source) // SOURCE_STEP: case for case in cases}.values())
    race(benchmark, contenders, warmup + cases, warmup=len(warmup))
    tokens = {
        "prompt": mean(len(case.source) for case in cases),
        "output": mean(len(case.answer) for case in cases),
    }
    report(benchmark, {"mean tokens": tokens})


@pytest.mark.parametrize("threshold", [None, 0], ids=["default threshold", "deciding everything"])
def test_route(benchmark, bundle, everyday, calls, threshold):
    """The whole local `route` on 10,000 tools, over the requests on which Needle runs."""
    own = [
        {"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema}
        for tool in everyday.tools
    ]
    model = NeedleModel.from_bundle(bundle)
    steered = model.backend = Steered(model.backend, [])
    needle = {"model_path": str(bundle.folder), "confidence_threshold": threshold}
    with (
        patch.object(NeedleModel, "from_bundle", return_value=model),
        Router(real_tools(10_000 - len(own)) + own, config=Config(needle=needle)) as router,
    ):
        router.wait()
        for request in real_requests(20):
            router.search(request)
        least = router.describe()["threshold"]
        decided = [
            (call, answer)
            for call, answer in calls
            if (found := router.search(call.request)).hits[0].tool.name == call.tool.name
            and found.confidence >= least
        ]

        def route(case):
            call, steered.script = case
            router.route(call.request)

        race(benchmark, {"route with needle": route}, decided, warmup=5)
    report(benchmark, {"timed": {"requests": len(decided) - 5}})
