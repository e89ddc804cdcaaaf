"""Endpoint health and budgets, for `status` and the dashboard. No provider is contacted."""

import time
from typing import Any

from needleroute.cascade.engine import Cascade
from needleroute.cascade.ledger import Account, budgets_for, recent_owners
from needleroute.cascade.providers.base import ProviderError
from needleroute.cascade.providers.credentials import api_key
from needleroute.config import Config
from needleroute.config.cascade import BudgetsConfig, ProviderConfig
from needleroute.stores.sqlite import StoreError
from needleroute.stores.state import Transaction


def cascade_report(config: Config) -> dict[str, Any]:
    """Return `endpoints`, `budgets` and the state store's `problem`, if it has one."""
    cascade = Cascade.from_config(config)
    if cascade is None:
        return {"endpoints": [], "budgets": [], "problem": None}
    with cascade:
        try:
            health, problem = cascade.health(), None
            budgets = cascade.store.view(lambda state: _budgets(state, config.cascade.budgets))
        except StoreError as error:
            unknown = {"state": "UNKNOWN", "latency_ms": None}
            health = [endpoint.describe() | unknown for endpoint in cascade.endpoints]
            budgets, problem = [], f"{error}. No provider is called until it is back."
    endpoints = [
        row | {"problem": _key_problem(endpoint.config)}
        for row, endpoint in zip(health, cascade.endpoints, strict=True)
    ]
    return {"endpoints": endpoints, "budgets": budgets, "problem": problem}


def _budgets(state: Transaction, config: BudgetsConfig) -> list[dict[str, Any]]:
    now = time.time()
    named = [(tenant, None) for tenant in config.tenants]
    owners = dict.fromkeys([*named, *recent_owners(state)] or [("default", None)])
    return [
        Account(state, budgets_for(config, tenant, workflow, now)[-1], now).status(config.soft_cap)
        for tenant, workflow in owners
    ]


def _key_problem(config: ProviderConfig) -> str | None:
    """AWS credentials are left out, since looking for them may take a network call."""
    try:
        api_key(config)
    except ProviderError as error:
        return str(error)
    return None
