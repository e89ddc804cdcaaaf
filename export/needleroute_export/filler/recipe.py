"""Trains the shipped filler from scratch: `python -m needleroute_export.filler.recipe --help`."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import NamedTuple

import click
from flax import nnx

from needleroute_export.filler.calibration import calibrate
from needleroute_export.filler.composing import compose
from needleroute_export.filler.export import Base, write_filler
from needleroute_export.filler.network import Committee
from needleroute_export.filler.schema_variations import vary_schema
from needleroute_export.filler.training import prepare, shape_for, train_network
from needleroute_export.filler.variations import ValuePool, vary
from needleroute_export.training.loop import Schedule
from needleroute_runtime.datasets import Example, load_dataset, read_examples
from needleroute_runtime.filler.cues import stems
from needleroute_runtime.filler.slots import slots_of
from needleroute_runtime.marking import LabelledCall, is_held_out, labelled_calls
from needleroute_runtime.tools import ToolSpec

HELD_OUT_SERVERS = 0.12
HELD_OUT_PRECISION = 0.98
"""Above the 95% that is promised, since other people's tools and wording differ more than ours."""
LOWEST_THRESHOLD = 0.95
"""For the same reason, each single call must be this likely."""
VARIATIONS_PER_ARGUMENT = 2
COMPOSED = 14_000
STEPS = 4000
_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


class Material(NamedTuple):
    tools: list[ToolSpec]
    examples: list[Example]
    seen: list[LabelledCall]
    held_out: dict[str, list[LabelledCall]]
    """Calls to tools whose servers are in no other part."""


def gather(train: Path, written: Path) -> Material:
    seal, catalogue = load_dataset(train / "seal_tools"), load_dataset(train / "mcp_catalog")
    tools = [*seal.tools, *catalogue.tools]
    examples = read_examples(written / "requests.jsonl")
    calls = labelled_calls(tools, examples)
    calls += list(_without_values(examples, calls))[::2]
    calls += filter(_is_stated, labelled_calls(tools, seal.examples))
    sentences = labelled_calls(tools, read_examples(written / "arguments.jsonl"))
    everyday = load_dataset(written / "everyday")
    unseen = {tool.server for tool in tools if is_held_out(tool.server, HELD_OUT_SERVERS)}
    return Material(
        [tool for tool in tools if tool.server not in unseen],
        examples,
        [call for call in calls + 2 * sentences if call.tool.server not in unseen],
        {
            "unseen servers": [call for call in calls + sentences if call.tool.server in unseen],
            "everyday": labelled_calls(everyday.tools, everyday.examples),
        },
    )


def _is_stated(call: LabelledCall) -> bool:
    """Some of Seal-Tools' labels are random values that the request never mentions."""
    return all(str(values[0]) in call.request for values in call.acceptable.values())


def _lessons(
    tools: Sequence[ToolSpec], calls: Sequence[LabelledCall], examples: Sequence[Example]
) -> list[LabelledCall]:
    random, pool = Random(0), ValuePool(calls)
    remarks = {
        each.gold[0]: each.request
        for each in examples
        if each.gold and each.arguments is None and each.request[-1] in ".?"
    }
    varied = []
    for call in calls:
        for _ in range(min(len(call.acceptable), 4) * VARIATIONS_PER_ARGUMENT):
            other = vary_schema(vary(call, pool, random), pool, tools, random)
            if random.random() < 0.35:  # Longer requests, with sentences that hold no value.
                remark = remarks.get(call.tool.id, "")
                other = replace(other, request=f"{remark} {other.request}".strip())
            varied.append(other)
    # Tools with several parameters have the most to teach.
    weights = [min(len(slots_of(tool.input_schema) or ()), 4) ** 2 for tool in tools]
    composed = (compose(tool, pool, random) for tool in random.choices(tools, weights, k=COMPOSED))
    return [*calls, *varied, *filter(None, composed)]


def _without_values(
    examples: Sequence[Example], calls: Sequence[LabelledCall]
) -> Iterator[LabelledCall]:
    """Yield unlabelled requests that hold no name or number, for tools that need one."""
    needy = {
        call.tool.id: call.tool
        for call in calls
        if (slots := slots_of(call.tool.input_schema))
        if any(slot.required for slot in slots) and not any(slot.choices for slot in slots)
        if all(re.search(r"[A-Z\d/.]", str(values[0])) for values in call.acceptable.values())
    }
    for example in examples:
        if example.arguments is None and example.gold and (tool := needy.get(example.gold[0])):
            marked = " ".join(re.findall(r" [A-Z]\w*|\d+|\w+[/.]\w+", example.request))
            if stems(marked) <= stems(f"{tool.server} {tool.name}"):
                yield LabelledCall(example.request, tool, {})


@click.command()
@click.argument("train", type=_FOLDER)
@click.argument("written", type=_FOLDER)
@click.option("--out", required=True, type=click.Path(path_type=Path))
@click.option("--steps", default=STEPS, show_default=True)
@click.option("--checkpoint", type=click.Path(path_type=Path), help="Resume from this file.")
def main(train: Path, written: Path, out: Path, steps: int, checkpoint: Path | None) -> None:
    """Train on the public sets in TRAIN and the requests in WRITTEN (training_data)."""
    tools, examples, seen, held_out = gather(train, written)
    base = Base()
    lessons = prepare(_lessons(tools, seen, examples), base.int8_states)
    network = Committee(shape_for(lessons), nnx.Rngs(0))
    network = train_network(network, lessons, Schedule(steps, 3e-3, 0.1), checkpoint)
    metadata = calibrate(base.int8_filler(network), held_out, HELD_OUT_PRECISION, LOWEST_THRESHOLD)
    metadata["training"] = {"requests": sum(map(len, lessons.values())), "steps": steps}
    click.echo(json.dumps(write_filler(base, network, metadata, out).metadata, indent=2))


if __name__ == "__main__":
    main()
