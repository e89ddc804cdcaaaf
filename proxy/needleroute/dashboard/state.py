"""What the dashboard shows. It reads what proxies have stored, and starts no server."""

import threading
import time
from pathlib import Path
from typing import Any

from needleroute.config import Config, ConfigError, load_config
from needleroute.config.cascade import CascadeConfig
from needleroute.doctor import examine
from needleroute.inventory import Server, take_inventory
from needleroute.routing.router import Router


class Dashboard:
    def __init__(self, config_path: Path | None) -> None:
        self._path = config_path
        self._config = load_config(config_path)
        self._router = Router(config=_without_providers(self._config))
        self._servers: dict[str, Server] = {}
        self._lock = threading.Lock()

    def overview(self, period: str) -> dict[str, Any]:
        broken_edit = self._refresh()
        routing = self._router.describe() if self._router.wait(timeout=1) else None
        servers = list(self._servers.values())
        report = examine(self._config, self._path, servers, routing, period, timeline=True)
        if broken_edit:
            report["problems"].insert(0, {"subject": "config", "problem": broken_edit, "fix": ""})
        return report

    def try_request(self, request: Any) -> dict[str, Any]:
        """Decide locally. Nothing is run, paid for or recorded."""
        self._refresh()
        self._router.wait()
        start = time.perf_counter()
        decision = self._router.route(request)
        latency_ms = (time.perf_counter() - start) * 1000
        return decision.to_dict() | {"cause": decision.cause, "latency_ms": latency_ms}

    def close(self) -> None:
        self._router.close()

    def _refresh(self) -> str | None:
        """Take up edits and newly stored tools. Returns what is wrong with a broken edit."""
        with self._lock:
            problem = None
            try:
                self._config = load_config(self._path)
            except ConfigError as error:
                problem = str(error)
            self._router.reconfigure(_without_providers(self._config))
            servers = {server.name: server for server in take_inventory(self._config, "none")}
            for name in servers.keys() | self._servers.keys():
                if servers.get(name) != self._servers.get(name):
                    self._router.set_tools(name, servers[name].tools if name in servers else ())
            self._servers = servers
            return problem


def _without_providers(config: Config) -> Config:
    return config.model_copy(update={"escalation": None, "cascade": CascadeConfig()})
