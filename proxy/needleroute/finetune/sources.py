"""Gathers the tools, and examples for them from every source."""

import json
import logging
import time
from collections.abc import Sequence
from pathlib import Path

from needleroute.config import Config
from needleroute.finetune.example_files import ExampleError, read_example_file
from needleroute.home import home
from needleroute.metrics.store import learned_pairs
from needleroute.stores.files import write_atomically
from needleroute_runtime.datasets import Dataset, Example, read_tools
from needleroute_runtime.tools import ToolSpec

logger = logging.getLogger(__name__)


def gather(
    config: Config, tools_file: Path | None, example_files: Sequence[Path], generate: int | None
) -> Dataset:
    tools = read_tools(tools_file) if tools_file else _configured_tools(config)
    if not tools:
        raise ExampleError("there are no tools to learn; configure a server, or give --tools FILE")
    ids = {tool.id for tool in tools}
    examples = [example for path in example_files for example in read_example_file(path, tools)]
    examples += [Example(request, (tool.id,)) for tool in tools for request in tool.examples]
    examples += [Example(text, (tool,)) for text, tool in learned_pairs(config) if tool in ids]
    if generate:
        examples += _generated(config, tools, generate)
    return Dataset("finetune", tools, examples)


def _configured_tools(config: Config) -> list[ToolSpec]:
    from needleroute.inventory import take_inventory

    return [tool for server in take_inventory(config) for tool in server.tools]


def _generated(config: Config, tools: Sequence[ToolSpec], per_tool: int) -> list[Example]:
    from needleroute.cascade.engine import Cascade
    from needleroute.finetune.generate import generate_examples

    with Cascade(config) as cascade:
        examples = generate_examples(cascade, tools, per_tool)
    if examples:  # They cost money, so they must outlive a failed or repeated run.
        path = home() / "examples" / time.strftime("generated-%Y%m%d-%H%M%S.jsonl")
        lines = (json.dumps({"request": each.request, "tool": each.gold[0]}) for each in examples)
        write_atomically(path, "".join(f"{line}\n" for line in lines).encode())
        logger.warning("the written requests are in %s; reuse them with --examples", path)
    return examples
