"""Tunes the model that writes arguments, and switches to the result only if it is better."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from needleroute.arguments.loading import exported_bundle, onnx_model
from needleroute.arguments.locations import FillerLocation, locate
from needleroute.arguments.writer import is_usable
from needleroute.config import Config
from needleroute.routing.extra import needs_export_extra
from needleroute.routing.locations import models_folder
from needleroute_runtime.bundle import open_bundle
from needleroute_runtime.calls import CallModel
from needleroute_runtime.datasets import Dataset
from needleroute_runtime.marking import LabelledCall, Tally, is_right, labelled_calls, split_calls

MIN_EXAMPLES = 200
"""With fewer, the part that is held out could not show the precision that is needed."""
HELD_OUT_SHARE = 0.35
MAX_HELD_OUT = 4000
COST_OF_A_MISTAKE = 9
"""In right answers. Filling more is then worthwhile if the added calls are 90% right."""


def finetune_writer(
    config: Config, dataset: Dataset, folder: Path, *, steps: int | None, seed: int
) -> dict[str, Any] | None:
    """Write `folder` if the tuned model is better. Return None if too few have arguments."""
    calls = labelled_calls(dataset.tools, dataset.examples)
    calls = list({(call.request, call.tool.id): call for call in calls}.values())
    if len(calls) < MIN_EXAMPLES:
        return None
    training, held_out = split_calls(calls, min(HELD_OUT_SHARE, MAX_HELD_OUT / len(calls)))
    scoring, calibration = split_calls(held_out, 0.6, salt="calibration")
    with needs_export_extra("finetune"):
        from needleroute_export.filler.finetune import finetune_filler
        from needleroute_export.needle.finetune import finetune_needle
        from needleroute_export.needle.job import TuningJob

    location = locate(config.needle.model_path)
    current = exported_bundle(location)
    before = tally(onnx_model(location.kind, current), scoring)
    finetune = finetune_filler if location.kind == FillerLocation.kind else finetune_needle
    checkpoints = models_folder() / "checkpoints"
    job = TuningJob(dataset.tools, training, calibration, checkpoints, steps, seed)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent) as scratch:
        candidate = Path(scratch) / location.kind
        finetune(open_bundle(current, location.kind), job, candidate)
        after = tally(onnx_model(location.kind, candidate), scoring)
        is_better = _worth(after) > max(_worth(before), 0)
        if is_better:
            candidate.rename(folder)
    parts = {"training": training, "calibration": calibration, "scoring": scoring}
    return {
        "examples": {name: len(part) for name, part in parts.items()},
        "before": before.shares(),
        "after": after.shares(),
        "switched": is_better,
        "model": str(folder) if is_better else None,
    }


def tally(model: CallModel, calls: Sequence[LabelledCall]) -> Tally:
    """Count the calls that `route` would fill, given the right tool, and the right ones."""
    right = [
        is_right(proposal.arguments, call.acceptable)
        for call in calls
        if (proposal := model.propose(call.request, [call.tool]))
        if proposal.confidence >= model.threshold and is_usable(proposal, call.tool, call.request)
    ]
    return Tally(len(calls), len(right), sum(right))


def _worth(result: Tally) -> int:
    return result.right - COST_OF_A_MISTAKE * (result.filled - result.right)
