"""The filler's network: Needle's gated attention, run along both axes of the grid."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from needleroute_export.needle.layers import (
    GatedAttention,
    Projection,
    key_bias,
    norm,
    positions,
    rotation,
)
from needleroute_runtime.filler.grid import Inputs

ROPE_THETA = 100.0
WINDOW = 2
"""How many words on each side a cell reads directly."""


@dataclass(frozen=True)
class FillerShape:
    state_width: int
    word_cues: int
    row_cues: int
    pair_cues: int
    width: int = 64
    heads: int = 2
    layers: int = 3
    networks: int = 2


class GridBlock(nnx.Module):
    def __init__(self, shape: FillerShape, rngs: nnx.Rngs) -> None:
        self.along_words = GatedAttention(shape.width, shape.heads, 1, rngs)
        self.along_rows = GatedAttention(shape.width, shape.heads, 1, rngs)
        self.norm = norm(shape.width, rngs)
        self.expand = Projection(3 * shape.width, 2 * shape.width, rngs)
        self.contract = Projection(2 * shape.width, shape.width, rngs)

    def __call__(self, cells: Array, is_column: Array | None, is_row: Array | None) -> Array:
        cells = _attend(self.along_words, cells, is_column)
        cells = _attend(self.along_rows, cells.transpose(1, 0, 2), is_row).transpose(1, 0, 2)
        nearby = _with_neighbours(_blanked(self.norm(cells), is_column), 1)
        return cells + 0.5 * self.contract(jax.nn.relu(self.expand(nearby)))


class FillerNetwork(nnx.Module):
    def __init__(self, shape: FillerShape, rngs: nnx.Rngs) -> None:
        width, reach = shape.width, 2 * WINDOW + 1
        self.shape = shape
        self.word_states = Projection(shape.state_width, 2 * width, rngs)
        self.word_cues = Projection(reach * shape.word_cues, 2 * width, rngs)
        self.row_states = Projection(3 * shape.state_width, 2 * width, rngs)
        self.row_cues = Projection(shape.row_cues, 2 * width, rngs)
        self.pair_cues = Projection(reach * shape.pair_cues, width, rngs)
        self.blocks = nnx.List(GridBlock(shape, rngs) for _ in range(shape.layers))
        self.norm = norm(width, rngs)
        self.span_ends = Projection(width, 3, rngs)
        self.summary = Projection(width, width, rngs)
        self.verdicts = Projection(width, 2, rngs)

    def __call__(
        self, inputs: Inputs, is_column: Array | None = None, is_row: Array | None = None
    ) -> tuple[Array, Array]:
        """Return each row's logits for its two verdicts and its spans. Masks are for padding."""
        gain = 0.5 * self.shape.state_width**0.5  # The states are unit vectors.
        words = self.word_states(inputs.word_states[None] * gain)
        words += 2 * self.word_cues(_with_neighbours(inputs.word_cues[None], WINDOW))
        rows = self.row_states(inputs.row_states * gain) + 2 * self.row_cues(inputs.row_cues)
        word, word_factor = jnp.split(words, 2, axis=-1)
        row, row_factor = jnp.split(rows.reshape(-1, 1, 2 * self.shape.width), 2, axis=-1)
        pairs = 3 * self.pair_cues(_with_neighbours(inputs.pair_cues, WINDOW))
        cells = word + row + 0.5 * word_factor * row_factor + pairs
        for block in self.blocks:
            cells = block(cells, is_column, is_row)
        cells = self.norm(cells)
        strongest = _blanked(jax.nn.relu(self.summary(cells)), is_column).max(axis=1)
        verdicts = self.verdicts(cells[:, 0] + strongest)
        return verdicts, self._spans(cells)

    def _spans(self, cells: Array) -> Array:
        """A span scores its first word, its last word and every word that it covers."""
        first, last, inside = jnp.split(self.span_ends(cells), 3, axis=-1)
        inside = 0.3 * inside
        covered = jnp.cumsum(inside, axis=1)
        return (first + inside - covered) + (last + covered).transpose(0, 2, 1)


class Committee(nnx.Module):
    """Networks trained apart. On unfamiliar wording they disagree, which lowers the confidence."""

    def __init__(self, shape: FillerShape, rngs: nnx.Rngs) -> None:
        self.shape = shape
        self.members = nnx.List(FillerNetwork(shape, rngs) for _ in range(shape.networks))

    def __call__(
        self, inputs: Inputs, is_column: Array | None = None, is_row: Array | None = None
    ) -> tuple[Array, Array]:
        verdicts, spans = zip(
            *(net(inputs, is_column, is_row) for net in self.members), strict=True
        )
        return jnp.stack(verdicts), jnp.stack(spans)


def padded(inputs: Inputs, rows: int, columns: int) -> Inputs:
    """Grow a grid with zeros, so that JAX compiles few shapes."""

    def grow(array: np.ndarray, *size: int) -> np.ndarray:
        grown = np.zeros((*size, array.shape[-1]), array.dtype)
        grown[tuple(map(slice, array.shape))] = array
        return grown

    return Inputs(
        grow(inputs.word_states, columns),
        grow(inputs.word_cues, columns),
        grow(inputs.row_states, rows),
        grow(inputs.row_cues, rows),
        grow(inputs.pair_cues, rows, columns),
    )


def _attend(block: GatedAttention, cells: Array, visible: Array | None) -> Array:
    turn = rotation(positions(cells.shape[1]), block.attention.head_width, ROPE_THETA)
    return block(cells, None if visible is None else key_bias(visible[None]), turn)


def _blanked(cells: Array, is_column: Array | None) -> Array:
    return cells if is_column is None else cells * is_column[None, :, None]


def _with_neighbours(cells: Array, reach: int) -> Array:
    """Put the features of the `reach` columns on each side beside a cell's own."""
    padded = jnp.pad(cells, ((0, 0), (reach, reach), (0, 0)))
    shifts = [padded[:, shift : shift - 2 * reach or None] for shift in range(2 * reach + 1)]
    return jnp.concatenate(shifts, axis=-1)
