from typing import Any

import click

from needleroute.cli.options import echo_json, json_option
from needleroute.cli.terminal import echo_table


@click.group()
def command() -> None:
    """Try the LLM cascade on a scripted provider. Needs no keys."""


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
