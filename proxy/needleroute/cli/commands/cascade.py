from pathlib import Path
from typing import Any

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import echo_table


@click.group()
def command() -> None:
    """Try the LLM cascade without keys, or refit its complexity head."""


@command.command()
@json_option
def demo(as_json: bool) -> None:
    """Run a 20-step workflow with a 429, broken JSON and cache hits."""
    from needleroute.cascade.scripted.runs import run_demo

    report = run_demo()
    if as_json:
        echo_json(report)
        return
    click.echo(report["note"] + "\n")
    echo_table([["Step", "Score", "First tier", "USD", "Hops"], *map(_step_row, report["steps"])])
    click.echo()
    echo_table(_summary_rows(report))


@command.command()
@click.option("--requests", type=click.IntRange(10, 100_000), default=500, show_default=True)
@click.option("--seed", default=0, help="Chooses the steps and the faults.")
@json_option
def benchmark(requests: int, seed: int, as_json: bool) -> None:
    """Time the cascade over HTTP, with injected 429s and broken JSON."""
    from needleroute.cascade.scripted.runs import run_benchmark

    report = run_benchmark(requests, seed)
    if as_json:
        echo_json(report)
        return
    click.echo(report["note"] + "\n")
    echo_table(
        [
            *_summary_rows(report),
            ("Wrong cache hits", report["wrong_cache_hits"]),
            ("Uncached step, ms", _pairs(report["step_ms"])),
            ("  less its HTTP calls", _pairs(report["engine_ms"])),
        ]
    )


@command.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), help="Default: in NEEDLEROUTE_HOME.")
@config_option
@json_option
def train(data: Path, out: Path | None, config_path: Path | None, as_json: bool) -> None:
    """Fit the complexity head on the configured encoder, and report its APGR.

    DATA holds .jsonl files whose rows have `prompt`, `weak_correct` and `strong_correct`.
    """
    from needleroute.cascade.classifier import OWN_HEAD
    from needleroute.cascade.complexity import assess
    from needleroute.cascade.request import AgentStepRequest
    from needleroute.config import load_config
    from needleroute.home import home
    from needleroute.routing.router import Router
    from needleroute_export import complexity

    def score(prompt: str, learned: float | None) -> float:
        return assess(AgentStepRequest(prompt), learned).score

    with Router(config=load_config(config_path)) as router:
        report = complexity.train(data, out or home() / OWN_HEAD, router.embed, score)
    if as_json:
        echo_json(report)
        return
    figure = "{apgr:.3f} ({low:.3f} to {high:.3f}) on {rows} rows"
    echo_table(
        (name, method.replace("_", " "), figure.format(**found))
        for name, methods in report.items()
        for method, found in methods.items()
    )


def _step_row(receipt: dict[str, Any]) -> list[str]:
    hops = " > ".join(f"{hop['endpoint_id']} {hop['outcome']}" for hop in receipt["hops"])
    score = receipt["complexity_score"]
    return [
        receipt["step_id"],
        "" if score is None else f"{score:.2f}",
        receipt["initial_tier"] or "",
        f"{receipt['total_cost_usd']:.6f}",
        hops or "cache hit",
    ]


def _summary_rows(report: dict[str, Any]) -> list[tuple[str, object]]:
    recovered = {k: f"{report['recovered'][k]}/{n}" for k, n in report["faults"].items()}
    baseline = f"${report['baseline_cost_usd']:.6f} at {report['baseline_endpoint_id']}'s prices"
    return [
        ("Completed", f"{report['completed']}/{report['requests']}"),
        ("Final tiers", _pairs(report["final_tiers"])),
        ("Faults recovered from", _pairs(recovered)),
        ("Cache hits", report["cache_hits"]),
        ("Cost", f"${report['total_cost_usd']:.6f}"),
        ("Baseline", baseline),
        ("Saved (scripted)", f"{report['saved_share']:.1%}"),
        ("Receipts verified", report["receipts_verified"]),
    ]


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())
