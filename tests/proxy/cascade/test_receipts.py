import hashlib
import hmac
import json
import sqlite3
import stat
from contextlib import closing

import pytest
from click.testing import CliRunner

from needleroute.cascade import receipts
from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.scripted.replies import Reply
from needleroute.cli import main
from needleroute.stores.sqlite import StoreError


def run_steps(cascade, count=4):
    return [cascade.execute_cascade(AgentStepRequest(f"step {n}")) for n in range(count)]


@pytest.fixture
def rewrite(state, home, request):
    """Replace the log, as somebody with access to the store could."""

    def rewrite(entries):
        if state:
            client, key = request.getfixturevalue("shared_redis").client, f"{state['prefix']}:log"
            client.delete(key)
            for entry in entries:
                client.rpush(key, entry)
        else:
            with closing(sqlite3.connect(home / "cascade.sqlite")) as database, database:
                database.execute("DELETE FROM log")
                database.executemany("INSERT INTO log (entry) VALUES (?)", zip(entries))

    return rewrite


def edited(old, new):
    return lambda log: [log[0], log[1].replace(old, new), *log[2:]]


TAMPERING = {
    "cost": (edited(b'"total_cost_usd":', b'"total_cost_usd":-'), "receipt 2 was edited"),
    "hop": (edited(b'"outcome":"ok"', b'"outcome":"empty"'), "receipt 2 was edited"),
    "digest": (edited(b'"output_sha256":"', b'"output_sha256":"0'), "receipt 2 was edited"),
    "appended field": (edited(b'"}', b'","tenant_id":"x"}'), "receipt 2 was edited"),
    "garbage": (edited(b"{", b"["), "receipt 2 was edited"),
    "newer": (edited(b'"version":1', b'"version":2'), "newer NeedleRoute"),
    "first removed": (lambda log: log[1:], "receipt 1 was removed or moved"),
    "middle removed": (lambda log: [log[0], *log[2:]], "receipt 2 was removed or moved"),
    "last removed": (lambda log: log[:-1], "receipts 4 to 4 were removed"),
    "all removed": (lambda log: [], "receipts 1 to 4 were removed"),
    "reordered": (lambda log: [log[0], log[2], log[1], log[3]], "receipt 2 was removed or moved"),
    "repeated": (lambda log: [*log, log[3]], "receipt 5"),
}


def test_tampering_is_found(build, tiers, state, rewrite, monkeypatch):
    monkeypatch.setattr(receipts, "PAGE", 3)
    cascade = build(*tiers, state=state)
    last = run_steps(cascade)[-1].hmac_sha256_signature
    log = cascade.store.log(0, 10)
    for name, (tamper, problem) in TAMPERING.items():
        rewrite(tamper(log))
        assert problem in str(cascade.verify_receipts().problem), name
    rewrite(log)
    assert cascade.verify_receipts() == receipts.Verification(4, last)


def test_the_head_cannot_be_forged_and_an_anchor_finds_a_rollback(build, tiers, state, rewrite):
    cascade = build(*tiers, state=state)
    run_steps(cascade, 1)
    old_head, old_log = cascade.store.view(lambda s: s.get(receipts.HEAD)), cascade.store.log(0, 9)
    anchor = run_steps(cascade)[-1].hmac_sha256_signature
    assert cascade.verify_receipts(anchor).problem is None
    rewrite(old_log)
    cascade.store.update(lambda s: s.put(receipts.HEAD, [*old_head[:2], anchor]))
    assert "chain's end" in cascade.verify_receipts().problem
    cascade.store.update(lambda s: s.put(receipts.HEAD, old_head))
    assert "expected signature" in cascade.verify_receipts(anchor).problem


def test_the_key_is_private_and_signs_as_documented(build, tiers, provider, home):
    provider.queue(Reply(text="an answer"))
    cascade = build(*tiers)
    (result,) = run_steps(cascade, 1)
    key_file = home / "receipts.key"
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    body = cascade.store.log(0, 1)[0].split(b',"hmac_sha256_signature"')[0]
    signature = hmac.digest(key_file.read_bytes().strip(), b"receipt\n" + body, "sha256")
    assert result.hmac_sha256_signature == signature.hex()
    assert result.receipt.output_sha256 == hashlib.sha256(b"an answer").hexdigest()

    key_file.unlink()
    assert "another key" in build(*tiers).verify_receipts().problem


def test_a_key_from_the_environment(build, tiers, state, monkeypatch, provider):
    monkeypatch.setenv("NEEDLEROUTE_RECEIPT_KEY", "short")
    with pytest.raises(StoreError, match="under 32 characters"):
        build(*tiers, state=state).execute_cascade(AgentStepRequest("hi", use_cache=False))
    assert not provider.requests
    monkeypatch.setenv("NEEDLEROUTE_RECEIPT_KEY", "k" * 32)
    cascade = build(*tiers, state=state)
    run_steps(cascade)
    assert cascade.verify_receipts().problem is None
    assert cascade.store.view(lambda s: s.get("key")) is None


@pytest.mark.parametrize("state", [{}])
def test_the_commands(build, tiers, rewrite):
    def invoke(*words):
        return CliRunner().invoke(main, ["receipts", *words])

    assert "no receipts" in invoke("verify").output
    cascade = build(*tiers)
    run_steps(cascade)
    cascade.execute_cascade(AgentStepRequest("hello", tenant_id="\x1b[2Jevil"))
    sound = invoke("verify")
    assert (sound.exit_code, "5 receipts" in sound.output) == (0, True)
    assert r"\x1b[2Jevil" in invoke("list").output
    assert [r["sequence"] for r in json.loads(invoke("list", "-n", "2", "--json").output)] == [4, 5]

    rewrite(cascade.store.log(1, 9))
    broken = invoke("verify", "--json")
    assert (broken.exit_code, json.loads(broken.stdout)["ok"]) == (1, False)
    assert "receipt 1 was removed" in invoke("verify").output
    rewrite([b"{}"])
    assert "cannot be read" in invoke("list").output
