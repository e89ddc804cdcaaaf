import json
import os
import shutil
import subprocess
import sys

import pytest

from needleroute import Config, Router
from needleroute.routing.backend import load_backend
from needleroute.routing.locations import RankerLocation
from needleroute_runtime.bundle import open_bundle
from needleroute_runtime.evaluation import judge
from needleroute_runtime.hub import Source, fetch
from needleroute_runtime.ranker_bundle import GRAPH, KIND, SHIPPED
from tests.support.ranker import flip_a_byte, sample, sample_dicts, shipped

DEFAULT = Config().toolgate.embedding_model
SEARCH_WITHOUT = """
import json, sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
from needleroute import Router
router = Router(json.load(sys.stdin))
found, decision = router.search("take a screenshot"), router.route("take_screenshot")
first = found.hits[0].tool.name
print(json.dumps([found.backend, first, decision.decided_by, router.backend.reason]))
"""


def search_without(*modules, **environment):
    done = subprocess.run(
        [sys.executable, "-c", SEARCH_WITHOUT, *modules],
        input=json.dumps(sample_dicts()[28:34]),
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return *json.loads(done.stdout), done.stderr


def router_with(model):
    return Router(sample_dicts(), config=Config(toolgate={"embedding_model": str(model)}))


def test_jax_ranks_as_onnx_does():
    model, backend = load_backend(DEFAULT, reference=True)
    jax, onnx = (list(map(judge(m, sample()), sample().examples)) for m in (model, shipped()))
    assert backend.name == "jax"
    assert sum((a.place == 1) != (b.place == 1) for a, b in zip(jax, onnx, strict=True)) <= 3
    assert max(abs(a.confidence - b.confidence) for a, b in zip(jax, onnx, strict=True)) < 0.2


def test_without_onnxruntime_jax_serves_and_says_why():
    backend, first, decided_by, reason, stderr = search_without("onnxruntime")
    assert (backend, first, decided_by) == ("jax", "take_screenshot", "local")
    assert "onnxruntime cannot be imported" in reason
    assert reason in stderr


def test_the_base_install_needs_neither_jax_nor_a_download(tmp_path):
    found = search_without("jax", "flax", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert found[:4] == ("onnx", "take_screenshot", "local", "")


def test_with_no_model_at_all_keywords_serve_and_nothing_is_decided(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    backend, first, decided_by, reason, stderr = search_without("onnxruntime", **offline)
    assert (backend, first, decided_by) == ("keywords", "take_screenshot", "undecided")
    assert "could not be downloaded" in reason
    assert reason in stderr


def test_a_corrupt_export_is_rebuilt():
    exported = shutil.copytree(SHIPPED, RankerLocation(DEFAULT).exported)
    flip_a_byte(exported / GRAPH)
    _, backend = load_backend(DEFAULT, reference=False)
    assert backend.name == "onnx"
    assert "corrupt" in backend.reason
    open_bundle(exported, KIND).verify()
    assert load_backend(DEFAULT, reference=False)[1].model == str(exported)


def test_a_corrupt_bundle_that_the_user_named_falls_back_to_jax(tmp_path):
    flip_a_byte(shutil.copytree(SHIPPED, tmp_path / KIND) / GRAPH)
    model, backend = load_backend(str(tmp_path), reference=False)
    assert (backend.name, "corrupt" in backend.reason) == ("jax", True)
    assert model.encoder.embed("a test") @ shipped().encoder.embed("a test") > 0.98


def test_an_optimum_folder_ranks_but_claims_no_confidence():
    with router_with(fetch(Source("Xenova/all-MiniLM-L6-v2"), ["*.json", "onnx/model.onnx"])) as r:
        found, decision = r.search("capture an image of the page"), r.route("take_screenshot")
        assert r.describe()["calibrated"] is False
    assert (found.backend, found.hits[0].tool.name) == ("onnx", "take_screenshot")
    assert (found.confidence, decision.decided_by, decision.cause) == (
        None,
        "undecided",
        "uncalibrated",
    )


@pytest.mark.timeout(600)
def test_german_and_chinese_requests_find_english_tools():
    wanted = {
        "Lösche die Datei endgültig": "delete_file",
        "Übersetze diesen Text": "translate_text",
        "发送一封电子邮件": "send_email",
        "查询股票的最新价格": "stock_quote",
    }
    with router_with("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2") as router:
        found = {request: router.search(request) for request in wanted}
    assert {request: each.hits[0].tool.name for request, each in found.items()} == wanted
    assert {(each.backend, each.confidence) for each in found.values()} == {("onnx", None)}
