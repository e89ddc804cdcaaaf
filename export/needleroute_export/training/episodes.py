"""Searches in made-up catalogues of every size, from which the scorer learns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from needleroute_runtime.datasets import Dataset
from needleroute_runtime.encoder import Encoder
from needleroute_runtime.entries import CatalogueMaker
from needleroute_runtime.lessons import Lessons
from needleroute_runtime.ranking import embed_request

SIZES = 16
WITHDRAWN_SHARE = 0.15
MAX_REQUESTS_PER_CATALOGUE = 100


@dataclass(frozen=True)
class Episode:
    features: np.ndarray
    right: np.ndarray
    """For each shortlisted tool. All false if none fits or the shortlist missed it."""
    taught: np.ndarray | None


def misfits_per_fit(tools: int) -> float:
    """The odds that no tool fits: the fewer tools there are, the more requests go past them."""
    return 0.1 + 3 / tools**2


class EpisodeMaker:
    def __init__(self, dataset: Dataset, encoder: Encoder, lessons: Lessons | None = None) -> None:
        self._maker = CatalogueMaker(dataset.tools, encoder, lessons)
        self._examples = dataset.examples
        self._vectors = [embed_request(encoder, example.request) for example in dataset.examples]
        self._tool_count = len(dataset.tools)
        self._servers = defaultdict(list)
        for tool in dataset.tools:
            self._servers[tool.server].append(tool.id)
        self._answered_by, self._missed_by = defaultdict(list), defaultdict(list)
        for number, example in enumerate(dataset.examples):
            for tool_id in example.gold:
                self._answered_by[tool_id].append(number)
            for tool_id in () if example.gold else example.candidates:
                self._missed_by[tool_id].append(number)
        self._asked_servers = [
            name for name, ids in self._servers.items() if self._answered_by.keys() & ids
        ]

    def sample(self, count: int, random: np.random.Generator) -> list[Episode]:
        """Draw about `count` episodes, evenly over the logarithm of the catalogue's size."""
        episodes: list[Episode] = []
        for size in np.geomspace(1, self._tool_count, SIZES).round().astype(int).tolist():
            goal = len(episodes) + count // SIZES
            while len(episodes) < goal:
                offered, withdrawn = self._draw_tools(size, random)
                if numbers := self._draw_requests(offered, withdrawn, random):
                    episodes += self._search(offered, numbers)
        return episodes

    def in_whole_catalogue(self) -> list[Episode]:
        numbers = [n for n, each in enumerate(self._examples) if each.gold or not each.candidates]
        return self._search(None, numbers)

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

    def _draw_requests(
        self, offered: list[str], withdrawn: list[str], random: np.random.Generator
    ) -> list[int]:
        def some(numbers: Sequence[int], count: int) -> list[int]:
            return [numbers[n] for n in random.permutation(len(numbers))[:count]]

        fitting = [number for tool in offered for number in self._answered_by.get(tool, ())]
        near_misses = [number for tool in withdrawn for number in self._answered_by.get(tool, ())]
        if len(offered) == 1:  # A written near miss is only known not to fit its own tool.
            near_misses = self._missed_by.get(offered[0], near_misses)
        chosen = some(fitting, min(MAX_REQUESTS_PER_CATALOGUE, len(offered)))
        misfits = len(chosen) * misfits_per_fit(len(offered))
        strangers = random.integers(len(self._examples), size=random.poisson(misfits / 4)).tolist()
        strangers = [n for n in strangers if not self._examples[n].candidates]
        return chosen + some(near_misses, random.poisson(misfits * 3 / 4)) + strangers

    def _search(self, ids: Sequence[str] | None, numbers: Sequence[int]) -> list[Episode]:
        catalogue = self._maker.make(ids)

        def episode(number: int) -> Episode:
            example = self._examples[number]
            shortlist = catalogue.shortlist(example.request, self._vectors[number], 1)
            right = [catalogue.tools[row].id in example.gold for row in shortlist.rows]
            return Episode(shortlist.features, np.array(right), shortlist.taught)

        return list(map(episode, numbers))
