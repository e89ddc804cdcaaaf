from pathlib import Path
from typing import Any

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import echo_heading, echo_table

_RANKING = {"top1": "top-1", "top5": "top-5", "mrr": "MRR", "p50_ms": "p50 ms", "p95_ms": "p95 ms"}
_TRUST = {
    "coverage": "decided",
    "precision": "right",
    "coverage_at_95": "decided at 95% right",
    "calibration_error": "calibration error",
    "false_matches": "false matches",
}


@click.command()
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with tools.jsonl and queries.jsonl, or a folder of such folders.",
)
@click.option("--reference", is_flag=True, help="Use the JAX backend.")
@config_option
@json_option
def command(data: Path | None, reference: bool, config_path: Path | None, as_json: bool) -> None:
    """Score the ranker beside BM25 and plain MiniLM."""
    from needleroute.benchmark.report import run_benchmark
    from needleroute.config import load_config
    from needleroute_runtime.datasets import SAMPLE, load_datasets

    datasets = load_datasets(data or SAMPLE)
    report = run_benchmark(load_config(config_path), datasets, reference=reference)
    report["data"] = str(data) if data else "the bundled sample (model-written, model-labelled)"
    if as_json:
        echo_json(report)
        return

    sets = report["sets"] | ({"(mean)": report["mean"]} if len(report["sets"]) > 1 else {})
    echo_heading(f"Ranking on {report['data']}, {report['backend']} backend")
    rows = [
        [name, method, *_cells(figures, _RANKING)]
        for name, methods in sets.items()
        for method, figures in methods.items()
    ]
    echo_table([["set", "method", *_RANKING.values()], *rows])
    if report["threshold"] is None:
        click.echo("\nThis model has no calibrated confidence, so it decides nothing locally.")
        return
    echo_heading(f"Local decisions at a confidence of {report['threshold']:.2f} or more")
    ours = {name: methods["needleroute"] for name, methods in sets.items()}
    if len(ours) > 1:
        ours["(pooled)"] = report["pooled"]
    rows = [[name, *_cells(figures, _TRUST)] for name, figures in ours.items()]
    echo_table([["set", *_TRUST.values()], *rows])


def _cells(figures: dict[str, Any], columns: dict[str, str]) -> list[str]:
    styles = {"mrr": ".3f", "calibration_error": ".3f", "p50_ms": ".2f", "p95_ms": ".2f"}
    return [
        "-" if figures[key] is None else format(figures[key], styles.get(key, ".1%"))
        for key in columns
    ]
