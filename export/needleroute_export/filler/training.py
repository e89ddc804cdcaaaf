"""Trains the filler's network on labelled calls."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from tqdm import tqdm

from needleroute_export.filler.labels import right_outcomes
from needleroute_export.filler.network import Committee, FillerNetwork, FillerShape, padded
from needleroute_export.needle.weights import as_stored
from needleroute_export.training.loop import Schedule, train
from needleroute_runtime.filler.grid import FIRST_SPAN, Grid, Inputs, Tensor, lay_out
from needleroute_runtime.filler.states import WordStates
from needleroute_runtime.marking import LabelledCall

# Grids are padded to one of these (rows, columns). Each is compiled once.
SIZES = [(2, 16), (4, 18), (5, 28), (10, 24), (7, 44), (24, 30), (18, 72)]
CELLS_PER_BATCH = 4500
MEAN_BATCH = 32
STATE_DROPOUT = 0.25
IMPOSSIBLE = -1e9

Tree = TypeVar("Tree")


class Batch(NamedTuple):
    inputs: Inputs
    is_column: Tensor
    slot_of_row: Tensor
    """-1 on padding."""
    possible: Tensor
    right: Tensor
    seed: Tensor


@dataclass(frozen=True)
class Lesson:
    grid: Grid
    right: list[tuple[int, int]]


Lessons = dict[tuple[int, int], list[Lesson]]


def prepare(calls: Iterable[LabelledCall], states: WordStates) -> Lessons:
    """Lay out each call and find its labels. Those too large for every size are left out."""
    lessons: Lessons = defaultdict(list)
    for call in tqdm(calls, desc="reading requests", mininterval=1):
        if (grid := lay_out(call.request, call.tool, states)) is None:
            continue
        fitting = (s for s in SIZES if len(grid.rows) <= s[0] and len(grid.words) < s[1])
        if size := min(fitting, key=np.prod, default=None):
            small = Inputs(*(array.astype(np.float16) for array in grid.inputs))
            grid = Grid(grid.request, grid.words, grid.slots, grid.rows, small)
            lessons[size].append(Lesson(grid, right_outcomes(grid, call.acceptable, size[1])))
    return dict(lessons)


def shape_for(lessons: Lessons) -> FillerShape:
    inputs = next(iter(lessons.values()))[0].grid.inputs
    cues = inputs.word_cues, inputs.row_cues, inputs.pair_cues
    return FillerShape(inputs.word_states.shape[1], *(each.shape[-1] for each in cues))


def train_network(
    committee: Committee, lessons: Lessons, schedule: Schedule, checkpoint: Path | None = None
) -> Committee:
    """Train each member on batches of its own. Stacking them means compiling only one."""
    sizes, count = list(lessons), len(committee.members)
    batches = np.array([len(lessons[size]) / _batch_size(size) for size in sizes])

    def make_batch(random: np.random.Generator) -> Batch:
        size = sizes[random.choice(len(sizes), p=batches / batches.sum())]
        picks = random.integers(len(lessons[size]), size=(count, _batch_size(size)))
        return _stack(
            [_stack([_pad(lessons[size][n], *size, random) for n in own]) for own in picks]
        )

    def member_loss(network: FillerNetwork, batch: Batch) -> jax.Array:
        return jax.vmap(partial(_loss, network))(batch).sum() / MEAN_BATCH

    def loss(networks: FillerNetwork, batch: Batch) -> jax.Array:
        # Recomputing a member's activations is faster than storing them all.
        each = jax.checkpoint(lambda pair: member_loss(*pair))
        losses: jax.Array = jax.lax.map(each, (networks, batch))
        return losses.mean()

    networks = _stack(list(committee.members))
    networks = train(networks, loss, make_batch, schedule, checkpoint=checkpoint, label="filler")
    trained = nnx.clone(committee)
    trained.members = nnx.List(jax.tree.map(itemgetter(n), networks) for n in range(count))
    return as_stored(trained)


def _stack(trees: list[Tree]) -> Tree:
    stacked: Tree = jax.tree.map(lambda *arrays: np.stack(arrays), *trees)
    return stacked


def _batch_size(size: tuple[int, int]) -> int:
    return int(np.clip(CELLS_PER_BATCH // np.prod(size), 4, 64))


def _pad(lesson: Lesson, rows: int, columns: int, random: np.random.Generator) -> Batch:
    grid = lesson.grid
    possible, right = np.zeros((2, rows, FIRST_SPAN + columns**2), bool)
    possible[: len(grid.rows)] = grid.possible(columns)
    right[tuple(zip(*lesson.right, strict=True))] = True
    slot_of_row = np.array([row.slot for row in grid.rows] + [-1] * (rows - len(grid.rows)))
    is_column = np.arange(columns) <= len(grid.words)
    seed = np.array(random.integers(2**31))
    return Batch(padded(grid.inputs, rows, columns), is_column, slot_of_row, possible, right, seed)


def _loss(network: FillerNetwork, single: Batch) -> jax.Array:
    """Return minus the log-probability that every slot of one grid is right."""
    inputs = Inputs(*(array.astype(jnp.float32) for array in single.inputs))
    inputs = inputs._replace(
        word_states=_dropout(inputs.word_states, single.seed),
        row_states=_dropout(inputs.row_states, single.seed + 1),
    )
    slot = single.slot_of_row
    verdicts, spans = network(inputs, single.is_column, slot >= 0)
    logits = jnp.concatenate([verdicts, spans.reshape(len(slot), -1)], axis=1)

    def by_slot(mask: jax.Array) -> jax.Array:
        by_row = jax.nn.logsumexp(jnp.where(mask, logits, IMPOSSIBLE), axis=1)
        return jax.nn.logsumexp(jnp.where(slot[:, None] == slot, by_row, IMPOSSIBLE), axis=1)

    is_own_row = (slot >= 0) & (slot != jnp.concatenate([jnp.array([-1]), slot[:-1]]))
    return jnp.sum(by_slot(single.possible) - by_slot(single.right), where=is_own_row)


def _dropout(states: jax.Array, seed: jax.Array) -> jax.Array:
    """One mask serves all of a grid's vectors, since random numbers are slow to make."""
    kept = jax.random.bernoulli(jax.random.key(seed), 1 - STATE_DROPOUT, states.shape[1:])
    return states * kept / (1 - STATE_DROPOUT)
