"""Builds contrastive batches in which the wrong tools are hard to tell from the right one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from needleroute_runtime.datasets import Dataset, Example
from needleroute_runtime.encoder import MAX_TOKENS, Encoder
from needleroute_runtime.views import request_view, views

ROWS = 24
MAX_TOOLS = 64
NO_TOOL = MAX_TOOLS
MAX_REQUESTS = 128
GROUP_SIZE = 12
NEIGHBOURS = 24
WHOLE_VIEW_SHARE = 0.25
# Tools this alike on different servers are taken to do the same job.
SAME_JOB_COSINE = 0.8


class Batch(NamedTuple):
    """Texts packed end to end into rows, so that every batch has one shape and little padding."""

    ids: np.ndarray
    positions: np.ndarray
    slots: np.ndarray
    """Which text each token is from: tools count from 0, requests from MAX_TOOLS; -1 is padding."""
    answers: np.ndarray
    """Each request's tool, NO_TOOL if none fits, or -1 where the batch has no request."""
    rivals: np.ndarray
    """[requests, tools + 1]: true where the tool takes part in the request's softmax."""


class Pool:
    """The tools of one dataset that have requests, with each one's nearest neighbours."""

    def __init__(self, dataset: Dataset, encoder: Encoder, requests_per_tool: int = 3) -> None:
        examples = defaultdict(list)
        for example in dataset.examples:
            for tool_id in example.gold or example.candidates:
                examples[tool_id].append(example)
        self.tools = [tool for tool in dataset.tools if tool.id in examples]
        self.examples = [examples[tool.id] for tool in self.tools]
        self.requests_per_tool = requests_per_tool
        self.tokenize = encoder.tokenize
        self.vectors = np.array([encoder.embed(views(tool).summary) for tool in self.tools])
        self.servers = np.unique([tool.server for tool in self.tools], return_inverse=True)[1]

    def batch(self, random: np.random.Generator) -> Batch:
        packer = _Packer()
        members: list[int] = []
        asked: list[tuple[Example, int]] = []
        for index in self._draw(random):
            view = views(self.tools[index])
            text = view.whole if random.random() < WHOLE_VIEW_SHARE else view.summary
            if len(members) == MAX_TOOLS or not packer.add(self.tokenize(text), len(members)):
                break
            for pick in random.permutation(len(self.examples[index]))[: self.requests_per_tool]:
                example = self.examples[index][pick]
                ids = self.tokenize(request_view(example.request))
                if len(asked) < MAX_REQUESTS and packer.add(ids, MAX_TOOLS + len(asked)):
                    asked.append((example, len(members)))
            members.append(index)

        servers, vectors = self.servers[members], self.vectors[members]
        same_job = (vectors @ vectors.T > SAME_JOB_COSINE) & (servers[:, None] != servers)
        answers = np.full(MAX_REQUESTS, -1, np.int32)
        rivals = np.zeros((MAX_REQUESTS, MAX_TOOLS + 1), bool)
        rivals[:, NO_TOOL] = True
        for row, (example, member) in enumerate(asked):
            if example.gold:
                also_right = [self.tools[index].id in example.gold for index in members]
                rivals[row, : len(members)] = ~(same_job[member] | also_right)
            answers[row], rivals[row, member] = member if example.gold else NO_TOOL, True
        return Batch(packer.ids, packer.positions, packer.slots, answers, rivals)

    def _draw(self, random: np.random.Generator) -> Iterator[int]:
        """Yield distinct tools in groups: a random one, its siblings and its neighbours."""
        seen: set[int] = set()
        for anchor in random.permutation(len(self.tools)):
            siblings = np.flatnonzero(self.servers == self.servers[anchor])
            nearest = np.argsort(self.vectors @ -self.vectors[anchor])[:NEIGHBOURS]
            halves = (random.permutation(part)[: GROUP_SIZE // 2] for part in (siblings, nearest))
            for index in map(int, np.concatenate([[anchor], *halves])):
                if index not in seen:
                    seen.add(index)
                    yield index


class _Packer:
    def __init__(self) -> None:
        self.ids = np.zeros((ROWS, MAX_TOKENS), np.int32)
        self.positions = np.zeros_like(self.ids)
        self.slots = np.full_like(self.ids, -1)
        self._used = np.zeros(ROWS, int)

    def add(self, ids: Sequence[int], slot: int) -> bool:
        """Put a text in the first row that has room, and say whether one had."""
        roomy = np.flatnonzero(self._used + len(ids) <= MAX_TOKENS)
        if not len(roomy):
            return False
        row = roomy[0]
        span = row, slice(self._used[row], self._used[row] + len(ids))
        self.ids[span], self.positions[span], self.slots[span] = ids, range(len(ids)), slot
        self._used[row] += len(ids)
        return True
