"""The one training loop: seeded, bounded and resumable."""

import hashlib
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import optax
from tqdm import tqdm

Parameters = TypeVar("Parameters")
CHECKPOINT_EVERY = 50


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    weight_decay: float = 0.0
    seed: int = 0


@contextmanager
def resumable(folder: Path, run: object) -> Iterator[Path]:
    """Yield a checkpoint path that only an identical `run` gets, and delete it after success."""
    checkpoint = folder / f"{hashlib.sha256(ascii(run).encode()).hexdigest()[:16]}.npz"
    yield checkpoint
    checkpoint.unlink(missing_ok=True)


def train(
    parameters: Parameters,
    loss: Callable[[Parameters, Any], jax.Array],
    make_batch: Callable[[np.random.Generator], Any],
    schedule: Schedule,
    *,
    checkpoint: Path | None = None,
    label: str = "training",
) -> Parameters:
    """Minimise `loss` over a tree of `parameters` with AdamW, showing progress on stderr.

    Each step's batch depends on the seed and the step alone, so a run that resumes from
    `checkpoint` ends where an unbroken one would. Batches of one shape compile once.
    """
    warmup = max(1, schedule.steps // 20)
    rate = optax.join_schedules(
        [
            optax.linear_schedule(schedule.learning_rate / warmup, schedule.learning_rate, warmup),
            optax.linear_schedule(schedule.learning_rate, 0.0, max(1, schedule.steps - warmup)),
        ],
        [warmup],
    )
    optimizer = optax.chain(
        optax.clip_by_global_norm(1.0), optax.adamw(rate, weight_decay=schedule.weight_decay)
    )

    @jax.jit
    def advance(state: Any, batch: Any) -> tuple[Any, jax.Array]:
        weights, moments = state
        value, gradients = jax.value_and_grad(loss)(weights, batch)
        updates, moments = optimizer.update(gradients, moments, weights)
        return (optax.apply_updates(weights, updates), moments), value

    state: Any = (parameters, optimizer.init(parameters))
    done = 0
    if checkpoint is not None and checkpoint.exists():
        state, done = _restore(checkpoint, state)
    losses = []
    with tqdm(total=schedule.steps, initial=done, desc=label, unit="step", mininterval=1) as bar:
        for step in range(done, schedule.steps):
            state, value = advance(state, make_batch(np.random.default_rng([schedule.seed, step])))
            losses.append(float(value))
            bar.set_postfix(loss=f"{np.mean(losses[-50:]):.3f}", refresh=False)
            bar.update()
            is_due = (step + 1) % CHECKPOINT_EVERY == 0 or step + 1 == schedule.steps
            if checkpoint is not None and is_due:
                _save(checkpoint, state, step + 1)
    trained: Parameters = state[0]
    return trained


def _save(path: Path, state: Any, done: int) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, *jax.tree.leaves(state), done=done)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(buffer.getbuffer())
    partial.replace(path)


def _restore(path: Path, like: Any) -> tuple[Any, int]:
    shapes, structure = jax.tree.flatten(like)
    with np.load(path) as saved:
        leaves = [saved[f"arr_{n}"] for n in range(len(shapes))]
        return jax.tree.unflatten(structure, leaves), int(saved["done"])
