"""Tunes the ranker on a user's examples, and switches to the result only if it is better."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from needleroute.finetune.example_files import ExampleError
from needleroute.routing.extra import needs_export_extra
from needleroute.routing.locations import RankerLocation, models_folder
from needleroute_runtime.datasets import Dataset, Example
from needleroute_runtime.evaluation import accuracy, judge
from needleroute_runtime.ranking import RankingModel

MIN_EXAMPLES = 40
HELD_OUT_SHARE = 0.1
MIN_HELD_OUT = 8
MAX_HELD_OUT = 2000


def finetune_ranker(
    location: RankerLocation, dataset: Dataset, folder: Path, *, steps: int | None, seed: int
) -> dict[str, Any]:
    training, calibration, scoring = split(dataset.examples, seed)
    with needs_export_extra("finetune"):
        from needleroute_export.ranker import FlaxRanker
        from needleroute_export.training.tuning import Teacher, recalibrate

    flax = FlaxRanker(location.recipe())
    encoder, recipe = flax.int8_encoder(), flax.recipe
    answered = training + [example for example in calibration + scoring if example.gold]
    checkpoints = models_folder() / "checkpoints"
    teacher = Teacher(replace(dataset, examples=answered), encoder, checkpoints, steps, seed)
    lessons = teacher.lessons(len(training)).over(recipe.lessons)
    before, after = (
        accuracy(list(map(judge(RankingModel(encoder, recipe.scorer, each), dataset), scoring)))
        for each in (recipe.lessons, lessons)
    )
    parts = {"training": training, "calibration": calibration, "scoring": scoring}
    report = {
        "examples": {name: len(part) for name, part in parts.items()},
        "before": before,
        "after": after,
    }
    is_better = (after["top1"], after["mrr"]) > (before["top1"], before["mrr"])
    if is_better:
        held_out = replace(dataset, examples=calibration)
        scorer = recalibrate(recipe.scorer, encoder, lessons, held_out, seed)
        # The held-out examples have done their job, and are too few to waste.
        lessons = teacher.lessons(len(answered)).over(recipe.lessons)
        flax.export(folder, {"finetune": report}, RankingModel(encoder, scorer, lessons))
    return report | {"switched": is_better, "model": str(folder) if is_better else None}


def split(examples: Sequence[Example], seed: int) -> tuple[list[Example], ...]:
    """Return the parts to train, calibrate and score on. No request is in two of them."""
    distinct: dict[str, Example] = {}
    for example in examples:
        key = " ".join(example.request.casefold().split())
        gold = (*distinct[key].gold, *example.gold) if key in distinct else example.gold
        distinct[key] = replace(example, gold=tuple(dict.fromkeys(gold)))
    by_tool = defaultdict(list)
    unique = list(distinct.values())
    for position in np.random.default_rng(seed).permutation(len(unique)):
        by_tool[unique[position].gold[:1]].append(unique[position])
    no_fit = by_tool.pop((), [])
    # Each tool's examples are spread evenly along the order, so that every part is stratified.
    placed = [(n / len(group), each) for group in by_tool.values() for n, each in enumerate(group)]
    ordered = [example for _, example in sorted(placed, key=lambda pair: -pair[0])]
    if len(ordered) < MIN_EXAMPLES:
        raise ExampleError(
            f"finetune needs at least {MIN_EXAMPLES} distinct examples and has {len(ordered)};"
            " add --examples FILE or --generate N, or list a few under `examples:` in the config"
        )
    held = 2 * min(MAX_HELD_OUT, max(MIN_HELD_OUT, int(HELD_OUT_SHARE * len(ordered))))
    return ordered[held:], ordered[:held:2] + no_fit[:MAX_HELD_OUT], ordered[1:held:2]
