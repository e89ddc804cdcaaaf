from itertools import islice
from unittest.mock import patch

import jax
import numpy as np
import pytest
from flax import nnx

from needleroute_export.needle.export import forced_logits
from needleroute_export.needle.jax_backend import JaxNeedle, reference_model
from needleroute_export.needle.network import RELEASED_SHAPE, Needle
from needleroute_export.needle.weights import jitted
from needleroute_runtime.needle.decoding import FIRST_CACHE_SIZE, greedy_tokens
from needleroute_runtime.needle.prompt import retrieval_ids
from needleroute_runtime.needle.tokenizer import END
from tests.support.needle import CASES, TOKENIZER, TOOLS


def assert_golden(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-5, rtol=0)


@pytest.fixture(scope="module")
def backend(checkpoint):
    return JaxNeedle(checkpoint.network)


def test_every_stage_matches_the_reference(checkpoint, golden):
    def stages(network, source, target):
        encoded = network.encode(source)
        return {
            "encoder_out": encoded,
            "pooled": network.pool(source, encoded),
            "contrastive": network.retrieval_vector(source),
            "logits": network(source, target),
        }

    outputs = jitted(stages, checkpoint.network)(golden["src_ids"], golden["tgt_ids"])
    for name, output in outputs.items():
        assert_golden(output, golden[name])


def test_cached_steps_give_the_teacher_forced_logits(backend, golden):
    for source, target, logits in zip(
        *map(golden.get, ["src_ids", "tgt_ids", "logits"]), strict=True
    ):
        assert_golden(forced_logits(backend, source.tolist(), target.tolist()), logits)


def test_greedy_decoding_matches_the_reference(backend, golden):
    for source, ids in zip(golden["src_ids"], golden["greedy_ids"], strict=True):
        steps = islice(greedy_tokens(backend, source.tolist()), 15)
        assert [token for token, _ in steps if token != END] == ids[ids >= 0].tolist()


def test_cached_steps_are_unchanged_by_the_cache_growing(checkpoint, backend, golden):
    source, target = golden["src_ids"][0], np.arange(1, 2 * FIRST_CACHE_SIZE + 4)
    logits = jitted(Needle.__call__, checkpoint.network)(source[None], target[None])[0]
    assert_golden(forced_logits(backend, source.tolist(), target.tolist()), logits)


@pytest.mark.parametrize("wrong_every", [2, 5, 99])
def test_guesses_save_steps_and_never_change_the_output(backend, golden, wrong_every):
    def decode(likely):
        with patch.object(backend, "step", wraps=backend.step) as step:
            steps = greedy_tokens(backend, golden["src_ids"][0].tolist(), likely=likely)
            return *zip(*islice(steps, 30), strict=True), step.call_count

    tokens, scores, plain_steps = decode([])
    likely = [END] + [9 if n % wrong_every == 1 else token for n, token in enumerate(tokens)]
    guessed_tokens, guessed_scores, steps = decode(likely)
    assert guessed_tokens == tokens
    assert_golden(guessed_scores, scores)
    assert steps < plain_steps


def test_texts_embed_as_in_the_reference(backend, golden):
    vectors = [backend.embed(retrieval_ids(TOKENIZER, text)) for text in CASES["retrieval_texts"]]
    assert_golden(vectors, golden["text_contrastive"])


def test_a_trained_head_scores_tools_by_cosine(checkpoint, golden):
    scores = reference_model(checkpoint).scores(CASES["retrieval_texts"][0], TOOLS)
    assert_golden(scores, golden["text_contrastive"][3:] @ golden["text_contrastive"][0])


def test_the_released_shape_has_the_released_size():
    network = nnx.eval_shape(lambda: Needle(RELEASED_SHAPE, nnx.Rngs(0)))
    training_temperature = 1
    assert sum(leaf.size for leaf in jax.tree.leaves(network)) == 26_315_421 - training_temperature
