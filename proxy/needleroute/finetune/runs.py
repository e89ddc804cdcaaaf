"""One run of `finetune` over both models, and undoing the latest run."""

from typing import Any

from needleroute.arguments.locations import locate
from needleroute.arguments.tuning import finetune_writer
from needleroute.config import Config
from needleroute.finetune.ranker import finetune_ranker
from needleroute.routing.locations import RankerLocation
from needleroute_runtime.datasets import Dataset
from needleroute_runtime.errors import NeedleRouteError

Reports = dict[str, dict[str, Any]]


def finetune(config: Config, dataset: Dataset, *, steps: int | None, seed: int) -> Reports:
    """Tune the ranker, and the argument writer too if enough examples have arguments."""
    location = RankerLocation(config.toolgate.embedding_model)
    # Both are numbered now, so that they share the number by which `roll_back` knows the run.
    ranker_folder, writer_folder = (
        location.next_version(),
        locate(config.needle.model_path).next_version(),
    )
    reports = {"ranker": finetune_ranker(location, dataset, ranker_folder, steps=steps, seed=seed)}
    if report := finetune_writer(config, dataset, writer_folder, steps=steps, seed=seed):
        reports["arguments"] = report
    return reports


def roll_back(config: Config) -> Reports:
    locations = {
        "ranker": RankerLocation(config.toolgate.embedding_model),
        "arguments": locate(config.needle.model_path),
    }
    newest = {name: each.tuned[-1].name for name, each in locations.items() if each.tuned}
    if not newest:
        raise NeedleRouteError("there is no fine-tuned version to roll back")
    latest = max(newest.values())
    return {
        name: {"model": locations[name].roll_back()} for name in newest if newest[name] == latest
    }
