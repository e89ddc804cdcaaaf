import asyncio

import pytest

from needleroute.config import load_config
from needleroute.config.watch import watch_config

pytestmark = pytest.mark.anyio


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def test_edits_apply_and_broken_ones_keep_the_old_config(home, caplog):
    path = home / "config.yaml"
    edits = watch_config(None, load_config(), interval_s=0.01)
    waiting = asyncio.ensure_future(anext(edits))
    path.write_text("toolgate: {top_k: 3}")
    assert (await waiting).toolgate.top_k == 3

    waiting = asyncio.ensure_future(anext(edits))
    path.write_text("toolgate: {topk: 4}")
    await until(lambda: "did you mean `top_k`" in caplog.text)
    path.write_text("")
    await until(lambda: "is empty" in caplog.text)
    path.unlink()
    await until(lambda: "no such file" in caplog.text)
    assert not waiting.done()

    path.write_text("toolgate: {top_k: 5}")
    assert (await waiting).toolgate.top_k == 5
    await edits.aclose()
