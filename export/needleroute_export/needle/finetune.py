"""Trains a Needle checkpoint's call decoder and contrastive head on one catalogue."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from needleroute_export.needle.checkpoint import checkpoint_in
from needleroute_export.needle.export import write_needle
from needleroute_export.needle.job import PRECISION, TuningJob
from needleroute_export.needle.layers import MASKED, ContrastiveHead
from needleroute_export.needle.network import Needle
from needleroute_export.needle.weights import as_stored
from needleroute_export.training.loop import Schedule, resumable, train
from needleroute_runtime.bundle import Bundle
from needleroute_runtime.errors import NeedleRouteError
from needleroute_runtime.marking import (
    MAY_BE_LEFT_OUT,
    LabelledCall,
    mark_calls,
    threshold_for,
)
from needleroute_runtime.needle.model import NeedleModel
from needleroute_runtime.needle.prompt import answer_ids, fit_prompt, retrieval_ids
from needleroute_runtime.needle.tokenizer import END, PAD, NeedleTokenizer
from needleroute_runtime.schema import parameters
from needleroute_runtime.tools import ToolSpec

BATCH = 8
EPOCHS = 3
MAX_STEPS = 1000
LEARNING_RATE_TIMES_WIDTH = 0.1
MAX_SOURCE_TOKENS = 384
MAX_TARGET_TOKENS = 128
RIVAL_SHARE = 0.3
COSINE_SCALE = 10.0
HEAD_WEIGHT = 0.1

Ids = Sequence[int] | np.ndarray


class Lesson(NamedTuple):
    """Token ids: as lists for one call, and as padded arrays for many."""

    source: Ids
    target: Ids
    request: Ids
    tool: Ids


def finetune_needle(bundle: Bundle, job: TuningJob, out_dir: Path) -> Bundle:
    """Train on from `bundle`, choose the threshold and write a bundle."""
    start, random = checkpoint_in(bundle), Random(job.seed)
    lessons = [
        each for call in job.training if (each := _lesson(start.tokenizer, call, job.tools, random))
    ]
    if not lessons:
        raise NeedleRouteError(f"no example fits Needle's {MAX_SOURCE_TOKENS} tokens in training")
    table = Lesson(*map(_padded, zip(*lessons, strict=True)))
    network = nnx.clone(start.network)
    if not network.head.is_trained:  # A head of zeros gets no gradient.
        shape = network.shape
        network.head = ContrastiveHead(shape.d_model, shape.contrastive_dim, nnx.Rngs(job.seed))

    def make_batch(generator: np.random.Generator) -> Lesson:
        picks = generator.integers(len(lessons), size=BATCH)
        return Lesson(*(np.asarray(column)[picks] for column in table))

    steps = job.steps or min(MAX_STEPS, EPOCHS * len(lessons) // BATCH + 1)
    schedule = Schedule(steps, LEARNING_RATE_TIMES_WIDTH / network.shape.d_model, seed=job.seed)
    with resumable(job.checkpoints, (bundle.checksums, lessons, schedule)) as checkpoint:
        network = train(network, _loss, make_batch, schedule, checkpoint=checkpoint, label="needle")

    def choose_threshold(exported: NeedleModel) -> float:
        return threshold_for(mark_calls(exported, job.calibration), PRECISION)

    tuned = dataclasses.replace(start, network=as_stored(network), threshold=0.0)
    return write_needle(tuned, out_dir, choose_threshold)


def _lesson(
    tokenizer: NeedleTokenizer, call: LabelledCall, tools: Sequence[ToolSpec], random: Random
) -> Lesson | None:
    offered = [call.tool]
    if random.random() < RIVAL_SHARE and (rival := random.choice(tools)).id != call.tool.id:
        offered.insert(random.randrange(2), rival)
    prompt = fit_prompt(tokenizer, call.request, offered, MAX_SOURCE_TOKENS)
    if prompt is None or (position := offered.index(call.tool)) >= len(prompt.keys):
        return None
    given = {key: values[0] for key, values in call.acceptable.items() if values}
    arguments = {key: value for key, value in given.items() if value != MAY_BE_LEFT_OUT}
    required = {each.name for each in parameters(call.tool.input_schema) if each.required}
    is_complete = required <= arguments.keys()
    answer = answer_ids(tokenizer, list(prompt.keys)[position], arguments if is_complete else None)
    if len(answer) > MAX_TARGET_TOKENS:
        return None
    subjects = (retrieval_ids(tokenizer, each) for each in (call.request, call.tool))
    return Lesson(prompt.ids, [END, *answer], *subjects)


def _padded(rows: Sequence[Sequence[int]]) -> np.ndarray:
    width = max(map(len, rows))
    return np.array([[*row, *[PAD] * (width - len(row))] for row in rows], np.int32)


def _loss(network: Needle, batch: Lesson) -> jax.Array:
    source, target, request, tool = map(jnp.asarray, batch)
    logits, wanted = network(source, target[:, :-1]), target[:, 1:]
    spelling = optax.softmax_cross_entropy_with_integer_labels(logits, wanted)
    scores = COSINE_SCALE * network.retrieval_vector(request) @ network.retrieval_vector(tool).T
    is_repeat = (tool[:, None] == tool[None]).all(axis=-1) & ~jnp.eye(BATCH, dtype=bool)
    scores = jnp.where(is_repeat, MASKED, scores)
    matching = -sum(jnp.diag(jax.nn.log_softmax(scores, axis)).mean() for axis in (0, 1)) / 2
    return jnp.mean(spelling, where=wanted != PAD) + HEAD_WEIGHT * matching
