import numpy as np
import pytest

from needleroute_export.needle.checkpoint import load_checkpoint
from tests.support.needle import GOLDEN


@pytest.fixture(scope="session")
def checkpoint():
    return load_checkpoint(str(GOLDEN))


@pytest.fixture(scope="session")
def golden():
    with np.load(GOLDEN / "io.npz") as stored:
        return dict(stored)
