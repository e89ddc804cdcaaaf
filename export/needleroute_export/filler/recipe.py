"""Trains the shipped filler from scratch: `python -m needleroute_export.filler.recipe --help`."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import click
from flax import nnx

from needleroute_export.filler.calibration import calibrate
from needleroute_export.filler.composing import compose
from needleroute_export.filler.export import Base, write_filler
from needleroute_export.filler.network import FillerNetwork
from needleroute_export.filler.training import prepare, shape_for, train_network
from needleroute_export.filler.variations import ValuePool, vary
from needleroute_export.training.loop import Schedule
from needleroute_runtime.datasets import Example, load_dataset, read_examples
from needleroute_runtime.filler.cues import stems
from needleroute_runtime.filler.slots import slots_of
from needleroute_runtime.marking import LabelledCall, is_held_out, labelled_calls
from needleroute_runtime.tools import ToolSpec

HELD_OUT_SERVERS = 0.15
HELD_OUT_PRECISION = 0.97
"""Above the 95% that is promised, since other people's tools and wording differ more than ours."""
VARIATIONS = 4
COMPOSED = 14_000
STEPS = 9000


def load_calls(train: Path, written: Sequence[Path]) -> tuple[list[ToolSpec], list[LabelledCall]]:
    seal, catalogue = load_dataset(train / "seal_tools"), load_dataset(train / "mcp_catalog")
    tools = [*seal.tools, *catalogue.tools]
    examples = [example for path in written for example in read_examples(path)]
    calls = labelled_calls(tools, examples)
    calls += list(_without_values(examples, calls))[::2]
    return tools, calls + labelled_calls(tools, seal.examples)


def lessons_from(
    tools: Sequence[ToolSpec], calls: Sequence[LabelledCall], random: Random
) -> list[LabelledCall]:
    pool = ValuePool(calls)
    varied = [
        vary(call, pool, random)
        for call in calls
        for _ in range(min(len(call.acceptable), 3) * VARIATIONS // 2)
    ]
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
@click.argument("train", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("written", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(path_type=Path))
@click.option("--steps", default=STEPS, show_default=True)
@click.option("--checkpoint", type=click.Path(path_type=Path), help="Resume from this file.")
def main(train: Path, written: list[Path], out: Path, steps: int, checkpoint: Path | None) -> None:
    """Train on TRAIN/seal_tools, TRAIN/mcp_catalog and the WRITTEN requests for their tools."""
    tools, calls = load_calls(train, written)
    unseen = {tool.server for tool in tools if is_held_out(tool.server, HELD_OUT_SERVERS)}
    seen_tools = [tool for tool in tools if tool.server not in unseen]
    seen_calls = [call for call in calls if call.tool.server not in unseen]
    base = Base()
    lessons = prepare(lessons_from(seen_tools, seen_calls, Random(0)), base.int8_states)
    network = FillerNetwork(shape_for(lessons), nnx.Rngs(0))
    network = train_network(network, lessons, Schedule(steps, 3e-3, 0.1), checkpoint)
    held_out = [call for call in calls if call.tool.server in unseen]
    metadata = calibrate(base.int8_filler(network), held_out, HELD_OUT_PRECISION)
    metadata["training"] = {"requests": sum(map(len, lessons.values())), "steps": steps}
    click.echo(json.dumps(write_filler(base, network, metadata, out).metadata, indent=2))


if __name__ == "__main__":
    main()
