"""Searches in made-up catalogues of every size, from which the scorer learns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needleroute_runtime.datasets import Dataset, Example
from needleroute_runtime.encoder import Encoder
from needleroute_runtime.entries import CatalogueMaker, VectorStore
from needleroute_runtime.ranking import embed_request

NO_FIT_SHARE = 0.12
WITHDRAWN_SHARE = 0.15
MAX_REQUESTS_PER_CATALOGUE = 100


@dataclass(frozen=True)
class Episode:
    features: np.ndarray
    right: np.ndarray
    """For each shortlisted tool. All false if none fits or the shortlist missed it."""
    has_answer: bool
    tools: int


class EpisodeMaker:
    def __init__(
        self, dataset: Dataset, encoder: Encoder, store: VectorStore | None = None
    ) -> None:
        self._maker = CatalogueMaker(dataset.tools, encoder, store)
        self._examples = dataset.examples
        self._vectors = [embed_request(encoder, example.request) for example in dataset.examples]
        self._tool_count = len(dataset.tools)
        self._servers = defaultdict(list)
        for tool in dataset.tools:
            self._servers[tool.server].append(tool.id)
        asked = {tool_id for example in dataset.examples for tool_id in example.gold}
        self._asked_servers = [name for name, ids in self._servers.items() if asked & set(ids)]

    def sample(self, count: int, random: np.random.Generator) -> list[Episode]:
        """Draw about `count` episodes, evenly over the logarithm of the catalogue's size."""
        sizes = np.geomspace(1, self._tool_count, 16).round().astype(int)
        episodes: list[Episode] = []
        for size in sizes:
            goal = len(episodes) + count // len(sizes)
            while len(episodes) < goal:
                episodes += self._in_catalogue(self._draw_tools(size, random), random)
        return episodes

    def in_whole_catalogue(self) -> list[Episode]:
        return self._search(None, range(len(self._examples)))

    def _draw_tools(self, size: int, random: np.random.Generator) -> tuple[list[str], list[str]]:
        """Take whole servers, as users do. Return the tools offered and those withdrawn."""
        servers = [*random.permutation(self._asked_servers), *random.permutation([*self._servers])]
        offered: list[str] = []
        withdrawn: list[str] = []
        for server in dict.fromkeys(servers):
            for position in random.permutation(len(self._servers[server])):
                is_offered = len(offered) < size and random.random() > WITHDRAWN_SHARE
                (offered if is_offered else withdrawn).append(self._servers[server][position])
            if len(offered) == size:
                break
        return offered, withdrawn

    def _in_catalogue(
        self, drawn: tuple[list[str], list[str]], random: np.random.Generator
    ) -> list[Episode]:
        offered, withdrawn = map(set, drawn)
        fitting, near_misses, strangers = [], [], []
        for number, example in enumerate(self._examples):
            if not offered.isdisjoint(example.gold):
                fitting.append(number)
            else:
                (strangers if withdrawn.isdisjoint(example.gold) else near_misses).append(number)
        most = min(MAX_REQUESTS_PER_CATALOGUE, 2 * len(offered))
        chosen = random.permutation(fitting)[:most].tolist()
        misfits = len(chosen) * NO_FIT_SHARE / (1 - NO_FIT_SHARE)
        for group in (near_misses, strangers):
            chosen += random.permutation(group)[: random.poisson(misfits / 2)].tolist()
        return self._search(drawn[0], chosen)

    def _search(self, ids: list[str] | None, numbers: Sequence[int]) -> list[Episode]:
        catalogue = self._maker.make(ids)
        offered = {tool.id for tool in catalogue.tools}

        def episode(example: Example, vector: np.ndarray) -> Episode:
            shortlist = catalogue.shortlist(example.request, vector, 1)
            right = np.array([catalogue.tools[row].id in example.gold for row in shortlist.rows])
            has_answer = not offered.isdisjoint(example.gold)
            return Episode(shortlist.features, right, has_answer, len(offered))

        return [episode(self._examples[number], self._vectors[number]) for number in numbers]
