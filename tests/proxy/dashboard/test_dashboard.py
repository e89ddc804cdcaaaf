import http.client
import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from needleroute.config import load_config
from needleroute.dashboard.server import DashboardServer
from needleroute.dashboard.state import Dashboard
from needleroute.inventory import take_inventory
from needleroute.metrics import store
from needleroute_runtime.errors import NeedleRouteError
from tests.support.commands import write_config
from tests.support.listed_server import listed_server, tool

MARKUP = "<img src=x onerror=document.title=1><b>bold</b>"
# No name resolves, so that the browser can reach loopback only.
FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def serving():
    with closing(Dashboard(None)) as state, DashboardServer(state, 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def browsing(url):
    """Yield the page, and fail on any script error or request that leaves the dashboard."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is missing; run .ci/install/dashboard.sh")
    expect.set_options(timeout=60_000)
    faults = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=FLAGS).new_page()
        page.on("pageerror", faults.append)
        page.on(
            "request", lambda request: request.url.startswith(url) or faults.append(request.url)
        )
        page.goto(url)
        yield page
    assert not faults


def test_the_page_from_empty_to_busy(home, tmp_path):
    with serving() as server, browsing(server.url) as page:
        expect(page.locator("#servers")).to_contain_text("No servers yet")
        expect(page.locator("#routes")).to_contain_text("No routes in this period")
        expect(page.locator("#endpoints")).to_contain_text("nothing is sent to an LLM")

        endpoint = {"id": "llm", "tier": "fast_local", "provider": "mock"}
        for description in ("Get the weather forecast. " + MARKUP, "Changed."):
            tools = [tool("get_weather", description), tool("send_mail", "Send an email.")]
            servers = {
                MARKUP: listed_server(tmp_path / "t.json", tools),
                "dead": {"command": MARKUP},
            }
            write_config(home, mcpServers=servers, cascade={"endpoints": [endpoint]})
            with ThreadPoolExecutor() as thread:  # Playwright runs an event loop on this one.
                thread.submit(take_inventory, load_config(), "all").result()
        with closing(store.open_database(store.database_path(load_config()))) as database:
            routes = [("local", "confident")] * 3 + [("escalated", "low_confidence")]
            store.append(
                database,
                [
                    store.Event(
                        time.time() - 7200, "route", outcome, 4, MARKUP, 0.9, cause, 500_000
                    )
                    for outcome, cause in routes
                ],
            )

        page.select_option("#period", "7d")
        expect(page.locator("#figures strong")).to_have_text(["2M", "$6.00", "75%", "0"])
        expect(page.locator("#routes .key span")).to_have_text(["local 3", "low confidence 1"])
        expect(page.locator("#latency td")).to_have_text(["route", "4.0", "4.0", "4.0"])
        expect(page.locator("#endpoints")).to_contain_text("closed")
        expect(page.locator("#budgets")).to_contain_text("tenant default")
        expect(page.locator("#changes")).to_contain_text("get_weather")
        page.fill("#request", "will it rain tomorrow")
        page.click("button")
        expect(page.locator("#decision tr").nth(1)).to_contain_text(MARKUP)
        for place in ("#servers", "#tools", "#problems"):
            expect(page.locator(place)).to_contain_text(MARKUP)
        assert (page.title(), page.locator("img").count()) == ("NeedleRoute", 0)

        page.select_option("#period", "1h")
        expect(page.locator("#routes")).to_contain_text("No routes in this period")


def test_it_answers_its_own_page_only():
    def ask(method, path, body=None, **headers):
        with closing(http.client.HTTPConnection(*server.server_address)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read()).get("error")

    with serving() as server:
        assert server.server_address[0] == "127.0.0.1"
        assert ask("GET", "/api/overview") == (200, None)
        assert ask("GET", "/api/overview", Host="other.example")[0] == 403
        assert ask("POST", "/api/try", "x", Origin="http://other.example")[0] == 403
        assert ask("GET", "/../state.py")[0] == 404
        assert ask("POST", "/api/try", **{"Content-Length": "9999999"})[0] == 413
        assert "not a period" in ask("GET", "/api/overview?last=soon")[1]
        assert "must be text" in ask("POST", "/api/try", " ")[1]
        with pytest.raises(NeedleRouteError, match="choose another with --port"):
            DashboardServer(server.dashboard, server.server_port)
