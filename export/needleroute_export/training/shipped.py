"""Trains the ranker that ships: `python -m needleroute_export.training.shipped --help`."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from needleroute_export.adapter import Adapter, average, new_adapter, save_adapter
from needleroute_export.ranker import FlaxRanker
from needleroute_export.training.batches import Pool
from needleroute_export.training.contrastive import RANK, train_adapter
from needleroute_export.training.episodes import Episode, EpisodeMaker
from needleroute_export.training.fusion import fit_scorer
from needleroute_export.training.loop import Schedule
from needleroute_runtime.datasets import Dataset, Example, load_dataset, read_examples
from needleroute_runtime.encoder import Encoder
from needleroute_runtime.hub import MINILM
from needleroute_runtime.ranker_bundle import ADAPTER, SHIPPED, Recipe
from needleroute_runtime.ranking import RankingModel
from needleroute_runtime.terms import terms
from needleroute_runtime.views import views

HELD_OUT_PERCENT = 15
SCHEDULE = Schedule(steps=1200, learning_rate=2e-3)
# Averaging runs, and going only part of the way to them, keeps more of what MiniLM knew.
RUNS = 2
KEPT_SHARE = 0.65
TLDR_SHARE = 0.25
EPISODES = {"mcp_catalog": 12_000, "seal_tools": 8000, "tldr": 4000, "clinc150": 4000}
MAX_REQUESTS = 4000
NAMING_SHARE = 0.1
KEYWORD_SEARCH_SHARE = 0.3


def is_held_out(server: str) -> bool:
    """Whole servers are kept from the encoder, so the scorer meets tools as users bring them."""
    return zlib.crc32(server.encode()) % 100 < HELD_OUT_PERCENT


def load_sources(data: Path, requests: Path) -> dict[str, Dataset]:
    written = read_examples(requests)
    sources = {name: load_dataset(data / name) for name in EPISODES}
    return {
        name: _about(replace(source, examples=source.examples + written))
        for name, source in sources.items()
    }


def train_encoder(sources: dict[str, Dataset], work: Path) -> None:
    untrained = FlaxRanker(Recipe(MINILM))
    encoder = untrained.int8_encoder()
    mcp, seal, tldr = (_part(sources[n], False) for n in ("mcp_catalog", "seal_tools", "tldr"))
    schemas = Dataset("schemas", mcp.tools + seal.tools, mcp.examples + seal.examples)
    pools = [(Pool(schemas, encoder), 1 - TLDR_SHARE), (Pool(tldr, encoder, 2), TLDR_SHARE)]
    start = new_adapter(untrained.bert, rank=RANK)

    def run(seed: int) -> Adapter:
        schedule, checkpoint = replace(SCHEDULE, seed=seed), work / f"encoder-{seed}.npz"
        return train_adapter(untrained.bert, start, "mean", pools, schedule, checkpoint)

    save_adapter(average([run(seed) for seed in range(RUNS)], KEPT_SHARE), work / ADAPTER)


def held_out_episodes(sources: dict[str, Dataset], encoder: Encoder) -> list[Episode]:
    random = np.random.default_rng(0)
    episodes = []
    for name, source in sources.items():
        # The encoder saw none of clinc150.
        unseen = source if name == "clinc150" else _part(source, True)
        picks = random.permutation(len(unseen.examples))[:MAX_REQUESTS]
        unseen = replace(unseen, examples=[unseen.examples[pick] for pick in picks])
        if name in ("mcp_catalog", "seal_tools"):
            unseen.examples.extend(_keyword_searches(unseen, random))
        if name == "mcp_catalog":  # The other servers join as distractors, to reach 10,000 tools.
            unseen = _with_service_names(replace(unseen, tools=source.tools), random)
        episodes += EpisodeMaker(unseen, encoder).sample(EPISODES[name], random)
    return episodes


def _part(dataset: Dataset, held_out: bool) -> Dataset:
    tools = [tool for tool in dataset.tools if is_held_out(tool.server) == held_out]
    return _about(replace(dataset, tools=tools))


def _about(dataset: Dataset) -> Dataset:
    """Keep the examples that concern the dataset's tools, or no tool at all."""
    ids = {tool.id for tool in dataset.tools}

    def concerns(named: Sequence[str]) -> bool:
        return not named or not ids.isdisjoint(named)

    examples = [each for each in dataset.examples if concerns(each.gold or each.candidates)]
    return replace(dataset, examples=examples)


def _keyword_searches(dataset: Dataset, random: np.random.Generator) -> Iterator[Example]:
    """Written requests mostly avoid a tool's own words, but agents often search by just those."""
    for tool in dataset.tools:
        words = [word for word in dict.fromkeys(views(tool).summary.split()) if terms(word)]
        if words and random.random() < KEYWORD_SEARCH_SHARE:
            picks = np.sort(random.permutation(len(words))[: random.integers(1, 6)])
            yield Example(" ".join(words[pick].strip(":.,") for pick in picks), (tool.id,))


def _with_service_names(dataset: Dataset, random: np.random.Generator) -> Dataset:
    """Shorten `owner_x-mcp-server` to `x`, as users do, and have some requests name the service."""

    def short(server: str) -> str:
        words = re.split(r"[-_]", server.split("_", 1)[-1].lower())
        return "-".join(word for word in words if word not in ("mcp", "server")) or server

    tools = [replace(tool, server=short(tool.server)) for tool in dataset.tools]
    servers = {tool.id: tool.server for tool in tools}

    def named(example: Example) -> Example:
        if not example.gold or random.random() > NAMING_SHARE:
            return example
        return replace(example, request=f"{servers[example.gold[0]]} {example.request}")

    return Dataset(dataset.name, tools, list(map(named, dataset.examples)))


@click.command()
@click.option("--data", type=Path, default="data/train", show_default=True)
@click.option("--requests", type=Path, default="training_data/requests.jsonl", show_default=True)
@click.option("--work", type=Path, default=".tools/ranker", help="Holds the run, to resume it.")
@click.option("--out", type=Path, default=SHIPPED)
def main(data: Path, requests: Path, work: Path, out: Path) -> None:
    """Train the encoder's adapter, fit and calibrate the scorer, and export the bundle."""
    sources = load_sources(data, requests)
    if not (work / ADAPTER).exists():
        train_encoder(sources, work)
    ranker = FlaxRanker(Recipe(MINILM, work / ADAPTER))
    episodes = held_out_episodes(sources, ranker.int8_encoder())
    click.echo(ranker.export(out, model=RankingModel(scorer=fit_scorer(episodes))))


if __name__ == "__main__":
    main()
