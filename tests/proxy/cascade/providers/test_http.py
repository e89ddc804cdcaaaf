import socket
import threading
import time
from contextlib import suppress

import pytest

from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.results import CascadeError
from needleroute.cascade.scripted.replies import Reply

HELLO = AgentStepRequest("hello", use_cache=False)


def test_a_reply_that_trickles_in_still_times_out(build, endpoint):
    def trickle():
        with server.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
            while True:
                connection.sendall(b"1\r\n \r\n")
                time.sleep(0.01)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, daemon=True).start()
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(CascadeError, match="timed out"):
            build(endpoint("m", base_url=url, timeout_s=0.3)).execute_cascade(HELLO)


def test_large_replies_pass_and_huge_ones_do_not(build, endpoint, provider):
    provider.queue(Reply(text="x" * 10**7), Reply(body=b" " * 33_000_000))
    cascade = build(endpoint("m"))
    assert len(cascade.execute_cascade(HELLO).output) == 10**7
    with pytest.raises(CascadeError, match="reply is over"):
        cascade.execute_cascade(HELLO)
    assert cascade.execute_cascade(HELLO).output


def test_one_connection_serves_many_steps(build, endpoint, provider, monkeypatch):
    accepted = []
    monkeypatch.setattr(provider, "verify_request", lambda _, peer: not accepted.append(peer))
    cascade = build(endpoint("m"))
    for _ in range(3):
        cascade.execute_cascade(HELLO)
    assert len(accepted) == 1


def test_the_environments_proxy_is_used_except_for_loopback(build, endpoint, provider, monkeypatch):
    monkeypatch.setenv("http_proxy", provider.url.replace("//", "//user:pass@"))
    monkeypatch.setenv("no_proxy", "")
    another_name = provider.url.replace("127.0.0.1", "127.1")
    for url in (another_name, provider.url):
        build(endpoint("m", base_url=url)).execute_cascade(HELLO)
    assert ["proxy-authorization" in sent.headers for sent in provider.requests] == [True, False]
