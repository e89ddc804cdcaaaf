"""Draws the manual's two plots from the dev sets: `python -m bench.plots`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from bench.harness import DATA
from needleroute import Config
from needleroute.benchmark.report import run_benchmark
from needleroute_runtime.datasets import load_datasets
from needleroute_runtime.evaluation import judge, trust
from needleroute_runtime.ranker_bundle import SHIPPED, load_bundle

IMAGES = Path(__file__).parents[1] / "docs" / "images"
LABELS = {"needleroute": "NeedleRoute", "bm25": "BM25", "minilm_cosine": "MiniLM cosine, fp32"}


def accuracy_against_latency(axes, datasets):
    for method, figures in run_benchmark(Config(), datasets, reference=False)["mean"].items():
        axes.scatter(figures["p50_ms"], 100 * figures["top1"], s=80, label=LABELS[method])
    axes.set(xlabel="Median latency (ms)", ylabel="Mean top-1 (%)", xlim=(-0.2, None))


def coverage_against_precision(axes, datasets):
    model = load_bundle(SHIPPED)
    for dataset in datasets:
        outcomes = list(map(judge(model, dataset), dataset.examples))

        def point(threshold, outcomes=outcomes):
            figures = trust(outcomes, threshold)
            return 100 * figures["coverage"], 100 * (figures["precision"] or np.nan)

        [line] = axes.plot(
            *zip(*map(point, np.linspace(0, 0.98, 99)), strict=True), label=dataset.name
        )
        axes.scatter(*point(model.scorer.calibration.threshold), color=line.get_color())
    axes.axhline(95, color="grey", linestyle=":")
    axes.set(xlabel="Decided locally (%); dots mark the default", ylabel="Precision (%)")


if __name__ == "__main__":
    dev = load_datasets(DATA / "dev")
    figure, panels = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for draw, axes in zip(
        (accuracy_against_latency, coverage_against_precision), panels, strict=True
    ):
        draw(axes, dev)
        axes.legend()
        axes.grid(alpha=0.3)
    figure.savefig(IMAGES / "accuracy.png", dpi=100)
