"""Search through the library, beside fastembed, at every size of catalogue and request."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from fastembed import TextEmbedding

from bench.harness import race, real_requests, real_tools
from needleroute import Router
from needleroute_runtime.encoder import onnx_network
from needleroute_runtime.hub import Source, fetch
from needleroute_runtime.ranker_bundle import SHIPPED, load_bundle

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="session")
def xenova():
    files = ["*.json", "onnx/model.onnx", "onnx/model_quantized.onnx"]
    return fetch(Source("Xenova/all-MiniLM-L6-v2"), files)


@pytest.fixture(scope="session")
def fastembed(xenova, tmp_path_factory):
    """fastembed with its default settings, on the same fp32 MiniLM graph that it would download."""
    folder = tmp_path_factory.mktemp("fastembed")
    for path in (*xenova.glob("*.json"), xenova / "onnx" / "model.onnx"):
        (folder / path.name).symlink_to(path.resolve())
    return TextEmbedding(MINILM, specific_model_path=str(folder))


def fastembed_search(fastembed, count):
    # A scan takes as long whatever the vectors are, so the peer is spared its slow indexing.
    vectors = np.random.default_rng(0).normal(size=(count, 384)).astype(np.float32)

    def search(request):
        [vector] = fastembed.query_embed(request)
        scores = np.vecdot(vectors, vector.astype(np.float32))  # BLAS threads would slow it.
        return np.argpartition(-scores, min(10, count - 1))[:10]

    return search


@pytest.mark.parametrize("count", [10, 267, 1000, 10_000])
def test_search(benchmark, fastembed, count):
    with Router(real_tools(count)) as router:
        router.wait()
        contenders = {"needleroute": router.search, "fastembed": fastembed_search(fastembed, count)}
        race(benchmark, contenders, real_requests(1000), block=100)


@pytest.mark.parametrize("words", [3, 30, 200, 2000])
def test_request_length(benchmark, fastembed, words):
    with Router(real_tools(1000)) as router:
        router.wait()
        contenders = {"needleroute": router.search, "fastembed": fastembed_search(fastembed, 1000)}
        race(benchmark, contenders, real_requests(210, words), block=50)


def test_query_encoder(benchmark, xenova):
    ours = load_bundle(SHIPPED).encoder
    contenders = {
        "needleroute int8": ours.network,
        "optimum int8": onnx_network(xenova / "onnx" / "model_quantized.onnx"),
        "optimum fp32": onnx_network(xenova / "onnx" / "model.onnx"),
    }
    race(benchmark, contenders, [ours.tokenize(text)[:16] for text in real_requests(1000)])


def test_beside_sentence_transformers(benchmark):
    bench = Path(__file__).parent
    python = bench.parent / ".tools" / "torch" / "bin" / "python"
    if not python.exists():
        pytest.skip("see bench/torch_peer.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [python, bench / "torch_peer.py", "1000"]
    with subprocess.Popen(command, **pipes) as peer, Router(real_tools(1000)) as router:

        def ask(request):
            print(json.dumps(request), file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        router.wait()
        contenders = {"needleroute": router.search, "sentence-transformers, FAISS": ask}
        race(benchmark, contenders, real_requests(600), block=100)
