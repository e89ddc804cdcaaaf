import shutil
from unittest.mock import patch

import pytest

from needleroute.arguments.exporting import export_writers
from needleroute.arguments.writer import CallWriter
from needleroute.config import Config
from needleroute_runtime.calls import Proposal
from needleroute_runtime.errors import ModelUnavailableError
from needleroute_runtime.filler.model import GRID_GRAPH, SHIPPED, Filler
from tests.support.needle import GOLDEN, TOOLS, tool

TAIL = tool("tail", "", ["path"], path="string", lines={"type": "integer", "maximum": 100})
REQUEST = "show 5 or 500 lines of /var/log/app.log"


@pytest.fixture(scope="module")
def writer():
    return CallWriter(None, reference=False)


@pytest.mark.parametrize(
    ("arguments", "confidence", "is_written"),
    [
        ({"path": "/var/log/app.log", "lines": 5}, 0.999, True),
        ({"path": "/var/log/app.log", "lines": 5}, 0.5, False),
        ({"path": "/var/log/other.log"}, 0.999, False),
        ({"path": "/var/log/app.log", "lines": 500}, 0.999, False),
        ({"lines": 5}, 0.999, False),
    ],
)
def test_a_call_must_be_likely_grounded_and_valid(writer, arguments, confidence, is_written):
    with patch.object(Filler, "propose", return_value=Proposal(0, arguments, confidence)):
        call = writer.write(REQUEST, [TAIL])
    assert (call and call.arguments) == (arguments if is_written else None)


def test_the_shipped_filler_is_the_default_and_has_no_head(writer):
    facts = writer.describe()
    assert (facts["kind"], facts["backend"], facts["reason"]) == ("filler", "onnx", "")
    assert writer.scores(REQUEST, TOOLS) is None


def test_a_model_that_cannot_be_loaded_fills_nothing_and_says_why(tmp_path, caplog):
    writer = CallWriter(str(tmp_path), reference=False)
    assert writer.write(REQUEST, [TAIL]) is None
    assert writer.describe()["backend"] == "none"
    assert "neither needle.pkl" in writer.describe()["reason"]
    assert "cannot be filled locally" in caplog.text


def test_a_damaged_graph_falls_back_to_jax(tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "filler")
    (folder / GRID_GRAPH).write_bytes(b"cut off")
    facts = CallWriter(str(tmp_path), reference=False).describe()
    assert facts["backend"] == "jax"
    assert "corrupt" in facts["reason"]


def test_a_checkpoint_is_exported_once_and_again_when_it_changes(tmp_path, home):
    folder = shutil.copytree(GOLDEN, tmp_path / "checkpoint")
    onnx, jax = (CallWriter(str(folder), reference=flag) for flag in (False, True))
    assert (onnx.describe()["backend"], jax.describe()["backend"]) == ("onnx", "jax")
    assert onnx.scores("time", TOOLS) == pytest.approx(jax.scores("time", TOOLS), abs=0.05)
    assert onnx.write("what is the weather in Oslo?", TOOLS) is None  # Its weights are random.

    with patch("needleroute_export.needle.export.write_needle", side_effect=OSError("exported")):
        assert CallWriter(str(folder), reference=False).describe()["reason"] == ""
        (folder / "needle.pkl").unlink()
        assert CallWriter(str(folder), reference=False).describe()["reason"] == "exported"


def test_export_refuses_a_folder_that_holds_no_needle(tmp_path):
    with pytest.raises(ModelUnavailableError, match=r"neither needle\.pkl"):
        export_writers(Config(), str(tmp_path), tmp_path / "out")
