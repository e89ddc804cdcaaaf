import json
import pickle
import shutil

import numpy as np
import pytest

from needleroute_export.needle.checkpoint import RELEASED, load_checkpoint
from needleroute_export.needle.jax_backend import reference_model
from needleroute_export.needle.unpickle import read_arrays
from needleroute_export.needle.weights import tensors_of
from needleroute_runtime.errors import ModelUnavailableError
from tests.support.needle import GOLDEN, TOOLS


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(GOLDEN, tmp_path / "needle")


def edit_pickle(folder, edit):
    stored = pickle.loads((folder / "needle.pkl").read_bytes())
    edit(stored)
    (folder / "needle.pkl").write_bytes(pickle.dumps(stored))


def test_the_pytorch_container_holds_the_same_network_without_a_head(checkpoint, folder):
    (folder / "needle.pkl").unlink()
    config = json.loads((folder / "config.json").read_bytes())
    config["hidden_size"] = config.pop("d_model")
    (folder / "config.json").write_text(json.dumps(config))
    loaded = load_checkpoint(str(folder))
    expected = tensors_of(checkpoint.network)
    for name, tensor in tensors_of(loaded.network).items():
        np.testing.assert_array_equal(tensor, 0 if name.startswith("head") else expected[name])
    assert reference_model(loaded).scores("what time is it", TOOLS) is None


def test_a_zero_head_is_detected(checkpoint, folder):
    edit_pickle(folder, lambda stored: stored["params"]["contrastive_proj"]["kernel"].fill(0))
    assert checkpoint.network.head.is_trained
    assert not load_checkpoint(str(folder)).network.head.is_trained


def test_the_tokenizer_is_found_where_the_hub_keeps_it(folder):
    (folder / "tokenizer").mkdir()
    (folder / "tokenizer.model").rename(folder / "tokenizer" / "needle.model")
    assert len(load_checkpoint(str(folder)).tokenizer) == 384


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_arrays_and_scalars_survive_each_pickle_protocol(tmp_path, protocol):
    matrix = np.arange(6, dtype=np.float16).reshape(2, 3)
    tree = {
        "a": {"rows": matrix, "columns": matrix.T, "big": matrix.astype(">f4")},
        "n": np.int64(3),
    }
    (tmp_path / "p").write_bytes(pickle.dumps(tree, protocol))
    expected = {"a/rows": matrix, "a/columns": matrix.T, "a/big": matrix, "n": 3}
    np.testing.assert_equal(read_arrays(tmp_path / "p"), expected)


def test_a_pickle_cannot_run_code(folder):
    marker = folder / "ran"

    class Touch:
        def __reduce__(self):
            return open, (str(marker), "w")

    edit_pickle(folder, lambda stored: stored.update(extra=Touch()))
    with pytest.raises(ModelUnavailableError, match=r"io\.open"):
        load_checkpoint(str(folder))
    assert not marker.exists()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda stored: stored["config"].update(no_feedforward=False), "feed-forward"),
        (lambda stored: stored["config"].update(d_model=32), "the config says"),
        (lambda stored: stored["params"].pop("encoder"), "params/encoder"),
        (lambda stored: stored["params"]["embedding"]["embedding"].fill(np.nan), "not finite"),
        (lambda stored: stored.update(extra=np.array([{}])), "not of numbers"),
    ],
)
def test_a_wrong_checkpoint_is_refused_with_its_cause(folder, edit, cause):
    edit_pickle(folder, edit)
    with pytest.raises(ModelUnavailableError, match=cause):
        load_checkpoint(str(folder))


@pytest.mark.parametrize("name", ["needle.pkl", "tokenizer.model"])
def test_a_cut_off_file_is_refused(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:3000])
    with pytest.raises(ModelUnavailableError):
        load_checkpoint(str(folder))


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(ModelUnavailableError, match=r"neither needle\.pkl nor model\.safetensors"):
        load_checkpoint(str(tmp_path))


@pytest.mark.needs_released_needle
def test_the_released_weights_write_a_call():
    try:
        released = load_checkpoint(RELEASED)
    except ModelUnavailableError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(str(error))
    call = reference_model(released).propose("What is the weather in Oslo?", TOOLS)
    assert (call.candidate, call.arguments["city"]) == (0, "Oslo")
